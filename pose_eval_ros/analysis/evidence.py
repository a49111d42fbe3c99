"""Adds intervals, averages, slices and the breakdown of the loss to a summary."""

import operator
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from pose_eval_ros import tables
from pose_eval_ros.analysis.distributions import describe
from pose_eval_ros.analysis.results import Results
from pose_eval_ros.analysis.statistics.bop_trials import bop_trials, precision_losses
from pose_eval_ros.analysis.statistics.intervals import interval
from pose_eval_ros.analysis.statistics.measures import scores
from pose_eval_ros.analysis.statistics.risk import pooled_risk_coverage, risk_coverage
from pose_eval_ros.analysis.statistics.slices import slices
from pose_eval_ros.analysis.statistics.tracking_trials import tracking_trials
from pose_eval_ros.analysis.statistics.trials import CONFIDENCES, Clusters, Trials, concatenate_column, confidences
from pose_eval_ros.errors import InputError
from pose_eval_ros.evaluation.metrics import BUILT_IN_NAMES

MAX_SAMPLES_SORTED = 500_000  # In memory, for one curve of risk.
TIME_LOSSES = {"missed": "lost", "wrongly_posed": "error", "stale": "stale", "late": "late"}


def with_evidence(results: Results) -> Results:
    """Adds the output of `evidence` to each track, estimator or BOP results file in the summary."""
    task = results.protocol["rules"]["task"]
    summary = _tracking_summary(results) if results.is_tracking else _bop_summary(results, task)
    return replace(results, summary=summary)


def _tracking_summary(results: Results) -> dict[str, Any]:
    parts = tracking_trials(results)
    # Only the rates from `evidence` count bags that could not be scored, so they replace the track's if any failed.
    merge = operator.or_ if any("failed" in run for run in results.protocol["runs"]) else _with_missing_keys
    tracks = []
    for track, part in zip(results.summary["tracks"], parts):
        found = evidence([part], "tracking")
        tracks.append(merge(track, found))
        if "attempts" in found:
            tracks[-1]["attempts"] = merge(track["attempts"], found["attempts"])
    estimators = {}
    for name in dict.fromkeys(part.estimator for part in parts):
        if len(own := [part for part in parts if part.estimator == name and part.is_judged]) > 1:
            estimators[name] = evidence(own, "tracking")
    return results.summary | {"tracks": tracks, "estimators": estimators}


def _bop_summary(results: Results, task: str) -> dict[str, Any]:
    found = [evidence(parts, task) | {"errors_of_matches": _errors(parts)} for parts in bop_trials(results)]
    summary = results.summary | {"datasets": list(map(_with_missing_keys, results.summary["datasets"], found))}
    return _with_missing_keys(summary, found[0]) if len(found) == 1 else summary


def _with_missing_keys(entry: dict[str, Any], more: dict[str, Any]) -> dict[str, Any]:
    return entry | {key: value for key, value in more.items() if key not in entry}


def evidence(parts: Sequence[Trials], task: str) -> dict[str, Any]:
    """Computes the scores with intervals, the loss, the risk curves and the slices. Empty without ground truth."""
    if not any(part.is_judged for part in parts):
        return {}
    clusters = Clusters(parts)
    found: dict[str, Any] = {"ci95": {}, "clusters": clusters.described(task)}
    for path, statistic in scores(parts, clusters, task).items():
        group, _, name = path.partition(".")
        for place, value in ((found, statistic.value), (found["ci95"], interval(statistic))):
            place[group] = place.get(group, {}) | {name: value} if name else value
    return found | {
        "loss": _loss(parts) | ({"ap": precision_losses(parts)} if task == "bop_detection" else {}),
        "risk_coverage": _risk_coverages(parts),
        "slices": slices(parts, clusters),
    }


def _risk_coverages(parts: Sequence[Trials]) -> dict[str, Any]:
    is_long = sum(tables.length(part.samples) for part in parts) > MAX_SAMPLES_SORTED
    if is_long and len(parts) > 1 and not any(part.candidates for part in parts):
        with suppress(InputError, OSError):  # Without room for temporary files, memory has to do.
            return {
                name: pooled_risk_coverage((part.samples[name], part.samples["credit"]) for part in having)
                for name in CONFIDENCES
                if (having := [part for part in parts if name in part.samples])
            }
    return {name: risk_coverage(*values) for name, values in confidences(parts).items()}


def _loss(parts: Sequence[Trials]) -> dict[str, Any]:
    """Breaks the lost score down by reason, as shares of all samples and of all judged time."""
    lost: Counter[str] = Counter()
    for part in parts:
        lost.update(part.losses)
    count = sum(tables.length(part.samples) for part in parts)
    loss: dict[str, Any] = {"samples": {reason: amount / count for reason, amount in lost.items()} if count else None}
    time = tables.concatenate([part.time for part in parts])
    if judged_s := tables.column(time, "judged_s").sum():
        loss["time"] = {
            name: time["judged_s"][time["state"] == state].sum() / judged_s for name, state in TIME_LOSSES.items()
        }
    return loss


def _errors(parts: Sequence[Trials]) -> dict[str, Any]:
    columns = {name: concatenate_column(parts, name) for name in BUILT_IN_NAMES}
    return {name: found for name, values in columns.items() if (found := describe(values[np.isfinite(values)]))}
