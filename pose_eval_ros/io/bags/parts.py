"""The base class and data types shared by the readers of MCAP, sqlite and ROS 1 files."""

import io
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from pose_eval_ros.io.messages.raw import Topic
from pose_eval_ros.out_of_memory import raise_if_out_of_memory

MAX_CHUNK_BYTES = 1 << 30
BLOCK_BYTES = 4 << 20
LATEST_NS = 1 << 62  # The year 2116. Sums of two times stay within an int64.
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
# Marks a latched message that is repeated at the start of a split file, as its sequence number.
REPEATED = 0xFFFFFFFF


class Damaged(Exception):
    """Raised for a part of a bag that cannot be read. Other parts may still be readable."""


@dataclass(frozen=True)
class MessageBlock:
    """Serialized messages of several channels. Message i is `data[start[i] : start[i] + size[i]]`."""

    data: bytes
    channel: np.ndarray
    arrival_ns: np.ndarray
    start: np.ndarray
    size: np.ndarray

    def __len__(self) -> int:
        return len(self.channel)

    def take(self, rows: slice | np.ndarray) -> "MessageBlock":
        return MessageBlock(self.data, self.channel[rows], self.arrival_ns[rows], self.start[rows], self.size[rows])

    def payloads(self) -> list[bytes]:
        return [self.data[start : start + size] for start, size in zip(self.start.tolist(), self.size.tolist())]

    def with_payloads(self, payloads: Sequence[bytes]) -> "MessageBlock":
        """A copy with each message's bytes replaced."""
        size = np.fromiter(map(len, payloads), np.int64, len(payloads))
        return MessageBlock(b"".join(payloads), self.channel, self.arrival_ns, np.cumsum(size) - size, size)

    def compact(self) -> "MessageBlock":
        """Copies out the payloads if `data` is mostly other messages, such as images, so that it can be freed."""
        return self.with_payloads(self.payloads()) if len(self.data) > 2 * self.size.sum() + 1024 * len(self) else self

    @staticmethod
    def empty() -> "MessageBlock":
        return MessageBlock(b"", *[np.zeros(0, np.int64)] * 4)

    @staticmethod
    def join(parts: Sequence["MessageBlock"]) -> "MessageBlock":
        if len(parts) == 1:
            return parts[0]
        bases = np.cumsum([0, *(len(part.data) for part in parts)])
        return MessageBlock(
            b"".join(part.data for part in parts),
            np.concatenate([part.channel for part in parts]),
            np.concatenate([part.arrival_ns for part in parts]),
            np.concatenate([part.start + base for part, base in zip(parts, bases)]),
            np.concatenate([part.size for part in parts]),
        )


class MessageTimes(NamedTuple):
    """The channel, log time and position of some messages, in file order."""

    channel: np.ndarray
    log_ns: np.ndarray
    position: np.ndarray  # Any number that grows through the file.


class FileSection(NamedTuple):
    """A contiguous part of a storage file: a chunk, or a range of sqlite rows."""

    positions: range
    start_ns: int  # No message in it is earlier.
    end_ns: int
    max_step_back_ns: int  # Upper bound on how far log time falls between consecutive messages.
    times: Callable[[], MessageTimes]  # Empty where it is damaged.


class PendingRead(NamedTuple):
    """Some channels of a section, to be loaded together. Its times are arrival times: log times plus the shift."""

    start_ns: int
    end_ns: int
    load: Callable[[], MessageBlock]  # In the file's order. May raise Damaged.


class BagFile(ABC):
    """One storage file. Opening it finds its topics, and reads as few messages as possible."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.channels: dict[int, Topic] = {}
        self.shifts: list[tuple[int, int]] = []  # (position, ns added to log times from that position on)
        self.damage: list[str] = []  # Each completes a sentence that starts with the file's name.
        self.follows_another = False

    @cached_property
    def sections(self) -> list[FileSection]:
        return self._find_sections()

    @abstractmethod
    def _find_sections(self) -> list[FileSection]: ...

    @abstractmethod
    def counts(self) -> Counter[int]:
        """The number of messages per channel."""

    @abstractmethod
    def pending_reads(self, channels: set[int]) -> list[PendingRead]:
        """The reads that cover these channels, in file order."""

    @abstractmethod
    def close(self) -> None: ...

    def report_damage(self, description: str) -> None:
        if description not in self.damage:
            self.damage.append(description)

    def shift_ns(self, positions: np.ndarray) -> np.ndarray:
        starts, shifts_ns = np.array([(0, 0), *self.shifts]).T
        return shifts_ns[starts[1:].searchsorted(positions, "right")]

    def span_ns(self, section: FileSection) -> tuple[int, int]:
        """The earliest and the latest arrival time in a section."""
        if not self.shifts:
            return section.start_ns, section.end_ns
        first_ns, last_ns = self.shift_ns(np.array([section.positions[0], section.positions[-1]])).tolist()
        if first_ns != last_ns and len((times := section.times()).position):
            arrival_ns = times.log_ns + self.shift_ns(times.position)
            return int(arrival_ns.min()), int(arrival_ns.max())
        return section.start_ns + first_ns, section.end_ns + last_ns


NO_TIMES = MessageTimes(*np.zeros((3, 0), np.int64))


def max_step_back_ns(log_ns: np.ndarray) -> int:
    """The largest decrease between consecutive log times, or 0."""
    return -int(np.diff(log_ns).min(initial=0))


def make_topic(name: str, type_name: str, *details: str) -> Topic:
    """Builds a Topic, converting ROS 1 topic and type names to their ROS 2 form."""
    if type_name.count("/") == 1:
        type_name = type_name.replace("/", "/msg/")
    return Topic("/" + name.lstrip("/"), type_name, *details)  # type: ignore[arg-type]


def decompress(data: bytes, compression: str, limit: int) -> bytes:
    """Decompresses at most `limit` bytes. Memory grows with the actual output, not with a header's claimed size."""
    if limit > MAX_CHUNK_BYTES:
        raise Damaged(f"it is over {MAX_CHUNK_BYTES >> 20} MB")
    parts = []
    for part in decompressed_parts(io.BytesIO(data), compression):
        parts.append(part[:limit])
        if (limit := limit - len(part)) <= 0:
            break
    return b"".join(parts)


def decompressed_parts(source: BinaryIO, compression: str) -> Iterator[bytes]:
    """Yields the decompressed data in parts of up to 1 MB. A truncated source ends without an error."""
    import bz2

    import lz4.frame
    import zstandard

    openers: dict[str, Callable[[BinaryIO], Any]] = {
        "zstd": partial(zstandard.ZstdDecompressor().stream_reader, read_across_frames=True),
        "lz4": lz4.frame.open,
        "bz2": bz2.open,
    }
    if compression not in openers:
        raise Damaged(f"its compression, {compression[:20]!r}, is not known")
    reader = openers[compression](source)
    try:
        yield from iter(partial(reader.read1, 1 << 20), b"")
    except EOFError:
        return
    except (OSError, RuntimeError, ValueError, zstandard.ZstdError) as error:
        raise_if_out_of_memory(error)
        raise Damaged("it does not decompress") from None
