"""Replaces a set of files as a whole: if a step fails or the process is killed, the earlier set is put back.

A scratch folder holds the new files under `new/`. While they are moved in, it holds the earlier ones under `old/`,
and a journal of the new ones.
"""

import json
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from pose_eval_ros.io.outputs.locks import make_folders, remove_empty

NEW, OLD, JOURNAL = "new", "old", "journal.json"
Version = tuple[int, int, int]


def version_of(path: Path) -> Version | None:
    """A file's (inode, size, modification time), which survive a rename but not an edit. None if it is missing."""
    try:
        status = path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def files_below(folder: Path) -> list[str]:
    """The relative paths of all files in a folder and its subfolders."""
    return sorted(str(Path(parent, name).relative_to(folder)) for parent, _, names in os.walk(folder) for name in names)


def flush_to_disk(scratch: Path) -> None:
    for name in files_below(scratch / NEW):
        with open(scratch / NEW / name, "rb") as file:
            os.fsync(file.fileno())


def swap(scratch: Path, old: Sequence[str], new: Sequence[str]) -> None:
    """Moves the `old` files out of the scratch folder's parent in reverse order, then the `new` files in, in order."""
    folder = scratch.parent
    if len(new) == 1 and set(old) <= set(new):
        _move(scratch / NEW / new[0], folder / new[0])
        return
    (scratch / NEW / JOURNAL).write_text(json.dumps({name: version_of(scratch / NEW / name) for name in new}))
    (scratch / NEW / JOURNAL).replace(scratch / JOURNAL)
    for name in reversed(old):
        _move(folder / name, scratch / OLD / name)
    for name in new:
        _move(scratch / NEW / name, folder / name)
    (scratch / JOURNAL).unlink()
    _remove_emptied_folders(folder, old)


def discard(scratch: Path) -> None:
    """Undoes a swap that did not finish, and removes the scratch folder."""
    folder = scratch.parent
    if (scratch / JOURNAL).is_file():
        new = json.loads((scratch / JOURNAL).read_bytes())
        moved_in = [name for name, version in new.items() if version_of(folder / name) == tuple(version)]
        for name in reversed(moved_in):
            (folder / name).unlink()
        _remove_emptied_folders(folder, list(new))
        for name in files_below(scratch / OLD):
            if not os.path.lexists(folder / name):
                _move(scratch / OLD / name, folder / name)
    shutil.rmtree(scratch, ignore_errors=True)


def _move(source: Path, target: Path) -> None:
    make_folders(target.parent)
    source.replace(target)


def _remove_emptied_folders(folder: Path, names: Sequence[str]) -> None:
    remove_empty([folder / parent for parent in {each for name in names for each in Path(name).parents[:-1]}])
