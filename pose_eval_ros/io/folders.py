"""Output that appears whole or not at all, and never replaces anything unasked."""

import errno
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pose_eval_ros.errors import InputError


def claim_files(folder: Path, names: Sequence[str], overwrite: bool) -> None:
    """Checks, before any work is done, that these files may be written. Nothing is created."""
    existing = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not existing.is_dir():
        raise InputError(f"{existing} is not a folder, so nothing can be written in it. Choose another place.")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"{existing} is not writable. Choose another place for the output.")
    for path in (folder / name for name in names):
        if path.is_dir():
            raise InputError(f"{path} is a folder, where a file is to be written. Choose another place.")
        if os.path.lexists(path) and not overwrite:
            raise InputError(f"{path} exists already. Choose another place, or add --overwrite to replace it.")


@contextmanager
def staged(folder: Path, names: Sequence[str]) -> Iterator[Path]:
    """A scratch folder, whose files replace the named ones in `folder` once all are safely on disk.

    The last name marks the set as whole: it goes first and comes last. Other files are left alone.
    """
    with scratch_in(folder) as scratch:
        yield scratch
        written = {path.name: path for path in scratch.iterdir()}
        for path in written.values():
            with open(path, "rb") as file:
                os.fsync(file.fileno())
        if len(names) > 1:
            (folder / names[-1]).unlink(missing_ok=True)
        for name in names:
            if name in written:
                written[name].replace(folder / name)
            else:
                (folder / name).unlink(missing_ok=True)


@contextmanager
def scratch_in(folder: Path) -> Iterator[Path]:
    """A hidden folder inside `folder`, removed afterwards. Any failure to write becomes an InputError."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".writing-", dir=folder) as scratch:
            yield Path(scratch)
    except OSError as error:
        fix = "Free some space, or choose" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "Choose"
        raise InputError(f"Cannot write to {folder}: {error.strerror or error}. {fix} another place.") from error


def write_text(path: Path, content: str) -> None:
    with staged(path.parent, [path.name]) as scratch:
        (scratch / path.name).write_text(content, encoding="utf-8")
