"""Category-level scores, as NOCS defines them (Wang et al., 2019): mAP by 3D IoU, and by n° and m cm."""

from typing import Any

import numpy as np

from pose_eval_ros import metrics
from pose_eval_ros.evaluation.bop.matching import Pairs, match, rank_in_group
from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.symmetry import Symmetry
from pose_eval_ros.metrics.curves import average_precision
from pose_eval_ros.tables import Table, group_rows, length

IOU_PERCENT = (25, 50, 75)
DEGREES_AND_CM = ((5, 2), (5, 5), (10, 2), (10, 5), (10, 10))
SCORES = (*(f"iou_{percent}" for percent in IOU_PERCENT), *(f"{n}deg_{m}cm" for n, m in DEGREES_AND_CM))


def score_categories(estimates: Table, truth: Table) -> dict[str, Any]:
    """Computes the mAP scores, overall and for each category.

    Both tables have image, category, pose (N, 7) and size_m. `estimates` also has score, and `truth` has free_axis.
    Every ground-truth instance counts in the denominator, and every unmatched estimate is a false positive.
    """
    numbers: dict[tuple[str, str], int] = {}
    estimate_group, true_group = (
        np.array([numbers.setdefault(key, len(numbers)) for key in zip(table["image"], table["category"])], np.int64)
        for table in (estimates, truth)
    )
    valid = is_valid_box(estimates)
    pairs = Pairs.within_groups(np.where(valid, estimate_group, -1), true_group)
    iou, degrees, cm = _errors(pairs, estimates, truth).round(9)

    priority = rank_in_group(estimate_group, estimates["score"])
    within = np.column_stack([(degrees < n) & (cm < m) for n, m in DEGREES_AND_CM])
    by_iou = match(pairs, priority, -iou, -np.array(IOU_PERCENT) / 100)
    by_pose = match(pairs, priority, degrees + cm, np.full(len(DEGREES_AND_CM), np.inf), within)
    hits = np.array(
        [np.bincount(pairs.estimate, is_match, length(estimates)) for is_match in np.hstack([by_iou, by_pose]).T]
    )

    score = np.where(np.isnan(estimates["score"]), -np.inf, estimates["score"])
    categories = {}
    for (name,), rows in sorted(group_rows(truth, "category"), key=lambda group: group[0]):
        own = estimates["category"] == name
        # Equal scores are one step of the curve, so that the order of a file's rows cannot raise its AP.
        step = np.unique(-score[own], return_inverse=True)[1]
        found = np.array([np.bincount(step, row) for row in hits[:, own]])
        precision = average_precision(found, np.bincount(step), len(rows), sampled=False)
        categories[name] = {"targets": len(rows), **dict(zip(SCORES, precision))}
    return {
        **{score: np.mean([category[score] for category in categories.values()]) for score in SCORES},
        "counts": {"targets": length(truth), "submitted": length(estimates), "invalid": int((~valid).sum())},
        "categories": categories,
    }


def is_valid_box(estimates: Table) -> np.ndarray:
    """Which rows have a finite pose and a positive size."""
    return poses.is_valid(estimates["pose"]) & (estimates["size_m"] > 0).all(axis=1)


def continuous_symmetry(axis: str) -> Symmetry:
    """The continuous symmetry about the axis "x", "y" or "z", or no symmetry for ""."""
    return Symmetry.about([(axis, "continuous", (0, 0, 0))] if axis else [])


def _errors(pairs: Pairs, estimates: Table, truth: Table) -> np.ndarray:
    """Returns (3, pairs): the IoU, the rotation error in degrees and the translation error in centimetres."""
    errors = np.empty((3, len(pairs)))
    for (axis,), rows in group_rows({"axis": truth["free_axis"][pairs.instance]}, "axis"):
        est, true = pairs.estimate[rows], pairs.instance[rows]
        T_est, T_true = poses.to_matrix(estimates["pose"][est]), poses.to_matrix(truth["pose"][true])
        errors[0, rows] = metrics.box_iou(T_est, T_true, estimates["size_m"][est], truth["size_m"][true], axis or None)
        errors[1, rows] = metrics.rotation_error_deg(T_est, T_true, continuous_symmetry(axis))
        errors[2, rows] = 100 * metrics.translation_error(T_est, T_true)
    return errors
