"""Measures how well a confidence predicts wrong poses: the risk-coverage curve, and AUROC."""

from decimal import ROUND_FLOOR, Context, Decimal
from typing import Any

import numpy as np

COVERAGES = (0.1, 0.25, 0.5, 0.75, 0.9, 1.0)


def risk_curve(confidence: np.ndarray, credit: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the distinct confidences in descending order, and the poses accepted and failed at each threshold."""
    known = ~np.isnan(confidence)
    order = np.argsort(-confidence[known])
    ranked = confidence[known][order]
    last = np.flatnonzero(np.append(ranked[1:] != ranked[:-1], True))[: len(ranked)]
    return ranked[last], last + 1, np.cumsum(1 - credit[known][order])[last]


def risk_coverage(confidence: np.ndarray, credit: np.ndarray) -> dict[str, Any] | None:
    """Returns the area under the risk-coverage curve, AUROC, and a few points of the curve.

    `credit` is 1 for a right pose and 0 for a wrong one. Ties are accepted together. Poses with a confidence of NaN are
    left out, and −∞ means unknown, which ranks last.
    """
    thresholds, accepted, failed = risk_curve(confidence, credit)
    if not len(thresholds):
        return None
    count, failures = int(accepted[-1]), float(failed[-1])
    risk = failed / accepted
    new, new_failures = np.diff(accepted, prepend=0), np.diff(failed, prepend=0)
    # The pairs of a success and a failure that are in the right order, with ties as halves.
    ordered = ((new - new_failures) * (failures - failed + new_failures / 2)).sum()
    pairs = failures * (count - failures)
    points = np.unique(accepted.searchsorted(np.round(np.array(COVERAGES) * count, 6)))
    return {
        "count": count,
        "unknown": int(np.count_nonzero(confidence == -np.inf)),
        "aurc": (risk * new).sum() / count,
        "auroc": ordered / pairs if pairs > 1e-9 else None,
        "points": [
            {
                "at_least": _short_threshold(
                    thresholds[at], thresholds[at + 1] if at + 1 < len(thresholds) else -np.inf
                ),
                "kept": int(accepted[at]),
                "failed": int(failed[at]),
                "coverage": accepted[at] / count,
                "risk": risk[at],
            }
            for at in points
        ],
    }


def _short_threshold(lowest_kept: float, highest_dropped: float) -> float:
    """The threshold with the fewest digits, from three, for which `confidence >= threshold` keeps the same poses."""
    if np.isfinite(lowest_kept):
        exact = Decimal(repr(float(lowest_kept)))
        for digits in range(3, 17):
            if (rounded := float(Context(digits, ROUND_FLOOR).plus(exact))) > highest_dropped:
                return rounded
    return float(lowest_kept)
