"""Reserves a command's output files, from the check before its work starts to the last write."""

import errno
import filecmp
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from pose_eval_ros.errors import InputError
from pose_eval_ros.io.outputs import swap
from pose_eval_ros.io.outputs.kinds import OutputTest
from pose_eval_ros.io.outputs.locks import PREFIX, OutputLock


class Claim:
    """A lock on one output file, or on several files of a folder, and the list of those that may be replaced.

    `folder` is the output folder with links resolved. `shown` is the path as the user gave it, for messages.
    """

    def __init__(self, folder: Path, shown: Path, lock_name: str, description: str) -> None:
        self.folder, self.shown = folder, shown
        self.names: set[str] = set()
        self.earlier: dict[str, swap.Version | None] = {}  # Earlier output that --overwrite allows to be replaced.
        self._written: dict[str, swap.Version | None] = {}
        self._lock = OutputLock(folder, lock_name, description)
        self._scratch_prefix = f"{PREFIX}{lock_name}-"

    def lock(self) -> None:
        """Takes the lock if it is not yet held, and then cleans up after any command that was killed in this folder."""
        if self._lock.is_held():
            return
        with self._os_errors_as_input_errors():
            existing = next(path for path in (self.folder, *self.folder.parents) if os.path.lexists(path))
            if not existing.is_dir():
                raise InputError(f"{existing} is not a folder, so nothing can be written in it. Choose another place.")
            self._lock.acquire()
            for scratch in self.folder.glob(f"{self._scratch_prefix}*"):
                swap.discard(scratch)

    def release(self) -> None:
        self._lock.release()

    def add(self, kinds: Mapping[str, OutputTest], overwrite: bool) -> None:
        """Checks that the named files may be written. With `overwrite`, one that passes its test may exist."""
        with self._os_errors_as_input_errors():
            for name in reversed([name for name in kinds if name not in self.names]):
                self._check_path(name)
                path, shown = self.folder / name, self.shown / name
                if path.exists():
                    if path.stat().st_size and not kinds[name](path):
                        raise InputError(
                            f"{shown} exists already, and is not this command's output as it was written. It may be "
                            "an input or a file of your own, so it is never replaced. Choose another place, or move it."
                        )
                    if not overwrite:
                        raise InputError(
                            f"{shown} exists already. Choose another place, or add --overwrite to replace it."
                        )
                    self.earlier[name] = swap.version_of(path)
                self.names.add(name)

    @contextmanager
    def staged(self, names: Sequence[str]) -> Iterator[Path]:
        """See `guard.staged`."""
        self.lock()  # The folder may have been moved away during a long run.
        with self._os_errors_as_input_errors():
            scratch = Path(tempfile.mkdtemp(prefix=self._scratch_prefix, dir=self.folder))
            try:
                (scratch / swap.NEW).mkdir()
                yield scratch / swap.NEW
                swap.flush_to_disk(scratch)
                self._move_in(scratch, names)
            finally:
                swap.discard(scratch)

    def _move_in(self, scratch: Path, names: Sequence[str]) -> None:
        rank = {name: number for number, name in enumerate(names)}
        new = sorted(swap.files_below(scratch / swap.NEW), key=lambda name: rank.get(name, -1))
        old = [name for name in dict.fromkeys([*new, *names]) if self._is_replaceable(name)]
        for name in sorted(set(new) - set(old)):
            self._check_path(name)
            if (self.folder / name).exists():
                if not filecmp.cmp(self.folder / name, scratch / swap.NEW / name, shallow=False):
                    raise InputError(
                        f"{self.shown / name} exists already, and is not output that this command may replace. "
                        "Nothing was changed. Choose another place, or move it."
                    )
                new.remove(name)  # The same bytes are there already.
        swap.swap(scratch, sorted(old, key=lambda name: rank.get(name, -1)), new)
        for name in old:
            self.earlier.pop(name, None)
        self._written |= {name: swap.version_of(self.folder / name) for name in new}

    def _is_replaceable(self, name: str) -> bool:
        """Whether the file is still the one that was checked at the start, or that this command wrote."""
        version = swap.version_of(self.folder / name)
        return version is not None and version in (self.earlier.get(name), self._written.get(name))

    def _check_path(self, name: str) -> None:
        """Refuses a path that goes through a symbolic link, or that exists and is not a regular file."""
        for part in (*reversed(Path(name).parents[:-1]), Path(name)):
            path, is_last = self.folder / part, part == Path(name)
            if path.is_symlink():
                problem = "is a link, which is neither replaced nor followed"
            elif not path.exists() or (path.is_file() if is_last else path.is_dir()):
                continue
            elif path.is_dir():
                problem = "is a folder, where a file is to be written"
            else:
                problem = "is not a plain file" if is_last else "is not a folder"
            raise InputError(f"{self.shown / part} {problem}. Choose another place, or move it.")

    @contextmanager
    def _os_errors_as_input_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            fix = "Free some space, or choose" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "Choose"
            raise InputError(
                f"Cannot write to {self.shown}: {error.strerror or error}. {fix} another place."
            ) from error
