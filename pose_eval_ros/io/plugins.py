"""Runs the Python files that a user names as plugins. No config, bag or results folder can name one."""

import linecache
import sys
import threading
import traceback
from collections.abc import Sequence
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from pose_eval_ros.errors import InputError
from pose_eval_ros.evaluation.metrics import set_user_metrics, user_metrics
from pose_eval_ros.evaluation.user_metrics import module_of
from pose_eval_ros.io.outputs.guard import protect


class Plugin(NamedTuple):
    """A file as it was when it was loaded. Workers get this text, so they need not see the file."""

    path: str
    source: str

    @property
    def module(self) -> str:
        return f"pose_eval_plugin:{self.path}"


_loaded: dict[str, Plugin] = {}  # By path.
_lock = threading.Lock()  # A cluster's worker runs its jobs in threads.


def load_plugin(path: Path | str) -> None:
    """Runs a Python file that calls `register_metric`. Loading a file again replaces its metrics."""
    path = Path(path).expanduser()
    protect(path)
    try:
        source = decode_source(path.read_bytes())
    except OSError as error:
        raise InputError(f"The plugin {path} cannot be read: {error.strerror}. Check the path.") from None
    except (SyntaxError, ValueError):
        raise InputError(f"The plugin {path} is not text. Give a Python file.") from None
    _run(Plugin(str(path.resolve()), source))


def loaded_plugins() -> tuple[Plugin, ...]:
    return tuple(_loaded.values())


def use_plugins(plugins: Sequence[Plugin]) -> None:
    """Leaves exactly these loaded: a worker may still have those of an earlier job."""
    with _lock:
        for plugin in set(_loaded.values()) - set(plugins):
            _unload(plugin)
        for plugin in plugins:
            if plugin.path not in _loaded:
                _run(plugin)


def _run(plugin: Plugin) -> None:
    _unload(plugin)
    module = sys.modules[plugin.module] = ModuleType(plugin.module)
    module.__file__ = plugin.path
    # `register_metric` and tracebacks read the source from here.
    linecache.cache[plugin.path] = len(plugin.source), None, plugin.source.splitlines(keepends=True), plugin.path
    try:
        exec(compile(plugin.source, plugin.path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        _unload(plugin)
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == plugin.path]
        cause = error if isinstance(error, InputError) else f"{type(error).__name__}: {error}. Mend the plugin."
        raise InputError(f"{plugin.path}{f', line {lines[-1]}' if lines else ''}: {cause}") from error
    if plugin.module not in map(module_of, user_metrics()):
        raise InputError(f"The plugin {plugin.path} registers no metric. Call register_metric at its top level.")
    _loaded[plugin.path] = plugin


def _unload(plugin: Plugin) -> None:
    _loaded.pop(plugin.path, None)
    sys.modules.pop(plugin.module, None)
    linecache.cache.pop(plugin.path, None)
    set_user_metrics([metric for metric in user_metrics() if module_of(metric) != plugin.module])
