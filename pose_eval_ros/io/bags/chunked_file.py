"""Reading the chunks of MCAP and ROS 1 files.

Both formats are a row of records, with messages in chunks and each chunk followed by its index. The summary at
the end is not relied on, so a file whose recorder was killed is read in the same way as a whole one.
"""

import struct
import zlib
from abc import abstractmethod
from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import ClassVar

import numpy as np

from pose_eval_ros.io.bags.parts import MAX_CHUNK_BYTES, BagFile, Damaged, Piece, Stored, decompress

# Reading a message by itself costs as much as reading this many bytes in bulk.
_BYTES_PER_SEEK = 16_384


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
        self.start_ns = min((chunk.start_ns for chunk in self._chunks), default=self.start_ns)
        self.end_ns = max((chunk.end_ns for chunk in self._chunks), default=self.end_ns)

    @abstractmethod
    def _scan(self) -> None:
        """Finds the chunks and their indexes, and the channels that are declared outside them."""

    @abstractmethod
    def _walk(self, records: bytes) -> np.ndarray:
        """The offset of each whole message among a chunk's records. Takes note of the channels declared there."""

    @abstractmethod
    def _messages(self, records: bytes, offsets: np.ndarray) -> Stored:
        """The messages whose records start at these offsets."""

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
            Piece(chunk.start_ns, chunk.end_ns, partial(self._load, chunk, wanted))
            for chunk in self._chunks
            if (wanted := [channel for channel in chunk.index if channel in channels])
        ]

    def close(self) -> None:
        self._file.close()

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
        except (Damaged, struct.error, IndexError) as error:
            self.lose(f"has a chunk at byte {chunk.offset} that was skipped: {error}")
            return False
        if not chunk.indexed and len(messages):
            channels, counts = np.unique(messages.channel, return_counts=True)
            chunk.index = {channel: (count, 0) for channel, count in zip(channels.tolist(), counts.tolist())}
            chunk.start_ns, chunk.end_ns = int(messages.arrival_ns.min()), int(messages.arrival_ns.max())
        return bool(len(messages))

    def _records(self, chunk: Chunk) -> bytes:
        records = self._read(chunk.offset, chunk.size)
        if chunk.compression:
            records = decompress(records, chunk.compression, chunk.full_size)
        if chunk.crc and zlib.crc32(records) != chunk.crc:
            raise Damaged("its checksum is wrong")
        return records

    def _load(self, chunk: Chunk, channels: list[int]) -> Stored:
        count = sum(chunk.index[channel][0] for channel in channels)
        try:
            if not chunk.indexed:
                records = self._records(chunk)
                messages = self._messages(records, self._walk(records))
                return messages.take(np.isin(messages.channel, channels)).compact()
            offsets = np.sort(np.concatenate([self._offsets(chunk, channel) for channel in channels]))
            if chunk.compression or len(channels) == len(chunk.index) or count * _BYTES_PER_SEEK > chunk.size:
                return self._messages(self._records(chunk), offsets).compact()
            alone = [self._read_record(chunk.offset + offset) for offset in offsets.tolist()]
            return self._messages(b"".join(alone), np.cumsum([0, *map(len, alone[:-1])]))
        except (Damaged, struct.error, IndexError) as error:
            raise Damaged(f"has a chunk at byte {chunk.offset} whose {count} messages were skipped: {error}") from None

    def _offsets(self, chunk: Chunk, channel: int) -> np.ndarray:
        count, offset = chunk.index[channel]
        offsets = np.frombuffer(self._read(offset, count * self.INDEX_ENTRY.itemsize), self.INDEX_ENTRY)["offset"]
        if offsets.max() >= min(chunk.full_size, MAX_CHUNK_BYTES):
            raise Damaged("its index points outside it")
        return offsets.astype(np.int64)

    def _stop_at(self, offset: int) -> None:
        """Notes that the records end here, with no proper ending."""
        if self._chunks:  # Its index may be only partly written.
            self._chunks[-1].indexed = False
        if offset >= self._size:
            self.lose("was not closed, so the last moments of the recording may be missing")
        else:
            self.lose(f"is cut short or damaged at byte {offset}, {self._size - offset} bytes before its end")
