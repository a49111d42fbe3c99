"""Greedy one-to-one matching, for all images and thresholds at once.

A group is the estimates and true instances of one object in one image. Estimates choose in turn, and
those whose turn it is in their own group all choose together.
"""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Pairs:
    """Estimates and true instances that might match, by row number."""

    estimate: np.ndarray
    instance: np.ndarray

    @classmethod
    def within_groups(cls, estimate_group: np.ndarray, instance_group: np.ndarray) -> "Pairs":
        """Every pair that shares a group. A negative group takes no part."""
        order = np.argsort(instance_group, kind="stable")
        first = np.searchsorted(instance_group[order], estimate_group)
        counts = (np.searchsorted(instance_group[order], estimate_group, "right") - first) * (estimate_group >= 0)
        positions = np.arange(counts.sum()) + np.repeat(first - (np.cumsum(counts) - counts), counts)
        return cls(np.repeat(np.arange(len(counts)), counts), order[positions])

    def __len__(self) -> int:
        return len(self.estimate)

    def take(self, rows: np.ndarray) -> "Pairs":
        return Pairs(self.estimate[rows], self.instance[rows])


def places(group: np.ndarray, merit: np.ndarray) -> np.ndarray:
    """Each row's place in its group, from 0, by falling merit. Ties keep their order, and NaN comes last."""
    order = np.lexsort((-merit, group))
    place = np.empty(len(group), np.int64)
    place[order] = np.arange(len(group)) - np.searchsorted(group[order], group[order])
    return place


def match(
    pairs: Pairs, turn: np.ndarray, errors: np.ndarray, thresholds: np.ndarray, allowed: np.ndarray | None = None
) -> np.ndarray:
    """(pairs, thresholds) booleans: at its `turn`, each estimate takes the free instance with the least error under it.

    `allowed`, of the same shape, rules out further pairs.
    """
    passing = errors[:, None] < thresholds
    if allowed is not None:
        passing &= allowed
    won = np.zeros_like(passing)
    rows = np.flatnonzero(passing.any(axis=1))
    if not len(rows):
        return won
    rows = rows[np.lexsort((pairs.instance[rows], errors[rows], pairs.estimate[rows], turn[pairs.estimate[rows]]))]
    free = np.ones((pairs.instance.max() + 1, len(thresholds)), bool)
    for choices in np.split(rows, np.flatnonzero(np.diff(turn[pairs.estimate[rows]])) + 1):
        instances, none = pairs.instance[choices], len(choices)
        starts = np.flatnonzero(np.diff(pairs.estimate[choices], prepend=-1))
        open_to = np.where(passing[choices] & free[instances], np.arange(none)[:, None], none)
        first = np.minimum.reduceat(open_to, starts)  # Each estimate's best choice at each threshold.
        chosen, threshold = first[first < none], np.nonzero(first < none)[1]
        won[choices[chosen], threshold] = True
        free[instances[chosen], threshold] = False
    return won
