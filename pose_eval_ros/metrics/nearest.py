"""ADD-S: exact nearest neighbours, found by 16 neighbouring vertices at a time.

The model's points are stored in k-d tree order, so the tree needs no pointers: leaf i holds points 16i to
16i + 15, and node n has the children 2n and 2n + 1. Only the nodes' boxes are computed here.
"""

from typing import Any

import numpy as np

from pose_eval_ros.compiled import kernel
from pose_eval_ros.geometry.model import LEAF, ObjectModel
from pose_eval_ros.metrics.batches import paired


def adds(T_est: np.ndarray, T_true: np.ndarray, model: ObjectModel) -> np.ndarray:
    """ADD-S, in metres: the mean distance from each true vertex to the nearest estimated one (Hinterstoisser, 2012)."""
    estimates, truths, shape = paired(T_est, T_true)
    return _mean_nearest(estimates, truths, model.rows, LEAF).reshape(shape)


@kernel(reorder=True)
def _mean_nearest(estimates: np.ndarray, truths: np.ndarray, rows: np.ndarray, lanes: int) -> np.ndarray:
    """`lanes` is LEAF. As a constant it would have the loops over a packet unrolled, and not vectorised."""
    count = rows.shape[1]
    leaves, first_leaf = (count + LEAF - 1) // LEAF, 1
    while first_leaf < leaves:
        first_leaf *= 2
    targets, boxes = np.empty((leaves, 3, LEAF)), np.empty((2 * first_leaf, 6))
    packet, stack = np.empty((4, LEAF)), np.empty(128, np.uint64)
    errors = np.full(len(estimates), np.nan)
    for pair in range(len(estimates)):
        est, true = _in_estimated_frame(estimates[pair], truths[pair])
        if not _finite(est, true):
            continue
        for leaf in range(leaves):
            _place(est, rows, leaf, targets[leaf])
        _fit_boxes(targets, boxes)
        total, start = 0.0, np.uint64(first_leaf)
        for leaf in range(leaves):
            _place(true, rows, leaf, packet)
            start = _walk(packet, targets, boxes, start, stack, lanes)
            for lane in range(min(LEAF, count - leaf * LEAF)):
                total += np.sqrt(packet[3, lane])
        errors[pair] = total / count
    return errors


@kernel
def _in_estimated_frame(est: np.ndarray, true: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both poses, seen from a rigid frame at the estimate, where the tree's cells are upright and so tight.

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
    for axis in range(3):
        for column in range(3):
            local_est[axis, column] = _dot(axes[axis], est[:, column])
            local_true[axis, column] = _dot(axes[axis], true[:, column])
            local_true[axis, 3] += axes[axis, column] * (true[column, 3] - est[column, 3])
    return local_est, local_true


@kernel
def _finite(est: np.ndarray, true: np.ndarray) -> bool:
    total = 0.0
    for row in range(3):
        for column in range(4):
            total += 0 * est[row, column] + 0 * true[row, column]
    return total == 0


@kernel(inline=True)
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel(inline=True)
def _place(pose: np.ndarray, rows: np.ndarray, leaf: int, out: np.ndarray) -> None:
    """A leaf's points under a pose. The last leaf is filled up with the last point."""
    for lane in range(LEAF):
        index = np.uint64(min(leaf * LEAF + lane, rows.shape[1] - 1))
        x, y, z = rows[0, index], rows[1, index], rows[2, index]
        for axis in range(3):
            out[axis, lane] = pose[axis, 0] * x + pose[axis, 1] * y + pose[axis, 2] * z + pose[axis, 3]


@kernel(inline=True)
def _least(a: float, b: float) -> float:
    return a if a < b else b


@kernel(inline=True)
def _most(a: float, b: float) -> float:
    return a if a > b else b


@kernel
def _fit_boxes(targets: np.ndarray, boxes: np.ndarray) -> None:
    """Each node's lowest and highest corner. A node without points is infinitely far from everything."""
    first_leaf = len(boxes) // 2
    for leaf in range(first_leaf):
        for axis in range(3):
            low, high = np.inf, -np.inf
            if leaf < len(targets):
                for lane in range(LEAF):
                    low, high = _least(low, targets[leaf, axis, lane]), _most(high, targets[leaf, axis, lane])
            boxes[first_leaf + leaf, axis], boxes[first_leaf + leaf, 3 + axis] = low, high
    for node in range(first_leaf - 1, 0, -1):
        for axis in range(3):
            boxes[node, axis] = _least(boxes[2 * node, axis], boxes[2 * node + 1, axis])
            boxes[node, 3 + axis] = _most(boxes[2 * node, 3 + axis], boxes[2 * node + 1, 3 + axis])


@kernel(reorder=True, inline=True)
def _to_box(boxes: np.ndarray, node: Any, x: float, y: float, z: float) -> float:
    dx = x - _least(_most(x, boxes[node, 0]), boxes[node, 3])
    dy = y - _least(_most(y, boxes[node, 1]), boxes[node, 4])
    dz = z - _least(_most(z, boxes[node, 2]), boxes[node, 5])
    return dx * dx + dy * dy + dz * dz


@kernel(reorder=True, inline=True)
def _walk(packet: np.ndarray, targets: np.ndarray, boxes: np.ndarray, start: Any, stack: np.ndarray, lanes: int) -> Any:
    """Fills the packet's fourth row with squared distances, going outwards from the leaf `start`.

    Returns the leaf nearest to the packet's last point, where the next packet does well to start.
    """
    first_leaf, one = np.uint64(len(boxes) // 2), np.uint64(1)
    for lane in range(LEAF):
        packet[3, lane] = np.inf
    depth, node = 0, np.uint64(start)
    while node > one:
        depth, node = depth + 1, node >> one
    for level in range(depth):
        stack[level] = (start >> np.uint64(depth - 1 - level)) ^ one
    stack[depth], size = start, depth + 1
    x, y, z = (packet[0, 0] + packet[0, 15]) / 2, (packet[1, 0] + packet[1, 15]) / 2, (packet[2, 0] + packet[2, 15]) / 2
    while size:
        size -= 1
        node = stack[size]
        closer = 0
        for lane in range(lanes):
            closer += _to_box(boxes, node, packet[0, lane], packet[1, lane], packet[2, lane]) < packet[3, lane]
        if not closer:
            continue
        if node < first_leaf:
            left = node + node
            nearer = left + np.uint64(_to_box(boxes, left + one, x, y, z) < _to_box(boxes, left, x, y, z))
            stack[size], stack[size + 1] = nearer ^ one, nearer
            size += 2
            continue
        leaf, before = node - first_leaf, packet[3, LEAF - 1]
        for lane in range(lanes):
            best = packet[3, lane]
            for index in range(LEAF):
                dx = packet[0, lane] - targets[leaf, 0, index]
                dy = packet[1, lane] - targets[leaf, 1, index]
                dz = packet[2, lane] - targets[leaf, 2, index]
                best = _least(dx * dx + dy * dy + dz * dz, best)
            packet[3, lane] = best
        start = node if packet[3, LEAF - 1] < before else start
    return start
