"""Puts the pieces of a bag, which are in the order they were written, into blocks in order of arrival."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate, pairwise

import numpy as np

from pose_eval_ros.errors import Finding
from pose_eval_ros.io.bags.parts import BLOCK_BYTES, LATEST_NS, Piece, Stored

_REWIND_NS = 1_000_000_000
_WITNESSES = 1000


class Rewinds:
    """Finds where the recorder's own clock went back, as when a simulator is reset during `record --use-sim-time`.

    Sorting by time would shuffle the two passes together. But scripts also write bags one topic or one body after
    another, so it counts only if the messages that follow have gone back on two topics.
    """

    def __init__(self) -> None:
        self.steps: list[tuple[int, int]] = []  # As `Bag.clock_steps`.
        self._recent = np.zeros((2, 0), np.int64)  # The topics and times of the last messages.

    @property
    def shift_ns(self) -> int:
        return -self.steps[-1][1] if self.steps else 0

    def undo(self, stored: Stored, following: Stored) -> Stored:
        """The messages with times that do not go back."""
        shift_ns, known = self.shift_ns, self._recent.shape[1]
        topic = np.concatenate([self._recent[0], stored.channel, following.channel[:_WITNESSES]])
        time_ns = np.concatenate([self._recent[1], stored.arrival_ns, following.arrival_ns[:_WITNESSES]])
        end = known + len(stored)
        self._recent = np.array([topic[:end][-_WITNESSES:], time_ns[:end][-_WITNESSES:]])
        arrival_ns = stored.arrival_ns + shift_ns
        drops = np.flatnonzero(np.diff(time_ns[:end]) < -_REWIND_NS) + 1
        # A recorder's clock goes back now and then. Many steps mean that the bag was written out of order.
        for row in drops[drops >= known].tolist() if len(drops) * 20 < end else ():
            step_ns = int(time_ns[max(row - _WITNESSES, 0) : row].max() - time_ns[row]) + 1
            if _topics_gone_back(topic, time_ns, row) >= 2 and self.shift_ns + step_ns < LATEST_NS - time_ns.max():
                arrival_ns[row - known :] += step_ns
                self.steps.append((int(arrival_ns[row - known]), -self.shift_ns - step_ns))
        return replace(stored, arrival_ns=arrival_ns)

    def findings(self, bag: str) -> list[Finding]:
        if not self.steps:
            return []
        message = (
            f"The log times of {bag} go back {len(self.steps)} time(s), first by {-self.steps[0][1] / 1e9:.1f} s. "
            "It was read in the order in which it was written."
        )
        return [Finding("bag_clock_reset", message, "Start a new recording after each reset of the clock.")]


def _topics_gone_back(topic: np.ndarray, time_ns: np.ndarray, row: int) -> int:
    """How many topics go on from well before where they were. Those that are first seen after `row` do not."""
    before, after = slice(max(row - _WITNESSES, 0), row), slice(row, row + _WITNESSES)
    last = dict(zip(topic[before].tolist(), time_ns[before].tolist()))
    first = dict(zip(topic[after][::-1].tolist(), time_ns[after][::-1].tolist()))
    return sum(first[number] < last[number] - _REWIND_NS // 2 for number in first.keys() & last.keys())


def in_time_order(pieces: list[Piece], rewinds: Rewinds) -> Iterator[Stored]:
    """Sorted blocks, in which equal times keep the order of the file and are never parted."""
    earliest_after = [*accumulate((piece.start_ns for piece in pieces[:0:-1]), min, initial=2 * LATEST_NS)][::-1]
    held: list[Stored] = []
    new_bytes = next_ns = 0
    for index, (stored, following) in enumerate(pairwise(_loaded(pieces))):
        if len(stored):
            stored = rewinds.undo(stored, following)
            # Only a piece that misstates its start can be earlier than what has been given out.
            held.append(_sorted(replace(stored, arrival_ns=np.maximum(stored.arrival_ns, next_ns))))
            new_bytes += len(stored.data)
        if new_bytes >= BLOCK_BYTES or index == len(pieces) - 1:
            new_bytes = 0
            for block in _release(held, earliest_after[index] + rewinds.shift_ns):
                next_ns = int(block.arrival_ns[-1]) + 1
                yield block


def _loaded(pieces: list[Piece]) -> Iterator[Stored]:
    yield from (piece.load() for piece in pieces)
    yield Stored.nothing()


def _sorted(stored: Stored) -> Stored:
    if (stored.arrival_ns[1:] >= stored.arrival_ns[:-1]).all():
        return stored
    return stored.take(np.argsort(stored.arrival_ns, kind="stable"))


def _release(held: list[Stored], before_ns: int) -> Iterator[Stored]:
    """Takes out what arrived before a time. Much is held only if the bag was written out of order."""
    while ready := sorted((part for part in held if int(part.arrival_ns[0]) < before_ns), key=_first_ns):
        sizes = np.cumsum([len(part.data) for part in ready])
        beyond = ready[int(sizes.searchsorted(2 * BLOCK_BYTES)) + 1 :]
        last_ns = min(before_ns - 1, _first_ns(beyond[0]) if beyond else 2 * LATEST_NS - 1)
        counts = [int(part.arrival_ns.searchsorted(last_ns, "right")) for part in held]
        yield _sorted(Stored.join([part.take(slice(count)) for part, count in zip(held, counts) if count]))
        held[:] = [part.take(slice(count, None)) for part, count in zip(held, counts) if count < len(part)]


def _first_ns(part: Stored) -> int:
    return int(part.arrival_ns[0])
