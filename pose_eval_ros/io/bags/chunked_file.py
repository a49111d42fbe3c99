"""Reading the chunks of MCAP and ROS 1 files.

Both formats are a row of records, with messages in chunks and each chunk followed by its index. The summary at
the end is not relied on, so a file whose recorder was killed is read in the same way as a whole one.
"""

import struct
import zlib
from abc import abstractmethod
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import ClassVar

import numpy as np

from pose_eval_ros.io.bags.parts import (
    MAX_CHUNK_BYTES,
    NO_TIMES,
    BagFile,
    Damaged,
    Piece,
    Stored,
    Stretch,
    Times,
    decompress,
    fall_ns,
)

# Reading a message by itself costs as much as reading this many bytes in bulk.
_BYTES_PER_SEEK = 16_384
_ERRORS = (Damaged, struct.error, IndexError)
# In place of a message's channel.
BROKEN, LEFT_OUT = -1, -2


@dataclass
class Chunk:
    offset: int  # Of its records, in the file.
    size: int
    compression: str
    full_size: int
    start_ns: int
    end_ns: int
    crc: int = 0
    # By channel, the count of messages and the file offset of their index entries.
    index: dict[int, tuple[int, int]] = field(default_factory=dict)
    indexed: bool = True  # If not, only the counts are known.
    fall_ns: int | None = None  # As a Stretch's, if its messages have been looked at.


class ChunkedFile(BagFile):
    INDEX_ENTRY: ClassVar[np.dtype]  # Has an `offset` within the chunk.

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._file, self._size = path.open("rb"), path.stat().st_size
        self._chunks: list[Chunk] = []
        try:
            self._scan()
            self._chunks = [chunk for chunk in self._chunks if self._complete(chunk)]
        except BaseException:
            self.close()
            raise

    @abstractmethod
    def _scan(self) -> None:
        """Finds the chunks and their indexes, and the channels that are declared outside them."""

    @abstractmethod
    def _walk(self, records: bytes) -> np.ndarray:
        """The offset of each whole message among a chunk's records. Takes note of the channels declared there."""

    @abstractmethod
    def _messages(self, records: bytes, offsets: np.ndarray) -> Stored:
        """The messages whose records start at these offsets, with BROKEN as the channel of any that is impossible."""

    @abstractmethod
    def _log_ns(self, entries: np.ndarray) -> np.ndarray:
        """The times of some index entries."""

    @abstractmethod
    def _read_record(self, offset: int) -> bytes:
        """One message record from the file."""

    def counts(self) -> Counter[int]:
        counts: Counter[int] = Counter()
        for chunk in self._chunks:
            counts.update({channel: count for channel, (count, _) in chunk.index.items()})
        return counts

    def pieces(self, channels: set[int]) -> list[Piece]:
        return [
            Piece(*self.span_ns(stretch), partial(self._load, chunk, stretch.places, wanted))
            for chunk, stretch in zip(self._chunks, self.outline)
            if (wanted := [channel for channel in chunk.index if channel in channels])
        ]

    def close(self) -> None:
        self._file.close()

    def _find_outline(self) -> list[Stretch]:
        outline = []
        for number, chunk in enumerate(self._chunks):
            # A message's place is its offset, as if every chunk were of the largest size.
            places = range(number * MAX_CHUNK_BYTES, (number + 1) * MAX_CHUNK_BYTES)
            fall = chunk.end_ns - chunk.start_ns if chunk.fall_ns is None else chunk.fall_ns
            outline.append(Stretch(places, chunk.start_ns, chunk.end_ns, fall, partial(self._times, chunk, places)))
        return outline

    def _read(self, offset: int, size: int) -> bytes:
        if size > MAX_CHUNK_BYTES or offset + size > self._size:
            raise Damaged("a record's length is impossible")
        self._file.seek(offset)
        return self._file.read(size)

    def _unpack(self, layout: struct.Struct, offset: int) -> tuple[int, ...]:
        return layout.unpack(self._read(offset, layout.size))

    def _complete(self, chunk: Chunk) -> bool:
        """Looks inside a chunk that has no index or has new channels. Says whether it holds any messages."""
        chunk.indexed = chunk.indexed and bool(chunk.index)
        if chunk.indexed and chunk.index.keys() <= self.channels.keys():
            return True
        try:
            records = self._records(chunk)
            messages = self._messages(records, self._walk(records))
        except _ERRORS as error:
            self.lose(f"has a chunk at byte {chunk.offset} that was skipped: {error}")
            return False
        messages = messages.take(messages.channel != BROKEN)
        if not chunk.indexed and len(messages):
            channels, counts = np.unique(messages.channel, return_counts=True)
            chunk.index = {channel: (count, 0) for channel, count in zip(channels.tolist(), counts.tolist())}
            chunk.start_ns, chunk.end_ns = int(messages.arrival_ns.min()), int(messages.arrival_ns.max())
            chunk.fall_ns = fall_ns(messages.arrival_ns)
        return bool(len(messages))

    def _records(self, chunk: Chunk) -> bytes:
        records = self._read(chunk.offset, chunk.size)
        if chunk.compression:
            records = decompress(records, chunk.compression, chunk.full_size)
        if chunk.crc and zlib.crc32(records) != chunk.crc:
            raise Damaged("its checksum is wrong")
        return records

    def _times(self, chunk: Chunk, places: range) -> Times:
        try:
            if chunk.indexed:
                channel, log_ns, offsets = self._index(chunk, list(chunk.index))
            else:
                offsets = self._walk(records := self._records(chunk))
                messages = self._messages(records, offsets)
                channel, log_ns = messages.channel, messages.arrival_ns
        except _ERRORS:
            return NO_TIMES
        return Times(channel, log_ns.clip(chunk.start_ns, chunk.end_ns), places.start + offsets)

    def _index(self, chunk: Chunk, channels: list[int]) -> Times:
        """What the index says of some channels' messages, with their offsets in the chunk for places."""
        counts, starts = zip(*(chunk.index[channel] for channel in channels))
        data = b"".join(self._read(start, count * self.INDEX_ENTRY.itemsize) for count, start in zip(counts, starts))
        entries = np.frombuffer(data, self.INDEX_ENTRY)
        if entries["offset"].max() >= min(chunk.full_size, MAX_CHUNK_BYTES):
            raise Damaged("its index points outside it")
        order = np.argsort(entries["offset"], kind="stable")
        offsets = entries["offset"][order].astype(np.int64)
        return Times(np.repeat(channels, counts)[order], self._log_ns(entries)[order], offsets)

    def _load(self, chunk: Chunk, places: range, channels: list[int]) -> Stored:
        try:
            if chunk.indexed:
                _, log_ns, offsets = self._index(chunk, channels)
                messages = self._messages_at(chunk, offsets, len(channels))
                broken = (messages.channel == BROKEN) | (messages.arrival_ns != log_ns)
            else:
                offsets = self._walk(records := self._records(chunk))
                messages = self._messages(records, offsets)
                broken = messages.channel == BROKEN
        except _ERRORS as error:
            count = sum(chunk.index[channel][0] for channel in channels)
            raise Damaged(f"has a chunk at byte {chunk.offset} whose {count} messages were skipped: {error}") from None
        if self.shifts:
            messages = replace(messages, arrival_ns=messages.arrival_ns + self.shift_ns(places.start + offsets))
        kept = messages.channel != LEFT_OUT if chunk.indexed else np.isin(messages.channel, channels)
        if broken.any():
            broken[:-1] |= broken[1:].copy()  # The damage may have begun inside the message before.
            self.lose(f"is damaged in the chunk at byte {chunk.offset}, where {broken.sum()} messages were skipped")
            kept &= ~broken
        return (messages if kept.all() else messages.take(kept)).compact()

    def _messages_at(self, chunk: Chunk, offsets: np.ndarray, channels: int) -> Stored:
        """Reads the whole chunk, unless it is mostly other messages and can be read in part."""
        if chunk.compression or channels == len(chunk.index) or len(offsets) * _BYTES_PER_SEEK > chunk.size:
            return self._messages(self._records(chunk), offsets)
        alone = [self._read_record(chunk.offset + offset) for offset in offsets.tolist()]
        return self._messages(b"".join(alone), np.cumsum([0, *map(len, alone[:-1])]))

    def _stop_at(self, offset: int) -> None:
        """Notes that the records end here, with no proper ending."""
        if self._chunks:  # Its index may be only partly written.
            self._chunks[-1].indexed = False
        if offset >= self._size:
            self.lose("was not closed, so the last moments of the recording may be missing")
        else:
            self.lose(f"is cut short or damaged at byte {offset}, {self._size - offset} bytes before its end")
