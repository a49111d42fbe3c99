"""Reads the config again and loads what it needs, while the monitor goes on with the old one."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from typing import NamedTuple

from pose_eval_ros.errors import InputError
from pose_eval_ros.evaluation.config import Config
from pose_eval_ros.evaluation.target import Target
from pose_eval_ros.report.coarse_meshes import for_drawing
from pose_eval_ros.report.recent_poses import RecentPoses
from pose_eval_ros.ros.worker import Worker
from pose_eval_ros.workflows.run import RunSetup, prepare_run
from pose_eval_ros.workflows.targets import load_targets, sharing_models

Targets = dict[str, Target]


class Reloaded(NamedTuple):
    setup: RunSetup
    names: dict[str, str]  # The full name of each topic, by its name in the config.
    drawn: Targets  # With coarser meshes.


class Reloader:
    def __init__(self, read_config: Callable[[], Config], resolve: Callable[[str], str]) -> None:
        self._read_config, self._resolve = read_config, resolve
        self._worker = Worker("reload")

    def start(self, present: RunSetup) -> "Future[Reloaded | str]":
        """The future's result is the new set-up, or else the reason why it is refused."""
        return self._worker.submit(copy_context().run, self._try_to_load, present)  # The context guards the files.

    def _try_to_load(self, present: RunSetup) -> Reloaded | str:
        try:
            return self._load(present)
        except InputError as error:
            return str(error)
        except Exception as error:  # Even a bug must not end the run.
            return f"It could not be loaded: {error!r}."

    def _load(self, present: RunSetup) -> Reloaded:
        config, names = self._read_config(), dict[str, str]()
        if _clip_settings(config) != _clip_settings(present.config):
            raise InputError("clips: cannot change while the monitor runs. Put it back, or restart the monitor.")
        if any(entry.mesh for entry in config.objects.values()):
            targets, drawn = _load_in_process(config)
        else:
            targets = drawn = load_targets(config)
        targets = sharing_models(targets, present.targets)
        setup = prepare_run(config, targets, lambda name: names.setdefault(name, self._resolve(name)))
        _load_kernels(config, drawn)
        return Reloaded(setup, names, drawn)


def _clip_settings(config: Config) -> object:
    return config.clips and config.clips.model_dump()


def _load_in_process(config: Config) -> tuple[Targets, Targets]:
    """Reading a mesh and searching its symmetries hold the GIL for seconds, so a thread would delay verdicts."""
    command = [sys.executable, "-c", f"import {__name__} as reloader; reloader.main()"]
    done = subprocess.run(command, input=pickle.dumps(config), capture_output=True, start_new_session=True)
    if done.returncode:
        raise InputError(done.stderr.decode(errors="replace").strip().rpartition("\n")[2] or "The loader was killed.")
    return pickle.loads(done.stdout)


def _load_kernels(config: Config, drawn: Targets) -> None:
    """Compiles the kernels that the config needs, or loads them from the disk cache."""
    cameras = config.all_cameras().values()
    if any(target.model for target in drawn.values()):
        from pose_eval_ros.workflows.warmup import warm_up

        warm_up(camera=any(it.is_calibrated for it in cameras), depth=any(it.color or it.depth for it in cameras))
    if any(camera.color for camera in cameras):
        from pose_eval_ros.ros.display import overlay

        overlay.warm_up(RecentPoses(config, drawn))


def main() -> None:
    os.nice(10)
    result, sys.stdout = sys.stdout.buffer, sys.stderr  # A library that prints must not spoil the result.
    config = pickle.load(sys.stdin.buffer)
    try:
        targets = load_targets(config)
    except InputError as error:
        sys.exit(" ".join(str(error).splitlines()))
    drawn = {name: for_drawing(target) for name, target in targets.items()}
    result.write(pickle.dumps((targets, drawn)))
    result.flush()
    _load_kernels(config, drawn)
