"""A quick, rough test of which estimates match a ground-truth instance. It is for finding mistakes, not for scoring."""

from dataclasses import dataclass

import numpy as np

from pose_eval_ros.evaluation.bop.matching import Pairs
from pose_eval_ros.geometry.symmetry import Symmetry
from pose_eval_ros.tables import Table, length, take

_MIN_TRACE = 1 + 2 * np.cos(np.radians(20))
_MIN_SHARE = 0.1  # The fraction of instances that a correction must find to count as the explanation.
_SIGMAS = 4


@dataclass(frozen=True)
class TruthSample:
    """Ground-truth instances, with the columns `scene`, `image`, `object`, `pose` (N, 4, 4) and `diameter_m`."""

    instances: Table
    symmetries: list[Symmetry]
    symmetry: np.ndarray  # For each instance, an index into `symmetries`.

    def __len__(self) -> int:
        return length(self.instances)

    def at_most(self, count: int) -> "TruthSample":
        """A repeatable random subset of up to `count`. A fixed stride could pick the same object in every image."""
        rows = np.sort(np.random.default_rng(0).permutation(len(self))[:count])
        return TruthSample(take(self.instances, rows), self.symmetries, self.symmetry[rows])

    def pairs(self, estimates: Table, ids: tuple[str, ...] = ("scene", "image", "object")) -> Pairs:
        """Pairs every estimate with every instance that has the same values in the `ids` columns."""
        numbers: dict[tuple[int, ...], int] = {}
        true = [numbers.setdefault(key, len(numbers)) for key in zip(*(self.instances[name].tolist() for name in ids))]
        estimated = [numbers.get(key, -1) for key in zip(*(estimates[name].tolist() for name in ids))]
        return Pairs.within_groups(np.array(estimated, np.int64), np.array(true, np.int64))

    def agreeing(self, T_est: np.ndarray, pairs: Pairs, diameters: float = 0.5) -> Pairs:
        """Keeps the pairs that are within `diameters` object diameters, and within 20° allowing for symmetry."""
        T_true = self.instances["pose"]
        distances_m = np.linalg.norm(T_est[pairs.estimate, :3, 3] - T_true[pairs.instance, :3, 3], axis=1)
        near = pairs.take(distances_m < diameters * self.instances["diameter_m"][pairs.instance])
        relative = (T_true[near.instance, :3, :3].swapaxes(1, 2) @ T_est[near.estimate, :3, :3]).reshape(-1, 9)
        aligned, kinds = np.ones(len(near), bool), self.symmetry[near.instance]
        for kind in set(kinds.tolist()):
            if not (symmetry := self.symmetries[kind]).spherical:
                rotations = symmetry.transform_rows.reshape(3, 4, -1)[:, :3].reshape(9, -1)
                aligned[kinds == kind] = (relative[kinds == kind] @ rotations).max(axis=1) > _MIN_TRACE
        return near.take(aligned)

    def found(self, T_est: np.ndarray, pairs: Pairs, diameters: float = 0.5) -> int:
        """Counts the instances that have an agreeing estimate."""
        return len(set(self.agreeing(T_est, pairs, diameters).instance.tolist()))


def is_significant_gain(before: int, after: int, possible: int) -> bool:
    """Whether a correction that raises the instances found from `before` to `after`, of `possible`, is beyond chance.

    It must at least double them. That excludes a weak estimator, which no correction helps, and one that only sometimes
    flips an object.
    """
    if after < 2 * before or after < _MIN_SHARE * possible:
        return False
    return after - before > _SIGMAS * np.sqrt(after + before) or after - before >= max(4, 0.75 * possible)
