"""Finds the byte offsets of fields in serialised messages, by scanning many messages at once.

A schema becomes a short list of steps. Each step moves an array of cursors, one for each message, so the cost
in Python depends on the longest list in a batch and not on the number of messages.

CDR (OMG DDS-XTypes 1.3, encoding version 1) has four bytes of header, and aligns each number to its own size,
counted from there. ROS 1 has no header and no alignment. In both, a uint32 count leads each string and list.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from struct import calcsize
from typing import NamedTuple

import numpy as np

from pose_eval_ros.io.messages.raw import Messages, gather
from pose_eval_ros.io.messages.schema import Field, FieldPath

MAX_ITEMS = 20_000  # In all the lists of one message, apart from lists of plain numbers.
CDR_HEADER_BYTES = 4
_PADDING_BYTES = 7
_PAST_ANY_END = 1 << 40


@dataclass
class _Numbers:
    """Adjacent numbers, whose offsets are fixed once the first is aligned."""

    align: int
    size: int = 0
    slots: list[tuple[str, int]] = field(default_factory=list)


@dataclass
class _Block:
    """A string, or a list of fixed-size items. The scan skips it, and records the offset of its length prefix."""

    align: int
    item_size: int
    slots: list[str]


@dataclass
class _Loop:
    steps: list["_Step"]
    length: int | None
    row_list: int | None  # Its index in `row_lists`. If None, slots get the best-scored item, or the first.


_Step = _Numbers | _Block | _Loop


class SlotOffsets(NamedTuple):
    """The byte offsets of one slot's field in some of the messages."""

    slot: str
    messages: np.ndarray
    item: int | np.ndarray | None  # None outside the lists of rows.
    offsets: np.ndarray


class ScanPlan:
    """The steps that scan one message type and record the offset of each slot's field.

    Each item of `row_lists` is a row. A slot in `whole` is a list of numbers, and gets one offset for the whole list.
    """

    def __init__(
        self,
        schema: Field,
        encoding: str,
        slots: Mapping[str, FieldPath],
        row_lists: tuple[FieldPath, ...] = (),
        whole: tuple[str, ...] = (),
    ) -> None:
        self.cdr, self.slots, self.row_lists, self._whole = encoding == "cdr", slots, row_lists, whole
        self.steps: list[_Step] = []
        self._add_item(self.steps, schema, ())

    def _add_item(self, steps: list[_Step], item: Field, path: FieldPath) -> None:
        if item.code:
            self._add_numbers(steps, item, path, 1)
        elif item.type == "string":
            steps.append(_Block(1, 1, self._slots_at(path)))
        for member in item.members:
            (self._add_list if member.is_list else self._add_item)(steps, member, (*path, member))

    def _add_numbers(self, steps: list[_Step], item: Field, path: FieldPath, count: int) -> None:
        size = calcsize(item.code)
        align = size if self.cdr else 1
        run = steps[-1] if steps else None
        if not isinstance(run, _Numbers) or run.align < align:
            steps.append(run := _Numbers(align))
        run.size += -run.size % align
        run.slots += [(slot, run.size) for slot in self._slots_at(path)]
        run.size += size * count

    def _add_list(self, steps: list[_Step], item: Field, path: FieldPath) -> None:
        row_list = self.row_lists.index(path) if path in self.row_lists else None
        if item.code and item.length is not None and row_list is None:
            return self._add_numbers(steps, item, path, item.length)
        inner: list[_Step] = []
        self._add_item(inner, item, path)
        run = _fixed_size_step(inner)
        if run and item.length is None and row_list is None and all(slot in self._whole for slot, _ in run.slots):
            steps.append(_Block(run.align, run.size, self._slots_at(path)))
        else:
            steps.append(_Loop(inner, item.length, row_list))

    def _slots_at(self, path: FieldPath) -> list[str]:
        return [slot for slot, wanted in self.slots.items() if wanted == path]


class MessageScan:
    """One scan of a batch of messages.

    `fits` marks the messages that match the plan; the offsets of the others are meaningless. `counts` has the length of
    each row list. `key_spans` has the offsets and size of every value that the scan read.
    """

    def __init__(self, plan: ScanPlan, messages: Messages) -> None:
        self._plan, self._data = plan, messages.data.ljust(8, b"\0")
        all_messages = np.arange(len(messages))
        header = CDR_HEADER_BYTES * plan.cdr
        self._body_size = messages.size - header
        self._items = np.zeros(len(messages), np.int64)
        self.big_endian: np.ndarray | None = None
        self.counts = np.zeros((len(plan.row_lists), len(messages)), np.int64)
        self.key_spans: list[tuple[np.ndarray, int | np.ndarray]] = []
        self.places: list[SlotOffsets] = []
        known = self._read_header(messages) if plan.cdr else True
        cursor = self._run(
            plan.steps, all_messages, messages.start + header, np.zeros_like(all_messages), None, self.places
        )
        trailing_bytes = self._body_size - cursor
        self.fits: np.ndarray = known & (trailing_bytes >= 0) & (trailing_bytes <= _PADDING_BYTES)

    def read(self, messages: np.ndarray, offsets: np.ndarray, code: str) -> np.ndarray:
        """Reads one number at each offset, in its message's byte order. Undefined for an offset past the data."""
        size = calcsize(code)
        values = gather(self._data, np.minimum(offsets, len(self._data) - size), f"<{code}")
        self.key_spans.append((offsets, size))
        return values if self.big_endian is None else np.where(self.big_endian[messages], values.byteswap(), values)

    def _read_header(self, messages: Messages) -> np.ndarray:
        representation = self.read(messages.start, messages.start, "H")
        if not representation.all():
            self.big_endian = representation == 0
        return representation & 0xFEFF == 0

    def _run(
        self,
        steps: list[_Step],
        messages: np.ndarray,
        origin: np.ndarray,
        cursor: np.ndarray,
        item: int | None,
        places: list[SlotOffsets],
    ) -> np.ndarray:
        """Runs the steps and returns the new cursors, which are byte offsets from `origin` and never decrease."""
        for step in steps:
            if isinstance(step, _Numbers):
                cursor = _aligned(cursor, step.align)
                places += [SlotOffsets(slot, messages, item, origin + cursor + offset) for slot, offset in step.slots]
                cursor = cursor + step.size
                continue
            if isinstance(step, _Loop) and step.length is not None:
                count = np.full(len(messages), step.length)
            else:
                cursor = _aligned(cursor, 4 if self._plan.cdr else 1)
                offsets = origin + cursor
                count, cursor = self.read(messages, offsets, "I").astype(np.int64), cursor + 4
            if isinstance(step, _Loop):
                cursor = self._loop(step, messages, origin, cursor, count, item, places)
                continue
            places += [SlotOffsets(slot, messages, item, offsets) for slot in step.slots]
            if step.align > 4:  # An empty list is not padded.
                cursor = np.where(count > 0, _aligned(cursor, step.align), cursor)
            cursor = cursor + (count if step.item_size == 1 else _bytes_of(count, step.item_size))
        return cursor

    def _loop(
        self,
        loop: _Loop,
        messages: np.ndarray,
        origin: np.ndarray,
        cursor: np.ndarray,
        count: np.ndarray,
        item: int | None,
        places: list[SlotOffsets],
    ) -> np.ndarray:
        self._items[messages] += count
        body_size = self._body_size[messages]
        cursor = np.where(self._items[messages] > MAX_ITEMS, _PAST_ANY_END, cursor)
        if loop.row_list is not None:
            self.counts[loop.row_list, messages] = count
            if run := _fixed_size_step(loop.steps):
                first = np.where(count > 0, _aligned(cursor, run.align), cursor)
                end = first + _bytes_of(count, run.size)
                places += _evenly_spaced(run, messages, origin + first, count * (end <= body_size))
                return end
        best_score = None
        active, index = np.flatnonzero((count > 0) & (cursor <= body_size)), 0
        while len(active):
            found: list[SlotOffsets] = []
            row = item if loop.row_list is None else index
            cursor[active] = moved = self._run(loop.steps, messages[active], origin[active], cursor[active], row, found)
            index += 1
            unfinished = active[(count[active] > index) & (moved <= body_size[active])]
            if loop.row_list is None and (index > 1 or len(unfinished)):
                best_score = np.full(len(self._body_size), -np.inf) if best_score is None else best_score
                better = self._update_best_score(best_score, found)
                found = found if index == 1 else [_select(place, better) for place in found]
            places += found
            active = unfinished
        return cursor

    def _update_best_score(self, best_score: np.ndarray, found: list[SlotOffsets]) -> np.ndarray:
        """Updates each message's best score with the item just scanned, and returns a mask of where it improved."""
        better = np.zeros(len(best_score), bool)
        for slot, messages, _, offsets in found:
            if slot == "score":
                score = self.read(messages, offsets, self._plan.slots[slot][-1].code)
                better[messages] = score > best_score[messages]
                best_score[messages] = np.fmax(best_score[messages], score)
        return better


def _fixed_size_step(steps: list[_Step]) -> _Numbers | None:
    """Returns a list item's only step if all items have the same size, and otherwise None."""
    run = steps[0] if len(steps) == 1 else None
    return run if isinstance(run, _Numbers) and run.size and run.size % run.align == 0 else None


def _evenly_spaced(run: _Numbers, messages: np.ndarray, first: np.ndarray, count: np.ndarray) -> list[SlotOffsets]:
    items = np.arange(count.sum()) - np.repeat(np.cumsum(count) - count, count)
    starts, owners = np.repeat(first, count) + items * run.size, np.repeat(messages, count)
    return [SlotOffsets(slot, owners, items, starts + offset) for slot, offset in run.slots]


def _bytes_of(count: np.ndarray, item_size: int) -> np.ndarray:
    return np.minimum(count, _PAST_ANY_END // item_size + 1) * item_size


def _aligned(cursor: np.ndarray, align: int) -> np.ndarray:
    return cursor if align == 1 else (cursor + (align - 1)) & -align


def _select(place: SlotOffsets, chosen: np.ndarray) -> SlotOffsets:
    keep = chosen[place.messages]
    return SlotOffsets(place.slot, place.messages[keep], place.item, place.offsets[keep])
