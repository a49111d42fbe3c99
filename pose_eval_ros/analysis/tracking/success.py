"""The success of a task against the error of the pose, and the tolerance that the outcomes support."""

from typing import Any

import numpy as np

from pose_eval_ros.analysis.statistics.intervals import share_interval
from pose_eval_ros.tables import Table

MOST_BINS = 8
FEWEST_PER_BIN = 5
LEAST_EVIDENCE = 6.0  # Gain in log likelihood. Outcomes that do not depend on an error seldom reach it by chance.
ROUNDS = 3
NOTABLE_DROP = 0.25  # The share of the successes whose loss must be ruled out before an error has no effect.


def success_by_error(errors: np.ndarray, success: np.ndarray) -> list[dict[str, Any]]:
    """The success rate in bins of about equal counts, from the least error to the greatest."""
    known = np.flatnonzero(np.isfinite(errors))
    if not len(known):
        return []
    bins = np.array_split(known[np.argsort(errors[known])], np.clip(len(known) // FEWEST_PER_BIN, 1, MOST_BINS))
    return [{"from": float(errors[rows[0]]), "to": float(errors[rows[-1]]), **_rate(success[rows])} for rows in bins]


def supported_tolerance(errors: Table, success: np.ndarray) -> dict[str, Any] | None:
    """The limits that best part the outcomes into a likelier success inside and a rarer one outside.

    Each limit is the largest error that was seen inside. It is null for an error whose effect was not shown.
    That is no proof that it has none: `no_effect_up_to` says where the outcomes could have shown one.
    """
    errors = {name: values for name, values in errors.items() if np.isfinite(values).any()}
    if not errors:
        return None
    known = np.logical_and.reduce([np.isfinite(values) for values in errors.values()])
    errors, success = {name: values[known] for name, values in errors.items()}, success[known]
    limits = dict.fromkeys(errors, np.inf)

    def inside(but: str = "") -> np.ndarray:
        within = [errors[name] <= limit for name, limit in limits.items() if name != but]
        return np.logical_and.reduce([np.ones(len(success), bool), *within])

    # Errors go together, so the one that tells most is limited first, and the others only for what it leaves.
    order = sorted(errors, key=lambda name: -_best_limit(errors[name], success)[1])
    for name in order * ROUNDS:
        rest = inside(but=name)
        limit, gain = _best_limit(errors[name][rest], success[rest])
        limits[name] = limit if gain >= LEAST_EVIDENCE else np.inf
    within = inside()
    return {
        "limits": {name: limit if limit < np.inf else None for name, limit in limits.items()},
        "no_effect_up_to": {
            name: None if limit < np.inf else _no_effect_up_to(errors[name][within], success[within])
            for name, limit in limits.items()
        },
        "inside": _rate(success[within]),
        "outside": _rate(success[~within]),
    }


def _no_effect_up_to(errors: np.ndarray, success: np.ndarray) -> float | None:
    """The median of the largest third of the errors, if a notable drop in success is ruled out there.

    The drop's upper bound is Newcombe's, from Wilson's interval of each rate.
    """
    large = errors > np.quantile(errors, 2 / 3) if len(errors) else np.zeros(0, bool)
    below, above = _rate(success[~large]), _rate(success[large])
    if not (below["ci95"] and above["ci95"]):
        return None
    margin = np.hypot(below["ci95"][1] - below["success_rate"], above["success_rate"] - above["ci95"][0])
    largest_drop = below["success_rate"] - above["success_rate"] + margin
    return float(np.median(errors[large])) if largest_drop < NOTABLE_DROP * below["success_rate"] else None


def _best_limit(errors: np.ndarray, success: np.ndarray) -> tuple[float, float]:
    """The error past which success drops, and how much two success rates gain over one in log likelihood."""
    order, count, total = np.argsort(errors), len(errors), success.sum()
    errors, below, wins = errors[order], np.arange(1, count), np.cumsum(success[order])[:-1]
    drops = (errors[1:] > errors[:-1]) & (wins * count > total * below)
    if not drops.any():
        return np.inf, 0.0
    gains = (_fit(wins, below) + _fit(total - wins, count - below) - _fit(total, count)) * drops
    return float(errors[gains.argmax()]), float(gains.max())


def _fit(wins: Any, count: Any) -> Any:
    """The log likelihood of outcomes under their own success rate."""
    return sum(part * np.log(np.maximum(part, 1) / count) for part in (wins, count - wins))


def _rate(success: np.ndarray) -> dict[str, Any]:
    if not len(success):
        return {"count": 0, "success_rate": None, "ci95": None}
    interval = share_interval(success.astype(float), np.ones(len(success)))
    return {"count": len(success), "success_rate": float(success.mean()), "ci95": interval}
