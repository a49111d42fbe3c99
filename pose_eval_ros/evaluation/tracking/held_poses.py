"""The poses that the robot holds of an instance, one after another, and how long each stays usable."""

from collections import Counter, deque

import numpy as np

from pose_eval_ros.evaluation.records import PoseOrigin
from pose_eval_ros.evaluation.tracking.frames.chains import HeldFrames
from pose_eval_ros.evaluation.tracking.judge import State
from pose_eval_ros.evaluation.tracking.matching import SAME_OUTPUT_NS
from pose_eval_ros.geometry.units import nanoseconds
from pose_eval_ros.tables import Table, concatenate, take

SHORTEST_MAX_AGE_NS = 500_000_000
LONGEST_START_NS = 2_000_000_000  # However long a pose may be held, the first is due this soon.
PERIODS_OF_GRACE = 3
LONG_PERIOD_NS = SHORTEST_MAX_AGE_NS // PERIODS_OF_GRACE
PERIODS_REMEMBERED = 101
SHORTEST_PERIOD_NS = 500_000
PERIOD_DIGITS = 3  # Periods are counted in bins of this many leading digits.


class MaxAge:
    """The configured `max_age_s`, or the larger of 0.5 s and three of the estimator's recent median periods."""

    def __init__(self, configured_s: float | None) -> None:
        self._configured = configured_s is not None
        self.latest_ns = SHORTEST_MAX_AGE_NS if configured_s is None else nanoseconds(configured_s)
        self._periods_ns: deque[int] = deque(maxlen=PERIODS_REMEMBERED)
        self._long = 0  # How many of those are long enough to raise the age, if they were the median.
        self._last: tuple[int, int] | None = None  # The last output's stamp, and when it took effect.

    def update(self, stamp_ns: np.ndarray, held_ns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Takes new outputs, and returns the age at which each expires: for the timeline, and for the live verdict.

        The verdict trusts a default age over 0.5 s only after three periods, so that one long pause cannot raise it.
        """
        if self._configured or (len(held_ns) > PERIODS_REMEMBERED and self._add_if_short(stamp_ns, held_ns)):
            ages_ns = np.full(len(held_ns), self.latest_ns if self._configured else SHORTEST_MAX_AGE_NS)
            return ages_ns, ages_ns
        ages, unproven = [], 0
        for stamp, held in zip(stamp_ns.tolist(), held_ns.tolist()):
            if self._last is None or stamp != self._last[0]:
                if self._last:
                    self._add_period(held - self._last[1])
                self._last = (stamp, held)
            ages.append(self.latest_ns)
            unproven += len(self._periods_ns) < PERIODS_OF_GRACE
        ages_ns = np.array(ages)
        return ages_ns, np.where(np.arange(len(ages)) < unproven, SHORTEST_MAX_AGE_NS, ages_ns) if unproven else ages_ns

    def _add_if_short(self, stamp_ns: np.ndarray, held_ns: np.ndarray) -> bool:
        """A fast path: adds all the periods at once, if so few are long that no median could raise the age."""
        if self._last is None or len(self._periods_ns) < PERIODS_REMEMBERED:
            return False
        stamp_ns, held_ns = np.append(self._last[0], stamp_ns), np.append(self._last[1], held_ns)
        new = np.append(True, stamp_ns[1:] != stamp_ns[:-1])
        periods_ns = np.diff(held_ns[new])
        if 2 * (self._long + np.count_nonzero(periods_ns > LONG_PERIOD_NS)) > PERIODS_REMEMBERED:
            return False
        self._periods_ns.extend(periods_ns[-PERIODS_REMEMBERED:].tolist())
        self._long = sum(period_ns > LONG_PERIOD_NS for period_ns in self._periods_ns)
        self._last = int(stamp_ns[new][-1]), int(held_ns[new][-1])
        return True

    def _add_period(self, period_ns: int) -> None:
        periods, long_ns = self._periods_ns, LONG_PERIOD_NS
        self._long += (period_ns > long_ns) - (len(periods) == PERIODS_REMEMBERED and periods[0] > long_ns)
        periods.append(period_ns)
        if 2 * self._long > len(periods):
            self.latest_ns = PERIODS_OF_GRACE * sorted(periods)[(len(periods) - 1) // 2]
        else:
            self.latest_ns = SHORTEST_MAX_AGE_NS


class OutputPeriods:
    """Counts the times between the stamps of an estimator's outputs, empty ones included, in bounded memory."""

    def __init__(self, instances: int) -> None:
        self._instances = instances
        self._stamps_ns: list[int] = []
        self._absent: list[bool] = []
        self._counts: Counter[int] = Counter()

    def add(self, rows: Table) -> None:
        self._stamps_ns += rows["stamp_ns"].tolist()
        self._absent += rows["absent"].tolist()
        if len(self._stamps_ns) > 1024:
            self.counts()

    def counts(self) -> Counter[int]:
        """How often each period came, in nanoseconds."""
        steps_ns, absent = np.diff(np.array(self._stamps_ns, np.int64)), np.array(self._absent, bool)
        # The instances and objects of one image may come in messages of their own, each stamped a little later.
        of_others = absent[1:] | absent[:-1] | (self._instances > 1)
        steps_ns = steps_ns[steps_ns > np.where(of_others, SAME_OUTPUT_NS, SHORTEST_PERIOD_NS)]
        unit_ns = 10 ** np.maximum(np.log10(steps_ns).astype(np.int64) - PERIOD_DIGITS, 0)
        periods_ns, counts = np.unique((steps_ns + unit_ns // 2) // unit_ns * unit_ns, return_counts=True)
        self._counts.update(dict(zip(periods_ns.tolist(), counts.tolist())))
        del self._stamps_ns[:-1], self._absent[:-1]
        return self._counts


class HeldPoses:
    """One instance's held poses that its timeline has not passed yet, as tables for the `Judge`.

    Each row also has `held_ns`, from when the robot holds it. Before the first pose there is a `STARTING` row.
    """

    def __init__(self, start_ns: int, max_age_ns: int) -> None:
        expires_ns = start_ns + min(max_age_ns, LONGEST_START_NS)
        self.newest: Table = {
            "held_ns": np.array([start_ns]),
            "expires_ns": np.array([expires_ns]),
            "state": np.array([State.STARTING]),
            **{name: np.full((1, 7), np.nan) for name in ("pose", "truth", "camera")},
            "adds_m": np.array([np.nan]),
        }
        self.origin: PoseOrigin | None = None
        self._runs: deque[tuple[HeldFrames | None, list[Table]]] = deque([(None, [self.newest])])

    @property
    def frames(self) -> HeldFrames | None:
        """The frames of the newest pose that was connected to the truth, if there has been one."""
        return self._runs[-1][0]

    def add(self, held: Table, frames: HeldFrames | None, origin: PoseOrigin) -> None:
        """Without `frames`, these poses are in a frame that is not connected to the truth."""
        self.newest, self.origin = held, origin
        if frames in (None, self.frames):
            self._runs[-1][1].append(held)
        else:
            self._runs.append((frames, [held]))

    def last_before(self, time_ns: int) -> tuple[HeldFrames | None, Table]:
        """The pose that was held just before a time that the timeline has not passed, with its frames."""
        for frames, parts in reversed(self._runs):
            if count := (held := concatenate(parts))["held_ns"].searchsorted(time_ns):
                return frames, take(held, slice(count - 1, count))
        raise AssertionError("the timeline has passed that time")

    def during(self, start_ns: int, end_ns: int) -> tuple[HeldFrames | None, Table, int]:
        """The poses held from `start_ns` on, with their frames and an end: `end_ns`, or sooner if the frames change.

        Poses that were replaced by `start_ns` are forgotten.
        """
        runs = self._runs
        while len(runs) > 1 and runs[1][1][0]["held_ns"][0] <= start_ns:
            runs.popleft()
        if len(runs) > 1:
            end_ns = min(end_ns, int(runs[1][1][0]["held_ns"][0]))
        frames, parts = runs[0]
        held = concatenate(parts)
        parts[:] = [held := take(held, slice(held["held_ns"].searchsorted(start_ns, "right") - 1, None))]
        return frames, held, end_ns
