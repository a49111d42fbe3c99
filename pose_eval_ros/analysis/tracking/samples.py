"""Which records count in which rate."""

import numpy as np

from pose_eval_ros.tables import Columns, Table, group_rows, groups, length, pick, take, with_columns


def counts_in_precision(records: Columns) -> np.ndarray:
    """The poses that count in the precision: all that could be judged, except invalid ones out of view."""
    counts = records["ok"].copy()
    if len(rest := np.flatnonzero(~counts)):
        status = pick(records, "status", rest)
        excused = (status == "no_truth") | ((status == "invalid") & ~pick(records, "in_view", rest))
        counts[rest] = ~(excused | _flag(records, "unchecked", rest))
    return counts


def counts_in_success_rate(records: Columns, by_frame: bool) -> np.ndarray:
    """The records that count in the success rate, beside the missed samples. A frame has one pose of each instance."""
    counts = counts_in_precision(records)
    if "idle" in records:
        counts &= ~records["idle"]
    return counts & _flag(records, "taken", np.arange(length(records))) if by_frame else counts


def with_idle(records: Columns, events: Table) -> Columns:
    """Adds `idle`: whether a pose came while `active` was false, and was replaced before it became true."""
    if not length(records):
        return records
    idle = np.ones(length(records), bool)
    changes = dict(groups(take(events, events["kind"] == "active"), "run", "segment")) if length(events) else {}
    for key, rows in group_rows(records, "run", "segment", "estimator", "object"):
        if own := changes.get(key[:2]):
            stamp_ns, held_ns = pick(records, "stamp_ns", rows), pick(records, "held_ns", rows)
            active = np.append(False, own["value"])[own["time_ns"].searchsorted(held_ns, "right")]
            in_hand = held_ns.searchsorted(own["time_ns"][own["value"]]) - 1
            idle[rows] = ~(active | np.isin(stamp_ns, stamp_ns[in_hand[in_hand >= 0]]))
    return with_columns(records, {"idle": idle})


def _flag(records: Columns, name: str, rows: np.ndarray) -> np.ndarray:
    """Results that were stored under the first rules have no such column."""
    return pick(records, name, rows) if name in records else np.zeros(len(rows), bool)
