"""Which records count in which rate."""

import numpy as np

from pose_eval_ros.tables import Columns, length, pick


def published(records: Columns) -> np.ndarray:
    """The poses that count in the precision: all that could be judged, except invalid ones out of view."""
    counts = records["ok"].copy()
    if len(rest := np.flatnonzero(~counts)):
        status = pick(records, "status", rest)
        excused = (status == "no_truth") | ((status == "invalid") & ~pick(records, "in_view", rest))
        counts[rest] = ~(excused | _flag(records, "unchecked", rest))
    return counts


def sampled(records: Columns, by_frame: bool) -> np.ndarray:
    """The records that count in the success rate, beside the missed samples. A frame has one pose of each instance."""
    return published(records) & _flag(records, "taken", np.arange(length(records))) if by_frame else published(records)


def _flag(records: Columns, name: str, rows: np.ndarray) -> np.ndarray:
    """Results that were stored under the first rules have no such column."""
    return pick(records, name, rows) if name in records else np.zeros(len(rows), bool)
