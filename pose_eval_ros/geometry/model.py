"""An object's shape and symmetry, prepared for the error kernels."""

import hashlib
from dataclasses import dataclass, field, replace

import numpy as np

from pose_eval_ros.errors import InputError
from pose_eval_ros.geometry.symmetry import Symmetry

LEAF = 16  # Points in a leaf of the nearest-neighbour tree.


@dataclass(frozen=True, eq=False)
class ObjectModel:
    """Lengths are metres, in the object's frame. Build one with `from_points`, or `load_model` for a file."""

    rows: np.ndarray  # (3, N): every x, every y, every z, in `tree_order`.
    hull_rows: np.ndarray  # (3, H): the corners of the convex hull.
    faces: np.ndarray | None  # (F, 3) uint32, or None for a cloud of points.
    diameter_m: float
    content_hash: str
    symmetry: Symmetry = field(default_factory=Symmetry)

    @classmethod
    def from_points(cls, points: np.ndarray, faces: np.ndarray | None = None, *, merge: bool = True) -> "ObjectModel":
        """From (N, 3) vertices and optional (F, 3) triangles. Vertices at one position count once, if `merge`."""
        points, faces = _checked(points, faces)
        points, new_index = _distinct(points) if merge else (points, np.arange(len(points)))
        order = tree_order(points)
        points, new_index = points[order], np.argsort(order)[new_index]
        digest = hashlib.sha256(points.tobytes())
        if faces is not None:
            faces = new_index[faces].astype(np.uint32)
            faces = faces[np.argsort(faces.min(axis=1), kind="stable")]  # Neighbours in memory render faster.
            digest.update(faces.tobytes())
        hull = _hull(points)
        return cls(points.T.copy(), hull.T.copy(), faces, _diameter(hull), digest.hexdigest()[:16])

    @property
    def points(self) -> np.ndarray:
        """(N, 3), in an order of the model's own, which `faces` follows."""
        return self.rows.T

    def with_symmetry(self, symmetry: Symmetry) -> "ObjectModel":
        return replace(self, symmetry=symmetry)


def tree_order(points: np.ndarray) -> np.ndarray:
    """The order in which each aligned run of 16, 32, 64... points is one cell of a k-d tree."""
    order = np.arange(len(points))
    cell = LEAF << int(np.ceil(np.log2(max(len(points) / LEAF, 1))))
    while cell > LEAF:
        whole = len(points) // cell * cell
        for cells in (order[:whole].reshape(-1, cell), order[None, whole:]):
            if cells.size:
                members = points.T[:, cells]
                widest = np.ptp(members, axis=2).argmax(axis=0)
                ranks = np.argsort(members[widest, np.arange(len(cells))], axis=1, kind="stable")
                cells[:] = np.take_along_axis(cells, ranks, axis=1)
        cell //= 2
    return order


def _checked(points: np.ndarray, faces: np.ndarray | None) -> tuple[np.ndarray, np.ndarray | None]:
    points = np.asarray(points, float) + 0.0  # Makes −0 and 0 one position.
    if points.ndim != 2 or points.shape[1] != 3 or not len(points):
        raise InputError(f"A model needs (N, 3) vertices, and has {points.shape}. Export the mesh again.")
    if not np.isfinite(points).all():
        raise InputError("The model has vertices that are not finite. Remove them.")
    if faces is None or not len(faces):
        return points, None
    faces = np.asarray(faces)
    if faces.shape[1:] != (3,) or faces.dtype.kind not in "iu" or faces.min() < 0 or faces.max() >= len(points):
        raise InputError("The model's faces are not triangles of its own vertices. Export the mesh again.")
    return points, faces


def _distinct(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows, and where each given row is among them. Four times as fast as `np.unique` over rows."""
    order = np.lexsort(points.T)
    ranked = points[order]
    first = np.concatenate([[True], (ranked[1:] != ranked[:-1]).any(axis=1)])
    new_index = np.empty(len(points), np.int64)
    new_index[order] = np.cumsum(first) - 1
    return ranked[first], new_index


def _hull(points: np.ndarray) -> np.ndarray:
    from scipy.spatial import ConvexHull, QhullError

    try:
        # Qhull needs minutes for the flat ends of a finely cut cylinder, unless it may shake the points by nanometres.
        return points[ConvexHull(points, qhull_options="QJ").vertices]
    except QhullError:  # Under four points.
        return points


def _diameter(points: np.ndarray) -> float:
    """The largest distance between two points, exactly, without trying every pair.

    About any centre, |p − q|² = 2|p|² + 2|q|² − |p + q|². With R the largest |p| and h(p) = √(2R² − 2|p|²), the
    points (−p, 0, h(p)) and (q, h(q), 0) are then √(4R² − |p − q|²) apart: the farthest pair is the nearest of those.
    """
    from scipy.spatial import cKDTree

    centred = points - (points.min(axis=0) + points.max(axis=0)) / 2
    radii = np.linalg.norm(centred, axis=1)
    lift, zero = np.sqrt(2 * (radii.max() ** 2 - radii**2)), np.zeros(len(points))
    tree, mirrored = cKDTree(np.column_stack([centred, lift, zero])), np.column_stack([-centred, zero, lift])
    # A few points give a pair that is hard to beat, and most of the rest then need no search.
    to_beat = tree.query(mirrored[:: len(points) // 1000 + 1])[0].min()
    apart, other = tree.query(mirrored, distance_upper_bound=to_beat + 1e-6 * radii.max() + 1e-100)
    return float(np.linalg.norm(points[apart.argmin()] - points[other[apart.argmin()]]))
