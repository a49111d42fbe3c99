"""A lock file that keeps two commands from writing the same output. The system unlocks it when its process ends."""

import fcntl
import os
from contextlib import suppress
from pathlib import Path

from pose_eval_ros.errors import InputError

PREFIX = ".pose-eval-"  # Starts the name of every lock file and scratch folder.
ATTEMPTS = 100


class OutputInUse(InputError):
    """Another running command holds the lock."""


class OutputLock:
    """Locks the output called `name` in `folder`. Makes the folder, and on release removes it if it stayed empty."""

    def __init__(self, folder: Path, name: str, description: str) -> None:
        self.path = folder / f"{PREFIX}{name}.lock"
        self._description = description
        self._descriptor: int | None = None
        self._new_folders: list[Path] = []

    def is_held(self) -> bool:
        """Whether this object holds the lock. False once the lock file or its folder has been moved or removed."""
        try:
            return self._descriptor is not None and os.path.samestat(os.fstat(self._descriptor), self.path.stat())
        except OSError:
            return False

    def acquire(self) -> None:
        """Raises OutputInUse if another command holds the lock, and OSError if the folder cannot be written."""
        for _ in range(ATTEMPTS):
            self._close()
            # A command that ends at this moment removes its lock file and its empty folders.
            with suppress(FileNotFoundError):
                self._new_folders += make_folders(self.path.parent)
                self._lock()
            if self.is_held():
                return
        raise InputError(f"No file can be made in {self.path.parent}. Choose another place for the output.")

    def release(self) -> None:
        if self.is_held():
            with suppress(OSError):
                self.path.unlink()
        self._close()
        remove_empty(self._new_folders)

    def _lock(self) -> None:
        try:
            self._descriptor = os.open(self.path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        except PermissionError:
            if not self.path.exists():
                raise
            self._descriptor = os.open(self.path, os.O_RDONLY | os.O_NOFOLLOW)  # The lock file belongs to another user.
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._close()
            raise OutputInUse(
                f"{self._description} is in use by another pose-eval command, which is still running. "
                "Choose another place, or wait until it has ended."
            ) from None
        except OSError:
            pass  # A file system with no locks. Each file is still checked just before it is replaced.

    def _close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None


def contains_files(path: Path) -> bool:
    """Whether the path is a file, or a folder with any file below it other than a lock."""
    names = (name for _, _, files in os.walk(path) for name in files)
    return os.path.isfile(path) or any(not name.startswith(PREFIX) for name in names)


def make_folders(folder: Path) -> list[Path]:
    """Makes a folder and its parents, and returns those that did not exist."""
    missing = [path for path in (folder, *folder.parents) if not os.path.lexists(path)]
    for path in reversed(missing):
        with suppress(FileExistsError):
            path.mkdir()
    return missing


def remove_empty(folders: list[Path]) -> None:
    """Removes those of the folders that are empty, innermost first."""
    for folder in sorted(set(folders), reverse=True):
        with suppress(OSError):
            folder.rmdir()
