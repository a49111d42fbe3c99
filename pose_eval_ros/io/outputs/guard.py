"""Keeps track of what a command reads and writes, so that no file is lost. docs/commands.md gives the rules.

@guard_files()
def command(bag, out, overwrite):
    protect(bag)
    claim_file(out, kinds.tum_poses, overwrite)  # Before the work.
    write_text(out, work(bag))
"""

import os
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from pose_eval_ros.errors import InputError
from pose_eval_ros.io.outputs.kinds import OutputTest, never

if TYPE_CHECKING:
    from pose_eval_ros.io.outputs.claims import Claim

WHOLE_FOLDER = "folder"


@dataclass
class _CommandFiles:
    """What the running command reads and writes."""

    inputs: dict[tuple[int, int], Path] = field(default_factory=dict)  # By device and inode, which links share.
    claims: dict[tuple[Path, str], "Claim"] = field(default_factory=dict)  # By folder and lock name.


_current: ContextVar[_CommandFiles | None] = ContextVar("files", default=None)


@contextmanager
def guard_files() -> Iterator[_CommandFiles]:
    """A context manager or decorator that holds one command's claims until it ends. Nested uses share the outermost."""
    if files := _current.get():
        yield files
        return
    files = _CommandFiles()
    token = _current.set(files)
    try:
        yield files
    finally:
        release_all()
        _current.reset(token)


def release_all() -> None:
    """Gives up all of the command's claims."""
    if files := _current.get():
        for claim in reversed(list(files.claims.values())):
            claim.release()


def protect(*paths: Path | str | None) -> None:
    """Declares files or folders as the command's inputs, before or after its outputs are claimed."""
    if files := _current.get():
        new = {key: Path(path) for path in paths if path and (key := _identity(path)) and key not in files.inputs}
        files.inputs |= new
        for claim in files.claims.values() if new else ():
            _refuse_inputs(new, claim, list(claim.earlier))


def claim_folder(folder: Path, kinds: Mapping[str, OutputTest], overwrite: bool) -> None:
    """Locks a folder for this command, and checks that the named files in it may be written."""
    _claim(folder, WHOLE_FOLDER, str(folder), kinds, overwrite)


def claim_file(path: Path, kind: OutputTest, overwrite: bool) -> None:
    """Locks one file for this command, and checks that it may be written."""
    _claim(path.parent, f"{zlib.crc32(os.fsencode(path.name)):08x}", str(path), {path.name: kind}, overwrite)


def release_folder(folder: Path) -> None:
    """Gives up a claim before the command ends."""
    if (files := _current.get()) and (claim := files.claims.pop((_real(folder), WHOLE_FOLDER), None)):
        claim.release()


@contextmanager
def staged(folder: Path, names: Sequence[str]) -> Iterator[Path]:
    """Yields a scratch folder. On success its files move into `folder` together, and on failure none does.

    They replace the claimed files listed in `names`. The last name marks the set as complete, so it is removed first
    and moved in last. Without a claim, nothing is replaced.
    """
    with guard_files() as files:
        real = _real(folder)
        claim = next((it for it in files.claims.values() if it.folder == real and names[-1] in it.names), None)
        claim = claim or _claim(folder, WHOLE_FOLDER, str(folder), dict.fromkeys(names, never), False)
        with claim.staged(names) as scratch:
            yield scratch


def write_text(path: Path, content: str) -> None:
    with staged(path.parent, [path.name]) as scratch:
        (scratch / path.name).write_text(content, encoding="utf-8")


def _claim(folder: Path, lock_name: str, description: str, kinds: Mapping[str, OutputTest], overwrite: bool) -> "Claim":
    from pose_eval_ros.io.outputs.claims import Claim

    with guard_files() as files:
        real = _real(folder)
        claim = files.claims.get((real, lock_name)) or Claim(real, folder, lock_name, description)
        names = [name for name in kinds if name not in claim.names]
        for other in files.claims.values():
            if other is not claim:
                _refuse_collision(claim, names, other)
        _refuse_inputs(files.inputs, claim, names)
        files.claims[real, lock_name] = claim
        claim.lock()
        claim.add(kinds, overwrite)
        return claim


def _refuse_inputs(inputs: Mapping[tuple[int, int], Path], claim: "Claim", names: Sequence[str]) -> None:
    for name in names:
        if (key := _identity(claim.folder / name)) and key in inputs:
            given, output = inputs[key], claim.shown / name
            same = "" if os.path.abspath(given) == os.path.abspath(output) else f" ({given})"
            raise InputError(f"{output} is an input of this command{same}, and is never replaced. Write elsewhere.")


def _refuse_collision(claim: "Claim", names: Sequence[str], other: "Claim") -> None:
    """Refuses two outputs at one path, and a file where another output needs a folder."""
    ours, theirs = {claim.folder / name for name in names}, {other.folder / name for name in other.names}
    our_folders = {claim.folder, *(parent for path in ours for parent in path.parents)}
    their_folders = {other.folder, *(parent for path in theirs for parent in path.parents)}
    if shared := ours & (theirs | their_folders) | theirs & our_folders:
        raise InputError(f"Two outputs of this command would be written to {min(shared)}. Give each its own place.")


def _real(folder: Path) -> Path:
    return Path(os.path.realpath(folder))


def _identity(path: Path | str) -> tuple[int, int] | None:
    """A file's device and inode numbers, or None if it does not exist."""
    with suppress(OSError, ValueError):
        status = os.stat(path)
        return status.st_dev, status.st_ino
    return None
