"""Finds where the recorder's own clock went back, as when a simulator is reset during `record --use-sim-time`.

Sorting by time would shuffle the two passes together. But scripts also write bags one topic or one body after
another, so a step counts only if the messages that follow have gone back on two topics. All topics are consulted,
so that a message's arrival does not depend on which others are read.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from pose_eval_ros.errors import Finding
from pose_eval_ros.io.bags.parts import LATEST_NS, BagFile, Stretch, Times, fall_ns

_REWIND_NS = 1_000_000_000
_WITNESSES = 1000  # Messages on each side of a step.

_Outline = list[tuple[BagFile, Stretch]]


def undo_rewinds(files: list[BagFile]) -> list[tuple[int, int]]:
    """Sets the files' `shifts`, under which times go on from where they were. Gives `Bag.clock_steps`."""
    outline = [(file, stretch) for file in files for stretch in file.outline]
    room_ns = LATEST_NS - max((stretch.end_ns for _, stretch in outline), default=0)
    steps, shift_ns = [], 0
    for index, (file, stretch) in enumerate(outline):
        if shift_ns and not file.shifts:
            file.shifts.append((stretch.places.start, shift_ns))
        for place, log_ns, step_ns in _steps_in(outline, index):
            if shift_ns + step_ns < room_ns:
                shift_ns += step_ns
                file.shifts.append((place, shift_ns))
                steps.append((log_ns + shift_ns, -shift_ns))
    return steps


def rewind_findings(steps: list[tuple[int, int]], bag: str) -> list[Finding]:
    if not steps:
        return []
    message = (
        f"The log times of {bag} go back {len(steps)} time(s), first by {-steps[0][1] / 1e9:.1f} s. "
        "It was read in the order in which it was written."
    )
    return [Finding("bag_clock_reset", message, "Start a new recording after each reset of the clock.")]


def _steps_in(outline: _Outline, index: int) -> Iterator[tuple[int, int, int]]:
    """The place and time of each message in one stretch at which the clock went back, and by how much."""
    file, stretch = outline[index]
    reached_ns = outline[index - 1][1].end_ns if index else 0
    if max(stretch.fall_ns, reached_ns - stretch.start_ns) <= _REWIND_NS:
        return
    own = stretch.times()
    if fall_ns(np.append(reached_ns, own.log_ns)) <= _REWIND_NS:
        return
    before = _witnesses(outline[other] for other in range(index - 1, -1, -1))[::-1]
    after = _witnesses(outline[other] for other in range(index + 1, len(outline)))
    parts, first = [*before, (file, own), *after], sum(len(times.log_ns) for _, times in before)
    time_ns = np.concatenate([times.log_ns for _, times in parts])
    drops = np.flatnonzero(np.diff(time_ns) < -_REWIND_NS) + 1
    # A recorder's clock goes back now and then. Many steps mean that the bag was written out of order.
    if len(drops) * 20 >= len(time_ns):
        return
    topics = [
        file.channels[channel].name if channel in file.channels else ""
        for file, times in parts
        for channel in times.channel.tolist()
    ]
    for row in drops[(drops >= first) & (drops < first + len(own.log_ns))].tolist():
        if _topics_gone_back(topics, time_ns, row) >= 2:
            step_ns = int(time_ns[max(row - _WITNESSES, 0) : row].max() - time_ns[row]) + 1
            yield int(own.place[row - first]), int(time_ns[row]), step_ns


def _witnesses(stretches: Iterable[tuple[BagFile, Stretch]]) -> list[tuple[BagFile, Times]]:
    """The times of as many of these stretches as it takes."""
    found, count = [], 0
    for file, stretch in stretches:
        found.append((file, times := stretch.times()))
        if (count := count + len(times.log_ns)) >= _WITNESSES:
            break
    return found


def _topics_gone_back(topics: list[str], time_ns: np.ndarray, row: int) -> int:
    """How many topics go on from well before where they were. Those that are first seen after `row` do not."""
    before, after = slice(max(row - _WITNESSES, 0), row), slice(row, row + _WITNESSES)
    last = dict(zip(topics[before], time_ns[before].tolist()))
    first = dict(zip(topics[after][::-1], time_ns[after][::-1].tolist()))
    return sum(first[name] < last[name] - _REWIND_NS // 2 for name in first.keys() & last.keys())
