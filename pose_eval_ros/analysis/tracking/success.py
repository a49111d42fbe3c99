"""Relates task success to the pose error, and finds the tolerance that the outcomes support."""

from typing import Any

import numpy as np

from pose_eval_ros.analysis.statistics.intervals import share_interval
from pose_eval_ros.tables import Table

MAX_BINS = 8
MIN_PER_BIN = 5
MIN_EVIDENCE = 6.0  # Gain in log likelihood. Outcomes that do not depend on an error seldom reach it by chance.
ROUNDS = 4
NOTABLE_DROP = 0.25  # The share of the successes whose loss must be ruled out before an error has no effect.


def success_by_error(errors: np.ndarray, success: np.ndarray) -> list[dict[str, Any]]:
    """The success rate in bins of about equal counts, from the least error to the greatest."""
    known = np.flatnonzero(np.isfinite(errors))
    if not len(known):
        return []
    bins = np.array_split(known[np.argsort(errors[known])], np.clip(len(known) // MIN_PER_BIN, 1, MAX_BINS))
    return [{"from": float(errors[rows[0]]), "to": float(errors[rows[-1]]), **_rate(success[rows])} for rows in bins]


def supported_tolerance(errors: Table, success: np.ndarray) -> dict[str, Any] | None:
    """Finds the error limits that best separate a higher success rate inside from a lower one outside.

    Each limit lies halfway between the nearest errors on its two sides. It is null if no effect of the error was shown.
    That is no proof that it has none: `no_effect_up_to` says where the outcomes could have shown one.
    """
    errors = {name: values for name, values in errors.items() if np.isfinite(values).any()}
    if not errors:
        return None
    known = np.logical_and.reduce([np.isfinite(values) for values in errors.values()])
    errors, success = {name: values[known] for name, values in errors.items()}, success[known]
    # Errors go together, and the one that is limited first can hide a better one. So each has a turn at being first.
    fits = [_fit_limits(errors, success, first) for first in errors]
    limits = max(fits, key=lambda limits: _merit(limits, _inside(errors, limits), success))
    within = _inside(errors, limits)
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


def _inside(errors: Table, limits: dict[str, float]) -> np.ndarray:
    return np.logical_and.reduce([errors[name] < limit for name, limit in limits.items()])


def _fit_limits(errors: Table, success: np.ndarray, first: str) -> dict[str, float]:
    """Limits `first`, and then improves one limit at a time while the others stay. Infinity is no limit."""
    limits = dict.fromkeys(errors, np.inf)
    for name in [first, *list(errors) * ROUNDS]:
        limits[name] = _best_limit(errors[name], success, _inside(errors, limits | {name: np.inf}))
    return limits


def _best_limit(errors: np.ndarray, success: np.ndarray, allowed: np.ndarray) -> float:
    """The limit on one error that best separates all the outcomes, of which the other limits let in `allowed`."""
    order = np.flatnonzero(allowed)[np.argsort(errors[allowed])]
    errors, count, wins = errors[order], np.arange(1, len(order) + 1), np.cumsum(success[order])
    cuts = np.flatnonzero(errors[1:] > errors[:-1])
    if not len(cuts):
        return np.inf
    cut = cuts[_separation(wins[cuts], count[cuts], success).argmax()]
    gain = _log_likelihood(wins[cut], count[cut], success) - _log_likelihood(wins[-1], count[-1], success)
    is_shown = gain >= MIN_EVIDENCE and _separation(wins[cut], count[cut], success) > 0
    return float(errors[cut : cut + 2].mean()) if is_shown else np.inf


def _merit(limits: dict[str, float], inside: np.ndarray, success: np.ndarray) -> float:
    """The log likelihood of the outcomes under these limits, less the evidence that each limit needs."""
    limited = np.isfinite(list(limits.values())).sum()
    return _log_likelihood(success[inside].sum(), inside.sum(), success) - MIN_EVIDENCE * limited


def _separation(wins: Any, count: Any, success: np.ndarray) -> Any:
    """Grows with the correlation between success and being inside, where `count` are inside and `wins` succeeded.

    It is greatest with the limit where the success rate is halfway between the rates inside and outside.
    """
    return (wins - count * success.mean()) / np.sqrt(count * (len(success) - count))


def _log_likelihood(wins: Any, count: Any, success: np.ndarray) -> float:
    """Of all the outcomes, under one success rate for the `count` inside and another for the rest."""
    sides = (wins, count), (success.sum() - wins, len(success) - count)
    return sum(part * np.log(part / total) for won, total in sides for part in (won, total - won) if part)


def _rate(success: np.ndarray) -> dict[str, Any]:
    if not len(success):
        return {"count": 0, "success_rate": None, "ci95": None}
    interval = share_interval(success.astype(float), np.ones(len(success)))
    return {"count": len(success), "success_rate": float(success.mean()), "ci95": interval}
