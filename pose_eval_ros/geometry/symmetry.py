"""The rigid motions that leave an object looking the same. Each acts on the model, before its pose."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from pose_eval_ros.errors import InputError
from pose_eval_ros.geometry import poses

CONTINUOUS_STEPS = 315  # BOP's: from one step to the next, no point moves over 1% of the diameter.
_LARGEST_GROUP = 720  # A 360-fold axis with a flip.
_SAME_TURN = 5e-3  # Radians. Forgives axes that were typed with a few digits.
_SAME_POINT_M = 5e-4
_PAIRS_AT_ONCE = 1 << 18

Axis = tuple[Any, int | str, Any]  # "x", "y", "z" or a vector; an order or "continuous"; a point on it, in metres.


@dataclass(frozen=True, eq=False)
class Symmetry:
    """Each discrete transform, followed by any turn about one continuous axis. `Symmetry()` is no symmetry."""

    discrete: np.ndarray = field(default_factory=lambda: np.eye(4)[None])  # (K, 4, 4), the identity first.
    axes: np.ndarray = field(default_factory=lambda: np.empty((0, 3)))  # The continuous ones, as unit vectors.
    through_m: np.ndarray = field(default_factory=lambda: np.empty((0, 3)))  # A point on each.
    spherical: bool = False  # Every turn about `through_m[0]`, as for a ball.

    @classmethod
    def about(cls, axes: Iterable[Axis]) -> "Symmetry":
        """Everything that turns about these axes can combine to: half turns about x and y give the one about z."""
        listed = [(_direction(axis), order, through) for axis, order, through in axes if order != 1]
        if not listed:
            return cls()
        if any(order != "continuous" and order not in range(2, _LARGEST_GROUP // 2 + 1) for _, order, _ in listed):
            raise InputError('A symmetry\'s order is a whole number from 1 to 360, or "continuous". Correct it.')
        directions = np.array([direction for direction, _, _ in listed])
        centre = _meeting_point(directions, np.array([through for _, _, through in listed], float))
        free = [direction for direction, order, _ in listed if order == "continuous"]
        if not free:
            turns = _closure([_turns(direction, int(order), centre) for direction, order, _ in listed])
            return cls(poses.to_matrix(turns))
        crossing = [(axis, order) for axis, order, _ in listed if poses.norm(np.cross(axis, free[0])) > _SAME_TURN]
        if any(order != 2 or abs(axis @ free[0]) > _SAME_TURN for axis, order in crossing):
            return cls(axes=np.eye(3), through_m=np.tile(centre, (3, 1)), spherical=True)
        flips = _turns(crossing[0][0], 2, centre) if crossing else poses.IDENTITY[None]
        return cls(poses.to_matrix(flips), free[0][None], centre[None])

    @classmethod
    def from_bop(cls, entry: Mapping[str, Any]) -> "Symmetry":
        """From an object's entry in models_info.json, which is in millimetres. It is taken as listed."""
        try:
            listed = np.array(entry.get("symmetries_discrete", []), float).reshape(-1, 4, 4)
            continuous = entry.get("symmetries_continuous", [])
            axes = np.array([_direction(item["axis"]) for item in continuous]).reshape(-1, 3)
            through_m = np.array([item["offset"] for item in continuous], float).reshape(len(axes), 3) / 1000
            if not (np.isfinite(listed).all() and np.isfinite(through_m).all()):
                raise ValueError("a number is not finite")
            if (np.abs(np.linalg.svd(listed[:, :3, :3])[1] - 1) > 0.05).any() or listed[:, 3, :3].round(3).any():
                raise ValueError("a matrix is no rigid motion")
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"A symmetry in models_info.json cannot be read ({error}). A discrete one is 16 numbers by rows, "
                "and a continuous one has an axis and an offset of 3 numbers each."
            ) from error
        listed[:, :3, 3] /= 1000
        return cls(np.concatenate([np.eye(4)[None], listed]), axes, through_m)

    def to_bop(self) -> dict[str, Any]:
        """The symmetry keys of an entry in models_info.json."""
        listed = self.discrete[1:].copy()
        listed[:, :3, 3] *= 1000
        entry = {
            "symmetries_discrete": (listed.reshape(-1, 16).round(9) + 0.0).tolist(),
            "symmetries_continuous": [
                {"axis": (axis.round(9) + 0.0).tolist(), "offset": ((through * 1000).round(9) + 0.0).tolist()}
                for axis, through in zip(self.axes, self.through_m)
            ],
        }
        return {key: value for key, value in entry.items() if value}

    @property
    def trivial(self) -> bool:
        return len(self.discrete) == 1 and not len(self.axes)

    def transforms(self) -> np.ndarray:
        """(S, 4, 4), the identity first, with each continuous axis cut into 315 steps."""
        if not len(self.axes):
            return self.discrete
        turns = [_turns(axis, CONTINUOUS_STEPS, through) for axis, through in zip(self.axes, self.through_m)]
        return (poses.to_matrix(np.concatenate(turns))[None] @ self.discrete[:, None]).reshape(-1, 4, 4)

    @cached_property
    def transform_rows(self) -> np.ndarray:
        """`transforms()` as the kernels read it: (12, S), one row for each entry of the 3×4 matrix."""
        return np.ascontiguousarray(self.transforms()[:, :3].reshape(-1, 12).T)

    def nearest(self, T_truth: np.ndarray, T_estimate: np.ndarray) -> np.ndarray:
        """The (N, 7) poses equivalent to the truth that are nearest to the estimates in rotation, found exactly."""
        if self.trivial:
            return T_truth
        relative = poses.between(T_truth, T_estimate)
        turns, step = relative.reshape(-1, 7)[:, 3:], max(1, _PAIRS_AT_ONCE // len(self._families[0]))
        parts = [self._nearest_to(turns[start : start + step]) for start in range(0, max(len(turns), 1), step)]
        return poses.compose(T_truth, np.concatenate(parts).reshape(relative.shape))

    def _nearest_to(self, quaternions: np.ndarray) -> np.ndarray:
        if self.spherical:
            return _about_point(quaternions, self.through_m[0])
        # The quaternions of one family fill a plane, so the nearest is the projection onto it.
        starts, axes, through_m, planes = self._families
        products = quaternions[:, None, None] * planes
        shares = (products[..., 0] + products[..., 1]) + (products[..., 2] + products[..., 3])
        sizes = shares[..., 0] * shares[..., 0] + shares[..., 1] * shares[..., 1]
        best = sizes.argmax(axis=1)
        if not len(self.axes):
            return starts[best]
        cosine, sine = shares[np.arange(len(best)), best].T
        size = np.sqrt(cosine * cosine + sine * sine)
        tied = size == 0  # Every turn is as near as any other.
        turn = np.column_stack([axes[best] * sine[:, None], cosine + tied]) / (size + tied)[:, None]
        return poses.compose(_about_point(turn, through_m[best]), starts[best])

    @cached_property
    def _families(self) -> tuple[np.ndarray, ...]:
        """For each pair of a discrete transform and an axis: both, and the two quaternions that span its turns."""
        axes, through_m = (self.axes, self.through_m) if len(self.axes) else np.zeros((2, 1, 3))
        starts = np.repeat(poses.from_matrix(self.discrete), len(axes), axis=0)
        axes, through_m = (np.tile(values, (len(self.discrete), 1)) for values in (axes, through_m))
        half_turned = poses.compose(np.pad(axes, ((0, 0), (3, 1))), starts)
        return starts, axes, through_m, np.stack([starts[:, 3:], half_turned[:, 3:]], axis=1)


def _direction(axis: str | Sequence[float]) -> np.ndarray:
    named = dict(zip("xyz", np.eye(3)))
    vector = named.get(axis, np.zeros(3)) if isinstance(axis, str) else np.array(axis, float)
    if vector.shape != (3,) or not 0 < poses.norm(vector) < np.inf:
        raise InputError(f"The symmetry axis {axis!r} has no direction. Give x, y, z or a non-zero vector.")
    return vector / poses.norm(vector)


def _about_point(quaternions: np.ndarray, point: np.ndarray) -> np.ndarray:
    turns = np.concatenate([np.zeros((len(quaternions), 3)), quaternions], axis=1)
    turns[:, :3] = point - poses.rotate(turns, point)
    return turns


def _turns(direction: np.ndarray, order: int, point: np.ndarray) -> np.ndarray:
    angles = 2 * np.pi * np.arange(order) / order
    return _about_point(poses.from_rotation_vector(angles[:, None] * direction)[:, 3:], point)


def _meeting_point(directions: np.ndarray, points: np.ndarray) -> np.ndarray:
    across = np.eye(3) - directions[:, :, None] * directions[:, None]
    offsets = across @ (points - points[0])[..., None]
    shift = np.linalg.lstsq(across.reshape(-1, 3), offsets.ravel(), rcond=_SAME_TURN)[0]
    if poses.norm(across @ shift - offsets[..., 0]).max() > _SAME_POINT_M:
        raise InputError("The symmetry axes do not meet in one point, as those of any object do. Check through_m.")
    return points[0] + shift


def _closure(cycles: list[np.ndarray]) -> np.ndarray:
    group = newest = cycles[0]
    steps = np.array([cycle[1:2] for cycle in cycles])
    while len(newest):
        products = poses.compose(steps, newest).reshape(-1, 7)
        same = np.abs(products[:, 3:] @ np.concatenate([group, products])[:, 3:].T) > np.cos(_SAME_TURN / 2)
        newest = products[same.argmax(axis=1) == len(group) + np.arange(len(products))]  # The first of their kind.
        group = np.concatenate([group, newest])
        if len(group) > _LARGEST_GROUP:
            raise InputError(
                "Turns about these symmetry axes combine to endlessly many poses, so no object has them all. "
                "Check each axis and order; `pose-eval symmetries MESH` finds them."
            )
    return group
