"""Writes an uncompressed MCAP file (mcap.dev/spec), many messages at once.

The mcap library makes the records that are few. Its writer is not used, since it takes messages one by one, at several
times the cost, and declares a channel inside a chunk, where damage would lose all of that channel's messages.
"""

import struct
import zlib
from collections import Counter
from collections.abc import Sequence
from itertools import chain, pairwise
from pathlib import Path

import numpy as np
from mcap import records
from mcap.data_stream import RecordBuilder
from mcap.opcode import Opcode

from pose_eval_ros.io.bags.mcap_file import CHUNK_START, MAGIC, MESSAGE_START, RECORD, McapFile
from pose_eval_ros.io.messages.definitions import SEPARATOR
from pose_eval_ros.io.messages.raw import Messages, Topic

CHUNK_BYTES = 1 << 20
_INDEX_START = struct.Struct("<BQHI")  # The kind, the length of the rest, the channel, the length of the entries.


class McapWriter:
    """Whatever has been flushed can be read, even if the file is never finished. Raises OSError."""

    def __init__(self, path: Path) -> None:
        self.path, self.size = path, 0
        self.counts: Counter[int] = Counter()  # Messages by channel.
        self.start_ns = self.end_ns = 0
        self._schemas: dict[tuple[str, str], records.Schema] = {}
        self._channels: list[records.Channel] = []
        self._chunk_indexes: list[bytes] = []
        self._file = path.open("xb")
        self._write(MAGIC + _packed(records.Header("ros2", "pose_eval_ros")))

    def add_channel(self, topic: Topic) -> int:
        if (key := (topic.type, topic.definition)) not in self._schemas:
            is_idl = topic.definition.startswith(f"{SEPARATOR}IDL: ")
            encoding = "ros2idl" if is_idl else "ros2msg" if topic.definition else ""
            self._schemas[key] = records.Schema(len(self._schemas) + 1, topic.definition.encode(), encoding, topic.type)
            self._write(_packed(self._schemas[key]))
        metadata = {"offered_qos_profiles": topic.qos, "topic_type_hash": topic.type_hash}
        channel = records.Channel(len(self._channels) + 1, topic.name, topic.encoding, metadata, self._schemas[key].id)
        self._channels.append(channel)
        self._write(_packed(channel))
        return channel.id

    def add_messages(self, parts: Sequence[Messages], channels: Sequence[int], sequence: int = 0) -> None:
        """Each part goes to its channel, and all are put in order of arrival. None is earlier than those before."""
        counts = [len(part.size) for part in parts]
        arrival_ns = np.concatenate([part.arrival_ns for part in parts])
        order = np.argsort(arrival_ns, kind="stable")
        owner = np.repeat(np.arange(len(parts)), counts)[order]
        start = np.concatenate([part.start for part in parts])[order]
        size = np.concatenate([part.size for part in parts])[order]
        spans = zip(owner.tolist(), start.tolist(), (start + size).tolist())
        payloads = [parts[number].data[first:end] for number, first, end in spans]

        starts = np.empty(len(order), MESSAGE_START)
        starts["kind"], starts["length"] = Opcode.MESSAGE, size + (MESSAGE_START.itemsize - RECORD.size)
        starts["channel"], starts["sequence"] = np.array(channels)[owner], sequence
        starts["log_ns"] = starts["sent_ns"] = arrival_ns[order]
        if not self.counts:
            self.start_ns = int(arrival_ns[order[0]])
        self.end_ns = int(arrival_ns[order[-1]])
        for rows in _runs(_offsets(starts) // CHUNK_BYTES):
            self._add_chunk(starts[rows], payloads[rows])

    def flush(self) -> None:
        self._file.flush()

    def finish(self) -> None:
        self._write(_packed(records.DataEnd(0)))
        statistics = records.Statistics(
            attachment_count=0,
            channel_count=len(self._channels),
            channel_message_counts=self.counts,
            chunk_count=len(self._chunk_indexes),
            message_count=self.counts.total(),
            message_end_time=self.end_ns,
            message_start_time=self.start_ns,
            metadata_count=0,
            schema_count=len(self._schemas),
        )
        footer = records.Footer(summary_start=self.size, summary_offset_start=0, summary_crc=0)
        self._write(_packed(*self._schemas.values(), *self._channels, statistics))
        self._write(b"".join(self._chunk_indexes) + _packed(footer) + MAGIC)
        self.close()

    def close(self) -> None:
        self._file.close()

    def _write(self, data: bytes) -> None:
        self.size += self._file.write(data)

    def _add_chunk(self, starts: np.ndarray, payloads: list[bytes]) -> None:
        data = b"".join(chain.from_iterable(zip(starts.view(f"V{MESSAGE_START.itemsize}").tolist(), payloads)))
        offset, (start_ns, end_ns) = self.size, starts["log_ns"][[0, -1]].tolist()
        start = CHUNK_START.pack(start_ns, end_ns, len(data), zlib.crc32(data), 0) + len(data).to_bytes(8, "little")
        self._write(RECORD.pack(Opcode.CHUNK, len(start) + len(data)) + start)
        self._write(data)
        index_start = self.size
        index_offsets = self._add_message_indexes(starts)
        index = records.ChunkIndex(
            chunk_length=index_start - offset,
            chunk_start_offset=offset,
            compression="",
            compressed_size=len(data),
            message_end_time=end_ns,
            message_index_length=self.size - index_start,
            message_index_offsets=index_offsets,
            message_start_time=start_ns,
            uncompressed_size=len(data),
        )
        self._chunk_indexes.append(_packed(index))

    def _add_message_indexes(self, starts: np.ndarray) -> dict[int, int]:
        """Gives the file offset of each channel's."""
        entries = np.empty(len(starts), McapFile.INDEX_ENTRY)
        entries["log_ns"], entries["offset"] = starts["log_ns"], _offsets(starts)
        order = np.argsort(starts["channel"], kind="stable")
        entries, channels, offsets = entries[order], starts["channel"][order], {}
        for rows in _runs(channels):
            channel, own = int(channels[rows.start]), entries[rows].tobytes()
            offsets[channel] = self.size
            self.counts[channel] += rows.stop - rows.start
            length = _INDEX_START.size - RECORD.size + len(own)
            self._write(_INDEX_START.pack(Opcode.MESSAGE_INDEX, length, channel, len(own)) + own)
        return offsets


def _offsets(starts: np.ndarray) -> np.ndarray:
    """Where each message's record is, if they are written in a row."""
    sizes = starts["length"] + RECORD.size
    return np.cumsum(sizes) - sizes


def _runs(values: np.ndarray) -> list[slice]:
    """The stretches of equal values."""
    return [slice(*ends) for ends in pairwise([0, *(np.flatnonzero(np.diff(values)) + 1).tolist(), len(values)])]


def _packed(*some: records.McapRecord) -> bytes:
    builder = RecordBuilder()
    for record in some:
        record.write(builder)
    return bytes(builder.end())
