"""Attempts that the evaluator judged against their targets, joined to the outcomes that the robot reported."""

import numpy as np

from pose_eval_ros.analysis.tracking.track_results import SegmentKey, TrackResults
from pose_eval_ros.evaluation.tracking.attempts.schedule import OUTCOME_LAG_NS
from pose_eval_ros.tables import Table, column, length, take


def has_targets(track: TrackResults, key: SegmentKey) -> bool:
    return track.config.tells_of_grasps or any(track.events_of(key, "active").get("target", ()))


def targeted_attempts(track: TrackResults, key: SegmentKey, reports: Table) -> tuple[Table, Table]:
    """Returns those of a segment's attempts and outcomes that were after this track's object."""
    rows = track.events_of(key, "attempt")
    if "state" not in rows or not length(rows):
        return {}, {}
    moment_ns, first_row = np.unique(rows["time_ns"], return_index=True)  # Of all tracks' attempts.
    start_ns, end_ns = _spans(track, key, moment_ns)
    attempt = _attempt_of(reports["time_ns"], start_ns, moment_ns, rows["closing"][first_row])
    attempt[_follows_empty_closing(track, key, reports["time_ns"], attempt, moment_ns)] = -1
    outcome = np.full(len(moment_ns), None)
    is_first = (attempt >= 0) & (np.diff(attempt, prepend=-1) != 0)
    outcome[attempt[is_first]] = reports["success"][is_first].tolist()

    rows = take(rows, (rows["estimator"] == track.estimator) & (rows["object"] == track.target.name))
    own = moment_ns.searchsorted(rows["time_ns"])
    judged = {name: rows[name] for name in ("instance", "state")} | {it: column(rows, it) for it in track.task_errors}
    attempts = {"start_ns": start_ns[own], "end_ns": end_ns[own], "time_ns": moment_ns[own], "outcome": outcome[own]}
    attempts |= judged | {name: rows[name] for name in ("pose", "truth_age_s", "committed_stamp_ns")}
    if track.config.gripper:
        attempts["gripper_closed"] = rows["closing"]
    is_own = np.isin(attempt, own)
    return attempts, take(reports, is_own) | take(judged, own.searchsorted(attempt[is_own]))


def _spans(track: TrackResults, key: SegmentKey, moment_ns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the span of `active` around each moment, divided where it has several. Without `active`, the moments."""
    if not track.config.active:
        return moment_ns, moment_ns
    changes_ns = track.events_of(key, "active")["time_ns"]
    following = changes_ns.searchsorted(moment_ns)
    shares_span = np.diff(following) == 0
    start_ns, end_ns = changes_ns[following - 1], np.append(changes_ns, np.iinfo(np.int64).max)[following]
    start_ns[1:][shares_span] = end_ns[:-1][shares_span] = moment_ns[:-1][shares_span]
    return start_ns, np.minimum(end_ns, track.extent_ns(key)[1])


def _attempt_of(time_ns: np.ndarray, start_ns: np.ndarray, moment_ns: np.ndarray, closed: np.ndarray) -> np.ndarray:
    """Returns the index of each outcome's attempt, or -1: the last whose gripper had closed, or that had begun."""
    return (
        np.where(closed, moment_ns, np.minimum(start_ns + OUTCOME_LAG_NS, moment_ns)).searchsorted(time_ns, "right") - 1
    )


def _follows_empty_closing(
    track: TrackResults, key: SegmentKey, time_ns: np.ndarray, attempt: np.ndarray, moment_ns: np.ndarray
) -> np.ndarray:
    """Returns whether each outcome is of a closing near no object, since the attempt before already has an outcome."""
    empty_ns = track.events_of(key, "empty_closing")["time_ns"]
    is_repeat = np.diff(attempt, prepend=-1) == 0
    return is_repeat & (empty_ns.searchsorted(time_ns) > empty_ns.searchsorted(moment_ns[attempt]))
