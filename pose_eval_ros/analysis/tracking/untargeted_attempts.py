"""Attempts that are only spans of time, and outcomes without attempts. Both are read off the timeline."""

import numpy as np

from pose_eval_ros.analysis.tracking.track_results import SegmentKey, TrackResults
from pose_eval_ros.evaluation.records import FAILING_STATES
from pose_eval_ros.tables import Table, column, pick, take, text

WORST_FIRST = (*FAILING_STATES, "unjudged", "ok", "unverified")


def untargeted_attempts(track: TrackResults, key: SegmentKey, reports: Table) -> tuple[Table, Table]:
    """Returns a segment's attempts, and its outcomes with the held pose. Each counts for every track.

    An attempt is judged at its end, or at its outcome if that comes first. A later outcome gets the pose of that end.
    """
    start_ns, end_ns = _attempt_spans(track, key)
    attempt = start_ns.searchsorted(reports["time_ns"], "right") - 1
    acted_ns = np.minimum(reports["time_ns"], np.append(end_ns, np.iinfo(np.int64).max)[attempt])
    moment_ns, outcome = end_ns.copy(), np.full(len(start_ns), None)
    is_first = (attempt >= 0) & (np.diff(attempt, prepend=-1) > 0)
    moment_ns[attempt[is_first]], outcome[attempt[is_first]] = acted_ns[is_first], reports["success"][is_first].tolist()
    held = _worst_held_pose(track, key, moment_ns)
    attempts = {"start_ns": start_ns, "end_ns": end_ns, "time_ns": moment_ns, "outcome": outcome, **held}
    attempts["pose"] = text("held", len(start_ns))
    attempts["truth_age_s"] = np.where(np.isin(held["state"], ("lost", "unjudged")), np.nan, 0.0)
    return attempts, reports | _worst_held_pose(track, key, acted_ns)


def _attempt_spans(track: TrackResults, key: SegmentKey) -> tuple[np.ndarray, np.ndarray]:
    changes = track.events_of(key, "active")
    edges = np.diff(changes["value"].astype(int), prepend=0, append=0)
    times_ns = np.append(changes["time_ns"], track.extent_ns(key)[1])
    start_ns, end_ns = times_ns[edges > 0], np.maximum(times_ns[edges < 0], times_ns[edges > 0])
    first_ns, last_ns = track.extent_ns(key)
    within = (end_ns > first_ns) & (start_ns < last_ns) & (end_ns > start_ns)  # `--start` and `--end` leave some out.
    return start_ns[within], np.minimum(end_ns[within], last_ns)


def _worst_held_pose(track: TrackResults, key: SegmentKey, moment_ns: np.ndarray) -> Table:
    """Returns the timeline's state just before each time, and the held pose's errors, for the worst instance."""
    found = [_instance_held_pose(track, key, instance, moment_ns) for instance in track.timelines[key]]
    ranks = [[_rank(state, reason) for state, reason in zip(own["state"], own.pop("reason"))] for own in found]
    sizes = [np.nan_to_num(column(own, "translation_m")) for own in found]
    worst = np.lexsort(np.array([np.negative(sizes), ranks]), axis=0)[0] if len(moment_ns) else np.empty(0, int)
    return {name: np.array([own[name] for own in found])[worst, np.arange(len(worst))] for name in found[0]}


def _rank(state: str, reason: str) -> int:
    """Ranks a state, with 0 the worst. An instance that is out of view ranks last."""
    return len(WORST_FIRST) if reason == "out_of_view" else WORST_FIRST.index(state)


def _instance_held_pose(track: TrackResults, key: SegmentKey, instance: str, moment_ns: np.ndarray) -> Table:
    """Returns one instance's state and held-pose errors at each time.

    The errors are against the ground truth at that time, if the evaluator knew of the time and stored them in the span.
    For an outcome from a file they are the errors at the pose's stamp, or NaN if the pose had gone stale.
    """
    spans = track.timelines[key][instance]
    spans = take(spans, np.maximum(spans["start_ns"].searchsorted(moment_ns) - 1, 0))
    states = np.where(np.isin(spans["reason"], ("starting", "out_of_view")), "lost", spans["state"])
    states[np.isin(states, ("unverified", "suspect"))] = "unjudged"
    rows = track.segments[key]
    rows = rows[pick(track.records, "taken", rows) & (pick(track.records, "instance", rows) == instance)]
    newest = track.records["held_ns"][rows].searchsorted(moment_ns) - 1
    has_record = (newest >= 0) & np.isin(states, ("ok", "error", "late"))
    errors = {}
    for name in track.task_errors:
        at_stamp = np.full(len(moment_ns), np.nan)
        at_stamp[has_record] = pick(track.records, name, rows[newest[has_record]])
        at_moment = np.where(spans["end_ns"] == moment_ns, column(spans, name), np.nan)
        errors[name] = np.where(np.isnan(at_moment), at_stamp, at_moment)
    return {
        "instance": text(instance, len(moment_ns)),
        "state": states.astype(object),
        "reason": spans["reason"],
        **errors,
    }
