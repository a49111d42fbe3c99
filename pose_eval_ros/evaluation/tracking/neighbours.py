"""The other true instances around an object: how many are near, and which one a wrong estimate sits on."""

from itertools import accumulate

import numpy as np

from pose_eval_ros.evaluation.tracking.cohort import Cohort
from pose_eval_ros.evaluation.tracking.context import Context
from pose_eval_ros.geometry import poses
from pose_eval_ros.tables import Table

# Clutter changes slowly, and counting it looks at every other instance. So the more there are, the rarer the
# counts, and instances take turns: the cost stays linear, and no tick bears all of it.
CLUTTER_PERIOD_NS = 2_000_000_000
CLUTTER_TURN_NS = 200_000_000
TRANSPORT_NS = 50_000_000  # Nothing waits for the others' truth, so it is read at least this long before arrival.


class Neighbours:
    """Instances are numbered through all objects. A slot is an instance as one estimator sees it."""

    def __init__(self, context: Context) -> None:
        self._context, targets = context, context.targets.values()
        self._names = np.array([name for target in targets for name in target.instances], object)
        self._period_ns = max(CLUTTER_PERIOD_NS, len(self._names) * CLUTTER_TURN_NS)
        self._first_instance = dict(zip(context.targets, accumulate((len(t.instances) for t in targets), initial=0)))
        self._size_m = np.array([target.size_m for target in targets for _ in target.instances])
        limits_m = [target.tolerance.translation_m or np.inf for target in targets for _ in target.instances]
        self._astray_m = np.minimum(self._size_m / 2, limits_m)
        self._first_slot = {name: number * len(self._names) for number, name in enumerate(context.config.estimators)}
        slots = len(self._first_slot) * len(self._names)
        self._counted_period, self._count = np.full(slots, -1), np.full(slots, np.nan)

    def describe(self, cohort: Cohort, records: Table, matches: np.ndarray) -> Table:
        """The `clutter` and `sits_on` columns."""
        if len(self._names) < 2:
            return {}
        firsts = [
            self._first_slot[track.estimator] + self._first_instance[track.target.name] for track in cohort.tracks
        ]
        slots = cohort.lanes.spread(firsts) + np.maximum(matches, 0)
        return {
            "clutter": self._clutter(cohort, records, slots, (matches >= 0).nonzero()[0]),
            "sits_on": self._sits_on(cohort, records, slots % len(self._names)),
        }

    def _sits_on(self, cohort: Cohort, records: Table, instances: np.ndarray) -> np.ndarray:
        sits_on, missed_m = np.full(len(instances), "", object), records["translation_m"]
        if len(astray := (missed_m > self._astray_m[instances]).nonzero()[0]):
            distance = self._distances(cohort, records["estimate"], astray, instances[astray])
            landed = distance.min(axis=1) < np.minimum(self._size_m[instances[astray]], missed_m[astray]) / 2
            sits_on[astray[landed]] = self._names[distance[landed].argmin(axis=1)]
        return sits_on

    def _clutter(self, cohort: Cohort, records: Table, slots: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Counted at a slot's first scored row in each period."""
        rows = rows[slots[rows].argsort(kind="stable")]
        slots, instances = slots[rows], slots[rows] % len(self._names)
        periods = (records["stamp_ns"][rows] + instances * CLUTTER_TURN_NS) // self._period_ns
        counts, before = self._count[slots], self._counted_period[slots]
        if (periods != before).any():
            firsts = np.append(True, slots[1:] != slots[:-1])
            begins = periods != np.where(firsts, before, np.roll(periods, 1))
            distance = self._distances(cohort, records["truth"], rows[begins], instances[begins])
            counts[begins] = (distance < 2 * self._size_m[instances[begins], None]).sum(axis=1)
            counts = counts[np.maximum.accumulate(np.where(begins | firsts, np.arange(len(rows)), 0))]
            lasts = np.roll(firsts, -1)
            self._counted_period[slots[lasts]], self._count[slots[lasts]] = periods[lasts], counts[lasts]
        clutter = np.full(len(records["truth"]), np.nan)
        clutter[rows] = counts
        return clutter

    def _distances(self, cohort: Cohort, pose: np.ndarray, rows: np.ndarray, own: np.ndarray) -> np.ndarray:
        """(rows, instances): from some rows' poses to each instance but their own. Infinite where that is unknown."""
        stamp_ns, asked_ns, xyz = cohort.rows["stamp_ns"][rows], cohort.asked_ns[rows], pose[rows, :3]
        distance = np.full((len(rows), len(self._names)), np.inf)
        for index, name in enumerate(self._names):
            if chain := self._context.graph.chain(cohort.routes[0].frame, name):
                prompt = self._context.timebase.has_latency and not all(edge.preloaded for edge in chain.moving)
                other = chain.at(np.minimum(stamp_ns, asked_ns - TRANSPORT_NS) if prompt else stamp_ns, asked_ns)
                distance[:, index] = poses.norm(other[:, :3] - xyz)
        distance[np.arange(len(rows)), own] = np.inf
        return np.where(np.isnan(distance), np.inf, distance)
