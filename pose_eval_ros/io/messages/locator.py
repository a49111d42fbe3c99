"""Turns serialised messages into rows, with the byte offset of each wanted field and the row's frame and name."""

from struct import calcsize, unpack_from
from typing import Any, NamedTuple

import numpy as np

from pose_eval_ros.io.messages.offset_cache import ABSENT, MAX_CACHED_ROWS, Label, MessageOffsets, OffsetCache
from pose_eval_ros.io.messages.raw import Messages, gather
from pose_eval_ros.io.messages.scanner import MessageScan, ScanPlan

MAX_NAME_BYTES = 1024
_FEW_MESSAGES = 200
_MAX_BATCHES = 64
_MAX_BATCH_ROWS = 256


class LocatedFields(NamedTuple):
    """The byte offsets of the wanted fields, with one row for each list item of each well-formed message.

    A message with an empty list, or of a type with no list of rows, has one row.
    """

    data: bytes
    message: np.ndarray
    offsets: dict[str, np.ndarray]  # By slot. ABSENT where the field is inside an empty list.
    label: np.ndarray  # Indices into `labels`.
    labels: list[Label]
    malformed_count: int = 0
    big_endian: np.ndarray | None = None  # By row.
    has_absent: bool = True  # False only if no offset is ABSENT.

    def numbers(self, slot: str, code: str, count: int = 1) -> np.ndarray:
        """Reads the slot's number, or `count` adjacent numbers, in every row. Undefined where the slot is absent."""
        values = gather(self.data.ljust(8 * count, b"\0"), self.offsets[slot], f"<{code}", count)
        if self.big_endian is not None:
            values[self.big_endian] = values[self.big_endian].byteswap()
        return values

    def row(self, slot: str, row: int, code: str, count: int = 1) -> tuple[Any, ...]:
        """Like `numbers`, for one row."""
        return unpack_from(f"{self._order(row)}{count}{code}", self.data, self.offsets[slot][row])

    def _order(self, row: int) -> str:
        return ">" if self.big_endian is not None and self.big_endian[row] else "<"

    def block(self, slot: str, row: int, code: str = "B", origin: int | None = None) -> np.ndarray:
        """A view of one row's list of numbers or string bytes. CDR alignment counts from the offset `origin`."""
        offset, (count,) = int(self.offsets[slot][row]), self.row(slot, row, "I")
        padding = 0 if origin is None or not count else (origin - offset - 4) % calcsize(code)
        return np.frombuffer(self.data, self._order(row) + code, count, offset + 4 + padding)


class FieldLocator:
    """Finds the wanted fields in messages. Small batches reuse cached offsets, and all others are scanned."""

    def __init__(self, plan: ScanPlan, label_slots: tuple[str, ...] = ()) -> None:
        self.plan, self._label_slots = plan, label_slots
        # In the order of `MessageOffsets.offsets`.
        self._slots = [slot for slot in plan.slots if slot not in label_slots]
        self._cache = OffsetCache()
        self._batches: dict[tuple[object, ...], LocatedFields] = {}  # Without data, keyed by offsets and starts.

    def locate(self, messages: Messages) -> LocatedFields:
        if not 0 < len(messages) <= _FEW_MESSAGES:
            return self._scan(messages)[0]
        cached = self._cache.lookup(messages)
        if len(cached) == len(messages):
            return self._from_cache(messages, cached)
        alone = self._scan_and_cache(messages.take(slice(len(cached), len(cached) + 1)))
        return alone if len(messages) == 1 else self._scan(messages)[0]

    def _scan(self, messages: Messages) -> tuple[LocatedFields, MessageScan]:
        scan = MessageScan(self.plan, messages)
        fits = scan.fits & ((scan.counts == scan.counts[:1]) | (scan.counts == 0)).all(axis=0)
        while True:
            message, offsets, empty = _rows(scan, self.plan, fits)
            sizes = {slot: self._label_sizes(scan, slot, message, offsets[slot]) for slot in self._label_slots}
            too_long = [message[size > MAX_NAME_BYTES] for size in sizes.values()]
            if not any(map(len, too_long)):
                break
            fits[np.concatenate(too_long)] = False
        label, examples = _group_equal_rows(
            messages.data, empty, [(offsets[slot], size) for slot, size in sizes.items()]
        )
        big_endian = None if scan.big_endian is None else scan.big_endian[message]
        located = LocatedFields(messages.data, message, offsets, label, [], len(fits) - int(fits.sum()), big_endian)
        for row in examples:
            located.labels.append(None if empty[row] else tuple(self._text(located, slot, row) for slot in sizes))
        scan.key_spans += [(offsets[slot], size) for slot, size in sizes.items()]
        return located, scan

    def _label_sizes(self, scan: MessageScan, slot: str, message: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """The size in bytes of a label field in each row, including a string's length prefix."""
        if slot not in self.plan.slots:
            return np.zeros(len(offsets), np.int64)
        code = self.plan.slots[slot][-1].code
        sizes = calcsize(code) if code else scan.read(message, offsets, "I").astype(np.int64) + 4
        return np.where(offsets == ABSENT, 0, sizes)

    def _text(self, located: LocatedFields, slot: str, row: int) -> str:
        if located.offsets[slot][row] == ABSENT:
            return ""
        if code := self.plan.slots[slot][-1].code:
            return str(*located.row(slot, row, code))
        return as_text(located.block(slot, row))

    def _scan_and_cache(self, message: Messages) -> LocatedFields:
        located, scan = self._scan(message)
        if not located.malformed_count and located.big_endian is None and len(located.message) <= MAX_CACHED_ROWS:
            offsets = np.array([located.offsets[slot] for slot in self._slots])
            offsets = np.where(offsets == ABSENT, ABSENT, offsets - message.start[0])
            self._cache.add(message, scan, MessageOffsets(offsets, [located.labels[code] for code in located.label]))
        return located

    def _from_cache(self, messages: Messages, cached: list[MessageOffsets]) -> LocatedFields:
        key = (*cached, messages.start.tobytes())
        if (rows := self._batches.get(key)) is None:
            rows = self._combine_cached(cached, messages.start)
            if len(self._batches) == _MAX_BATCHES:
                self._batches.clear()
            if len(rows.message) <= _MAX_BATCH_ROWS:
                self._batches[key] = rows
        return LocatedFields(messages.data, *rows[1:])

    def _combine_cached(self, cached: list[MessageOffsets], start: np.ndarray) -> LocatedFields:
        message = np.array([index for index, entry in enumerate(cached) for _ in entry.labels])
        offsets = np.concatenate([entry.offsets for entry in cached], axis=1)
        absent = offsets == ABSENT
        by_slot = dict(zip(self._slots, np.where(absent, ABSENT, offsets + start[message])))
        codes: dict[Label, int] = {}
        label = np.array([codes.setdefault(label, len(codes)) for entry in cached for label in entry.labels])
        return LocatedFields(b"", message, by_slot, label, list(codes), has_absent=bool(absent.any()))


def as_text(characters: np.ndarray) -> str:
    return characters.tobytes().rstrip(b"\0").decode(errors="replace")


class _Offsets(dict[str, np.ndarray]):
    """Offset arrays by slot. A slot that no message had is ABSENT in every row."""

    def __init__(self, rows: int) -> None:
        self._rows = rows

    def __missing__(self, slot: str) -> np.ndarray:
        return self.setdefault(slot, np.full(self._rows, ABSENT))


def _rows(scan: MessageScan, plan: ScanPlan, fits: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray], np.ndarray]:
    """Returns each row's message index, the offsets by slot, and whether the row is a placeholder for an empty list."""
    items = scan.counts[0] if plan.row_lists else np.ones(len(fits), np.int64)
    rows_each = np.maximum(items, 1) * fits
    message = np.repeat(np.arange(len(fits)), rows_each)
    first_row = np.cumsum(rows_each) - rows_each
    by_row, by_message, all_fit = _Offsets(len(message)), _Offsets(len(fits)), fits.all()
    for slot, messages, item, offsets in scan.places:
        if item is None:
            by_message[slot][messages if len(messages) < len(fits) else slice(None)] = offsets
        else:
            keep = slice(None) if all_fit else fits[messages]
            by_row[slot][(first_row[messages] + item)[keep]] = offsets[keep]
    one_each = all_fit and len(message) == len(fits)
    by_row.update({slot: offsets if one_each else offsets[message] for slot, offsets in by_message.items()})
    return message, by_row, (items == 0)[message]


def _group_equal_rows(
    data: bytes, empty: np.ndarray, spans: list[tuple[np.ndarray, np.ndarray]]
) -> tuple[np.ndarray, list[int]]:
    """Groups the rows whose bytes are equal in all (offsets, sizes) spans.

    Returns each row's group number, and one example row for each group.
    """
    codes = empty.astype(np.int64)
    for offsets, sizes in spans:
        longest = int(sizes.max(initial=0))
        width = min(longest, 8 if longest >= 8 and sizes[sizes > 0].min() >= 8 else 4)
        for start in range(0, longest, max(width, 1)):
            # A span that has ended repeats its last word, so nothing beyond it is compared.
            words = gather(data, offsets + np.maximum(np.minimum(start, sizes - width), 0), f"<u{width}")
            words[sizes == 0] = 0
            codes = _split_groups(codes, words)
        codes = _split_groups(codes, sizes)
    distinct, codes = _renumber(codes)
    examples = np.zeros(distinct, np.int64)
    examples[codes] = np.arange(len(codes))
    return codes, examples.tolist()


def _split_groups(codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Splits the groups numbered by `codes`, so that all rows of a group also have the same value."""
    expected = np.zeros(int(codes.max(initial=0)) + 1, values.dtype)
    expected[codes] = values
    if (expected[codes] == values).all():
        return codes
    distinct, value_codes = np.unique(values, return_inverse=True)
    return _renumber(codes * len(distinct) + value_codes)[1]


def _renumber(codes: np.ndarray) -> tuple[int, np.ndarray]:
    """Returns the number of distinct codes, and the codes renumbered from zero with no gaps."""
    if codes.max(initial=0) > len(codes):
        distinct, codes = np.unique(codes, return_inverse=True)
        return len(distinct), codes
    used = np.bincount(codes) > 0
    return int(used.sum()), (np.cumsum(used) - 1)[codes]
