"""Finds the storage files of a recording, and opens each with the reader for its format."""

import os
import re
import shutil
import tempfile
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

from pose_eval_ros.errors import InputError
from pose_eval_ros.io.bags import mcap_file, ros1_file, sqlite_file
from pose_eval_ros.io.bags.parts import ZSTD_MAGIC, BagFile, Damaged, decompressed_parts

_READERS: dict[bytes, type[BagFile]] = {
    mcap_file.MAGIC: mcap_file.McapFile,
    sqlite_file.MAGIC: sqlite_file.SqliteFile,
    ros1_file.MAGIC: ros1_file.Ros1File,
}
_STORAGE_NAME = re.compile(r"(.*?)(?:_(\d+))?\.(mcap|db3|bag|bag\.active)(\.zstd)?", re.IGNORECASE)
_MAX_METADATA_BYTES = 16 << 20


def open_storage(bag: Path, resources: ExitStack) -> tuple[list[BagFile], list[str]]:
    """Opens the readable files in order, and describes the damage to the others. `resources` closes them."""
    paths = _storage_files(bag) if bag.is_dir() else [bag]
    files: list[BagFile] = []
    damage: list[str] = []
    for path in paths:
        try:
            is_packed = _first_bytes(path).startswith(ZSTD_MAGIC)
            files.append(file := _open(_unpack(path, resources, damage) if is_packed else path))
            resources.callback(file.close)
        except Damaged as error:
            damage.append(f"{path.name} {error}")
    if not files:
        raise InputError(
            f"{bag} cannot be read as a bag: {damage[0]}. Give a rosbag2 folder, or an .mcap, .db3 or .bag file."
        )
    if len({_name_parts(path)[0] for path in paths}) > 1:
        files.sort(key=lambda file: min((section.start_ns for section in file.sections), default=0))
    for file in files[1:]:
        file.follows_another = True
    return files, damage + (_damage_from_metadata(bag, paths, files[-1]) if bag.is_dir() else [])


def _damage_from_metadata(folder: Path, paths: list[Path], last: BagFile) -> list[str]:
    listed, present = _listed_files(folder / "metadata.yaml"), {path.name.removesuffix(".zstd") for path in paths}
    if len(listed) > len(present):  # Otherwise the files were only renamed.
        return [f"{name} is in metadata.yaml but not in the folder" for name in listed if name not in present]
    if not listed and isinstance(last, sqlite_file.SqliteFile):  # An MCAP file shows this by its missing footer.
        return ["it has no readable metadata.yaml, so its recorder may have been killed"]
    return []


def _open(path: Path) -> BagFile:
    start = _first_bytes(path)
    for magic, reader in _READERS.items():
        if start.startswith(magic):
            return reader(path)
    raise Damaged("is not an MCAP, sqlite or ROS 1 file" if start else "is empty")


def _unpack(path: Path, resources: ExitStack, damage: list[str]) -> Path:
    """Decompresses a file written with rosbag2's per-file compression into a temporary folder."""
    folder = resources.enter_context(tempfile.TemporaryDirectory(prefix="pose_eval_"))
    unpacked, room = Path(folder, path.stem), shutil.disk_usage(folder).free * 0.9
    with path.open("rb") as source, unpacked.open("wb") as target:
        try:
            for part in decompressed_parts(source, "zstd"):
                if target.tell() + len(part) > room:
                    raise InputError(f"{path} does not fit in {folder}. Set TMPDIR to a larger disk.")
                target.write(part)
        except Damaged:
            damage.append(f"{path.name} decompresses only in part")
    return unpacked


def _first_bytes(path: Path) -> bytes:
    if path.exists() and not path.is_file():
        raise Damaged("is not a plain file")
    with path.open("rb") as file:
        return file.read(16)


def _name_parts(path: Path) -> tuple[str, int]:
    """The name of a recording, and this file's number in it."""
    match = _STORAGE_NAME.fullmatch(path.name)
    if not match or not match[2]:
        return match[1] if match else path.name, 0
    return re.sub(r"\d{4}(-\d\d){5}$", "", match[1]), int(match[2])  # ROS 1 dates each file of a split bag.


def _is_storage(name: str) -> bool:
    return bool(_STORAGE_NAME.fullmatch(name)) and not name.startswith(".")


def _storage_files(folder: Path) -> list[Path]:
    """The files of one recording. They are found by name, since metadata is often missing or wrong."""
    names = set(filter(_is_storage, os.listdir(folder)))
    # Playing a compressed bag leaves an uncompressed copy beside each file.
    names -= {name.removesuffix(".zstd") for name in names if name.endswith(".zstd")}
    if not names:
        below = (path.parent for depth in ("*/*", "*/*/*") for path in folder.glob(depth) if _is_storage(path.name))
        example = "".join(f", such as {path}" for path in islice(below, 1))
        raise InputError(f"{folder} holds no .mcap, .db3 or .bag file. Give the folder of one recording{example}.")
    paths = sorted((folder / name for name in names), key=_name_parts)
    recordings = {_name_parts(path)[0] for path in paths}
    if len(recordings) > 1 or len(paths) > len(set(map(_name_parts, paths))):
        listed = set(_listed_files(folder / "metadata.yaml"))
        paths = [path for path in paths if path.name.removesuffix(".zstd") in listed]
        if not paths:
            choices = ", ".join(sorted(names)[:8])
            raise InputError(f"{folder} holds several recordings. Give one of its files: {choices}.")
    return paths


def _listed_files(metadata: Path) -> list[str]:
    """The plain names of the files that a metadata.yaml lists. Empty if it cannot be used."""
    import yaml

    try:
        if not metadata.is_file() or metadata.stat().st_size > _MAX_METADATA_BYTES:
            return []
        paths = yaml.safe_load(metadata.read_bytes())["rosbag2_bagfile_information"]["relative_file_paths"]
        return [Path(path).name.removesuffix(".zstd") for path in paths]
    except (OSError, yaml.YAMLError, LookupError, TypeError, ValueError, RecursionError):
        return []
