"""Looks for the model among measured points, by trying its view from every side at each of them.

Thousands of placements are rated on a few dozen samples each. The best are aligned and rated again, and the
few that remain are left to the tracker to verify.
"""

import math
from typing import NamedTuple

import numpy as np

from pose_eval_ros.compiled import kernel
from pose_eval_ros.evaluation.depth.support import tolerance_at
from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.camera import Camera
from pose_eval_ros.geometry.model import ObjectModel
from pose_eval_ros.geometry.render import render
from pose_eval_ros.perception.tracking.alignment import NEAR_M, Lens, align, depth_at, placed
from pose_eval_ros.perception.tracking.views import centre_of, lens_of, view_of

SIDES, ROLLS = 60, 12  # No orientation is over about 25° from one of these.
SURFACE_SAMPLES, OUTLINE_SAMPLES = 48, 24
VIEW_PX, VIEW_RANGE = 96, 3.5  # The sides are rendered this large, from this many diameters away.
SEED_SPACING = 0.12  # These lengths are in diameters.
ROUGH_TOLERANCE = 0.14
# Each round of aligning: the most poses that enter it, its gates, and the tolerance that rates them afterwards.
ROUNDS = ((8000, (0.2, 0.15), 0.07), (1000, (0.12, 0.1, 0.08), 0.04), (200, (0.08, 0.06, 0.05, 0.04, 0.04), 0.025))
KEPT_PER_SEED = 32
OUTLINE_SHARE, OUTLINE_WEIGHT = 0.4, 0.5  # In a rating, and in aligning.


class Side(NamedTuple):
    """A view's samples, and its pose in a frame that looks along z at its anchor: a point amid its surface."""

    surface: np.ndarray
    outline: np.ndarray
    T_anchor_object: np.ndarray


def sides_of(model: ObjectModel) -> list[Side]:
    """The model from all around. There are none if it is too thin to be searched for."""
    sides = [side for direction in _directions(SIDES) if (side := _side(model, direction))]
    return sides if len(sides) >= SIDES // 4 else []


def _side(model: ObjectModel, direction: np.ndarray) -> Side | None:
    camera = Camera(VIEW_PX * VIEW_RANGE, VIEW_PX * VIEW_RANGE, VIEW_PX, VIEW_PX, 2 * VIEW_PX, 2 * VIEW_PX)
    T = _facing(direction[None])[0].T.copy()
    T[:3, 3] = [0, 0, VIEW_RANGE * model.diameter_m] - T[:3, :3] @ centre_of(model)
    view = view_of(render(model, T, camera), T, camera, 3 * OUTLINE_SAMPLES + 9)
    if min(map(len, view)) < 4:  # A sheet, seen edge on.
        return None
    points = view.surface[:, :3]
    crowding = np.exp(-np.sum((points[:, None] - points) ** 2, axis=2) / (0.15 * model.diameter_m) ** 2).sum(axis=1)
    T[:3, 3] = -T[:3, :3] @ points[crowding.argmax()]
    return Side(_evenly(view.surface, SURFACE_SAMPLES), _evenly(view.outline, OUTLINE_SAMPLES), T)


class Sweep:
    def __init__(self, sides: list[Side], diameter_m: float, camera: Camera) -> None:
        self._lens, self._diameter_m = lens_of(camera), diameter_m
        self._surfaces, self._outlines, T_anchor_object = map(np.array, zip(*sides))
        rolls = poses.to_matrix(poses.from_rotation_vector(np.outer(np.arange(ROLLS) * 2 * np.pi / ROLLS, [0, 0, 1])))
        self._T_anchor_object = rolls @ T_anchor_object[:, None]

    @property
    def surface(self) -> np.ndarray:
        """Rows of a point and its outward normal, from every side."""
        return self._surfaces.reshape(-1, 6)

    def seeds(self, depth_m: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Of (N, 3) measured points that may be on the object, one for each cell of a grid."""
        cells = np.floor(points / (SEED_SPACING * self._diameter_m)).astype(np.int64)
        seeds = points[np.unique(cells @ [1, 1 << 20, 1 << 40], return_index=True)[1]]
        return seeds[~_on_long_lines(seeds, depth_m, self._lens, self._diameter_m)]

    def candidates(self, depth_m: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        """(K, 4, 4) roughly aligned poses, best first."""
        T_camera_anchor = _facing(seeds / np.linalg.norm(seeds, axis=1, keepdims=True))
        T_camera_anchor[:, :3, 3] = seeds
        samples, sight = (self._surfaces, self._outlines), (depth_m, self._lens)
        ratings = _rate_all(*samples, self._T_anchor_object, T_camera_anchor, *sight, self._diameter_m)
        # A few for each seed, so that one object-like patch of clutter cannot take every place.
        best = np.argpartition(-ratings, KEPT_PER_SEED, axis=1)[:, :KEPT_PER_SEED]
        ratings, at = np.take_along_axis(ratings, best, axis=1).ravel(), np.repeat(np.arange(len(seeds)), KEPT_PER_SEED)
        sides, rolls = np.divmod(best.ravel(), ROLLS)
        found = T_camera_anchor[at] @ self._T_anchor_object[sides, rolls]
        for count, gates, tolerance in ROUNDS:
            order = np.argsort(-ratings, kind="stable")[: min(count, max(np.count_nonzero(ratings) // 2, 1))]
            sides, found = sides[order], found[order]
            gates_m, tolerance_m = np.multiply(gates, self._diameter_m), tolerance * self._diameter_m
            ratings = _align_all(*samples, sides, found, *sight, gates_m, tolerance_m)
        return found[np.argsort(-ratings, kind="stable")]


def _directions(count: int) -> np.ndarray:
    """Evenly spread unit vectors: a Fibonacci lattice."""
    z, longitude = 1 - (2 * np.arange(count) + 1) / count, np.arange(count) * np.pi * (3 - np.sqrt(5))
    return np.column_stack([np.sqrt(1 - z * z) * np.cos(longitude), np.sqrt(1 - z * z) * np.sin(longitude), z])


def _facing(directions: np.ndarray) -> np.ndarray:
    """(N, 4, 4) least rotations that take the z axis to each unit vector."""
    x, y, z = directions.T
    return poses.to_matrix(poses.normalise(np.column_stack([0 * directions, -y, x, 0 * z, 1 + z])))


def _evenly(samples: np.ndarray, count: int) -> np.ndarray:
    """In an order that scatters the first few over the whole view."""
    places = np.argsort(np.arange(count) * 0.618034 % 1).argsort()
    return samples[places * len(samples) // count]


@kernel
def _on_long_lines(points: np.ndarray, depth_m: np.ndarray, lens: Lens, diameter_m: float) -> np.ndarray:
    """Whether the measured surface runs straight through each point for longer than the object is, as a table does."""
    on_line = np.zeros(len(points), np.bool_)
    for index in range(len(points)):
        x, y, z = points[index, 0], points[index, 1], points[index, 2]
        u, v = lens[0] * x / z + lens[2], lens[1] * y / z + lens[3]
        for across, down in ((1.0, 0.0), (0.0, 1.0)):
            straight = True
            for reach in (0.15, 0.35, 0.6):
                du, dv = across * reach * diameter_m * lens[0] / z, down * reach * diameter_m * lens[1] / z
                before, after = depth_at(depth_m, u - du, v - dv), depth_at(depth_m, u + du, v + dv)
                # Along a straight line, the inverse of depth changes evenly across the image.
                straight &= abs(2 / (1 / before + 1 / after) - z) < 0.5 * tolerance_at(z)
            on_line[index] |= straight
    return on_line


@kernel
def _rate_all(
    surfaces: np.ndarray,
    outlines: np.ndarray,
    T_anchor_object: np.ndarray,
    T_camera_anchor: np.ndarray,
    depth_m: np.ndarray,
    lens: Lens,
    diameter_m: float,
) -> np.ndarray:
    ratings, T = np.empty((len(T_camera_anchor), len(surfaces) * ROLLS), np.float32), np.empty((4, 4))
    for seed in range(len(T_camera_anchor)):
        for side in range(len(surfaces)):
            for roll in range(ROLLS):
                for i in range(3):
                    for j in range(4):
                        T[i, j] = 0.0
                        for k in range(4):
                            T[i, j] += T_camera_anchor[seed, i, k] * T_anchor_object[side, roll, k, j]
                rating = _rate(surfaces[side], outlines[side], T, depth_m, lens, ROUGH_TOLERANCE * diameter_m)
                ratings[seed, side * ROLLS + roll] = rating
    return ratings


@kernel
def _align_all(
    surfaces: np.ndarray,
    outlines: np.ndarray,
    sides: np.ndarray,
    found: np.ndarray,
    depth_m: np.ndarray,
    lens: Lens,
    gates_m: np.ndarray,
    tolerance_m: float,
) -> np.ndarray:
    """Aligns the poses in place, and rates them strictly."""
    ratings = np.empty(len(found))
    for index, side in enumerate(sides):
        T = align(surfaces[side], outlines[side], found[index], depth_m, lens, gates_m, OUTLINE_WEIGHT)
        ratings[index] = _rate(surfaces[side], outlines[side], T, depth_m, lens, tolerance_m)
        for i in range(3):
            for j in range(4):
                found[index, i, j] = T[i, j]
    return ratings


@kernel
def _rate(
    surface: np.ndarray, outline: np.ndarray, T: np.ndarray, depth_m: np.ndarray, lens: Lens, tolerance_m: float
) -> float:
    """Up to 1 where the surface is measured, and nothing is measured at its depth just beyond the outline."""
    fit = clear = 0.0
    for index in range(len(surface)):
        behind = _behind(T, surface[index, 0], surface[index, 1], surface[index, 2], depth_m, lens) / tolerance_m
        fit += max(1 - behind * behind, -0.5 if behind > 0 else 0.0) if behind < math.inf else 0.0
        if index == 11 and fit < 3.0:
            return 0.0
    for index in range(len(outline)):
        x, y, z = (
            outline[index, 0] + tolerance_m * outline[index, 3],
            outline[index, 1] + tolerance_m * outline[index, 4],
            outline[index, 2] + tolerance_m * outline[index, 5],
        )
        behind = _behind(T, x, y, z, depth_m, lens) / tolerance_m
        clear += min(max(behind, -0.25 * behind), 1.0)
    return fit / len(surface) * (1 - OUTLINE_SHARE + OUTLINE_SHARE * clear / len(outline))


@kernel(inline=True)
def _behind(T: np.ndarray, x: float, y: float, z: float, depth_m: np.ndarray, lens: Lens) -> float:
    """How far behind a point of the model the measured surface is. Infinite where nothing is measured."""
    x, y, z = placed(T, x, y, z)
    nearness = 1 / max(z, NEAR_M)
    measured = depth_at(depth_m, lens[0] * x * nearness + lens[2], lens[1] * y * nearness + lens[3])
    return measured - z if measured > 0 else math.inf
