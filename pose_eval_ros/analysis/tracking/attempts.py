"""Results for a robot that looks and then acts: each attempt, and each task outcome with the pose that led to it."""

from typing import Any

import numpy as np

from pose_eval_ros.analysis.distributions import number, ratio
from pose_eval_ros.analysis.tracking.attempt_causes import attempt_causes
from pose_eval_ros.analysis.tracking.series import PoseSeries
from pose_eval_ros.analysis.tracking.success import success_by_error, supported_tolerance
from pose_eval_ros.analysis.tracking.targeted_attempts import has_targets, targeted_attempts, unheard_s
from pose_eval_ros.analysis.tracking.track_results import SegmentKey, TrackResults, time_within
from pose_eval_ros.analysis.tracking.untargeted_attempts import untargeted_attempts
from pose_eval_ros.tables import Table, concatenate, length, take

STATES = ("ok", "error", "stale", "late", "lost", "unjudged")
ANY = -1  # The run and segment of an outcome from a file, which only its time can place.


def attempts_and_outcomes(series: PoseSeries, episodes: Table) -> dict[str, dict[str, Any] | None]:
    """Returns a track's `attempts` and `outcomes`. Each is None if the config does not give them."""
    track, config = series.track, series.track.config
    entries, outcomes, within_the_run = [], [], 0
    for key in track.timelines if config.has_attempts or config.outcomes else ():
        reports = _reports(track, key)
        attempts, own = (targeted_attempts if has_targets(track, key) else untargeted_attempts)(track, key, reports)
        if length(attempts):
            attempts["time_in_tolerance"] = _time_in_tolerance(track, key, attempts)
            attempts["cause"] = attempt_causes(series, episodes, key, attempts)
            attempts.pop("committed_stamp_ns", None)
            entries += _entries(_with_labels(key, attempts))
        outcomes.append(_with_labels(key, own))
        within_the_run += length(reports)
    return {
        "attempts": _attempt_summary(track, entries) if config.has_attempts else None,
        "outcomes": _outcome_summary(track, concatenate(outcomes), within_the_run) if config.outcomes else None,
    }


def _attempt_summary(track: TrackResults, entries: list[dict[str, Any]]) -> dict[str, Any]:
    states = [entry["state"] for entry in entries]
    judged = len(states) - states.count("unjudged")
    rates = {"judged_share": ratio(judged, len(entries)), "success_rate": ratio(states.count("ok"), judged)}
    targeted = any(has_targets(track, key) for key in track.timelines)
    if track.config.gripper:
        rates["unheard_s"] = unheard_s(track)
    return {"count": len(entries), "judged": judged, **rates, "targeted": targeted, "each": entries}


def _outcome_summary(track: TrackResults, outcomes: Table, within_the_run: int) -> dict[str, Any]:
    """Summarises how the task's success depends on the error of the pose."""
    reported = sum(length(events) for key, events in track.events.items() if key[2] == "outcome")
    success, states = outcomes.get("success", np.empty(0, bool)), outcomes.get("state", np.empty(0, object))
    errors = {name: outcomes[name] for name in track.task_errors if name in outcomes}
    return {
        "count": len(success),
        "outside_the_run": max(reported - within_the_run, 0),
        "success_rate": ratio(success.sum(), len(success)),
        "by_state": {
            state: {"count": int((states == state).sum()), "successes": int(success[states == state].sum())}
            for state in STATES
        },
        "by_error": {name: success_by_error(values, success) for name, values in errors.items()},
        "supported_tolerance": supported_tolerance(errors, success),
        "each": _entries(outcomes),
    }


def _reports(track: TrackResults, key: SegmentKey) -> Table:
    """Returns the `time_ns` and `success` of the outcomes in a segment, from the topic or the file."""
    start_ns, end_ns = track.extent_ns(key)
    filed = concatenate([track.events_of((ANY, ANY), "outcome"), track.events_of((key[0], ANY), "outcome")])
    filed = take(filed, (filed["time_ns"] >= start_ns) & (filed["time_ns"] <= end_ns))
    reports = concatenate([track.events_of(key, "outcome"), filed])
    order = np.argsort(reports["time_ns"], kind="stable")
    return {"time_ns": reports["time_ns"][order], "success": reports["value"][order]}


def _time_in_tolerance(track: TrackResults, key: SegmentKey, attempts: Table) -> np.ndarray:
    timelines, start_ns, end_ns = track.timelines[key].values(), attempts["start_ns"], attempts["end_ns"]
    good_ns = sum(time_within(spans, spans["state"] == "ok", start_ns, end_ns) for spans in timelines)
    judged_ns = sum(time_within(spans, spans["state"] != "unjudged", start_ns, end_ns) for spans in timelines)
    with np.errstate(invalid="ignore"):
        return np.divide(good_ns, judged_ns) * (1.0 if track.has_truth else np.nan)


def _with_labels(key: SegmentKey, table: Table) -> Table:
    return {"run": np.full(length(table), key[0]), "segment": np.full(length(table), key[1]), **table}


def _entries(table: Table) -> list[dict[str, Any]]:
    columns = [map(number, values) if values.dtype == float else values.tolist() for values in table.values()]
    return [dict(zip(table, row)) for row in zip(*columns)]
