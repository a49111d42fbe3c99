"""Exact distances from points to a model's surface. A point cloud is treated as triangles of zero size."""

import numpy as np

from pose_eval_ros.compiled import kernel
from pose_eval_ros.geometry.model import LEAF, ObjectModel, tree_order

Vector = tuple[float, float, float]


class Surface:
    """A model's triangles in a bounding volume hierarchy, for distance queries."""

    def __init__(self, model: ObjectModel) -> None:
        corners = np.repeat(model.points[:, None], 3, axis=1) if model.faces is None else model.points[model.faces]
        self.triangles = np.ascontiguousarray(corners[tree_order(corners.mean(axis=1))])
        # A binary tree of boxes: node n has the children 2n and 2n + 1, and each leaf holds LEAF triangles.
        low_and_negated_high = np.hstack([self.triangles.min(axis=1), -self.triangles.max(axis=1)])
        starts = np.arange(0, len(corners), LEAF)
        level = np.full((1 << (len(starts) - 1).bit_length(), 6), np.inf)
        level[: len(starts)] = np.minimum.reduceat(low_and_negated_high, starts)
        levels = [level]
        while len(levels[0]) > 1:
            levels.insert(0, np.minimum(levels[0][::2], levels[0][1::2]))
        self._boxes = np.concatenate([levels[0], *levels]) * (1, 1, 1, -1, -1, -1)

    def distances(self, points: np.ndarray) -> np.ndarray:
        """The distance in metres from each of (..., 3) points to the surface."""
        flat = np.array(points, float, order="C").reshape(-1, 3)
        return _distances(flat, self.triangles, self._boxes).reshape(points.shape[:-1])

    def farthest(self, points: np.ndarray, transforms: np.ndarray, least: float = 0.0, most: float = np.inf) -> float:
        """The largest distance to the surface of (N, 3) points under any of (K, 4, 4) transforms.

        To save time, the result is never below `least`, and the search stops at the first distance over `most`. That
        point is swapped towards the front of `points`, so that the next call finds it sooner.
        """
        transforms = np.array(transforms, order="C")
        return _farthest(points, transforms, self.triangles, self._boxes, float(least), float(most))


@kernel
def _distances(points: np.ndarray, triangles: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    distances, stack = np.empty(len(points)), np.empty(128, np.int64)
    for index in range(len(points)):
        distances[index] = np.sqrt(_nearest(_vector(points[index]), triangles, boxes, 0.0, stack))
    return distances


@kernel
def _farthest(
    points: np.ndarray, transforms: np.ndarray, triangles: np.ndarray, boxes: np.ndarray, least: float, most: float
) -> float:
    largest, stack = least * least, np.empty(128, np.int64)
    for index in range(len(points)):
        point = _vector(points[index])
        for T in transforms:
            x, y, z = _dot(_vector(T[0]), point), _dot(_vector(T[1]), point), _dot(_vector(T[2]), point)
            largest = max(largest, _nearest((x + T[0, 3], y + T[1, 3], z + T[2, 3]), triangles, boxes, largest, stack))
            if largest > most * most:
                for axis in range(3):
                    points[index, axis], points[index // 8, axis] = points[index // 8, axis], point[axis]
                return np.sqrt(largest)
    return np.sqrt(largest)


@kernel
def _nearest(point: Vector, triangles: np.ndarray, boxes: np.ndarray, enough: float, stack: np.ndarray) -> float:
    """The squared distance from a point to the surface. Stops early at any that is at most `enough`."""
    first_leaf, best = len(boxes) // 2, np.inf
    stack[0], size = 1, 1
    while size:
        size -= 1
        node = stack[size]
        if _to_box(point, boxes, node) >= best:
            continue
        if node < first_leaf:
            nearer = 2 * node + (_to_box(point, boxes, 2 * node + 1) < _to_box(point, boxes, 2 * node))
            stack[size], stack[size + 1] = nearer ^ 1, nearer
            size += 2
            continue
        start = (node - first_leaf) * LEAF
        for index in range(start, min(start + LEAF, len(triangles))):
            a, b, c = _vector(triangles[index, 0]), _vector(triangles[index, 1]), _vector(triangles[index, 2])
            best = min(best, _to_triangle(_minus(a, point), _minus(b, point), _minus(c, point), best))
            if best <= enough:
                return best
    return best


@kernel(inline=True)
def _to_box(point: Vector, boxes: np.ndarray, node: int) -> float:
    total = 0.0
    for axis in range(3):
        total += max(boxes[node, axis] - point[axis], point[axis] - boxes[node, 3 + axis], 0.0) ** 2
    return total


@kernel(inline=True)
def _to_triangle(a: Vector, b: Vector, c: Vector, best: float) -> float:
    """The squared distance from the origin to a triangle, or `best` if its bounding box is no nearer than that."""
    to_box = 0.0
    for axis in range(3):
        to_box += max(min(a[axis], b[axis], c[axis]), -max(a[axis], b[axis], c[axis]), 0.0) ** 2
    if to_box >= best:
        return best
    normal = _cross(_minus(b, a), _minus(c, a))
    if min(_dot(_cross(a, b), normal), _dot(_cross(b, c), normal), _dot(_cross(c, a), normal)) > 0:
        return _dot(a, normal) ** 2 / _dot(normal, normal)
    return min(_to_edge(a, b), _to_edge(b, c), _to_edge(c, a))


@kernel(inline=True)
def _to_edge(a: Vector, b: Vector) -> float:
    along = _minus(b, a)
    share = min(max(-_dot(a, along) / max(_dot(along, along), 1e-300), 0.0), 1.0)
    nearest = a[0] + share * along[0], a[1] + share * along[1], a[2] + share * along[2]
    return _dot(nearest, nearest)


@kernel(inline=True)
def _vector(row: np.ndarray) -> Vector:
    return row[0], row[1], row[2]


@kernel(inline=True)
def _minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@kernel(inline=True)
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel(inline=True)
def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]
