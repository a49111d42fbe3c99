"""Plausibility checks run with every category-level score. They report likely mistakes and change no score."""

from collections.abc import Iterator

import numpy as np

from pose_eval_ros.errors import Finding, listing
from pose_eval_ros.evaluation.bop.agreement import TruthSample
from pose_eval_ros.evaluation.bop.conventions import check_conventions
from pose_eval_ros.evaluation.bop.plausibility import check_score_order
from pose_eval_ros.evaluation.categories import continuous_symmetry, is_valid_box
from pose_eval_ros.geometry import poses
from pose_eval_ros.tables import Table, length, take

_SIZE_FACTOR = 1.6  # A box that is this much too long on every side has an IoU under 0.25.


def check_boxes(name: str, estimates: Table, truth: Table) -> list[Finding]:
    """Runs all checks on the tables of `score_categories`. `name` is the estimates' file name, for messages."""
    findings = list(_check_names(name, estimates, truth))
    valid = take(estimates, is_valid_box(estimates))
    if not length(valid):
        return findings
    axes, kind = np.unique(truth["free_axis"].astype(str), return_inverse=True)
    instances = _as_bop_table(truth, truth) | {"diameter_m": poses.norm(truth["size_m"])}
    sample, numbered = (
        TruthSample(instances, list(map(continuous_symmetry, axes.tolist())), kind),
        _as_bop_table(valid, truth),
    )
    with np.errstate(all="ignore"):
        findings += check_conventions(name, numbered, sample, quaternions=True)
        return [*findings, *_check_sizes(name, numbered, sample), *check_score_order(name, numbered, sample)]


def _as_bop_table(boxes: Table, truth: Table) -> Table:
    """Adds the integer ids and pose matrices that the BOP checks need. A name not in the ground truth becomes −1."""

    def numbers(column: str) -> np.ndarray:
        known = {name: number for number, name in enumerate(dict.fromkeys(truth[column]))}
        return np.array([known.get(name, -1) for name in boxes[column]], np.int64)

    ids = {"scene": np.zeros(length(boxes), np.int64), "image": numbers("image"), "object": numbers("category")}
    return boxes | ids | {"pose": poses.to_matrix(boxes["pose"])}


def _check_names(name: str, estimates: Table, truth: Table) -> Iterator[Finding]:
    if unknown := sorted(set(estimates["category"]) - set(truth["category"])):
        message = f"The truth has no {', '.join(unknown[:10])}, so those estimates are in no score."
        yield Finding("unknown_category", message, "Check the spelling of the categories.")
    if images := set(estimates["image"]) - set(truth["image"]):
        message = f"Estimates for images that the truth lacks count as false positives: {listing(images, 3)}."
        yield Finding("unknown_image", message, "Unless those images are empty, name them alike or leave them out.")
    if all(category.isdecimal() for category in truth["category"]) and not any(truth["free_axis"]):
        message = "The categories are numbers, so none is known to be round, as bottles, bowls and cans are."
        yield Finding("symmetry_assumed", message, "Name the categories, or give round ones an axis under symmetry.")
    if unscored := int(np.isnan(estimates["score"]).sum()):
        message = f"In {name}, {unscored:,} of {length(estimates):,} estimates have no score, and rank last."
        yield Finding("no_score", message, "Give each a confidence. Higher is better.")


def _check_sizes(name: str, estimates: Table, truth: TruthSample) -> Iterator[Finding]:
    if len(pairs := truth.pairs(estimates)):
        factors = poses.norm(estimates["size_m"][pairs.estimate]) / truth.instances["diameter_m"][pairs.instance]
        low, usual, high = np.quantile(factors, [0.25, 0.5, 0.75])
        if len(pairs) >= 4 and (low > _SIZE_FACTOR or high < 1 / _SIZE_FACTOR):
            message = f"The boxes in {name} are {usual:.3g} times as long as the true ones."
            yield Finding("box_size", message, "Give full side lengths in metres, not halves or normalised ones.")
