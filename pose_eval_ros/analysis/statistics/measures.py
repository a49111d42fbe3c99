"""The statistics that get confidence intervals and are compared, each named by its path in the summary."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from pose_eval_ros import tables
from pose_eval_ros.analysis.statistics.intervals import BURST, Statistic, quantile_statistics, share
from pose_eval_ros.analysis.statistics.trials import Clusters, Trials, finite_values
from pose_eval_ros.evaluation.metrics import BUILT_IN

# The exact area under each recall curve: its error, and the limit up to which it is taken.
AREAS = {
    "translation_10cm": ("translation_m", 0.1),
    "rotation_20deg": ("rotation_deg", 20.0),
    "add_10cm": ("add_m", 0.1),
    "adds_10cm": ("adds_m", 0.1),
}
ATTEMPTS = "attempts.success_rate"
LEVELS = {"median": 0.5, "p95": 0.95}
COMPARED = (*(metric.name for metric in BUILT_IN if metric.compared), "latency_s")
BOP_RESAMPLES = 200  # Each resample ranks all estimates again, and this many suffice for a variance.


def lower_is_better(metric: str) -> bool:
    return metric.startswith(("errors.", "latency_s.", "catastrophic_rate"))


def scores(parts: Sequence[Trials], clusters: Clusters, task: str) -> dict[str, Statistic]:
    """Computes all scores that are shares, the headline first. Objects are pooled, but weigh equally under `macro.`."""
    estimates = clusters.sums(parts, "samples", lambda rows: rows["credit"])
    if task == "tracking":
        time = clusters.sums(parts, "time", lambda rows: rows["good_s"], "judged_s") * BURST  # A second is a burst.
        found, averaged = {}, {"time_in_tolerance": time, "success_rate": estimates}
    else:
        found, averaged = _bop_scores(parts, clusters, task), {"recall": estimates}
    found |= {name: share(*sums.sum(axis=2)) for name, sums in averaged.items()}
    if estimates.shape[2] > 1:
        found |= {f"macro.{name}": share(*sums) for name, sums in averaged.items()}
    spared, totals = clusters.sums(parts, "samples", lambda rows: ~rows["catastrophic"]).sum(axis=2)
    found["catastrophic_rate"] = share(totals - spared, totals)
    for name, (column, limit) in AREAS.items():
        if any(column in part.samples for part in parts):
            found[f"auc.{name}"] = _area(parts, clusters, column, limit)
    if attempted := [part.attempts for part in parts if part.attempts]:
        sums = clusters.sums(parts, "attempts", lambda rows: rows["credit"]) * BURST  # An attempt is a burst.
        of_attempts = {ATTEMPTS: share(*sums.sum(axis=2))}
        return of_attempts | found if any(rows["targeted"].any() for rows in attempted) else found | of_attempts
    return found


def _area(parts: Sequence[Trials], clusters: Clusters, column: str, limit: float) -> Statistic:
    """Computes the area under the recall curve, over the objects that have this error (ADD needs a mesh)."""
    parts = [part for part in parts if column in part.samples]
    areas, totals = clusters.sums(parts, "samples", lambda rows: np.fmax(0, 1 - rows[column] / limit)).sum(axis=2)
    if thinned := [part for part in parts if part.has_shed_errors]:
        totals = totals - clusters.sums(thinned, "samples", lambda rows: np.isnan(rows[column]))[0].sum(axis=1)
    return share(areas, totals)


def quantiles(parts: Sequence[Trials], clusters: Clusters, columns: Sequence[str] = ()) -> dict[str, Statistic]:
    """Computes the median and P95 of the latency and of the errors of scored estimates.

    A user's metric that failed on any estimate is left out, since the remaining estimates could flatter it.
    """
    own = {name for part in parts for name in part.user_metrics}
    own -= {name for part in parts for name in part.failed_metrics}
    numbers = [clusters.of(part, part.samples).astype(np.min_scalar_type(clusters.count)) for part in parts]
    found: dict[str, Statistic] = {}
    for column in columns or (*COMPARED, *sorted(own)):
        if any(column in part.samples for part in parts):
            path = column if column == "latency_s" else f"errors.{column}"
            by_part = ((tables.column(part.samples, column), own.astype(int)) for part, own in zip(parts, numbers))
            statistics = quantile_statistics(finite_values(parts, column), by_part, clusters.count, [*LEVELS.values()])
            found |= {f"{path}.{name}": statistic for name, statistic in zip(LEVELS, statistics)}
    return found


def _bop_scores(parts: Sequence[Trials], clusters: Clusters, task: str) -> dict[str, Statistic]:
    """Returns the official BOP scores as statistics that apply the official rules to each resample."""
    from pose_eval_ros.evaluation.bop.scores import scorer

    records = tables.concatenate([part.candidates for part in parts])
    score, cluster = scorer(records, task.removeprefix("bop_")), clusters.of_all(parts, "candidates")
    present = np.bincount(cluster[records["counted"]], minlength=clusters.count) > 0

    @cache
    def rescored(weights: bytes) -> dict[str, float]:
        return score(np.frombuffer(weights)[cluster])

    def statistic(name: str, value: float) -> Statistic:
        def reweighted(weights: np.ndarray) -> np.ndarray:
            return np.array([rescored(row.tobytes())[name] for row in weights[:BOP_RESAMPLES]])

        return Statistic(value, present, reweighted, float(records["counted"].sum()))

    return {name: statistic(name, value) for name, value in score().items() if not np.isnan(value)}
