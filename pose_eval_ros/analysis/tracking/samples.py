"""Which records count in which rate."""

from collections.abc import Iterable

import numpy as np

from pose_eval_ros.evaluation.config import Config
from pose_eval_ros.tables import Columns, Table, group_rows, groups, length, pick, take, with_columns


def counts_in_precision(records: Columns) -> np.ndarray:
    """Marks the records that count in the precision: all that could be judged, except invalid ones out of view."""
    counts = records["ok"].copy()
    if len(rest := np.flatnonzero(~counts)):
        status = pick(records, "status", rest)
        excused = (status == "no_truth") | ((status == "invalid") & ~pick(records, "in_view", rest))
        counts[rest] = ~(excused | _flag(records, "unchecked", rest))
    return counts


def counts_in_success_rate(records: Columns, by_frame: bool) -> np.ndarray:
    """Marks the records that count in the success rate. With `by_frame`, only those that became the held pose."""
    counts = counts_in_precision(records)
    if "idle" in records:
        counts &= ~records["idle"]
    return counts & _flag(records, "taken", np.arange(length(records))) if by_frame else counts


def is_active_for(changes: Table, config: Config, name: str, instances: Iterable[str]) -> np.ndarray:
    """Returns whether each change of `active` was to true, or to a name of one of these instances of an object."""
    if "target" not in changes:
        return changes["value"]
    names = {"", *(each for instance in instances for each in config.target_names(name, instance))}
    return changes["value"] & np.array([target in names for target in changes["target"]], bool)


def with_idle(records: Columns, events: Table, config: Config) -> Columns:
    """Adds `idle`: whether a pose came outside its target's attempts, and was replaced before the next began."""
    if not length(records):
        return records
    idle = np.ones(length(records), bool)
    changes = dict(groups(take(events, events["kind"] == "active"), "run", "segment")) if length(events) else {}
    by_instance = ["instance"] * ("target" in events and "instance" in records)
    for key, rows in group_rows(records, "run", "segment", "estimator", "object", *by_instance):
        if own := changes.get(key[:2]):
            instances = key[4:] if any(key[4:]) else config.instances(key[3]) or [key[3]]
            own = own | {"value": is_active_for(own, config, key[3], instances)}
            stamp_ns, held_ns = pick(records, "stamp_ns", rows), pick(records, "held_ns", rows)
            active = np.append(False, own["value"])[own["time_ns"].searchsorted(held_ns, "right")]
            held = held_ns.searchsorted(own["time_ns"][own["value"]]) - 1
            idle[rows] = ~(active | np.isin(stamp_ns, stamp_ns[held[held >= 0]]))
    return with_columns(records, {"idle": idle})


def _flag(records: Columns, name: str, rows: np.ndarray) -> np.ndarray:
    """Reads a bool column, or all False if it is missing, as in results stored under version 1 of the rules."""
    return pick(records, name, rows) if name in records else np.zeros(len(rows), bool)
