"""The other true instances around an object: how many are near, and which one a wrong estimate sits on."""

from itertools import accumulate

import numpy as np

from pose_eval_ros.evaluation.tracking.context import Context
from pose_eval_ros.geometry import poses
from pose_eval_ros.tables import Table, take

# Clutter changes slowly, and counting it looks at every other instance. So the more there are, the rarer the
# counts, and instances take turns: the cost stays linear, and no tick bears all of it.
CLUTTER_PERIOD_NS = 2_000_000_000
CLUTTER_TURN_NS = 200_000_000
TRANSPORT_NS = 50_000_000  # Nothing waits for the others' truth, so it is read at least this long before arrival.


class Neighbours:
    """Instances are numbered through all objects. A slot is an instance as one estimator sees it.

    It is asked with a table of `stamp_ns`, `asked_ns`, `slot`, and poses in one frame.
    """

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

    def first_slot(self, estimator: str, target: str) -> int:
        return self._first_slot[estimator] + self._first_instance[target]

    def sits_on(self, frame: str, asked: Table, missed_m: np.ndarray) -> Table:
        """The `sits_on` column, for each `estimate` that misses its own instance by `missed_m`."""
        if len(self._names) < 2:
            return {}
        sits_on, instances = np.full(len(missed_m), "", object), asked["slot"] % len(self._names)
        if len(astray := (missed_m > self._astray_m[instances]).nonzero()[0]):
            distance = self._distances(frame, take(asked, astray), "estimate")
            landed = distance.min(axis=1) < np.minimum(self._size_m[instances[astray]], missed_m[astray]) / 2
            sits_on[astray[landed]] = self._names[distance[landed].argmin(axis=1)]
        return {"sits_on": sits_on}

    def clutter(self, frame: str, asked: Table) -> Table:
        """The `clutter` column, around each known `truth`. It is counted at a slot's first row in each period."""
        if len(self._names) < 2:
            return {}
        rows = poses.is_valid(asked["truth"]).nonzero()[0]
        rows = rows[asked["slot"][rows].argsort(kind="stable")]
        slots = asked["slot"][rows]
        instances = slots % len(self._names)
        periods = (asked["stamp_ns"][rows] + instances * CLUTTER_TURN_NS) // self._period_ns
        counts, before = self._count[slots], self._counted_period[slots]
        if (periods != before).any():
            firsts = np.append(True, slots[1:] != slots[:-1])
            begins = periods != np.where(firsts, before, np.roll(periods, 1))
            distance = self._distances(frame, take(asked, rows[begins]), "truth")
            counts[begins] = (distance < 2 * self._size_m[instances[begins], None]).sum(axis=1)
            counts = counts[np.maximum.accumulate(np.where(begins | firsts, np.arange(len(rows)), 0))]
            lasts = np.roll(firsts, -1)
            self._counted_period[slots[lasts]], self._count[slots[lasts]] = periods[lasts], counts[lasts]
        clutter = np.full(len(asked["truth"]), np.nan)
        clutter[rows] = counts
        return {"clutter": clutter}

    def _distances(self, frame: str, asked: Table, pose: str) -> np.ndarray:
        """(rows, instances): from a column of poses to each instance but their own. Infinite where that is unknown."""
        stamp_ns, asked_ns, xyz = asked["stamp_ns"], asked["asked_ns"], asked[pose][:, :3]
        distance = np.full((len(xyz), len(self._names)), np.inf)
        for index, name in enumerate(self._names):
            if chain := self._context.graph.chain(frame, name):
                prompt = self._context.timebase.has_latency and not all(edge.preloaded for edge in chain.moving)
                other = chain.at(np.minimum(stamp_ns, asked_ns - TRANSPORT_NS) if prompt else stamp_ns, asked_ns)
                distance[:, index] = poses.norm(other[:, :3] - xyz)
        distance[np.arange(len(xyz)), asked["slot"] % len(self._names)] = np.inf
        return np.where(np.isnan(distance), np.inf, distance)
