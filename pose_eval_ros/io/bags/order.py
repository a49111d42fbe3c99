"""Merges the pieces of a bag into blocks in order of arrival, holding only those that overlap in time."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pose_eval_ros.io.bags.parts import BLOCK_BYTES, LATEST_NS, Piece, Stored

_NEVER_NS = 2 * LATEST_NS - 1


def in_time_order(pieces: list[Piece]) -> Iterator[Stored]:
    """Sorted blocks, in which equal times keep the order of `pieces` and are never parted."""
    turns = sorted(range(len(pieces)), key=lambda index: pieces[index].start_ns)
    next_starts_ns = [*(pieces[index].start_ns for index in turns[1:]), _NEVER_NS]
    held: dict[int, Stored] = {}
    new_bytes = reached_ns = 0
    for index, next_start_ns in zip(turns, next_starts_ns):
        if len(stored := pieces[index].load()):
            # Only a piece that misstates its start can be earlier than what has been given out.
            held[index] = _sorted(replace(stored, arrival_ns=np.maximum(stored.arrival_ns, reached_ns)))
            new_bytes += len(stored.data)
        if new_bytes >= BLOCK_BYTES or index == turns[-1]:
            new_bytes = 0
            if ready := _release(held, next_start_ns):
                block = _sorted(Stored.join(ready))
                reached_ns = int(block.arrival_ns[-1]) + 1
                yield block


def _sorted(stored: Stored) -> Stored:
    if (stored.arrival_ns[1:] >= stored.arrival_ns[:-1]).all():
        return stored
    return stored.take(np.argsort(stored.arrival_ns, kind="stable"))


def _release(held: dict[int, Stored], before_ns: int) -> list[Stored]:
    """Takes out what arrived before a time."""
    ready = []
    for index in sorted(held):
        if count := int(held[index].arrival_ns.searchsorted(before_ns)):
            part = held.pop(index)
            ready.append(part.take(slice(count)).compact())
            if count < len(part):
                held[index] = part.take(slice(count, None))
    return ready
