"""Whether two methods were judged on the same time, and on enough of it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from pose_eval_ros import tables
from pose_eval_ros.analysis.statistics.methods import Method
from pose_eval_ros.analysis.tracking.reliability import judged_share

# Whether such time is judged depends on when the estimator publishes, so it counts as available to both methods.
EXCUSED_REASONS = ("out_of_view", "starting")
Spans = dict[tuple[str, str], np.ndarray]  # (N, 2) starts and ends, by object and run id. Repeats overlap.


def judged_spans(method: Method, objects: Collection[str]) -> Spans:
    """Returns the time spans in which a method could be judged. A BOP scene is a span with one unit for each target."""
    found: dict[tuple[str, str], list[np.ndarray]] = defaultdict(list)
    for results, all_parts in zip(method.results, method.sources):
        parts = [part for part in all_parts if part.object in objects]
        if not results.is_tracking:
            for part in parts:
                for unit, count in Counter(part.samples["unit"].tolist()).items():
                    found[part.object, part.units[unit].key].append(np.array([[0, count]]))
            continue
        tracks = {(part.estimator, part.object) for part in parts}
        run_ids = {run["run"]: run["id"] for run in results.protocol["runs"]}
        for (estimator, name, run), spans in tables.groups(results.timeline, "estimator", "object", "run"):
            counted = (spans["state"] != "unjudged") | np.isin(spans["reason"], EXCUSED_REASONS)
            if (estimator, name) in tracks and counted.any():
                found[name, run_ids[run]].append(np.column_stack([spans["start_ns"], spans["end_ns"]])[counted])
    return {key: np.concatenate(spans) for key, spans in found.items()}


def unshared_fraction(a: Spans, b: Spans, names: Collection[str]) -> float:
    """Returns the total variation distance between two methods' judged time, over the named objects.

    It bounds how much a rate can differ just because the methods were judged on different time.
    """
    keys = [key for key in {**a, **b} if key[0] in names]
    none = np.empty((0, 2), np.int64)
    pieces = [_common_pieces(a.get(key, none), b.get(key, none)) for key in keys]
    weights = np.concatenate([np.empty((2, 0)), *pieces], axis=1)
    totals = weights.sum(axis=1, keepdims=True)
    return float(np.abs(np.subtract(*(weights / totals))).sum() / 2) if totals.all() else 1.0


def _common_pieces(*sides: np.ndarray) -> np.ndarray:
    """Cuts time at every start and end. Returns (sides, pieces): each piece's length times the spans covering it."""
    borders = np.unique(np.concatenate(sides))

    def covering(spans: np.ndarray) -> np.ndarray:
        started, ended = (np.sort(times).searchsorted(borders[:-1], "right") for times in spans.T)
        return started - ended

    return np.array([covering(spans) for spans in sides]) * np.diff(borders).astype(float)


def distinct_seconds(spans: Spans) -> float:
    """Returns the seconds that the spans cover, summed over objects and runs. Overlapping time counts once."""
    covered = (np.diff(np.unique(own))[_common_pieces(own)[0] > 0] for own in spans.values())
    return sum(float(lengths_ns.sum()) for lengths_ns in covered) / 1e9


def least_judged_share(method: Method) -> float:
    """Returns the lowest judged share among the method's objects, including any that never had ground truth."""
    budgets: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for track in (track for results in method.results for track in results.summary["tracks"]):
        if method.estimator in ("", track["estimator"]):
            budgets[track["object"]].append(track["time_s"])
    shares = [judged_share(_pooled(own)) for own in budgets.values()]
    return min((share for share in shares if share is not None), default=0.0)


def _pooled(budgets: Sequence[dict[str, Any]]) -> dict[str, Any]:
    reasons: Counter[str] = Counter()
    for time_s in budgets:
        reasons.update(time_s["unjudged_by_reason"])
    return {"judged": sum(time_s["judged"] for time_s in budgets), "unjudged_by_reason": reasons}
