"""Reads a bag: a rosbag2 folder, or a bare MCAP, sqlite or ROS 1 file. What is intact is read, and loss is stated."""

import os
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from pose_eval_ros.errors import Finding, InputError
from pose_eval_ros.io.bags import mcap_file, ros1_file, sqlite_file
from pose_eval_ros.io.bags.order import Rewinds, in_time_order
from pose_eval_ros.io.bags.parts import MAX_CHUNK_BYTES, BagFile, Damaged, Piece, Stored, decompressed_parts
from pose_eval_ros.io.messages.raw import Messages, Topic, gather

_READERS: dict[bytes, type[BagFile]] = {
    mcap_file.MAGIC: mcap_file.McapFile,
    sqlite_file.MAGIC: sqlite_file.SqliteFile,
    ros1_file.MAGIC: ros1_file.Ros1File,
}
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_STORAGE_NAME = re.compile(r"(.*?)(?:_(\d+))?\.(mcap|db3|bag|bag\.active)(\.zstd)?", re.IGNORECASE)
_MAX_METADATA_BYTES = 16 << 20
_MAX_LOSSES_LISTED = 5


class Bag:
    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        self.topics: dict[str, Topic] = {}
        self._files: list[BagFile] = []
        self._losses: list[str] = []
        self._rewinds = Rewinds()
        with ExitStack() as self._resources:
            try:
                self._open_files()
            except OSError as error:
                raise InputError(f"Cannot read the bag {self.path}: {error.strerror}. Check the path.") from None
            self._resources = self._resources.pop_all()
        for file in self._files:
            for topic in file.channels.values():
                if (first := self.topics.setdefault(topic.name, topic)).type != topic.type:
                    file.lose(f"has {topic.name} as {topic.type} too, which is read as {first.type}")
        self.end_ns = max(file.end_ns for file in self._files)
        self.start_ns = min(self.end_ns, *(file.start_ns for file in self._files))

    def __enter__(self) -> "Bag":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._resources.close()

    @property
    def clock_steps(self) -> list[tuple[int, int]]:
        """For each time the recorder's clock went back in the last `read`: the arrival from which on that clock
        leads the arrivals by this many nanoseconds, a negative number."""
        return self._rewinds.steps

    @cached_property
    def counts(self) -> dict[str, int]:
        """Messages by topic, from the files themselves."""
        counts: Counter[str] = Counter()
        for file in self._files:
            in_file = file.counts()
            for channel, topic in file.channels.items():
                counts[topic.name] += in_file[channel]
        return dict(counts)

    @property
    def findings(self) -> list[Finding]:
        """What is wrong with the bag. Damage inside a chunk is known only once that has been read."""
        losses = [*self._losses, *(f"{file.path.name} {loss}" for file in self._files for loss in file.losses)]
        if len(losses) > _MAX_LOSSES_LISTED:
            losses[_MAX_LOSSES_LISTED:] = [f"and {len(losses) - _MAX_LOSSES_LISTED} more"]
        message = f"Part of the bag {self.path.name} may be missing: {'; '.join(losses)}. All that is intact was read."
        fix = "If the bag was copied, copy it again. Stop recorders with Ctrl-C, and check the disk's free space."
        return [Finding("bag_damaged", message, fix)] * bool(losses) + self._rewinds.findings(self.path.name)

    def read(self, names: Iterable[str], start_ns: int = 0) -> Iterator[list[Messages]]:
        """The messages of these topics, in blocks of bounded size. Every arrival is later than all in the block before.

        `start_ns` saves reading most of what was logged earlier, though some of that may still come.
        Where the recorder's clock went back, later arrivals are moved forward so that they go on from there.
        """
        topics = [self.topics[name] for name in dict.fromkeys(names) if name in self.topics]
        numbers = {topic.name: number for number, topic in enumerate(topics)}
        pieces = []
        for file in self._files:
            wanted = {channel: numbers[topic.name] for channel, topic in file.channels.items() if topic.name in numbers}
            own = [piece for piece in file.pieces(set(wanted)) if piece.end_ns >= start_ns]
            pieces += [piece._replace(load=partial(self._load, file, piece, wanted)) for piece in own]
        self._rewinds = Rewinds()
        for block in in_time_order(pieces, self._rewinds):
            self.end_ns = max(self.end_ns, int(block.arrival_ns[-1]))
            parts = [(topic, block.take(block.channel == number)) for number, topic in enumerate(topics)]
            yield [Messages(topic, p.arrival_ns, p.data, p.start, p.size) for topic, p in parts if len(p)]

    def _load(self, file: BagFile, piece: Piece, numbers: dict[int, int]) -> Stored:
        """A piece's messages, with topic numbers for channels."""
        try:
            stored = piece.load()
        except (Damaged, OSError) as error:
            file.lose(str(error) if isinstance(error, Damaged) else f"could not be read ({error.strerror})")
            return Stored.nothing()
        topic = np.full(len(stored), -1)
        for channel, number in numbers.items():
            topic[stored.channel == channel] = number
        stored = replace(stored, channel=topic)
        if (topic < 0).any():
            file.lose("has messages that disagree with its index, which were skipped")
            stored = stored.take(topic >= 0)
        return _decompress_messages(stored)

    def _open_files(self) -> None:
        if self.path.name == "metadata.yaml":
            self.path = self.path.parent
        paths = _storage_files(self.path) if self.path.is_dir() else [self.path]
        for path in paths:
            try:
                self._files.append(file := self._open(path))
                self._resources.callback(file.close)
            except Damaged as error:
                self._losses.append(f"{path.name} {error}")
        if not self._files:
            raise InputError(
                f"{self.path} cannot be read as a bag: {self._losses[0]}. "
                "Give a rosbag2 folder, or an .mcap, .db3 or .bag file."
            )
        if len({_name_parts(path)[0] for path in paths}) > 1:
            self._files.sort(key=lambda file: file.start_ns)
        for file in self._files[1:]:
            file.follows_another = True
        if self.path.is_dir():
            self._compare_with_metadata({path.name.removesuffix(".zstd") for path in paths})

    def _compare_with_metadata(self, present: set[str]) -> None:
        listed = _listed_files(self.path / "metadata.yaml")
        if len(listed) > len(present):  # Otherwise the files were only renamed.
            self._losses += [
                f"{name} is in metadata.yaml but not in the folder" for name in listed if name not in present
            ]
        elif not listed and isinstance(self._files[-1], sqlite_file.SqliteFile):  # MCAP shows this by itself.
            self._losses.append("it has no readable metadata.yaml, so its recorder may have been killed")

    def _open(self, path: Path) -> BagFile:
        start = _first_bytes(path)
        if start.startswith(_ZSTD_MAGIC):
            path = self._unpack(path)
            start = _first_bytes(path)
        for magic, reader in _READERS.items():
            if start.startswith(magic):
                return reader(path)
        raise Damaged("is not an MCAP, sqlite or ROS 1 file" if start else "is empty")

    def _unpack(self, path: Path) -> Path:
        """Decompresses a whole file, as rosbag2's file mode makes them, into a temporary folder."""
        folder = self._resources.enter_context(tempfile.TemporaryDirectory(prefix="pose_eval_"))
        unpacked, room = Path(folder, path.stem), shutil.disk_usage(folder).free * 0.9
        with path.open("rb") as source, unpacked.open("wb") as target:
            try:
                for part in decompressed_parts(source, "zstd"):
                    if target.tell() + target.write(part) > room:
                        raise InputError(f"{path} does not fit in {folder}. Set TMPDIR to a larger disk.")
            except Damaged:
                self._losses.append(f"{path.name} decompresses only in part")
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


def _storage_files(folder: Path) -> list[Path]:
    """The files of one recording. They are found by name, since metadata is often missing or wrong."""
    names = {name for name in os.listdir(folder) if _STORAGE_NAME.fullmatch(name) and not name.startswith(".")}
    # Playing a compressed bag leaves each file's plain twin beside it.
    names -= {name.removesuffix(".zstd") for name in names if name.endswith(".zstd")}
    if not names:
        raise InputError(f"{folder} holds no .mcap, .db3 or .bag file. Give the folder of one recording.")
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


def _decompress_messages(stored: Stored) -> Stored:
    """Undoes rosbag2's message mode of compression. No CDR message starts as a zstd frame does."""
    if not len(stored) or stored.size[0] < 4 or gather(stored.data, stored.start[:1], "S4")[0] != _ZSTD_MAGIC:
        return stored
    import zstandard

    payloads, room, decompressor = stored.payloads(), MAX_CHUNK_BYTES, zstandard.ZstdDecompressor()
    for index, payload in enumerate(payloads):
        with suppress(zstandard.ZstdError):  # What stays compressed is counted as malformed by the decoder.
            if 0 <= zstandard.frame_content_size(payload) <= room:
                payloads[index] = decompressor.decompress(payload)
                room -= len(payloads[index])
    return stored.holding(payloads)
