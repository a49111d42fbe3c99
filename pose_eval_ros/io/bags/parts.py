"""What the readers of MCAP, sqlite and ROS 1 files have in common."""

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
# The sequence number of a message that a split file repeats from an earlier one, so as to stand alone.
REPEATED = 0xFFFFFFFF


class Damaged(Exception):
    """A part of a bag that cannot be read. The rest still may be."""


@dataclass(frozen=True)
class Stored:
    """Messages of several topics, as in `Messages`."""

    data: bytes
    channel: np.ndarray
    arrival_ns: np.ndarray
    start: np.ndarray
    size: np.ndarray

    def __len__(self) -> int:
        return len(self.channel)

    def take(self, rows: slice | np.ndarray) -> "Stored":
        return Stored(self.data, self.channel[rows], self.arrival_ns[rows], self.start[rows], self.size[rows])

    def payloads(self) -> list[bytes]:
        return [self.data[start : start + size] for start, size in zip(self.start.tolist(), self.size.tolist())]

    def holding(self, payloads: Sequence[bytes]) -> "Stored":
        """The same messages with other bytes."""
        size = np.fromiter(map(len, payloads), np.int64, len(payloads))
        return Stored(b"".join(payloads), self.channel, self.arrival_ns, np.cumsum(size) - size, size)

    def compact(self) -> "Stored":
        """Lets go of `data` if it is mostly other messages, such as images."""
        return self.holding(self.payloads()) if len(self.data) > 2 * self.size.sum() + 1024 * len(self) else self

    @staticmethod
    def nothing() -> "Stored":
        return Stored(b"", *[np.zeros(0, np.int64)] * 4)

    @staticmethod
    def join(parts: Sequence["Stored"]) -> "Stored":
        if len(parts) == 1:
            return parts[0]
        bases = np.cumsum([0, *(len(part.data) for part in parts)])
        return Stored(
            b"".join(part.data for part in parts),
            np.concatenate([part.channel for part in parts]),
            np.concatenate([part.arrival_ns for part in parts]),
            np.concatenate([part.start + base for part, base in zip(parts, bases)]),
            np.concatenate([part.size for part in parts]),
        )


class Times(NamedTuple):
    """Some messages without their bytes, in the file's order."""

    channel: np.ndarray
    log_ns: np.ndarray
    place: np.ndarray  # Any number that grows through the file.


class Stretch(NamedTuple):
    """The messages of all channels in one part of a file."""

    places: range
    start_ns: int  # No message in it is earlier.
    end_ns: int
    fall_ns: int  # No message in it is earlier than the one before by more.
    times: Callable[[], Times]  # Empty where it is damaged.


class Piece(NamedTuple):
    """Some channels of a stretch, which are read at once. Its times are arrivals: log times plus their shift."""

    start_ns: int
    end_ns: int
    load: Callable[[], Stored]  # In the file's order. May raise Damaged.


class BagFile(ABC):
    """One storage file. Opening it finds its topics, and reads no messages that it can avoid."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.channels: dict[int, Topic] = {}
        self.shifts: list[tuple[int, int]] = []  # From each place on, what turns log times into arrivals.
        self.losses: list[str] = []  # Each completes a sentence that starts with the file's name.
        self.follows_another = False

    @cached_property
    def outline(self) -> list[Stretch]:
        return self._find_outline()

    @abstractmethod
    def _find_outline(self) -> list[Stretch]: ...

    @abstractmethod
    def counts(self) -> Counter[int]:
        """Messages by channel."""

    @abstractmethod
    def pieces(self, channels: set[int]) -> list[Piece]:
        """The pieces that hold these channels, in the file's order."""

    @abstractmethod
    def close(self) -> None: ...

    def lose(self, loss: str) -> None:
        if loss not in self.losses:
            self.losses.append(loss)

    def shift_ns(self, places: np.ndarray) -> np.ndarray:
        starts, shifts_ns = np.array([(0, 0), *self.shifts]).T
        return shifts_ns[starts[1:].searchsorted(places, "right")]

    def span_ns(self, stretch: Stretch) -> tuple[int, int]:
        """The first and the last arrival in a stretch."""
        if not self.shifts:
            return stretch.start_ns, stretch.end_ns
        first_ns, last_ns = self.shift_ns(np.array([stretch.places[0], stretch.places[-1]])).tolist()
        if first_ns != last_ns and len((times := stretch.times()).place):
            arrival_ns = times.log_ns + self.shift_ns(times.place)
            return int(arrival_ns.min()), int(arrival_ns.max())
        return stretch.start_ns + first_ns, stretch.end_ns + last_ns


NO_TIMES = Times(*np.zeros((3, 0), np.int64))


def fall_ns(log_ns: np.ndarray) -> int:
    """The most by which a time is earlier than the one before it."""
    return -int(np.diff(log_ns).min(initial=0))


def make_topic(name: str, type_name: str, *details: str) -> Topic:
    """With names as ROS 2 spells them."""
    if type_name.count("/") == 1:
        type_name = type_name.replace("/", "/msg/")
    return Topic("/" + name.lstrip("/"), type_name, *details)  # type: ignore[arg-type]


def decompress(data: bytes, compression: str, limit: int) -> bytes:
    """The first `limit` bytes, or as many as come out. Memory is taken as they come, whatever a header claims."""
    if limit > MAX_CHUNK_BYTES:
        raise Damaged(f"it is over {MAX_CHUNK_BYTES >> 20} MB")
    parts = []
    for part in decompressed_parts(io.BytesIO(data), compression):
        parts.append(part[:limit])
        if (limit := limit - len(part)) <= 0:
            break
    return b"".join(parts)


def decompressed_parts(source: BinaryIO, compression: str) -> Iterator[bytes]:
    """Ends early and quietly if the source is cut short."""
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
