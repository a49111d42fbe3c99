"""Decides a limit on ADD-S by cheap upper bounds wherever they can. ADD-S takes a hundred times as long as ADD.

ADD-S is never above ADD, since a vertex's nearest neighbour is no further away than its counterpart. And it cannot grow
by more than the mean distance that the true vertices have moved.
"""

import numpy as np

from pose_eval_ros.evaluation.metrics import METRICS
from pose_eval_ros.evaluation.pose_pairs import PosePairs
from pose_eval_ros.evaluation.target import Target
from pose_eval_ros.geometry import poses
from pose_eval_ros.tables import Table

ROUNDING = 1 + 1e-9  # ADD and ADD-S are summed differently, so where they are equal their last bits may not be.


def mesh_error(name: str, target: Target, estimate: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """`add_m` or `adds_m` of (N, 7) poses."""
    function = METRICS[name].function
    assert function
    return function(PosePairs(estimate, truth, truth, target))


def adds_or_bound(
    target: Target, estimate: np.ndarray, truth: np.ndarray, add_m: np.ndarray, limit_m: float
) -> tuple[np.ndarray, np.ndarray]:
    """Returns ADD where that is under the limit and ADD-S elsewhere, and which rows hold only the bound."""
    adds_m = add_m * ROUNDING
    if not (is_bound := adds_m < limit_m).all():
        adds_m[~is_bound] = mesh_error("adds_m", target, estimate[~is_bound], truth[~is_bound])
    return adds_m, is_bound


def adds_now(target: Target, held: Table, truth: np.ndarray, limit_m: float) -> np.ndarray:
    """The ADD-S of held poses against the present truth. Under the limit, the cheapest upper bound stands in."""
    assert target.model
    moved_m, turned_rad = poses.separation(held["truth"], truth)
    adds_m = (held["adds_m"] + moved_m + turned_rad * target.model.reach_m) * ROUNDING
    if len(rows := (~(adds_m < limit_m)).nonzero()[0]):
        adds_m[rows] = held["adds_m"][rows] + mesh_error("add_m", target, held["truth"][rows], truth[rows])
    if len(rows := (~(adds_m < limit_m)).nonzero()[0]):
        pair = held["pose"][rows], truth[rows]
        adds_m[rows] = adds_or_bound(target, *pair, mesh_error("add_m", target, *pair), limit_m)[0]
    return adds_m


def reproducible_adds_now(target: Target, held: Table, truth: np.ndarray, limit_m: float) -> np.ndarray:
    """As `adds_now`, with one bound that does not depend on whether the ADD-S at the stamp was deferred."""
    at_stamp_m = held["adds_m"]
    if "recorded_estimate" in held:
        at_stamp_m = mesh_error("adds_m", target, held["recorded_estimate"], held["recorded_truth"])
    adds_m = at_stamp_m + mesh_error("add_m", target, held["truth"], truth)
    if len(rows := (~(adds_m < limit_m)).nonzero()[0]):
        adds_m[rows] = mesh_error("adds_m", target, held["pose"][rows], truth[rows])
    return adds_m
