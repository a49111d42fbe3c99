"""Each track's entry in the summary, computed from the records, the timeline and the events alone."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from pose_eval_ros.analysis.consistency import consistency
from pose_eval_ros.analysis.distributions import describe, number, ratio
from pose_eval_ros.analysis.tracking.attempts import attempts, outcomes
from pose_eval_ros.analysis.tracking.drift import drift
from pose_eval_ros.analysis.tracking.episodes import episode_entries, episode_table, find_episodes
from pose_eval_ros.analysis.tracking.identity import identity
from pose_eval_ros.analysis.tracking.reliability import failures, time_budget
from pose_eval_ros.analysis.tracking.series import Series
from pose_eval_ros.analysis.tracking.steadiness import jitter, relative_pose_error, symmetric_jumps
from pose_eval_ros.analysis.tracking.timing import timing
from pose_eval_ros.analysis.tracking.track import Track
from pose_eval_ros.evaluation.config import StaticIn
from pose_eval_ros.evaluation.records import ERROR_COLUMNS, STATUSES
from pose_eval_ros.tables import Table


def summarise_tracks(tracks: Iterable[Track]) -> tuple[list[dict[str, Any]], Table]:
    """An entry of plain JSON types for each track, and the table of all their episodes."""
    entries, tables = [], []
    for track in tracks:
        series = Series(track)
        tables.append(find_episodes(track, series))
        entries.append(_entry(track, series, tables[-1]))
    return entries, episode_table(tables)


def _entry(track: Track, series: Series, episodes: Table) -> dict[str, Any]:
    settings, time_s = track.config.objects[track.target.name], time_budget(track)
    entry = {
        "estimator": track.estimator,
        "object": track.target.name,
        "counts": {"estimates": len(track.status), **{name: int(track.has_status(name).sum()) for name in STATUSES}},
        "success_rate": _success_rate(track) if track.has_truth else None,
        "time_in_tolerance": ratio(time_s["ok"], time_s["judged"]) if track.has_truth else None,
        "time_s": time_s,
        "tolerance": _tolerance(track),
        "max_age_s": number(track.max_age_s),
        "truth_std": {"translation_m": settings.truth_std_m, "rotation_deg": settings.truth_std_deg},
        "errors": {name: describe(series.column(name)) if name in track.records else None for name in ERROR_COLUMNS},
        **timing(track, series),
        **_steadiness(series),
        "symmetric_jumps": symmetric_jumps(series),
        **identity(track, series),
        "failures": failures(track, episodes),
        "episodes": episode_entries(episodes),
        "attempts": attempts(track),
        "outcomes": outcomes(track),
    }
    if isinstance(settings.truth, StaticIn):
        entry["consistency"] = consistency(track.records, track.target.symmetry)
    return entry


def _steadiness(series: Series) -> dict[str, Any]:
    errors = series.errors()
    return {
        "drift": drift(series, errors),
        "jitter": jitter(series, errors),
        "rpe": relative_pose_error(series, errors),
    }


def _success_rate(track: Track) -> float | None:
    """Only estimates with no truth, and invalid ones of an object that is out of view, are left out."""
    excused = track.has_status("no_truth") | (track.has_status("invalid") & ~track.records["in_view"])
    return ratio(int(track.records["ok"].sum()), int((~excused).sum()))


def _tolerance(track: Track) -> dict[str, float]:
    limits = {**track.target.tolerance.limits(), "max_latency_s": track.target.tolerance.max_latency_s or np.inf}
    return {name: limit for name, limit in limits.items() if np.isfinite(limit)}
