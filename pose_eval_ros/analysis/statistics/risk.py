"""Measures how well a confidence predicts wrong poses: the risk-coverage curve, and AUROC."""

from collections.abc import Iterable, Iterator
from decimal import ROUND_FLOOR, Context, Decimal
from itertools import chain, pairwise
from typing import Any

import numpy as np

from pose_eval_ros.scratch import MappedArrays

COVERAGES = (0.1, 0.25, 0.5, 0.75, 0.9, 1.0)
BAND_ROWS, MARK_STEP = 131_072, 512  # The edges of the bands are chosen among every 512th confidence of each track.
Curve = tuple[np.ndarray, ...]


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
    curve = risk_curve(confidence, credit)
    if not len(curve[0]):
        return None
    return _described([curve], int(curve[1][-1]), float(curve[2][-1]), int(np.count_nonzero(confidence == -np.inf)))


def pooled_risk_coverage(parts: Iterable[tuple[np.ndarray, np.ndarray]]) -> dict[str, Any] | None:
    """`risk_coverage` of several tracks' confidences and credits, which may be too many to sort in memory.

    Each track's curve waits on disk, and they are merged one band of confidence at a time.
    """
    disk, curves, marks = MappedArrays(), [], []
    count, failures, unknown = 0, 0.0, 0
    for confidence, credit in parts:
        thresholds, accepted, failed = risk_curve(confidence, credit)
        if len(thresholds):
            count, failures = count + int(accepted[-1]), failures + float(failed[-1])
            unknown += int(np.count_nonzero(confidence == -np.inf))
            steps = -thresholds, np.diff(accepted, prepend=0), np.diff(failed, prepend=0)  # Negated, to rise.
            curves.append([np.concatenate([it], out=disk.empty(it.shape, it.dtype)) for it in steps])
            marks.append(-thresholds[MARK_STEP::MARK_STEP])
            disk.release()
    if not count:
        return None
    edges = np.sort(np.concatenate(marks))[:: BAND_ROWS // MARK_STEP]

    def bands() -> Iterator[Curve]:
        cuts, accepted_before, failed_before = [], 0, 0.0
        for negated, _, _ in curves:
            cuts.append([0, *negated.searchsorted(edges), len(negated)])
            disk.release()
        for band in range(len(edges) + 1):
            pieces = []
            for curve, at in zip(curves, cuts):
                pieces.append([values[at[band] : at[band + 1]].copy() for values in curve])
                disk.release()
            negated, new, new_failures = map(np.concatenate, zip(*pieces))
            if len(negated):
                distinct, place = np.unique(negated, return_inverse=True)
                accepted = accepted_before + np.bincount(place, new).astype(np.int64).cumsum()
                failed = failed_before + np.bincount(place, new_failures).cumsum()
                accepted_before, failed_before = accepted[-1], failed[-1]
                yield -distinct, accepted, failed

    return _described(bands(), count, failures, unknown)


def _described(pieces: Iterable[Curve], count: int, failures: float, unknown: int) -> dict[str, Any]:
    """From the consecutive pieces of a curve that ends at `count` and `failures`."""
    wanted, areas, points = np.round(np.array(COVERAGES) * count, 6), np.empty(count), []
    filled, accepted_before, failed_before, ordered = 0, 0, 0.0, 0.0
    for (thresholds, accepted, failed), following in pairwise(chain(pieces, [(np.array([-np.inf]),) * 3])):
        risk = failed / accepted
        new, new_failures = np.diff(accepted, prepend=accepted_before), np.diff(failed, prepend=failed_before)
        areas[filled : filled + len(new)] = risk * new
        # The pairs of a success and a failure that are in the right order, with ties as halves.
        ordered += ((new - new_failures) * (failures - failed + new_failures / 2)).sum()
        here = wanted[(wanted > accepted_before) & (wanted <= accepted[-1])]
        points += [
            {
                "at_least": _short_threshold(
                    thresholds[at], thresholds[at + 1] if at + 1 < len(new) else following[0][0]
                ),
                "kept": int(accepted[at]),
                "failed": int(failed[at]),
                "coverage": accepted[at] / count,
                "risk": risk[at],
            }
            for at in np.unique(accepted.searchsorted(here))
        ]
        filled, accepted_before, failed_before = filled + len(new), accepted[-1], failed[-1]
    pairs = failures * (count - failures)
    return {
        "count": count,
        "unknown": unknown,
        "aurc": areas[:filled].sum() / count,
        "auroc": ordered / pairs if pairs > 1e-9 else None,
        "points": points,
    }


def _short_threshold(lowest_kept: float, highest_dropped: float) -> float:
    """The threshold with the fewest digits, from three, for which `confidence >= threshold` keeps the same poses."""
    if np.isfinite(lowest_kept):
        exact = Decimal(repr(float(lowest_kept)))
        for digits in range(3, 17):
            if (rounded := float(Context(digits, ROUND_FLOOR).plus(exact))) > highest_dropped:
                return rounded
    return float(lowest_kept)
