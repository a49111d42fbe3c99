"""Finds the rotations that map a model's surface onto itself, to within a Hausdorff distance.

Every symmetry keeps the surface's centroid. A finite group of rotations is made by one main axis and at most one
half turn, at an angle to it that its order fixes. The main axis is a principal axis, unless the shape's inertia
is about equal in all directions; only then is every direction searched.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares

from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.model import ObjectModel
from pose_eval_ros.geometry.surface_distance import Surface
from pose_eval_ros.geometry.symmetry import Axis, Symmetry

TIGHT = 0.01  # Of the diameter. It admits a cylinder of 16 facets, and few scans.
_HIGHEST_ORDER = 360
_CLEARLY = 1.5  # The factor by which one fit counts as better than another.
_GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))
# From the main axis to the nearest half turn, in the groups of the icosahedron, the cube and the tetrahedron.
_PLATONIC_DEG = {3: (20.9051574479, 35.2643896828, 54.7356103172), 4: (45.0,), 5: (31.7174744115,)}


@dataclass(frozen=True)
class FoundAxis:
    direction: np.ndarray
    order: int | str
    hausdorff_m: float  # The largest over its turns.


def find_symmetries(model: ObjectModel) -> Symmetry:
    """The tight symmetries of the shape, as `symmetry: auto` takes them. Colour and texture play no part."""
    return Symmetry.about(SymmetrySearch(model, TIGHT * model.diameter_m).generators())


def bop_tolerance_m(model: ObjectModel) -> float:
    """The loose tolerance with which BOP's models were annotated."""
    return max(0.015, 0.1 * model.diameter_m)


class SymmetrySearch:
    def __init__(self, model: ObjectModel, tolerance_m: float) -> None:
        self._surface, self._tolerance_m, self._size_m = Surface(model), tolerance_m, model.diameter_m
        random = np.random.default_rng(0)
        samples, self.centre, spread = _sample(self._surface.triangles, random)
        self._few = samples[:200]
        self._all = random.permutation(np.concatenate([samples, random.permutation(model.points)[:50_000]]))
        self._moments, principal = np.linalg.eigh(spread)
        self._seeds = [*np.eye(3)[::-1], *principal.T]

    def generators(self) -> list[Axis]:
        """Up to two axes that make the largest group found, for `Symmetry.about`."""
        best: list[Axis] = []
        size, distance_m, exact_m = 1.0, 0.0, 1e-6 * self._size_m
        for direction in self._main_directions():
            for axes in self._groups_about(direction):
                symmetry = Symmetry.about(axes)
                if _size(symmetry) > size:
                    limit_m = self._tolerance_m
                elif _size(symmetry) == size and distance_m > exact_m:
                    limit_m = distance_m / _CLEARLY  # Coordinate axes come first, and give way only to a better fit.
                else:
                    continue
                if (found_m := self._surface.farthest(self._all, _elements(symmetry), exact_m, limit_m)) < limit_m:
                    best, size, distance_m = axes, _size(symmetry), found_m
            if size == np.inf:
                break
        return best

    def describe(self, symmetry: Symmetry) -> list[FoundAxis]:
        """Every axis of a group, the highest order first."""
        found = [(axis, "continuous", self._any_turns(axis)) for axis in symmetry.axes]
        turns = poses.to_rotation_vector(poses.from_matrix(symmetry.discrete[1:]))
        directions, unlisted = turns / poses.norm(turns)[:, None], np.ones(len(turns), bool)
        listed: list[tuple[np.ndarray, int | str, np.ndarray]] = []
        while unlisted.any():
            direction = directions[unlisted][0]
            shared = np.abs(directions @ direction) > 1 - 1e-7
            listed.append((_upright(direction), int(shared.sum()) + 1, symmetry.discrete[1:][shared]))
            unlisted &= ~shared
        return [
            FoundAxis(direction, order, self._surface.farthest(self._all, transforms))
            for direction, order, transforms in [*found, *sorted(listed, key=lambda axis: -len(axis[2]))]
        ]

    def _main_directions(self) -> Iterator[np.ndarray]:
        tried: list[np.ndarray] = []
        for direction in [*self._seeds, *self._searched_directions()]:
            if all(poses.norm(np.cross(direction, other)) > 1e-6 for other in tried):
                tried.append(direction)
                yield _upright(direction)

    def _searched_directions(self) -> Iterator[np.ndarray]:
        if self._moments[0] < 0.8 * self._moments[2]:
            return
        height = (np.arange(600) + 0.5) / 600
        grid = _on_cone(np.eye(3)[2], np.arccos(height), _GOLDEN_ANGLE * np.arange(600))
        for order in (2, 3, 5, 7):
            misfit = self._misfit(grid * 2 * np.pi / order, self._few[:48]).mean(axis=1)
            for start in grid[np.argsort(misfit)[:3]]:
                yield self._refined(start, order)

    def _refined(self, start: np.ndarray, order: int) -> np.ndarray:
        def direction(step: np.ndarray) -> np.ndarray:
            moved = start + step @ _across(start)
            return moved / poses.norm(moved)

        fit = least_squares(
            lambda step: self._misfit(direction(step)[None] * 2 * np.pi / order, self._few)[0], [0, 0], max_nfev=40
        )
        return direction(fit.x)

    def _groups_about(self, main: np.ndarray) -> Iterator[list[Axis]]:
        """Candidates, which the caller checks. The larger come first, since a failed check is quick."""
        if self._holds(self._any_turns(main), self._tolerance_m):
            turning, across = (main, "continuous", self.centre), _upright(_across(main)[0])
            yield from ([turning, (across, order, self.centre)] for order in ("continuous", 2))
            yield [turning]
            return
        order = self._order_about(main)
        turns: list[Axis] = [(main, order, self.centre)] if order > 1 else []
        for angle in np.radians([*_PLATONIC_DEG.get(order, ()), 90]):
            for half_turn in self._half_turns(main, order, angle):
                yield [*turns, (_upright(half_turn), 2, self.centre)]
        yield turns

    def _order_about(self, main: np.ndarray) -> int:
        # A shape that only just fails to be round passes for some order by luck. True facets fit clearly better.
        tolerance_m = self._tolerance_m
        round_m = self._surface.farthest(self._all, self._any_turns(main), tolerance_m, _CLEARLY * tolerance_m)
        limit_m = min(tolerance_m, round_m / _CLEARLY)
        # One wide turn of a few points rules out most orders at once.
        orders = np.arange(_HIGHEST_ORDER, 1, -1)
        wide = 2 * np.pi * np.ceil(orders * _GOLDEN_ANGLE / (2 * np.pi)) / orders
        likely = self._misfit(wide[:, None] * main, self._few[:4]).max(axis=1) * self._size_m < limit_m
        for order in orders[likely].tolist():
            if self._holds(self._turns(main, 2 * np.pi * np.arange(1, order) / order), limit_m):
                return order
        return 1

    def _half_turns(self, main: np.ndarray, order: int, angle: float) -> Iterator[np.ndarray]:
        """Likely axes at that angle from the main one: the seeds that lie there, then the best of a sweep."""
        first, second = _across(main)
        for seed in self._seeds:
            if abs(abs(seed @ main) - np.cos(angle)) < 0.02:
                yield _on_cone(main, angle, np.arctan2(seed @ second, seed @ first))

        def misfit(azimuths: np.ndarray) -> np.ndarray:
            return self._misfit(np.pi * _on_cone(main, angle, azimuths), self._few)

        sweep = np.linspace(0, 2 * np.pi / order, 72, endpoint=False)
        start = sweep[misfit(sweep).mean(axis=1).argmin()]
        yield _on_cone(
            main, angle, start + least_squares(lambda step: misfit(start + step)[0], [0.0], max_nfev=30).x[0]
        )

    def _misfit(self, rotation_vectors: np.ndarray, points: np.ndarray) -> np.ndarray:
        turned = poses.rotate(poses.from_rotation_vector(rotation_vectors)[:, None], points - self.centre)
        return self._surface.distances(turned + self.centre) / self._size_m

    def _turns(self, direction: np.ndarray, angles: np.ndarray) -> np.ndarray:
        turns = poses.to_matrix(poses.from_rotation_vector(angles[:, None] * direction))
        turns[:, :3, 3] = self.centre - turns[:, :3, :3] @ self.centre
        return turns

    def _any_turns(self, direction: np.ndarray) -> np.ndarray:
        """Turns spread over the circle with no common step, so that no gear passes for a cylinder."""
        angles = _GOLDEN_ANGLE * np.arange(1, 18)
        return self._turns(direction, np.concatenate([angles, -angles]))

    def _holds(self, transforms: np.ndarray, limit_m: float) -> bool:
        """Whether they keep the surface. The distance is taken one way, so their inverses must be among them."""
        return self._surface.farthest(self._all, transforms, 0.999 * limit_m, limit_m) < limit_m


def _sample(triangles: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Points spread evenly over the surface, and its exact centroid and covariance."""
    areas = poses.norm(np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]))
    weights = areas / areas.sum() if areas.any() else np.full(len(areas), 1 / len(areas))
    centre = weights @ triangles.mean(axis=1)
    corners = triangles - centre
    corners = np.concatenate([corners, corners.sum(axis=1, keepdims=True)], axis=1)
    spread = (corners * weights[:, None, None]).reshape(-1, 3).T @ corners.reshape(-1, 3) / 12
    chosen = triangles[random.choice(len(weights), 10_000, p=weights)]
    return (random.dirichlet([1, 1, 1], len(chosen))[..., None] * chosen).sum(axis=1), centre, spread


def _size(symmetry: Symmetry) -> float:
    return np.inf if symmetry.spherical else len(symmetry.discrete) * (1000 if len(symmetry.axes) else 1)


def _elements(symmetry: Symmetry) -> np.ndarray:
    """All of a finite group. Of a continuous one, a sample."""
    return symmetry.transforms()[:: 13 if len(symmetry.axes) else 1]


def _across(direction: np.ndarray) -> np.ndarray:
    """Two unit vectors square to it and to each other, along coordinate axes where that can be."""
    first = np.eye(3)[np.abs(direction).argmin()]
    first = first - (first @ direction) * direction
    return np.array([first, np.cross(direction, first)]) / poses.norm(first)


def _on_cone(axis: np.ndarray, angle: np.ndarray | float, azimuth: np.ndarray | float) -> np.ndarray:
    around = np.stack([np.cos(azimuth), np.sin(azimuth)], axis=-1) @ _across(axis)
    return np.cos(angle)[..., None] * axis + np.sin(angle)[..., None] * around


def _upright(direction: np.ndarray) -> np.ndarray:
    return direction * np.sign(direction[np.abs(direction).round(6).argmax()])
