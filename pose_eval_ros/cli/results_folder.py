"""Where results go when no folder is named."""

import itertools
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def fresh_folder() -> Path:
    name = time.strftime("%Y-%m-%d_%H-%M-%S")
    folders = (Path("results", f"{name}_{number}" if number > 1 else name) for number in itertools.count(1))
    return next(folder for folder in folders if not folder.exists() and not folder.is_symlink())


@contextmanager
def reserved_folder() -> Iterator[Path]:
    """A fresh folder that is made at once, so that a command started in the same second takes another."""
    while True:
        folder = fresh_folder()
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            if folder.exists():
                continue
        except OSError:
            pass  # The command's own check of the folder says why.
        break
    try:
        yield folder
    finally:
        with suppress(OSError):
            folder.rmdir()  # Only if nothing was written.
