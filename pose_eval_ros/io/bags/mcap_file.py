"""MCAP files (mcap.dev/spec), with the ros2 or ros1 profile."""

import struct
from pathlib import Path

import numpy as np

from pose_eval_ros.io.bags.chunked_file import BROKEN, LEFT_OUT, Chunk, ChunkedFile
from pose_eval_ros.io.bags.parts import BLOCK_BYTES, LATEST_NS, REPEATED, Damaged, MessageBlock, make_topic
from pose_eval_ros.io.messages.raw import gather

MAGIC = b"\x89MCAP0\r\n"
_FOOTER, _SCHEMA, _CHANNEL, _MESSAGE, _CHUNK, _MESSAGE_INDEX, _CHUNK_INDEX = range(2, 9)
_RECORD = struct.Struct("<BQ")  # Its kind, and the length of the rest.
_CHUNK_START = struct.Struct("<QQQII")  # Two times, the full size, the CRC, the length of the compression's name.
_INDEX_START = struct.Struct("<HI")
_SIZE = struct.Struct("<Q")
_FOOTER_BYTES = _RECORD.size + 20 + len(MAGIC)
_MESSAGE_START = np.dtype(
    [("kind", "u1"), ("length", "<i8"), ("channel", "<u2"), ("sequence", "<u4"), ("log_ns", "<i8"), ("sent_ns", "<i8")]
)


class McapFile(ChunkedFile):
    INDEX_ENTRY = np.dtype([("log_ns", "<u8"), ("offset", "<u8")])

    def __init__(self, path: Path) -> None:
        self._schemas: dict[int, tuple[str, str]] = {}
        self._unchunked: Chunk | None = None
        super().__init__(path)

    def _scan(self) -> None:
        offset, resume_offsets = len(MAGIC), None
        while (offset := self._scan_from(offset)) >= 0:
            resume_offsets = self._resume_offsets() if resume_offsets is None else resume_offsets
            resume = next((candidate for candidate in resume_offsets if candidate > offset), None)
            if resume is None:
                return self._stop_at(offset)
            self.report_damage(f"is damaged at byte {offset}, where {resume - offset} bytes were skipped")
            if self._chunks:
                self._chunks[-1].indexed = False
            offset, self._unchunked = resume, None

    def _scan_from(self, offset: int) -> int:
        """Indexes the records from `offset` on. Returns the offset of the first invalid one, or -1 at the footer."""
        try:
            while True:
                kind, length = self._unpack(_RECORD, offset)
                body, end = offset + _RECORD.size, offset + _RECORD.size + length
                if kind == _CHUNK:
                    self._add_chunk(body, length)
                if end > self._size or kind == 0:
                    return offset
                if kind == _FOOTER:
                    return -1 if self._size - offset <= _FOOTER_BYTES else offset
                if kind == _MESSAGE:
                    self._add_unchunked_message(offset, end)
                elif kind == _MESSAGE_INDEX and self._chunks:
                    channel, entry_bytes = self._unpack(_INDEX_START, body)
                    if count := min(entry_bytes, length) // self.INDEX_ENTRY.itemsize:
                        self._chunks[-1].add_to_index(channel, count, body + _INDEX_START.size)
                elif kind in (_SCHEMA, _CHANNEL):
                    self._declare(kind, self._read(body, length))
                offset = end
        except (Damaged, struct.error):
            return offset

    def _resume_offsets(self) -> list[int]:
        """Offsets at which a scan can resume after damage: the chunks that the summary lists, and the summary."""
        try:
            if self._size < _FOOTER_BYTES or self._read(self._size - len(MAGIC), len(MAGIC)) != MAGIC:
                return []
            (offset,) = self._unpack(_SIZE, self._size - _FOOTER_BYTES + _RECORD.size)
            resume_offsets = [offset]
            while (record := self._unpack(_RECORD, offset))[0] not in (0, _FOOTER):
                if record[0] == _CHUNK_INDEX:
                    resume_offsets += self._unpack(_SIZE, offset + _RECORD.size + 16)
                offset += _RECORD.size + record[1]
            return sorted(resume_offsets)
        except Damaged:
            return []

    def _add_chunk(self, body: int, length: int) -> None:
        start_ns, end_ns, full_size, crc, name_bytes = self._unpack(_CHUNK_START, body)
        offset = body + _CHUNK_START.size + name_bytes + _SIZE.size
        (size,) = self._unpack(_SIZE, offset - _SIZE.size)
        if offset + size > body + length or max(start_ns, end_ns) > LATEST_NS:
            raise Damaged
        compression = self._read(body + _CHUNK_START.size, name_bytes).decode(errors="replace")
        if offset + size > self._size:  # The messages before the cut are still good.
            size, crc = self._size - offset, 0
        self._chunks.append(Chunk(offset, size, compression, full_size, start_ns, end_ns, crc))
        self._unchunked = None

    def _add_unchunked_message(self, offset: int, end: int) -> None:
        """Messages outside any chunk, as rosbag2's fastwrite preset stores them, are read as chunks with no index."""
        if not self._unchunked or end - self._unchunked.offset > BLOCK_BYTES:
            self._unchunked = Chunk(offset, 0, "", 0, 0, 0, indexed=False)
            self._chunks.append(self._unchunked)
        self._unchunked.size = end - self._unchunked.offset

    def _declare(self, kind: int, body: bytes) -> None:
        if kind == _SCHEMA:
            name, _, definition = _strings(body, 2, 3)[0]
            self._schemas[int.from_bytes(body[:2], "little")] = name, definition
            return
        channel, schema = struct.unpack_from("<HH", body)
        (name, encoding), offset = _strings(body, 4, 2)
        metadata, offset = {}, offset + 4
        end = offset + int.from_bytes(body[offset - 4 : offset], "little")
        while offset < end:
            (key, value), offset = _strings(body, offset, 2)
            metadata[key] = value
        type_name, definition = self._schemas.get(schema, ("", ""))
        details = metadata.get("offered_qos_profiles", ""), metadata.get("topic_type_hash", "")
        self.channels[channel] = make_topic(name, type_name, definition, encoding, *details)

    def _walk(self, records: bytes) -> np.ndarray:
        offsets, offset, size, unpack = [], 0, len(records), _RECORD.unpack_from
        while offset + _RECORD.size <= size:
            kind, length = unpack(records, offset)
            end = offset + _RECORD.size + length
            if end > size or kind == 0:
                break
            if kind == _MESSAGE:
                offsets.append(offset)
            elif kind in (_SCHEMA, _CHANNEL):
                self._declare(kind, records[offset + _RECORD.size : end])
            offset = end
        return np.array(offsets, np.int64)

    def _messages(self, records: bytes, offsets: np.ndarray) -> MessageBlock:
        starts = gather(records, offsets, f"V{_MESSAGE_START.itemsize}").view(_MESSAGE_START)
        start = offsets + _MESSAGE_START.itemsize
        size = starts["length"] - (_MESSAGE_START.itemsize - _RECORD.size)
        log_ns = starts["log_ns"].copy()
        channel = starts["channel"].astype(np.int64)
        if self.follows_another:
            channel[starts["sequence"] == REPEATED] = LEFT_OUT
        channel[(starts["kind"] != _MESSAGE) | (size < 0) | (size > len(records) - start) | (log_ns >> 62 != 0)] = (
            BROKEN
        )
        return MessageBlock(records, channel, log_ns, start, size)

    def _log_ns(self, entries: np.ndarray) -> np.ndarray:
        return entries["log_ns"].astype(np.int64)

    def _read_record(self, offset: int) -> bytes:
        return self._read(offset, _RECORD.size + self._unpack(_RECORD, offset)[1])


def _strings(body: bytes, offset: int, count: int) -> tuple[list[str], int]:
    """Reads `count` consecutive length-prefixed strings. Returns them and the offset after them."""
    strings = []
    for _ in range(count):
        end = offset + 4 + struct.unpack_from("<I", body, offset)[0]
        if end > len(body):
            raise Damaged("a name's length is impossible")
        strings.append(body[offset + 4 : end].decode(errors="replace"))
        offset = end
    return strings, offset
