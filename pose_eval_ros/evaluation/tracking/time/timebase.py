"""The clock that a segment's timeline runs on: arrival times where they can be trusted, and stamps otherwise."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pose_eval_ros.evaluation.tracking.time.clocks import JUMP_AHEAD_NS, same_clock
from pose_eval_ros.geometry.edge import ALWAYS, NEVER
from pose_eval_ros.tables import Table

LONGEST_BACKLOG_NS = 5_000_000_000  # For so long after a run starts, poses of earlier images may still come.


class StreamTimes(NamedTuple):
    """The times of some messages of one ground truth edge or one estimator."""

    is_truth: bool
    stamp_ns: np.ndarray
    arrival_ns: np.ndarray


class Timebase:
    """The usual case: messages arrive on the clock of their stamps, and the robot holds a pose from its arrival."""

    def __init__(self, start_ns: int, has_latency: bool = True) -> None:
        self.start_ns, self.has_latency = start_ns, has_latency

    def now(self, arrival_ns: int) -> int:
        """The timeline's time when the arrival clock reads this."""
        return arrival_ns

    def held(self, stamp_ns: np.ndarray, arrival_ns: np.ndarray) -> np.ndarray:
        """From when the robot holds these estimates, on the timeline's clock."""
        return arrival_ns

    def earliest_held(self, arrival_ns: int) -> int:
        """The earliest time from which the robot can hold an estimate that arrives at `arrival_ns` or later."""
        return arrival_ns

    def arrival_at(self, time_ns: np.ndarray) -> np.ndarray:
        """What the arrival clock read at these times of the timeline."""
        return time_ns

    def is_outside_run(self, stamp_ns: np.ndarray, arrival_ns: np.ndarray, wait_ns: int) -> np.ndarray:
        """Whether stamps lie outside the run: ahead of their arrival, over a minute behind it, or before the start."""
        now_ns = self._arrived_at(stamp_ns, arrival_ns)
        too_old = (stamp_ns < self.start_ns) & (now_ns > self.start_ns + LONGEST_BACKLOG_NS)
        return too_old | ~same_clock(now_ns - stamp_ns) | (stamp_ns > now_ns + wait_ns)

    def predates_jump(self, stamp_ns: np.ndarray, arrival_ns: np.ndarray, previous_end_ns: int) -> np.ndarray:
        """Whether poses were on their way when the clock jumped here from `previous_end_ns`."""
        just_after = self._arrived_at(stamp_ns, arrival_ns) <= self.start_ns + LONGEST_BACKLOG_NS
        return just_after & (abs(stamp_ns - previous_end_ns) <= LONGEST_BACKLOG_NS)

    def time_of(self, rows: Table) -> np.ndarray:
        """When estimates belong in the run: at their stamps, or at their arrival if the stamps are on another clock."""
        now_ns = self._arrived_at(rows["stamp_ns"], rows["arrival_ns"])
        return np.where(same_clock(now_ns - rows["stamp_ns"]), rows["stamp_ns"], now_ns)

    def _arrived_at(self, stamp_ns: np.ndarray, arrival_ns: np.ndarray) -> np.ndarray:
        """The timeline's time when estimates arrived."""
        return arrival_ns


class StampTimebase(Timebase):
    """Live input stamped on another clock, as from a bag played with no /clock. The newest stamp tells the time."""

    def __init__(self, start_ns: int, wait_ns: int) -> None:
        super().__init__(start_ns, has_latency=False)
        self._wait_ns = wait_ns
        self._arrival_ns, self._newest_ns = np.array([ALWAYS]), np.array([start_ns])
        self._last_truth = ALWAYS, 0  # The arrival of the newest sample of the truth, and its stamp minus that.

    def observe(self, streams: Sequence[StreamTimes]) -> None:
        """Advances the clock by new messages. An estimate that is stamped far ahead of the ground truth is ignored."""
        truths, estimates = ([own[1:] for own in streams if own.is_truth == side] for side in (True, False))
        none = (np.empty(0, np.int64),) * 2
        true_ns, true_arrival_ns = (np.concatenate(parts) for parts in zip(none, *truths))
        order = np.lexsort([true_ns, true_arrival_ns])
        since_ns = np.append(self._last_truth[0], true_arrival_ns[order])
        lead_ns = np.append(self._last_truth[1], (true_ns - true_arrival_ns)[order])
        self._last_truth = since_ns[-1], lead_ns[-1]
        stamp_ns, arrival_ns = (np.concatenate(parts) for parts in zip(none, *estimates))
        last = since_ns.searchsorted(arrival_ns, "right") - 1
        trusted = (since_ns[last] == ALWAYS) | (stamp_ns - arrival_ns <= lead_ns[last] + JUMP_AHEAD_NS)
        stamp_ns, arrival_ns = np.append(true_ns, stamp_ns[trusted]), np.append(true_arrival_ns, arrival_ns[trusted])
        order = np.argsort(arrival_ns, kind="stable")
        newest_ns = np.maximum.accumulate(np.append(self._newest_ns[-1], stamp_ns[order]))
        rises = newest_ns[1:] > newest_ns[:-1]
        self._arrival_ns = np.append(self._arrival_ns, arrival_ns[order][rises])
        self._newest_ns = np.append(self._newest_ns, newest_ns[1:][rises])

    def forget(self, arrived_before_ns: int) -> None:
        count = self._arrival_ns.searchsorted(arrived_before_ns) - 1
        self._arrival_ns, self._newest_ns = np.append(ALWAYS, self._arrival_ns[count + 1 :]), self._newest_ns[count:]

    def now(self, arrival_ns: int) -> int:
        return int(self._newest_ns[self._arrival_ns.searchsorted(arrival_ns) - 1])

    def held(self, stamp_ns: np.ndarray, arrival_ns: np.ndarray) -> np.ndarray:
        """At their stamp, unless they come so late that the timeline has been written past it."""
        stamp_ns = np.minimum(stamp_ns, self._arrived_at(stamp_ns, arrival_ns))
        return np.maximum(stamp_ns, self._newest_ns[self._arrival_ns.searchsorted(arrival_ns - self._wait_ns) - 1])

    def _arrived_at(self, stamp_ns: np.ndarray, arrival_ns: np.ndarray) -> np.ndarray:
        """Estimates that came before this timebase was chosen are dated by their own stamps."""
        newest = self._arrival_ns.searchsorted(arrival_ns, "right") - 1
        early = (newest == 0) & (abs(stamp_ns - self.start_ns) <= JUMP_AHEAD_NS)
        return np.where(early, stamp_ns, self._newest_ns[newest])

    def earliest_held(self, arrival_ns: int) -> int:
        return self.now(arrival_ns - self._wait_ns)

    def arrival_at(self, time_ns: np.ndarray) -> np.ndarray:
        return np.append(self._arrival_ns, NEVER)[self._newest_ns.searchsorted(time_ns, "right")]
