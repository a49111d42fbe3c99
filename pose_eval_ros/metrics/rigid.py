"""Errors that need no mesh. Lengths are in the unit of the poses."""

import numpy as np

from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.symmetry import Symmetry
from pose_eval_ros.metrics.batches import paired


def translation_error(T_est: np.ndarray, T_true: np.ndarray) -> np.ndarray:
    """The distance between the two origins."""
    return poses.norm(_shift(T_est, T_true))


def lateral_error(T_est: np.ndarray, T_true: np.ndarray) -> np.ndarray:
    """The part of the translation error across the camera's z axis."""
    return poses.norm(_shift(T_est, T_true)[..., :2])


def depth_error(T_est: np.ndarray, T_true: np.ndarray) -> np.ndarray:
    """The part of the translation error along the camera's z axis, without its sign."""
    return np.abs(_shift(T_est, T_true)[..., 2])


def rotation_error_deg(T_est: np.ndarray, T_true: np.ndarray, symmetry: Symmetry | None = None) -> np.ndarray:
    """The angle between the rotations; with a symmetry, the least over the equivalent true poses.

    It stays accurate at 0° and 180°, and for rounded matrices, where the arccosine of the trace does not.
    """
    estimates, truths, shape = paired(T_est, T_true)
    estimates, truths = _as_poses(estimates), _as_poses(truths)
    nearest = symmetry.nearest(truths, estimates) if symmetry else truths
    return np.degrees(poses.angle(poses.between(nearest, estimates))).reshape(shape)


def nearest_equivalent(T_est: np.ndarray, T_true: np.ndarray, symmetry: Symmetry) -> np.ndarray:
    """The true poses, each moved by the symmetry that brings it nearest to its estimate in rotation."""
    estimates, truths, shape = paired(T_est, T_true)
    measured = _as_poses(truths)
    moves = poses.between(measured, symmetry.nearest(measured, _as_poses(estimates)))
    return (truths @ poses.to_matrix(moves)).reshape(*shape, 4, 4)


def _as_poses(matrices: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return poses.from_matrix(matrices)


def _shift(T_est: np.ndarray, T_true: np.ndarray) -> np.ndarray:
    estimates, truths, shape = paired(T_est, T_true)
    finite = (np.isfinite(estimates[:, :3]) & np.isfinite(truths[:, :3])).all(axis=(1, 2))
    return (np.where(finite[:, None], estimates[:, :3, 3], np.nan) - truths[:, :3, 3]).reshape(*shape, 3)
