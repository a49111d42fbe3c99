"""How the headline moves with the tolerance, worked out from the records with no need to score again."""

from dataclasses import dataclass

import numpy as np

from pose_eval_ros import tables
from pose_eval_ros.tables import Columns, Table

FACTORS = [0.02, 0.04, 0.06, 0.08, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1]
FACTORS += [1.2, 1.4, 1.6, 1.8, 2, 2.5, 3, 4, 5, 6, 8, 10]


@dataclass(frozen=True)
class Sweep:
    """Scales a tolerance's distances by one of FACTORS, and its angles by another."""

    limits: dict[str, float]

    def passing(self, rows: Columns, weights: np.ndarray) -> np.ndarray:
        """The weight of the rows that pass, by distance factor and angle factor. A null error passes, as in scoring."""
        steps = np.zeros((2, len(weights)), np.int64)
        for name, limit in self.limits.items():
            first = np.searchsorted(np.array(FACTORS) * limit, np.fmax(tables.column(rows, name), 0), side="right")
            steps[int(name.endswith("_deg"))] = np.maximum(steps[int(name.endswith("_deg"))], first)
        size = len(FACTORS) + 1
        cells = np.bincount(steps[0] * size + steps[1], weights, size**2).reshape(size, size)
        return cells.cumsum(axis=0).cumsum(axis=1)[:-1, :-1]


def seconds_in_hand(records: Columns, timeline: Table) -> np.ndarray:
    """For each record of one track, the time for which the tolerance alone decided whether it was a good pose."""
    seconds, scored, held_ns = np.zeros(tables.length(records)), records["status"] == "scored", records["held_ns"]
    spans_of = dict(tables.groups(timeline, "run", "segment", "instance"))
    for key, rows in tables.group_rows(records, "run", "segment", "instance"):
        rows = rows[scored[rows]]
        if key in spans_of and len(rows):
            spans = spans_of[key]
            origin_ns, decided = spans["start_ns"][0], np.isin(spans["state"], ("ok", "error"))
            elapsed = np.append(0, np.cumsum((spans["end_ns"] - spans["start_ns"]) * decided))
            bounds = np.append(spans["start_ns"], spans["end_ns"][-1]) - origin_ns
            taken_up = np.interp(held_ns[rows] - origin_ns, bounds, elapsed)
            seconds[rows] = np.diff(taken_up, append=elapsed[-1]) / 1e9
    return seconds
