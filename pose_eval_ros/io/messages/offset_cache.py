"""Caches the field offsets of messages, since a live topic sends small batches of messages with the same structure.

Two messages have the same offsets if they have the same size, list and string lengths, and label fields.
"""

from dataclasses import dataclass
from struct import Struct

import numpy as np

from pose_eval_ros.io.messages.raw import Messages
from pose_eval_ros.io.messages.scanner import MessageScan

ABSENT = -1  # The offset of a field that is inside an empty list.
MAX_CACHE_ENTRIES = 512
MAX_CACHED_ROWS = 256

Label = tuple[str, ...] | None  # The value of each label slot. None for an empty list's placeholder row.


@dataclass(frozen=True, eq=False)
class MessageOffsets:
    offsets: np.ndarray  # (slots, rows), from the message's start, or ABSENT.
    labels: list[Label]  # By row.


class OffsetCache:
    def __init__(self) -> None:
        # Keyed by message size, then by the positions of the key bytes, then by their values.
        self._known: dict[int, dict[str, tuple[Struct, dict[tuple[bytes, ...], MessageOffsets]]]] = {}
        self._count = 0

    def lookup(self, messages: Messages) -> list[MessageOffsets]:
        """Returns the cached offsets of each message, stopping at the first message that is not in the cache."""
        found, data = [], messages.data
        for start, size in zip(messages.start.tolist(), messages.size.tolist()):
            for key_struct, entries in self._known.get(size, {}).values():
                if entry := entries.get(key_struct.unpack_from(data, start)):
                    found.append(entry)
                    break
            else:
                break
        return found

    def add(self, message: Messages, scan: MessageScan, entry: MessageOffsets) -> None:
        """Caches the offsets that a scan of one message found."""
        if self._count == MAX_CACHE_ENTRIES:
            self._known, self._count = {}, 0
        start = int(message.start[0])
        key_struct = _key_struct(scan, start)
        same_size = self._known.setdefault(int(message.size[0]), {})
        _, entries = same_size.setdefault(key_struct.format, (key_struct, {}))
        entries[key_struct.unpack_from(message.data, start)] = entry
        self._count += 1


def _key_struct(scan: MessageScan, start: int) -> Struct:
    """A Struct that unpacks a message's cache key: the bytes that determined its offsets and labels."""
    spans = sorted(
        span
        for offsets, sizes in scan.key_spans
        for span in zip(offsets.tolist(), np.broadcast_to(sizes, offsets.shape).tolist())
        if span[0] != ABSENT
    )
    parts, end = [], start
    for offset, size in spans:
        if offset + size > end:
            parts.append(f"{max(offset - end, 0)}x{offset + size - max(offset, end)}s")
            end = offset + size
    return Struct("".join(parts))
