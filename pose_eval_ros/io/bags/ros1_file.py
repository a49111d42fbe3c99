"""ROS 1 bags, format 2.0 (wiki.ros.org/Bags/Format/2.0)."""

import struct

import numpy as np

from pose_eval_ros.io.bags.chunked_file import BROKEN, Chunk, ChunkedFile
from pose_eval_ros.io.bags.parts import LATEST_NS, MAX_CHUNK_BYTES, Damaged, MessageBlock, make_topic
from pose_eval_ros.io.messages.raw import gather

MAGIC = b"#ROSBAG V2.0\n"
_MESSAGE, _BAG_HEADER, _INDEX, _CHUNK, _CHUNK_INFO, _CONNECTION = (bytes([kind]) for kind in range(2, 8))
_LENGTH = struct.Struct("<I")


class Ros1File(ChunkedFile):
    INDEX_ENTRY = np.dtype([("sec", "<u4"), ("nanosec", "<u4"), ("offset", "<u4")])

    def _scan(self) -> None:
        offset, kind = len(MAGIC), b""
        try:
            while offset < self._size:
                (header_size,) = self._unpack(_LENGTH, offset)
                header = _fields(self._read(offset + 4, header_size))
                (size,) = self._unpack(_LENGTH, offset + 4 + header_size)
                body, kind = offset + 8 + header_size, header["op"]
                if kind == _CHUNK:
                    size = size or self._size - body  # A chunk's sizes are filled in when it is finished.
                    self._add_chunk(header, body, min(size, self._size - body))
                if body + size > self._size:
                    return self._stop_at(offset)
                if kind == _INDEX and self._chunks:
                    self._add_index(self._chunks[-1], _number(header["conn"]), body, size)
                elif kind == _CONNECTION:
                    self._declare(header, self._read(body, size))
                offset = body + size
        except (Damaged, KeyError, struct.error):
            return self._stop_at(offset)
        if kind not in (_CHUNK_INFO, _BAG_HEADER):
            self._stop_at(offset)

    def _add_chunk(self, header: dict[str, bytes], body: int, size: int) -> None:
        compression = header["compression"].decode(errors="replace").replace("none", "")
        self._chunks.append(Chunk(body, size, compression, _number(header["size"]) or MAX_CHUNK_BYTES, LATEST_NS, 0))

    def _add_index(self, chunk: Chunk, channel: int, body: int, size: int) -> None:
        if count := size // self.INDEX_ENTRY.itemsize:
            times = self._log_ns(np.frombuffer(self._read(body, size), self.INDEX_ENTRY, count))
            chunk.start_ns, chunk.end_ns = min(chunk.start_ns, int(times.min())), max(chunk.end_ns, int(times.max()))
            chunk.add_to_index(channel, count, body)

    def _declare(self, header: dict[str, bytes], body: bytes) -> None:
        details = _fields(body) | header
        name, type_name, definition = (
            details.get(key, b"").decode(errors="replace") for key in ("topic", "type", "message_definition")
        )
        self.channels[_number(header.get("conn", b""))] = make_topic(name, type_name, definition, "ros1")

    def _walk(self, records: bytes) -> np.ndarray:
        offsets, offset = [], 0
        while offset + 8 <= len(records):
            body = offset + 8 + _LENGTH.unpack_from(records, offset)[0]
            if body > len(records) or (end := body + _LENGTH.unpack_from(records, body - 4)[0]) > len(records):
                break
            header = _fields(records[offset + 4 : body - 4])
            if header.get("op") == _MESSAGE:
                offsets.append(offset)
            elif header.get("op") == _CONNECTION:
                self._declare(header, records[body:end])
            else:
                break
            offset = end
        return np.array(offsets, np.int64)

    def _messages(self, records: bytes, offsets: np.ndarray) -> MessageBlock:
        if not len(offsets):
            return MessageBlock.empty()
        # Header fields may be in any order, but one writer always uses the same order.
        header_size = gather(records, offsets, "<u4").astype(np.int64)
        header = records[offsets[0] : offsets[0] + 4 + header_size[0]]
        values, broken = [], header_size != header_size[0]
        for mark, count in ((b"\x09\0\0\0conn=", 1), (b"\x0d\0\0\0time=", 2)):
            positions = offsets + header.find(mark)
            broken |= gather(records, positions, f"S{len(mark)}") != mark
            values.append(gather(records, positions + len(mark), "<u4", count))
        start = offsets + 8 + header_size[0]
        size = gather(records, start - 4, "<u4").astype(np.int64)
        channel = np.where(broken | (start + size > len(records)), BROKEN, values[0].astype(np.int64))
        return MessageBlock(records, channel, _nanoseconds(*values[1].T), start, size)

    def _log_ns(self, entries: np.ndarray) -> np.ndarray:
        return _nanoseconds(entries["sec"], entries["nanosec"])

    def _read_record(self, offset: int) -> bytes:
        (header_size,) = self._unpack(_LENGTH, offset)
        return self._read(offset, 8 + header_size + self._unpack(_LENGTH, offset + 4 + header_size)[0])


def _fields(header: bytes) -> dict[str, bytes]:
    fields, offset = {}, 0
    while offset < len(header):
        end = offset + 4 + _LENGTH.unpack_from(header, offset)[0]
        name, equals, value = header[offset + 4 : end].partition(b"=")
        if not equals:
            raise Damaged("a record's header is not a list of fields")
        fields[name.decode(errors="replace")], offset = value, end
    return fields


def _number(value: bytes) -> int:
    return int.from_bytes(value[:4], "little")


def _nanoseconds(sec: np.ndarray, nanosec: np.ndarray) -> np.ndarray:
    return sec.astype(np.int64) * 1_000_000_000 + nanosec
