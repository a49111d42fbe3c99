"""Exact nearest-neighbour search among a model's points, for a packet of 16 neighbouring queries at a time.

The points are in k-d tree order, so the tree needs no pointers: leaf i holds points 16i to 16i + 15, and node n has the
children 2n and 2n + 1. Each node's bounding box is oriented along its patch of surface. Axis-aligned boxes would be as
thick as they are wide, and would prune less the finer the mesh is.

Short loops run to the variable `lanes`, which equals LEAF: with a constant they would be unrolled and not vectorised.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pose_eval_ros.compiled import kernel
from pose_eval_ros.geometry.model import LEAF

CENTRE, HALF = 3, 4  # A box is (3, 5): each of its axes, then its centre and half its side along that axis.
_ONE = np.uint64(1)  # Unsigned indices spare numba the test for negative ones.

Point = tuple[float, float, float]
# (factor, offset): a box is pruned if its squared distance is at least the best so far × factor + offset.
Margin = tuple[float, float]


@dataclass(frozen=True)
class PointTree:
    centre: np.ndarray  # The model's centroid, which is the origin of the leaves and boxes.
    radius: float
    leaves: np.ndarray  # (L, 3, LEAF). The last is filled up with the last point.
    boxes: np.ndarray  # (nodes, 3, 5) float32, for pruning only. Distances are float64.

    @classmethod
    def of(cls, rows: np.ndarray) -> "PointTree":
        """Builds the tree from (3, N) points in `tree_order`."""
        centre = rows.mean(axis=1)
        points = np.pad(rows - centre[:, None], ((0, 0), (0, -rows.shape[1] % LEAF)), "edge")
        leaves = np.ascontiguousarray(points.reshape(3, -1, LEAF).swapaxes(0, 1))
        boxes = np.zeros((2 << (len(leaves) - 1).bit_length(), 3, 5))
        boxes[:, :, :3] = _principal_axes(leaves, len(boxes))
        _fit_boxes(leaves, boxes)
        return cls(centre, float(np.linalg.norm(points, axis=0).max()), leaves, boxes.astype(np.float32))


def _principal_axes(leaves: np.ndarray, nodes: int) -> np.ndarray:
    """The (nodes, 3, 3) principal axes of each node's points, as rows with the widest last."""
    first = nodes // 2
    homogeneous = np.concatenate([leaves, np.ones((len(leaves), 1, LEAF))], axis=1)
    moments = np.zeros((nodes, 4, 4))
    moments[first : first + len(leaves)] = homogeneous @ homogeneous.swapaxes(1, 2)
    while first := first // 2:
        moments[first : 2 * first] = moments[2 * first : 4 * first : 2] + moments[2 * first + 1 : 4 * first : 2]
    spread = moments[:, :3, :3] * moments[:, 3:, 3:] - moments[:, :3, 3:] * moments[:, 3:, :3]
    return np.linalg.eigh(spread)[1].swapaxes(1, 2)


@kernel
def axis_aligned_boxes(leaves: np.ndarray, nodes: int) -> np.ndarray:
    """Builds axis-aligned float64 boxes, for when the tree's oriented float32 boxes cannot be used."""
    boxes = np.zeros((nodes, 3, 5))
    for node in range(nodes):
        for axis in range(3):
            boxes[node, axis, axis] = 1
    _fit_boxes(leaves, boxes)
    return boxes


@kernel
def _fit_boxes(leaves: np.ndarray, boxes: np.ndarray) -> None:
    """Sets each box's centre and half sizes along its given axes. An empty box is placed at infinity."""
    first, span = len(boxes) // 2, 1
    while first:
        for cell in range(first):
            for axis in range(3):
                side = boxes[first + cell, axis]
                x, y, z, low, high = side[0], side[1], side[2], np.inf, -np.inf
                for leaf in range(cell * span, min((cell + 1) * span, len(leaves))):
                    for lane in range(LEAF):
                        along = x * leaves[leaf, 0, lane] + y * leaves[leaf, 1, lane] + z * leaves[leaf, 2, lane]
                        low, high = _min(along, low), _max(along, high)
                side[CENTRE], side[HALF] = ((low + high) / 2, (high - low) / 2) if low <= high else (np.inf, 0.0)
        first, span = first // 2, span * 2


@kernel(inline=True)
def transform_leaf(pose: np.ndarray, leaves: np.ndarray, leaf: int, out: np.ndarray) -> None:
    """Transforms one leaf's points by a 3×4 matrix, into `out`."""
    lanes = leaves.shape[2]
    for lane in range(lanes):
        x, y, z = leaves[leaf, 0, lane], leaves[leaf, 1, lane], leaves[leaf, 2, lane]
        for axis in range(3):
            out[axis, lane] = pose[axis, 0] * x + pose[axis, 1] * y + pose[axis, 2] * z + pose[axis, 3]


@kernel
def summed_distances(
    pose: np.ndarray,
    sources: np.ndarray,
    count: int,
    targets: np.ndarray,
    boxes: np.ndarray,
    margin: Margin,
) -> float:
    """Sums the distances from the first `count` sources, transformed by `pose`, to their nearest targets.

    `sources` and `targets` are (L, 3, LEAF) leaves.
    """
    packet = np.empty((4, LEAF))  # The queries, and their least squared distances so far.
    box_packet = np.empty((4, LEAF), boxes.dtype)  # A copy for the box tests, whose fourth row includes the margin.
    pending = np.empty(len(boxes) + 2, np.uint32)
    first_leaf = np.uint64(len(boxes) // 2)
    total, start, lanes = 0.0, first_leaf, sources.shape[2]
    for leaf in range(len(sources)):
        transform_leaf(pose, sources, leaf, packet)
        for lane in range(lanes):
            packet[3, lane] = np.inf
            for row in range(4):
                box_packet[row, lane] = packet[row, lane]
        own, moved = first_leaf + np.uint64(leaf), 0.0
        for axis in range(3):
            moved += (packet[axis, 0] - targets[leaf, axis, 0]) ** 2
        if moved < (2 * boxes[own, 2, HALF]) ** 2:
            start = own
            _search_breadth_first(packet, box_packet, targets, boxes, margin, own, pending)
        else:
            start = _search_depth_first(packet, box_packet, targets, boxes, margin, start, pending)
        for lane in range(min(LEAF, count - leaf * LEAF)):
            total += np.sqrt(packet[3, lane])
    return total


@kernel(inline=True)
def _search_breadth_first(
    packet: np.ndarray,
    box_packet: np.ndarray,
    targets: np.ndarray,
    boxes: np.ndarray,
    margin: Margin,
    own: Any,
    queue: Any,
) -> None:
    """Searches breadth first, for a packet close to its own leaf, which prunes nearly all others in any order.

    Breadth first, no box test depends on the one before it, and few branches can be mispredicted.
    """
    first_leaf = np.uint64(len(boxes) // 2)
    _scan_leaf(packet, box_packet, targets, own - first_leaf, margin)
    done, size, node = np.uint64(0), np.uint64(0), own
    while node > _ONE:
        queue[size], size, node = node ^ _ONE, size + _ONE, node >> _ONE
    while done < size:
        node, done = np.uint64(queue[done]), done + _ONE
        reached = _may_be_nearer(box_packet, boxes, node)
        queue[size], queue[size + _ONE] = node + node, node + node + _ONE
        size += np.uint64(reached & (node < first_leaf)) << _ONE
        if reached & (node >= first_leaf):
            _scan_leaf(packet, box_packet, targets, node - first_leaf, margin)


@kernel(inline=True)
def _search_depth_first(
    packet: np.ndarray,
    box_packet: np.ndarray,
    targets: np.ndarray,
    boxes: np.ndarray,
    margin: Margin,
    start: Any,
    stack: Any,
) -> Any:
    """Searches depth first outwards from the leaf `start`, the nearer child first. Works for any packet.

    Returns the leaf nearest to the packet's last point, which is a good start for the next packet.
    """
    first_leaf, size = np.uint64(len(boxes) // 2), 0
    while first_leaf >> np.uint64(size) > _ONE:
        size += 1
    for level in range(size):
        stack[level] = (start >> np.uint64(size - 1 - level)) ^ _ONE
    stack[size], size = start, size + 1
    last, half = LEAF - 1, np.float32(0.5)
    x = (box_packet[0, 0] + box_packet[0, last]) * half
    y = (box_packet[1, 0] + box_packet[1, last]) * half
    z = (box_packet[2, 0] + box_packet[2, last]) * half
    while size:
        size -= 1
        node = np.uint64(stack[size])
        if not _may_be_nearer(box_packet, boxes, node):
            continue
        if node < first_leaf:
            left = node + node
            nearer = left + np.uint64(_to_box(boxes, left + _ONE, x, y, z) < _to_box(boxes, left, x, y, z))
            stack[size], stack[size + 1] = nearer ^ _ONE, nearer
            size += 2
        else:
            before = packet[3, last]
            _scan_leaf(packet, box_packet, targets, node - first_leaf, margin)
            start = node if packet[3, last] < before else start
    return start


@kernel(inline=True)
def _scan_leaf(packet: np.ndarray, box_packet: np.ndarray, targets: np.ndarray, leaf: Any, margin: Margin) -> None:
    """Updates the packet's nearest distances from one leaf, four targets at a time so that they stay in registers."""
    lanes = targets.shape[2]
    for index in range(0, lanes, 4):
        a, b = _point(targets, leaf, index), _point(targets, leaf, index + 1)
        c, d = _point(targets, leaf, index + 2), _point(targets, leaf, index + 3)
        for lane in range(LEAF):
            query = packet[0, lane], packet[1, lane], packet[2, lane]
            first = _min(_squared_distance(query, a), _squared_distance(query, b))
            second = _min(_squared_distance(query, c), _squared_distance(query, d))
            packet[3, lane] = _min(_min(first, second), packet[3, lane])
    for lane in range(lanes):
        box_packet[3, lane] = packet[3, lane] * margin[0] + margin[1]


@kernel(inline=True)
def _point(leaves: np.ndarray, leaf: Any, index: int) -> Point:
    at = np.uint64(index)
    return leaves[leaf, 0, at], leaves[leaf, 1, at], leaves[leaf, 2, at]


@kernel(inline=True)
def _squared_distance(a: Point, b: Point) -> float:
    x, y, z = a[0] - b[0], a[1] - b[1], a[2] - b[2]
    return x * x + y * y + z * z


@kernel(reorder=True, inline=True)
def _may_be_nearer(box_packet: np.ndarray, boxes: np.ndarray, node: Any) -> bool:
    """Whether the node's box might hold a nearer point for any query of the packet."""
    reached = np.int32(0)
    for lane in range(LEAF):
        nearer = (
            _to_box(boxes, node, box_packet[0, lane], box_packet[1, lane], box_packet[2, lane]) < box_packet[3, lane]
        )
        reached = np.int32(reached | np.int32(nearer))
    return reached != 0


@kernel(reorder=True, inline=True)
def _to_box(boxes: np.ndarray, node: Any, x: float, y: float, z: float) -> Any:
    total = zero = np.float32(0)
    for axis in range(3):
        along = boxes[node, axis, 0] * x + boxes[node, axis, 1] * y + boxes[node, axis, 2] * z
        # In this order, the NaN of an infinite query and an empty box stays NaN, which reaches nothing.
        total += _max(zero, abs(along - boxes[node, axis, CENTRE]) - boxes[node, axis, HALF]) ** 2
    return total


@kernel(inline=True)
def _min(a: float, b: float) -> float:
    """The minimum of two floats. Unlike `min`, it compiles to one vector instruction."""
    return a if a < b else b


@kernel(inline=True)
def _max(a: float, b: float) -> float:
    return a if a > b else b
