"""Finds where the recorder's clock went back, as when a simulator is reset during `record --use-sim-time`.

Sorting such a bag by time would interleave the two passes. But scripts also write bags one topic or body after another,
so a step back counts only if it shows on two topics. All topics are checked, so that a message's arrival time does not
depend on which topics are read.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from pose_eval_ros.errors import Finding
from pose_eval_ros.io.bags.parts import LATEST_NS, BagFile, FileSection, MessageTimes, max_step_back_ns

_REWIND_NS = 1_000_000_000
_SHORT_REWIND_NS = 100_000_000  # A step between the two counts only if /clock goes back with it.
_NEIGHBOURS = 1000  # Messages on each side of a step.

_Sections = list[tuple[BagFile, FileSection]]


def undo_rewinds(files: list[BagFile]) -> list[tuple[int, int]]:
    """Sets each file's `shifts` so that arrival times keep increasing. Returns `Bag.clock_steps`."""
    sections = [(file, section) for file in files for section in file.sections]
    room_ns = LATEST_NS - max((section.end_ns for _, section in sections), default=0)
    has_clock = any(_is_clock(topic.name) for file in files for topic in file.channels.values())
    steps, shift_ns = [], 0
    for index, (file, section) in enumerate(sections):
        if shift_ns and not file.shifts:
            file.shifts.append((section.positions.start, shift_ns))
        for position, log_ns, step_ns in _steps_in(sections, index, _SHORT_REWIND_NS if has_clock else _REWIND_NS):
            if shift_ns + step_ns < room_ns:
                shift_ns += step_ns
                file.shifts.append((position, shift_ns))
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


def _steps_in(sections: _Sections, index: int, least_ns: int) -> Iterator[tuple[int, int, int]]:
    """Yields (position, log time, step size) for each message of one section at which the clock went back."""
    file, section = sections[index]
    reached_ns = sections[index - 1][1].end_ns if index else 0
    if max(section.max_step_back_ns, reached_ns - section.start_ns) <= least_ns:
        return
    own = section.times()
    if max_step_back_ns(np.append(reached_ns, own.log_ns)) <= least_ns:
        return
    before = _neighbours(sections[other] for other in range(index - 1, -1, -1))[::-1]
    after = _neighbours(sections[other] for other in range(index + 1, len(sections)))
    parts, first = [*before, (file, own), *after], sum(len(times.log_ns) for _, times in before)
    time_ns = np.concatenate([times.log_ns for _, times in parts])
    # A recorder's clock goes back now and then. Many steps mean that the bag was written out of order.
    for limit_ns in (least_ns, _REWIND_NS):
        if len(drops := np.flatnonzero(np.diff(time_ns) < -limit_ns) + 1) * 20 < len(time_ns):
            break
    else:
        return
    topics = [
        file.channels[channel].name if channel in file.channels else ""
        for file, times in parts
        for channel in times.channel.tolist()
    ]
    previous = 0  # The last step. The pass before it may have run to a later time.
    for row in drops[(drops >= first) & (drops < first + len(own.log_ns))].tolist():
        is_long = time_ns[row - 1] - time_ns[row] > _REWIND_NS
        gone_back = _topics_gone_back(topics, time_ns, row, (_REWIND_NS if is_long else least_ns) // 2)
        if len(gone_back) >= 2 and (is_long or any(map(_is_clock, gone_back))):
            step_ns = int(time_ns[max(row - _NEIGHBOURS, previous, 0) : row].max() - time_ns[row]) + 1
            previous = row
            yield int(own.position[row - first]), int(time_ns[row]), step_ns


def _neighbours(nearby_sections: Iterable[tuple[BagFile, FileSection]]) -> list[tuple[BagFile, MessageTimes]]:
    """The message times of the first few of these sections, enough to cover `_NEIGHBOURS` messages."""
    found, count = [], 0
    for file, section in nearby_sections:
        found.append((file, times := section.times()))
        if (count := count + len(times.log_ns)) >= _NEIGHBOURS:
            break
    return found


def _is_clock(topic: str) -> bool:
    return topic.rpartition("/")[2] == "clock"


def _topics_gone_back(topics: list[str], time_ns: np.ndarray, row: int, by_ns: int) -> list[str]:
    """The topics whose first time from `row` on is over `by_ns` before their last time before it."""
    before, after = slice(max(row - _NEIGHBOURS, 0), row), slice(row, row + _NEIGHBOURS)
    last = dict(zip(topics[before], time_ns[before].tolist()))
    first = dict(zip(topics[after][::-1], time_ns[after][::-1].tolist()))
    return [name for name in first.keys() & last.keys() if first[name] < last[name] - by_ns]
