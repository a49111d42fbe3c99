"""Attempts that the evaluator judged against their targets, joined to the outcomes that the robot reported."""

import numpy as np

from pose_eval_ros.analysis.tracking.track_results import SegmentKey, TrackResults, time_within
from pose_eval_ros.evaluation.tracking.attempts.schedule import OUTCOME_LAG_NS
from pose_eval_ros.tables import Table, column, length, take, text

LONGEST_SILENCE_NS = 1_500_000_000  # Between `joint_heard` events, which come twice a second.
_UNSEEN: dict[str, tuple[object, type]] = {  # The value and type in each column, for an attempt that nothing judged.
    **dict.fromkeys(("object", "instance", "pose"), (None, object)),
    "state": ("unjudged", object),
    "truth_age_s": (np.nan, float),
    "committed_stamp_ns": (0, np.int64),
    "closing": (False, bool),
}


def has_targets(track: TrackResults, key: SegmentKey) -> bool:
    return track.config.tells_of_grasps or any(track.events_of(key, "active").get("target", ()))


def targeted_attempts(track: TrackResults, key: SegmentKey, reports: Table) -> tuple[Table, Table]:
    """Returns those of a segment's attempts and outcomes that were after this track's object.

    An outcome with no attempt of its own tells of a grasp that was not seen. That becomes an unjudged attempt.
    """
    rows = track.events_of(key, "attempt")
    rows = take(rows, ~np.isin(rows["time_ns"], rows.get("replaces_ns", ())))
    rows = {name: np.full(length(rows), value, kind) for name, (value, kind) in _UNSEEN.items()} | rows
    moment_ns, first_row = np.unique(rows["time_ns"], return_index=True)  # Of all tracks' attempts.
    start_ns, end_ns = _spans(track, key, moment_ns)
    attempt = _attempt_of(reports["time_ns"], start_ns, moment_ns, rows["closing"][first_row])
    outcome = np.full(len(moment_ns), None)
    is_first = (attempt >= 0) & (np.diff(attempt, prepend=-1) != 0)
    outcome[attempt[is_first]] = reports["success"][is_first].tolist()
    last_objects = np.append(rows["object"][first_row], track.config.tracks()[0][1])[attempt]
    unseen = _unseen_attempts(track, key, take(reports, ~is_first), last_objects[~is_first])

    rows = take(rows, (rows["estimator"] == track.estimator) & (rows["object"] == track.target.name))
    own = moment_ns.searchsorted(rows["time_ns"])
    attempts = {"start_ns": start_ns[own], "end_ns": end_ns[own], "time_ns": moment_ns[own], "outcome": outcome[own]}
    attempts |= {name: rows[name] for name in ("instance", "state")}
    attempts |= {name: column(rows, name) for name in track.task_errors}
    attempts |= {name: rows[name] for name in ("pose", "truth_age_s", "committed_stamp_ns")}
    if track.config.gripper:
        attempts["gripper_closed"] = rows["closing"]
    reported_ns = np.zeros(len(moment_ns), np.int64)
    reported_ns[attempt[is_first]] = reports["time_ns"][is_first]
    reported_ns = np.append(reported_ns[own], unseen["time_ns"])
    attempts = {name: np.append(values, column(unseen, name)) for name, values in attempts.items()}
    if not length(attempts):
        return {}, {}
    outcomes = {"time_ns": reported_ns, "success": attempts["outcome"].astype(bool)}
    outcomes |= {name: attempts[name] for name in ("instance", "state", *track.task_errors)}
    order = np.argsort(attempts["time_ns"], kind="stable")
    has_outcome = np.array([each is not None for each in attempts["outcome"]])
    return take(attempts, order), take(outcomes, order[has_outcome[order]])


def unheard_s(track: TrackResults) -> float:
    """For how long a grasp could have gone unseen, because the gripper's joint was not published.

    Time without ground truth does not count, nor does time in which `active` did not ask for this object.
    """
    total_ns, excused = 0, ("no_truth", "inactive") if track.config.active else ("no_truth",)
    for key, timelines in track.timelines.items():
        first_ns, last_ns = track.extent_ns(key)
        heard_ns = np.sort(np.append(track.events_of(key, "joint_heard")["time_ns"], [first_ns, last_ns]))
        gaps = np.flatnonzero(np.diff(heard_ns) > LONGEST_SILENCE_NS)
        silent_ns = np.max(
            [
                time_within(spans, ~np.isin(spans["reason"], excused), heard_ns[gaps], heard_ns[gaps + 1])
                for spans in timelines.values()
            ],
            axis=0,
        )
        total_ns += int(silent_ns[silent_ns > LONGEST_SILENCE_NS].sum())
    return total_ns / 1e9


def _unseen_attempts(track: TrackResults, key: SegmentKey, reports: Table, last_objects: np.ndarray) -> Table:
    """Returns an attempt for each of these outcomes that counts for the track's object.

    So that it counts once, each goes to the object that `active` names, or else to that of the attempt before.
    """
    config, name, changes = track.config, track.target.name, track.events_of(key, "active")
    own_names = {word for it in config.instances(name) or [name] for word in config.target_names(name, it)}
    named = np.append(changes.get("target", text("", length(changes))), "")
    named = named[changes["time_ns"].searchsorted(reports["time_ns"] - OUTCOME_LAG_NS) - 1]
    is_own = [target in own_names if target else last == name for target, last in zip(named, last_objects)]
    reports = take(reports, np.array(is_own, bool))
    attempts: Table = {name: np.full(length(reports), value, kind) for name, (value, kind) in _UNSEEN.items()}
    attempts |= dict.fromkeys(("start_ns", "end_ns", "time_ns"), reports["time_ns"])
    return attempts | {"outcome": reports["success"].astype(object), "gripper_closed": attempts["closing"]}


def _spans(track: TrackResults, key: SegmentKey, moment_ns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the span of `active` around each moment, divided where it has several. Without `active`, the moments."""
    if not track.config.active or not len(moment_ns):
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
