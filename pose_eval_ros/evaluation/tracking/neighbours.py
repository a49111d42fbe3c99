"""The other true instances around an object: how many are near, and which one a wrong estimate sits on."""

import numpy as np

from pose_eval_ros.evaluation.target import Target
from pose_eval_ros.evaluation.tracking.context import Context
from pose_eval_ros.evaluation.tracking.route import Route
from pose_eval_ros.geometry import poses
from pose_eval_ros.tables import Table

# Clutter changes slowly, and counting it looks at every other instance. So the more there are, the rarer the
# counts, and instances take turns: the cost stays linear, and no tick bears all of it.
CLUTTER_PERIOD_NS = 2_000_000_000
CLUTTER_TURN_NS = 200_000_000
TRANSPORT_NS = 50_000_000  # Nothing waits for the others' truth, so it is read at least this long before arrival.


class Neighbours:
    def __init__(self, context: Context, target: Target) -> None:
        self._context, self._target = context, target
        self._names = np.array([name for other in context.targets.values() for name in other.instances], object)
        self._period_ns = max(CLUTTER_PERIOD_NS, len(self._names) * CLUTTER_TURN_NS)
        self._turn_ns = {name: index * CLUTTER_TURN_NS for index, name in enumerate(self._names)}
        self._clutter: dict[str, tuple[int, float]] = {}  # By instance: the period, and the count in it.

    def describe(self, records: Table, route: Route, asked_ns: np.ndarray) -> Table:
        """The `clutter` and `sits_on` columns."""
        if len(self._names) < 2:
            return {}
        clutter, sits_on = np.full(len(asked_ns), np.nan), np.full(len(asked_ns), "", object)
        reach_m = self._target.size_m / 2
        astray = (records["translation_m"] > min(reach_m, self._target.tolerance.translation_m or reach_m)).nonzero()[0]
        if len(astray):
            distance = self._distances(records, "estimate", astray, route, asked_ns)
            landed = distance.min(axis=1) < np.minimum(reach_m, records["translation_m"][astray] / 2)
            sits_on[astray[landed]] = self._names[distance[landed].argmin(axis=1)]

        scored = records["status"] == "scored"
        for instance in self._target.instances:
            rows = (scored & (records["instance"] == instance)).nonzero()[0]
            last_period, last_count = self._clutter.get(instance, (-1, np.nan))
            periods = np.append(last_period, (records["stamp_ns"][rows] + self._turn_ns[instance]) // self._period_ns)
            begins = periods[1:] != periods[:-1]
            counts = np.array([last_count])
            if begins.any():
                distance = self._distances(records, "truth", rows[begins], route, asked_ns)
                counts = np.append(counts, (distance < 2 * self._target.size_m).sum(axis=1))
                self._clutter[instance] = (periods[-1], counts[-1])
            clutter[rows] = counts[begins.cumsum()]
        return {"clutter": clutter, "sits_on": sits_on}

    def _distances(
        self, records: Table, column: str, rows: np.ndarray, route: Route, asked_ns: np.ndarray
    ) -> np.ndarray:
        """(rows, instances): from a pose column to each other instance. Infinite where that is unknown."""
        stamp_ns, asked_ns = records["stamp_ns"][rows], asked_ns[rows]
        distance = np.full((len(rows), len(self._names)), np.inf)
        for index, name in enumerate(self._names):
            if chain := self._context.graph.chain(route.frame, name):
                prompt = self._context.timebase.has_latency and not all(edge.preloaded for edge in chain.moving)
                other = chain.at(np.minimum(stamp_ns, asked_ns - TRANSPORT_NS) if prompt else stamp_ns, asked_ns)
                distance[:, index] = poses.norm(other[:, :3] - records[column][rows, :3])
        distance[np.isnan(distance) | (records["instance"][rows, None] == self._names)] = np.inf
        return distance
