"""Why each attempt failed, in the words that episodes use."""

import numpy as np

from pose_eval_ros.analysis.tracking.causes import FLIP_DEG, error_causes
from pose_eval_ros.analysis.tracking.series import PoseSeries
from pose_eval_ros.analysis.tracking.track_results import InstanceKey, SegmentKey
from pose_eval_ros.tables import Table, column, length, pick, take


def attempt_causes(series: PoseSeries, episodes: Table, key: SegmentKey, attempts: Table) -> np.ndarray:
    """Returns the cause of each `error`, the state of any other failure, and None for the rest."""
    states = attempts["state"]
    causes = np.where(np.isin(states, ("ok", "unjudged")), np.array(None), states)
    errors = np.flatnonzero(states == "error")
    causes[errors] = np.where(column(attempts, "rotation_deg")[errors] > FLIP_DEG, "flip", "unknown")
    for instance in set(attempts["instance"][errors]):
        own = errors[attempts["instance"][errors] == instance]
        found = _causes_of_records(series, episodes, (*key, instance), take(attempts, own))
        causes[own[found != ""]] = found[found != ""]
    # An episode has the cause that it began with, and the pose that was used may have failed in another way.
    turn_deg = column(attempts, "rotation_deg")
    causes[(causes == "flip") & (turn_deg <= FLIP_DEG)] = "unknown"
    return causes


def _causes_of_records(series: PoseSeries, episodes: Table, key: InstanceKey, attempts: Table) -> np.ndarray:
    """Returns the cause of the estimate that each attempt used, or "" if no failing record stands for it."""
    track, records = series.track, series.track.records
    rows = track.segments[key[:2]]
    rows = rows[~track.has_status("no_truth", rows) & (pick(records, "instance", rows) == key[2])]
    rows = rows[pick(records, "taken", rows)]
    causes = np.full(length(attempts), "", object)
    if not len(rows):
        return causes
    used = records["held_ns"][rows].searchsorted(attempts["time_ns"]) - 1
    if (committed := attempts["pose"] == "committed").any():
        newest_ns = np.maximum.accumulate(records["stamp_ns"][rows])
        used[committed] = newest_ns.searchsorted(attempts["committed_stamp_ns"][committed], "right") - 1
    fails, used = (used >= 0) & ~records["ok"][rows[used]], rows[used]

    is_own = (episodes["run"] == key[0]) & (episodes["segment"] == key[1]) & (episodes["instance"] == key[2])
    if length(own := take(episodes, is_own & (episodes["kind"] == "error"))):
        held_ns = np.where(committed, records["held_ns"][used], attempts["time_ns"] - 1)
        episode = own["start_ns"].searchsorted(held_ns, "right") - 1
        within = fails & (episode >= 0) & (held_ns < own["end_ns"][episode])
        causes[within] = own["cause"][episode[within]]
    if (rest := fails & (causes == "") & track.has_status("scored", used)).any():  # Their time was not charged.
        order = np.argsort(series.rows)
        in_series = order[series.rows.searchsorted(used[rest], sorter=order)]
        causes[rest] = error_causes(series, in_series, in_series)
    return causes
