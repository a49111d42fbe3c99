"""Turns messages into rows, with the offset of each wanted field and the values of those that name things."""

from struct import calcsize, unpack_from
from typing import Any, NamedTuple

import numpy as np

from pose_eval_ros.io.messages.raw import Messages, gather
from pose_eval_ros.io.messages.shapes import ABSENT, MAX_SHAPE_ROWS, Label, Shape, Shapes
from pose_eval_ros.io.messages.walk import Plan, Walk

MAX_NAME_BYTES = 1024
_FEW_MESSAGES = 200
_MAX_BATCHES = 64
_MAX_BATCH_ROWS = 256


class Located(NamedTuple):
    """A row for each item of each message that fits. A message with an empty list has one row."""

    data: bytes
    message: np.ndarray
    offsets: dict[str, np.ndarray]  # By slot. ABSENT where the field is inside an empty list.
    label: np.ndarray  # Indices into `labels`.
    labels: list[Label]
    misfits: int = 0
    big_endian: np.ndarray | None = None  # By row.
    has_absent: bool = True  # False only if no offset is ABSENT.

    def numbers(self, slot: str, code: str, count: int = 1) -> np.ndarray:
        """The slot's number, or `count` adjacent ones. Junk where the slot is absent."""
        values = gather(self.data.ljust(8 * count, b"\0"), self.offsets[slot], f"<{code}", count)
        if self.big_endian is not None:
            values[self.big_endian] = values[self.big_endian].byteswap()
        return values

    def row(self, slot: str, row: int, code: str, count: int = 1) -> tuple[Any, ...]:
        """As `numbers`, for one row."""
        return unpack_from(f"{self._order(row)}{count}{code}", self.data, self.offsets[slot][row])

    def _order(self, row: int) -> str:
        return ">" if self.big_endian is not None and self.big_endian[row] else "<"

    def block(self, slot: str, row: int, code: str = "B", origin: int | None = None) -> np.ndarray:
        """A list of numbers or a string's bytes, not copied. CDR aligns them from `origin`."""
        offset, (count,) = int(self.offsets[slot][row]), self.row(slot, row, "I")
        padding = 0 if origin is None or not count else (origin - offset - 4) % calcsize(code)
        return np.frombuffer(self.data, self._order(row) + code, count, offset + 4 + padding)


class Locator:
    """Walks through messages, unless they are few and of shapes that it has walked through before."""

    def __init__(self, plan: Plan, label_slots: tuple[str, ...] = ()) -> None:
        self.plan, self._label_slots = plan, label_slots
        self._slots = [slot for slot in plan.slots if slot not in label_slots]  # In the order of a shape's offsets.
        self._shapes = Shapes()
        self._batches: dict[tuple[object, ...], Located] = {}  # Without data, by their shapes and starts.

    def locate(self, messages: Messages) -> Located:
        if not 0 < len(messages) <= _FEW_MESSAGES:
            return self._walk(messages)[0]
        shapes = self._shapes.recall(messages)
        if len(shapes) == len(messages):
            return self._from_shapes(messages, shapes)
        alone = self._learn(messages.take(slice(len(shapes), len(shapes) + 1)))
        return alone if len(messages) == 1 else self._walk(messages)[0]

    def _walk(self, messages: Messages) -> tuple[Located, Walk]:
        walk = Walk(self.plan, messages)
        fits = walk.fits & ((walk.counts == walk.counts[:1]) | (walk.counts == 0)).all(axis=0)
        while True:
            message, offsets, empty = _rows(walk, self.plan, fits)
            sizes = {slot: self._label_sizes(walk, slot, message, offsets[slot]) for slot in self._label_slots}
            too_long = [message[size > MAX_NAME_BYTES] for size in sizes.values()]
            if not any(map(len, too_long)):
                break
            fits[np.concatenate(too_long)] = False
        label, examples = _number_rows(messages.data, empty, [(offsets[slot], size) for slot, size in sizes.items()])
        big_endian = None if walk.big_endian is None else walk.big_endian[message]
        located = Located(messages.data, message, offsets, label, [], len(fits) - int(fits.sum()), big_endian)
        for row in examples:
            located.labels.append(None if empty[row] else tuple(self._text(located, slot, row) for slot in sizes))
        walk.deciding += [(offsets[slot], size) for slot, size in sizes.items()]
        return located, walk

    def _label_sizes(self, walk: Walk, slot: str, message: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """The bytes that a name takes, with its count."""
        if slot not in self.plan.slots:
            return np.zeros(len(offsets), np.int64)
        code = self.plan.slots[slot][-1].code
        sizes = calcsize(code) if code else walk.read(message, offsets, "I").astype(np.int64) + 4
        return np.where(offsets == ABSENT, 0, sizes)

    def _text(self, located: Located, slot: str, row: int) -> str:
        if located.offsets[slot][row] == ABSENT:
            return ""
        if code := self.plan.slots[slot][-1].code:
            return str(*located.row(slot, row, code))
        return as_text(located.block(slot, row))

    def _learn(self, message: Messages) -> Located:
        located, walk = self._walk(message)
        if not located.misfits and located.big_endian is None and len(located.message) <= MAX_SHAPE_ROWS:
            offsets = np.array([located.offsets[slot] for slot in self._slots])
            offsets = np.where(offsets == ABSENT, ABSENT, offsets - message.start[0])
            self._shapes.learn(message, walk, Shape(offsets, [located.labels[code] for code in located.label]))
        return located

    def _from_shapes(self, messages: Messages, shapes: list[Shape]) -> Located:
        key = (*shapes, messages.start.tobytes())
        if (rows := self._batches.get(key)) is None:
            rows = self._rows_of_shapes(shapes, messages.start)
            if len(self._batches) == _MAX_BATCHES:
                self._batches.clear()
            if len(rows.message) <= _MAX_BATCH_ROWS:
                self._batches[key] = rows
        return Located(messages.data, *rows[1:])

    def _rows_of_shapes(self, shapes: list[Shape], start: np.ndarray) -> Located:
        message = np.array([index for index, shape in enumerate(shapes) for _ in shape.labels])
        offsets = np.concatenate([shape.offsets for shape in shapes], axis=1)
        absent = offsets == ABSENT
        by_slot = dict(zip(self._slots, np.where(absent, ABSENT, offsets + start[message])))
        codes: dict[Label, int] = {}
        label = np.array([codes.setdefault(label, len(codes)) for shape in shapes for label in shape.labels])
        return Located(b"", message, by_slot, label, list(codes), has_absent=bool(absent.any()))


def as_text(characters: np.ndarray) -> str:
    return characters.tobytes().rstrip(b"\0").decode(errors="replace")


class _Offsets(dict[str, np.ndarray]):
    """Offsets by slot. One that no message had is absent in every row."""

    def __init__(self, rows: int) -> None:
        self._rows = rows

    def __missing__(self, slot: str) -> np.ndarray:
        return self.setdefault(slot, np.full(self._rows, ABSENT))


def _rows(walk: Walk, plan: Plan, fits: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray], np.ndarray]:
    """Each row's message, its offsets by slot, and whether it stands for an empty list."""
    items = walk.counts[0] if plan.row_lists else np.ones(len(fits), np.int64)
    rows_each = np.maximum(items, 1) * fits
    message = np.repeat(np.arange(len(fits)), rows_each)
    first_row = np.cumsum(rows_each) - rows_each
    by_row, by_message, all_fit = _Offsets(len(message)), _Offsets(len(fits)), fits.all()
    for slot, messages, item, offsets in walk.places:
        if item is None:
            by_message[slot][messages if len(messages) < len(fits) else slice(None)] = offsets
        else:
            keep = slice(None) if all_fit else fits[messages]
            by_row[slot][(first_row[messages] + item)[keep]] = offsets[keep]
    one_each = all_fit and len(message) == len(fits)
    by_row.update({slot: offsets if one_each else offsets[message] for slot, offsets in by_message.items()})
    return message, by_row, (items == 0)[message]


def _number_rows(
    data: bytes, empty: np.ndarray, spans: list[tuple[np.ndarray, np.ndarray]]
) -> tuple[np.ndarray, list[int]]:
    """Numbers rows so that those with the same bytes in all spans share a number. Also gives a row for each number."""
    codes = empty.astype(np.int64)
    for offsets, sizes in spans:
        longest = int(sizes.max(initial=0))
        width = min(longest, 8 if longest >= 8 and sizes[sizes > 0].min() >= 8 else 4)
        for start in range(0, longest, max(width, 1)):
            # A span that has ended repeats its last word, so nothing beyond it is compared.
            words = gather(data, offsets + np.maximum(np.minimum(start, sizes - width), 0), f"<u{width}")
            words[sizes == 0] = 0
            codes = _split(codes, words)
        codes = _split(codes, sizes)
    distinct, codes = _renumber(codes)
    examples = np.zeros(distinct, np.int64)
    examples[codes] = np.arange(len(codes))
    return codes, examples.tolist()


def _split(codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Codes under which rows agree in their value too."""
    expected = np.zeros(int(codes.max(initial=0)) + 1, values.dtype)
    expected[codes] = values
    if (expected[codes] == values).all():
        return codes
    distinct, value_codes = np.unique(values, return_inverse=True)
    return _renumber(codes * len(distinct) + value_codes)[1]


def _renumber(codes: np.ndarray) -> tuple[int, np.ndarray]:
    """How many distinct codes there are, and the codes counted from zero with no gaps."""
    if codes.max(initial=0) > len(codes):
        distinct, codes = np.unique(codes, return_inverse=True)
        return len(distinct), codes
    used = np.bincount(codes) > 0
    return int(used.sum()), (np.cumsum(used) - 1)[codes]
