"""The simulator's object: a cordless drill, 25 cm across, with no rotational symmetry."""

from itertools import product
from pathlib import Path

import numpy as np

# Rounded boxes, as centre, half sizes and corner radius in metres. x is along the bit, and z is up.
_PARTS = (
    ((-0.005, 0.0, 0.062), (0.070, 0.030, 0.030), 0.022),  # Motor.
    ((0.085, 0.0, 0.064), (0.040, 0.017, 0.017), 0.015),  # Chuck.
    ((-0.030, 0.0, -0.010), (0.021, 0.018, 0.065), 0.014),  # Grip.
    ((-0.002, 0.0, 0.018), (0.014, 0.011, 0.014), 0.006),  # Trigger.
    ((-0.012, 0.0, -0.076), (0.052, 0.036, 0.019), 0.007),  # Battery.
    ((0.040, 0.045, 0.062), (0.013, 0.040, 0.013), 0.012),  # Side handle.
)
_BLEND_M = 0.003
_REACH_M = 0.15


def drill_mesh(cell_m: float = 0.01) -> tuple[np.ndarray, np.ndarray]:
    """(V, 3) vertices and (F, 3) outward faces of a closed surface. V is about 0.09 / cell_m².

    It is a surface net (Gibson, 1998): a vertex in each grid cell that the surface crosses, and a quad
    around each grid edge that it crosses.
    """
    ticks = np.arange(-_REACH_M, _REACH_M, cell_m) + cell_m / np.pi  # Keeps flat sides off the grid planes.
    grid = np.stack(np.meshgrid(ticks, ticks, ticks, indexing="ij"), axis=-1)
    cells, faces = np.unique(_crossed_quads(_distance(grid) < 0).reshape(-1, 3), axis=0, return_inverse=True)
    vertices = _onto_surface(grid[tuple(cells.T)] + cell_m / 2)
    return vertices.round(6), faces.reshape(-1, 4)[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)


def write_drill(path: Path, cell_m: float = 0.01) -> None:
    """Writes the mesh, in metres, in the format that the suffix names."""
    import trimesh

    trimesh.Trimesh(*drill_mesh(cell_m), process=False).export(path)


def _distance(points: np.ndarray) -> np.ndarray:
    """Signed distance to the smooth union of the parts, negative inside."""
    nearness = np.full(points.shape[:-1], -np.inf)
    for centre, half_sizes, radius in _PARTS:
        beyond = np.abs(points - centre) - half_sizes + radius
        distance = np.linalg.norm(np.maximum(beyond, 0), axis=-1) + np.minimum(beyond.max(axis=-1), 0) - radius
        nearness = np.logaddexp(nearness, -distance / _BLEND_M)
    return -_BLEND_M * nearness


def _crossed_quads(inside: np.ndarray) -> np.ndarray:
    """(Q, 4, 3): the four cells around each crossed edge, anticlockwise as seen from outside."""
    quads = []
    for axis, leaving in product(range(3), (True, False)):
        u, v = np.eye(3, dtype=int)[[(axis + 1) % 3, (axis + 2) % 3]]
        around = np.array([-u - v, -v, 0 * u, -u])
        edges = np.argwhere((inside == leaving) & (np.roll(inside, -1, axis) != leaving))
        quads.append(edges[:, None] + (around if leaving else around[::-1]))
    return np.concatenate(quads)


def _onto_surface(points: np.ndarray) -> np.ndarray:
    for _ in range(4):
        slope = np.stack([_distance(points + step) - _distance(points - step) for step in np.eye(3) * 1e-4], axis=-1)
        points = points - slope / np.linalg.norm(slope, axis=-1, keepdims=True) * _distance(points)[:, None]
    return points
