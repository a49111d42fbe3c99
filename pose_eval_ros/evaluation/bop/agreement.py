"""A quick, rough test of which estimates lie on a true instance. It is for finding mistakes, and is no score."""

from dataclasses import dataclass

import numpy as np

from pose_eval_ros.evaluation.bop.matching import Pairs
from pose_eval_ros.geometry.symmetry import Symmetry
from pose_eval_ros.tables import Table, length, take

_MIN_TRACE = 1 + 2 * np.cos(np.radians(20))
_LEAST_SHARE = 0.1  # Of the instances, for a correction to count as the explanation.
_SIGMAS = 4


@dataclass(frozen=True)
class TruthSample:
    """True instances, with columns `scene`, `image`, `object`, `pose` (N, 4, 4) and `diameter_m`."""

    instances: Table
    symmetries: list[Symmetry]
    symmetry: np.ndarray  # For each instance, an index into `symmetries`.

    def __len__(self) -> int:
        return length(self.instances)

    def at_most(self, count: int) -> "TruthSample":
        """Always the same ones. Even steps could fall in time with the objects of an image."""
        rows = np.sort(np.random.default_rng(0).permutation(len(self))[:count])
        return TruthSample(take(self.instances, rows), self.symmetries, self.symmetry[rows])

    def pairs(self, estimates: Table, ids: tuple[str, ...] = ("scene", "image", "object")) -> Pairs:
        """Every estimate with every instance that has the same `ids`."""
        numbers: dict[tuple[int, ...], int] = {}
        true = [numbers.setdefault(key, len(numbers)) for key in zip(*(self.instances[name].tolist() for name in ids))]
        estimated = [numbers.get(key, -1) for key in zip(*(estimates[name].tolist() for name in ids))]
        return Pairs.within_groups(np.array(estimated, np.int64), np.array(true, np.int64))

    def agreeing(self, T_est: np.ndarray, pairs: Pairs, diameters: float = 0.5) -> Pairs:
        """The pairs that are within that many diameters, and within 20° under the object's symmetry."""
        T_true = self.instances["pose"]
        apart = np.linalg.norm(T_est[pairs.estimate, :3, 3] - T_true[pairs.instance, :3, 3], axis=1)
        near = pairs.take(apart < diameters * self.instances["diameter_m"][pairs.instance])
        turns = (T_true[near.instance, :3, :3].swapaxes(1, 2) @ T_est[near.estimate, :3, :3]).reshape(-1, 9)
        aligned, kinds = np.ones(len(near), bool), self.symmetry[near.instance]
        for kind in set(kinds.tolist()):
            if not (symmetry := self.symmetries[kind]).spherical:
                rotations = symmetry.transform_rows.reshape(3, 4, -1)[:, :3].reshape(9, -1)
                aligned[kinds == kind] = (turns[kinds == kind] @ rotations).max(axis=1) > _MIN_TRACE
        return near.take(aligned)

    def found(self, T_est: np.ndarray, pairs: Pairs, diameters: float = 0.5) -> int:
        """How many instances have an estimate that agrees."""
        return len(set(self.agreeing(T_est, pairs, diameters).instance.tolist()))


def explains(before: int, after: int, possible: int) -> bool:
    """Whether a correction that finds `after` of `possible` instances, in place of `before`, is beyond chance.

    It must at least double them. That leaves out a weak estimator, which no correction helps, and one that
    sometimes flips an object.
    """
    if after < 2 * before or after < _LEAST_SHARE * possible:
        return False
    return after - before > _SIGMAS * np.sqrt(after + before) or after - before >= max(4, 0.75 * possible)
