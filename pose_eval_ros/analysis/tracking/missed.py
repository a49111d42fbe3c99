"""How many samples an estimator missed while it had lost an object."""

from collections.abc import Mapping

import numpy as np

from pose_eval_ros.evaluation.config import Config
from pose_eval_ros.evaluation.records import RunTables
from pose_eval_ros.evaluation.samples import TrackKey
from pose_eval_ros.tables import Columns, Table, group_rows, groups, has_value, length, pick, take, with_columns

KEYS = ("estimator", "object", "run", "segment", "instance")
UNKNOWN_PERIOD_S = 0.1  # The period assumed if no estimator ever gave two outputs.


def counted_misses(tables: RunTables, period_s: Mapping[TrackKey, float], config: Config) -> Columns:
    """Adds `count` to the evaluator's table of missed samples: how many samples each row stands for.

    Frame by frame, each is one frame, and on request one request.
    In a stream, lost time adds samples at the estimator's usual rate.
    """
    missed = tables.missed
    if not length(missed):
        return {}
    if config.scoring == "frames":
        return with_columns(missed, {"count": np.ones(length(missed), np.int64)})
    lost = dict(groups(take(tables.timeline, tables.timeline["state"] == "lost"), *KEYS))
    invalid = dict(groups(_invalid_poses(tables.records), *KEYS))
    counts, owed = np.zeros(length(missed), np.int64), dict.fromkeys((key[:2] for key in lost), 0.0)
    for key, rows in group_rows(missed, *KEYS):
        if config.estimators[key[0]].on_request:
            counts[rows] = 1
        elif key in lost:
            invalid_ns = invalid[key]["held_ns"] if key in invalid else np.empty(0, np.int64)
            due = _samples_due(pick(missed, "time_ns", rows), lost[key], invalid_ns, _period_s(key[:2], period_s))
            # Rounding the running total keeps the sum right where each row stands for a fraction of a sample.
            total = owed[key[:2]] + np.append(0, due.cumsum())
            counts[rows], owed[key[:2]] = np.diff(np.rint(total)), total[-1]
    return take(with_columns(missed, {"count": counts}), counts > 0)


def _invalid_poses(records: Columns) -> Columns:
    return take(records, has_value(records, "status", "invalid") & records["taken"]) if length(records) else {}


def _period_s(track: TrackKey, period_s: Mapping[TrackKey, float]) -> float:
    """Returns the track's output period, or else the shortest of its estimator, or else of any estimator."""
    same_estimator = [seconds for (estimator, _), seconds in period_s.items() if estimator == track[0]]
    return period_s.get(track) or min(same_estimator or period_s.values(), default=UNKNOWN_PERIOD_S)


def _samples_due(time_ns: np.ndarray, lost: Table, invalid_ns: np.ndarray, period_s: float) -> np.ndarray:
    """Returns how many samples were expected from each time to the next in its lost span, less any invalid poses."""
    start_ns, end_ns = lost["start_ns"], lost["end_ns"]
    due, sent = (
        (end_ns - start_ns) / 1e9 / period_s,
        invalid_ns.searchsorted(end_ns) - invalid_ns.searchsorted(start_ns),
    )
    due = np.where(sent > 0, np.maximum(np.rint(due - sent), 0), due)
    span = start_ns.searchsorted(time_ns, "right") - 1
    until_ns = np.minimum(np.append(time_ns[1:], end_ns[-1]), end_ns[span])
    return due[span] * np.maximum(until_ns - time_ns, 0) / (end_ns - start_ns)[span]
