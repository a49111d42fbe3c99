"""Greedy one-to-one matching, for all images and thresholds at once.

A group is the estimates and ground-truth instances of one object in one image. Within a group, estimates are matched in
order of priority. The n-th estimates of all groups are matched in one vectorised step.
"""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Pairs:
    """Candidate pairs of an estimate and a ground-truth instance, as row indices."""

    estimate: np.ndarray
    instance: np.ndarray

    @classmethod
    def within_groups(cls, estimate_group: np.ndarray, instance_group: np.ndarray) -> "Pairs":
        """Makes all pairs with the same group number. Rows with a negative group are left out."""
        order = np.argsort(instance_group, kind="stable")
        first = np.searchsorted(instance_group[order], estimate_group)
        counts = (np.searchsorted(instance_group[order], estimate_group, "right") - first) * (estimate_group >= 0)
        positions = np.arange(counts.sum()) + np.repeat(first - (np.cumsum(counts) - counts), counts)
        return cls(np.repeat(np.arange(len(counts)), counts), order[positions])

    def __len__(self) -> int:
        return len(self.estimate)

    def take(self, rows: np.ndarray) -> "Pairs":
        return Pairs(self.estimate[rows], self.instance[rows])


def rank_in_group(group: np.ndarray, score: np.ndarray) -> np.ndarray:
    """Each row's rank within its group, from 0, by decreasing `score`. Ties keep their order, and NaN comes last."""
    order = np.lexsort((-score, group))
    place = np.empty(len(group), np.int64)
    place[order] = np.arange(len(group)) - np.searchsorted(group[order], group[order])
    return place


def match(
    pairs: Pairs, priority: np.ndarray, errors: np.ndarray, thresholds: np.ndarray, allowed: np.ndarray | None = None
) -> np.ndarray:
    """Returns a (pairs, thresholds) mask of the matches.

    In order of `priority`, lowest first, each estimate takes the unmatched instance with the smallest error below the
    threshold. `allowed`, also (pairs, thresholds), excludes further pairs.
    """
    passing = errors[:, None] < thresholds
    if allowed is not None:
        passing &= allowed
    is_match = np.zeros_like(passing)
    rows = np.flatnonzero(passing.any(axis=1))
    if not len(rows):
        return is_match
    rows = rows[np.lexsort((pairs.instance[rows], errors[rows], pairs.estimate[rows], priority[pairs.estimate[rows]]))]
    free = np.ones((pairs.instance.max() + 1, len(thresholds)), bool)
    for choices in np.split(rows, np.flatnonzero(np.diff(priority[pairs.estimate[rows]])) + 1):
        instances, none = pairs.instance[choices], len(choices)
        starts = np.flatnonzero(np.diff(pairs.estimate[choices], prepend=-1))
        candidates = np.where(passing[choices] & free[instances], np.arange(none)[:, None], none)
        first = np.minimum.reduceat(candidates, starts)  # Each estimate's best choice at each threshold.
        chosen, threshold = first[first < none], np.nonzero(first < none)[1]
        is_match[choices[chosen], threshold] = True
        free[instances[chosen], threshold] = False
    return is_match
