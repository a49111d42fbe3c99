"""Results for a robot that looks and then acts: each attempt, and each task outcome with the pose that led to it."""

from typing import Any

import numpy as np

from pose_eval_ros.analysis.distributions import number, ratio
from pose_eval_ros.analysis.tracking.success import success_by_error, supported_tolerance
from pose_eval_ros.analysis.tracking.track_results import SegmentKey, TrackResults, time_within
from pose_eval_ros.evaluation.metrics import metrics_needing
from pose_eval_ros.evaluation.records import FAILING_STATES
from pose_eval_ros.tables import Table, column, concatenate, length, pick, take

STATES = ("ok", "error", "stale", "late", "lost", "unjudged")
WORST_FIRST = (*FAILING_STATES, "unjudged", "ok", "unverified")
ANY = -1  # The run and segment of an outcome from a file, which only its time can place.


def is_active(track: TrackResults, key: SegmentKey, time_ns: np.ndarray) -> np.ndarray:
    changes = track.events_of(key, "active")
    return np.append(True, changes["value"])[changes["time_ns"].searchsorted(time_ns, "right")]


def attempts(track: TrackResults) -> dict[str, Any] | None:
    """Summarises the attempts: spans in which `active` was true, judged by the held pose at their end or outcome."""
    if not track.config.active:
        return None
    entries = [entry for key in track.timelines for entry in _attempt_entries(track, key)]
    states = [entry["state"] for entry in entries]
    judged = len(states) - states.count("unjudged")
    rates = {"judged_share": ratio(judged, len(entries)), "success_rate": ratio(states.count("ok"), judged)}
    return {"count": len(entries), "judged": judged, **rates, "each": entries}


def outcomes(track: TrackResults) -> dict[str, Any] | None:
    """Summarises how the task's success depends on the error of the held pose."""
    if not track.config.outcomes:
        return None
    joined = concatenate([_outcomes_of(track, key) for key in track.timelines])
    reported = sum(length(events) for key, events in track.events.items() if key[2] == "outcome")
    success, states = joined.get("success", np.empty(0, bool)), joined.get("state", np.empty(0, object))
    errors = {name: joined[name] for name in _error_columns(track) if name in joined}
    return {
        "count": len(success),
        "outside_the_run": max(reported - len(success), 0),
        "success_rate": ratio(success.sum(), len(success)),
        "by_state": {
            state: {"count": int((states == state).sum()), "successes": int(success[states == state].sum())}
            for state in STATES
        },
        "by_error": {name: success_by_error(values, success) for name, values in errors.items()},
        "supported_tolerance": supported_tolerance(errors, success),
        "each": _entries(joined),
    }


def _error_columns(track: TrackResults) -> list[str]:
    """Returns the errors with a limit, plus the task-frame errors, or without a task frame translation and rotation."""
    own = metrics_needing("task") if track.target.task else ("translation_m", "rotation_deg")
    return [name for name in dict.fromkeys([*own, *track.target.tolerance.limits()]) if name in track.records]


def _attempt_spans(track: TrackResults, key: SegmentKey) -> tuple[np.ndarray, np.ndarray]:
    changes = track.events_of(key, "active")
    edges = np.diff(changes["value"].astype(int), prepend=0, append=0)
    times_ns = np.append(changes["time_ns"], track.extent_ns(key)[1])
    start_ns, end_ns = times_ns[edges > 0], np.maximum(times_ns[edges < 0], times_ns[edges > 0])
    first_ns, last_ns = track.extent_ns(key)
    within = (end_ns > first_ns) & (start_ns < last_ns) & (end_ns > start_ns)  # `--start` and `--end` leave some out.
    return start_ns[within], np.minimum(end_ns[within], last_ns)


def _attempt_entries(track: TrackResults, key: SegmentKey) -> list[dict[str, Any]]:
    start_ns, end_ns = _attempt_spans(track, key)
    reports = _outcomes_of(track, key)
    moment_ns, outcome = end_ns.copy(), np.full(len(start_ns), None)
    attempt = start_ns.searchsorted(reports["time_ns"], "right") - 1
    first_report = (attempt >= 0) & (np.diff(attempt, prepend=-1) > 0)
    moment_ns[attempt[first_report]] = np.minimum(reports["time_ns"][first_report], end_ns[attempt[first_report]])
    outcome[attempt[first_report]] = reports["success"][first_report].tolist()

    timelines = track.timelines[key].values()
    good_ns = sum(time_within(spans, spans["state"] == "ok", start_ns, end_ns) for spans in timelines)
    judged_ns = sum(time_within(spans, spans["state"] != "unjudged", start_ns, end_ns) for spans in timelines)
    with np.errstate(invalid="ignore"):
        share = np.divide(good_ns, judged_ns) * (1.0 if track.has_truth else np.nan)
    spans = {"start_ns": start_ns, "end_ns": end_ns, "time_in_tolerance": share, "outcome": outcome}
    return _entries({**_labels(key, len(start_ns)), **spans, **_worst_held_pose(track, key, moment_ns)})


def _outcomes_of(track: TrackResults, key: SegmentKey) -> Table:
    """Returns a segment's outcomes. One reported after an attempt gets the pose held at the end of that attempt."""
    start_ns, end_ns = track.extent_ns(key)
    filed = concatenate([track.events_of((ANY, ANY), "outcome"), track.events_of((key[0], ANY), "outcome")])
    filed = take(filed, (filed["time_ns"] >= start_ns) & (filed["time_ns"] <= end_ns))
    reports = concatenate([track.events_of(key, "outcome"), filed])
    reports = take(reports, np.argsort(reports["time_ns"], kind="stable"))
    time_ns = reports["time_ns"]
    begun_ns, ended_ns = _attempt_spans(track, key)
    moment_ns = np.minimum(
        time_ns, np.append(np.iinfo(np.int64).max, ended_ns)[begun_ns.searchsorted(time_ns, "right")]
    )
    found = {"time_ns": time_ns, "success": reports["value"]}
    return {**_labels(key, len(time_ns)), **found, **_worst_held_pose(track, key, moment_ns)}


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
    for name in _error_columns(track):
        at_stamp = np.full(len(moment_ns), np.nan)
        at_stamp[has_record] = pick(track.records, name, rows[newest[has_record]])
        at_moment = np.where(spans["end_ns"] == moment_ns, column(spans, name), np.nan)
        errors[name] = np.where(np.isnan(at_moment), at_stamp, at_moment)
    return {"state": states.astype(object), "reason": spans["reason"], **errors}


def _labels(key: SegmentKey, count: int) -> Table:
    return {"run": np.full(count, key[0]), "segment": np.full(count, key[1])}


def _entries(table: Table) -> list[dict[str, Any]]:
    columns = [map(number, values) if values.dtype == float else values.tolist() for values in table.values()]
    return [dict(zip(table, row)) for row in zip(*columns)]
