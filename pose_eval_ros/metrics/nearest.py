"""ADD-S, from a tree of the model's points that is built once."""

from weakref import WeakKeyDictionary

import numpy as np

from pose_eval_ros.compiled import kernel
from pose_eval_ros.geometry.model import ObjectModel
from pose_eval_ros.geometry.point_tree import Margin, PointTree, place, summed_distances, upright_boxes
from pose_eval_ros.metrics.batches import paired
from pose_eval_ros.metrics.compiled_check import rigid_or_missing

_RIGID = 1e-14  # A matrix this close to a rotation differs from it only by rounding.
_ROUGH = 4e-6  # What float32 can add to the distance to a box, as a share of that distance plus the model's radius.
_NO_TIES = (1 - 1e-15, 0.0)

_trees: WeakKeyDictionary[ObjectModel, PointTree] = WeakKeyDictionary()


def adds(T_est: np.ndarray, T_true: np.ndarray, model: ObjectModel, *, check: bool = True) -> np.ndarray:
    """ADD-S, in metres: the mean distance from each true vertex to the nearest estimated one (Hinterstoisser, 2012)."""
    estimates, truths, shape = paired(T_est, T_true, check, rigid_or_missing)
    tree = _trees.get(model) or _trees.setdefault(model, PointTree.of(model.rows))
    errors = _mean_nearest(estimates, truths, tree.centre, tree.radius, tree.leaves, model.rows.shape[1], tree.boxes)
    return errors.reshape(shape)


@kernel
def _mean_nearest(
    estimates: np.ndarray,
    truths: np.ndarray,
    centre: np.ndarray,
    radius: float,
    leaves: np.ndarray,
    count: int,
    boxes: np.ndarray,
) -> np.ndarray:
    errors = np.full(len(estimates), np.nan)
    for pair in range(len(estimates)):
        est, true = _in_estimated_frame(estimates[pair], truths[pair], centre)
        if not np.isfinite(est.sum() + true.sum()):
            continue
        targets, warp = leaves, _warp(est)
        if warp > _RIGID:
            targets = np.empty_like(leaves)
            for leaf in range(len(leaves)):
                place(est, leaves, leaf, targets[leaf])
        slack, apart = (warp + _ROUGH) * radius, np.sqrt(_dot(true[:, 3], true[:, 3]))
        if slack + _ROUGH * (apart + _warp(true) * radius) < radius / 100:
            total = summed_distances(true, leaves, count, targets, boxes, _margin(slack, apart + radius / 10))
        else:  # Nothing like a rotation, or so far off that float32 would rule out few boxes.
            total = summed_distances(true, leaves, count, targets, upright_boxes(targets, len(boxes)), _NO_TIES)
        errors[pair] = total / count
    return errors


@kernel
def _in_estimated_frame(est: np.ndarray, true: np.ndarray, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both poses as 3×4 matrices of points about `centre`, seen from a rigid frame that goes with the estimate.

    The frame is made orthonormal, so distances are kept even where the estimate's matrix is not.
    """
    axes = np.zeros((3, 3))
    for axis in range(3):
        for row in range(3):
            axes[axis, row] = est[row, axis]
        for earlier in range(axis):
            shared = _dot(axes[axis], axes[earlier])
            for row in range(3):
                axes[axis, row] -= shared * axes[earlier, row]
        size = np.sqrt(_dot(axes[axis], axes[axis]))
        if not 0.5 < size < 2:  # Nothing like a rotation. Any frame gives the right answer.
            axes = np.eye(3)
            break
        for row in range(3):
            axes[axis, row] /= size
    local_est, local_true = np.zeros((3, 4)), np.zeros((3, 4))
    for column in range(3):
        shift = (true[column, 3] - est[column, 3]) + (_dot(true[column], centre) - _dot(est[column], centre))
        for axis in range(3):
            local_est[axis, column] = _dot(axes[axis], est[:, column])
            local_true[axis, column] = _dot(axes[axis], true[:, column])
            local_true[axis, 3] += axes[axis, column] * shift
    return local_est, local_true


@kernel
def _warp(matrix: np.ndarray) -> float:
    """At least the share of its length by which the matrix moves any vector."""
    total = 0.0
    for row in range(3):
        for column in range(3):
            total += (matrix[row, column] - (row == column)) ** 2
    return np.sqrt(total)


@kernel
def _margin(slack: float, usual: float) -> Margin:
    """Covers rounding, and `slack` more on any distance d: (d + s)² ≤ (1 + s/u)(d² + su), with equality at d = u."""
    factor = (1 + _ROUGH) ** 2 * (1 + slack / usual)
    return factor, factor * slack * usual


@kernel(inline=True)
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
