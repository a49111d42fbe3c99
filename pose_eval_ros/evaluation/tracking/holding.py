"""What a robot holds: for how long an estimate stays fresh, and what it is worth meanwhile."""

from collections import deque

import numpy as np

from pose_eval_ros.evaluation.tracking.matching import INVALID, NO_TRUTH, UNMATCHED
from pose_eval_ros.evaluation.tracking.timeline import State
from pose_eval_ros.geometry.units import nanoseconds
from pose_eval_ros.tables import Table

SHORTEST_MAX_AGE_NS = 500_000_000
PERIODS_OF_GRACE = 3
PERIODS_REMEMBERED = 101


class MaxAge:
    """The configured `max_age_s`, or the larger of 0.5 s and three of the estimator's recent median periods."""

    def __init__(self, configured_s: float | None) -> None:
        self._configured = configured_s is not None
        self.latest_ns = SHORTEST_MAX_AGE_NS if configured_s is None else nanoseconds(configured_s)
        self._periods_ns: deque[int] = deque(maxlen=PERIODS_REMEMBERED)
        self._long = 0  # How many of those could raise the age, were they the median.
        self._last: tuple[int, int] | None = None

    @property
    def trusted_ns(self) -> int:
        """The age for verdicts, which one long pause must not raise."""
        settled = self._configured or len(self._periods_ns) >= PERIODS_OF_GRACE
        return self.latest_ns if settled else SHORTEST_MAX_AGE_NS

    def of(self, stamp_ns: np.ndarray, held_ns: np.ndarray) -> np.ndarray:
        """The age at which each of these outputs goes stale."""
        if self._configured:
            return np.full(len(held_ns), self.latest_ns)
        ages = []
        for stamp, held in zip(stamp_ns.tolist(), held_ns.tolist()):
            if self._last is None or stamp != self._last[0]:
                if self._last:
                    self._add_period(held - self._last[1])
                self._last = (stamp, held)
            ages.append(self.latest_ns)
        return np.array(ages)

    def _add_period(self, period_ns: int) -> None:
        periods, long_ns = self._periods_ns, SHORTEST_MAX_AGE_NS // PERIODS_OF_GRACE
        self._long += (period_ns > long_ns) - (len(periods) == PERIODS_REMEMBERED and periods[0] > long_ns)
        periods.append(period_ns)
        if 2 * self._long > len(periods):
            self.latest_ns = PERIODS_OF_GRACE * sorted(periods)[(len(periods) - 1) // 2]
        else:
            self.latest_ns = SHORTEST_MAX_AGE_NS


def row_states(records: Table, max_latency_s: float | np.ndarray) -> np.ndarray:
    """The timeline's state while each row is the fresh pose in hand."""
    if "suspect" in records:
        states = np.where(records["suspect"] == "", State.UNVERIFIED, State.SUSPECT)
    else:
        states = np.where(records["ok"], State.OK, State.ERROR)
        states[records["status"] == "no_truth"] = State.NO_TRUTH
    if "latency_s" in records:
        states[(states <= State.UNVERIFIED) & (records["latency_s"] > max_latency_s)] = State.LATE
    return states


def rows_held(matches: np.ndarray, known: np.ndarray) -> np.ndarray:
    """(rows, timelines): which come to hold each row. A pose with no truth goes to those whose truth is unknown."""
    matches, instances = matches[:, None], known.shape[1]
    if instances < 2:
        return (matches != INVALID) & (matches != UNMATCHED)
    return (matches == np.arange(instances)) | ((matches == NO_TRUTH) & ~known)
