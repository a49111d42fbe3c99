"""Matches the estimates of one stamp to an object's true instances, one to one."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pose_eval_ros.evaluation.metrics import measure
from pose_eval_ros.evaluation.pose_pairs import PosePairs
from pose_eval_ros.evaluation.target import Target
from pose_eval_ros.evaluation.tracking.judge import check_limits
from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.edge import ALWAYS
from pose_eval_ros.geometry.moments import Lanes
from pose_eval_ros.tables import Table, column, text

GATHER_NS = 10_000_000  # Messages of one stamp that arrive this close together are matched together.
LONGEST_GROUP_NS = 1_000_000_000

# What an estimate gets in place of an instance's number.
UNMATCHED, NO_TRUTH, INVALID, UNPLACED = -1, -2, -3, -4


class Matches(NamedTuple):
    """What became of each row."""

    outcome: np.ndarray  # The number of the instance that it was matched to, or why it has none.
    instance: np.ndarray  # The same, the nearest for an unmatched pose, the likeliest for an invalid one, or else -1.
    outranked: np.ndarray  # Poses with higher scores leave it no instance.


@dataclass(frozen=True)
class Groups:
    """Runs of one track's rows that share a stamp and came together."""

    starts: np.ndarray
    ends: np.ndarray
    of_row: np.ndarray
    lanes: Lanes  # Each track's groups.

    @classmethod
    def of(cls, rows: Table, lanes: Lanes) -> "Groups":
        stamp_ns, arrival_ns = rows["stamp_ns"], rows["arrival_ns"]
        begins = np.ones(len(stamp_ns) + 1, bool)
        if len(stamp_ns) > len(lanes.counts):
            second = arrival_ns // LONGEST_GROUP_NS
            apart = (arrival_ns[1:] - arrival_ns[:-1] > GATHER_NS) | (second[1:] > second[:-1])
            begins[1:-1] = (stamp_ns[1:] != stamp_ns[:-1]) | apart
            begins[[lane.start for lane in lanes.slices]] = True
        bounds = begins.nonzero()[0]
        if len(bounds) < len(begins):
            lanes = Lanes([int(np.count_nonzero(begins[lane])) for lane in lanes.slices])
        return cls(bounds[:-1], bounds[1:], begins[:-1].cumsum() - 1, lanes)


def match(
    matchers: Sequence["Matcher"], rows: Table, estimate: np.ndarray, groups: Groups, truths: np.ndarray
) -> Matches:
    """Each lane has its matcher. `truths` is (groups, instances, 7)."""
    valid, starts, count = poses.is_valid(estimate), groups.starts, truths.shape[1]
    outcome = np.where(valid, NO_TRUTH, INVALID)
    matches = Matches(outcome, np.full(len(valid), 0 if count == 1 else -1), np.zeros(len(valid), bool))
    if not count:
        return matches
    # The usual case, a stamp's one estimate of the one instance, is settled for all such groups at once.
    alone = (groups.ends - starts == 1) & (count == 1)
    paired = starts[alone & valid[starts] & poses.is_valid(truths[:, 0])]
    outcome[paired] = 0
    if alone.all() and "track_id" not in rows:
        return matches
    track_ids = rows["track_id"] if "track_id" in rows else text("", len(valid))
    others, scores = (~alone).nonzero()[0].tolist(), column(rows, "score")
    for matcher, lane in zip(matchers, groups.lanes.slices):
        done = lane.start
        for group in [*others[bisect_left(others, lane.start) : bisect_left(others, lane.stop)], lane.stop]:
            if group > done:
                last = paired.searchsorted(starts[group - 1], "right") - 1
                if last >= 0 and paired[last] >= starts[done]:
                    matcher.note_match(0, track_ids[paired[last]])
            if group < lane.stop:
                own = slice(starts[group], groups.ends[group])
                group_rows = estimate[own], track_ids[own].tolist(), scores[own], rows["absent"][own]
                found = matcher.match_group(int(rows["stamp_ns"][own.start]), *group_rows, truths[group])
                for whole, part in zip(matches, found):
                    whole[own] = part
            done = group + 1
    return matches


def outranked(scores: np.ndarray, places: int) -> np.ndarray:
    """Whether at least `places` poses have a higher score than each. A null score is outranked by none."""
    known = scores[~np.isnan(scores)]
    return scores < np.sort(known)[-places] if len(known) > places else np.zeros(len(scores), bool)


class Matcher:
    """By least total translation, keeping the last pairs of track id and instance while they stay in tolerance.

    Of more poses than instances, only the best-scored are matched, since those are what a robot would take.
    """

    def __init__(self, target: Target) -> None:
        self._target = target
        self._reach_m = target.size_m if len(target.instances) > 1 else np.inf
        self._stamp_ns = ALWAYS  # Of the last group.
        self._used: set[int] = set()  # The instances that earlier messages of that stamp used up.
        self._track_ids: dict[int, str] = {}  # The last one matched to each instance, in the order of those matches.

    def note_match(self, instance: int, track_id: str) -> None:
        self._track_ids = {
            other: "" if id == track_id else id for other, id in self._track_ids.items() if other != instance
        }
        self._track_ids[instance] = track_id

    def match_group(
        self,
        stamp_ns: int,
        estimates: np.ndarray,
        ids: list[str],
        scores: np.ndarray,
        absent: np.ndarray,
        truths: np.ndarray,
    ) -> Matches:
        """Matches the rows of one stamp. Once every instance has a pose of it, a later message replaces them."""
        if stamp_ns != self._stamp_ns or len(self._used) == len(truths):
            self._stamp_ns, self._used = stamp_ns, set()
        valid, unknown = poses.is_valid(estimates), ~poses.is_valid(truths)
        beaten = outranked(np.where(valid, scores, np.nan), len(truths) - len(self._used))
        distance = poses.norm(estimates[:, None, :3] - truths[None, :, :3])
        distance[np.isnan(distance)] = np.inf
        nearest = distance.argmin(axis=1)
        distance[:, list(self._used)] = distance[beaten] = distance[distance > self._reach_m] = np.inf
        outcome = _assign(distance)
        if kept := self._pairs_to_keep(outcome, estimates, ids, truths, distance):
            kept_rows, kept_instances = list(kept.values()), list(kept)
            distance[kept_rows] = distance[:, kept_instances] = np.inf
            outcome = _assign(distance)
            outcome[kept_rows] = kept_instances
        for instance, track_id in zip(outcome.tolist(), ids):
            if instance >= 0:
                self._used.add(instance)
                self.note_match(instance, track_id)
        if (outcome >= 0).all():
            return Matches(outcome, outcome, beaten)
        outcome[~valid] = INVALID
        # Each instance whose truth is unknown can explain one estimate that is left over.
        left = (outcome == UNMATCHED) & (unknown.all() | ~beaten)
        outcome[left.nonzero()[0][: None if unknown.all() else unknown.sum()]] = NO_TRUTH
        instances = np.where(outcome == UNMATCHED, nearest, outcome.clip(0 if len(truths) == 1 else -1))
        if len(truths) > 1:
            self._place_invalid(instances, (~valid & ~absent).nonzero()[0].tolist(), ids, len(truths))
        return Matches(outcome, instances, beaten)

    def _place_invalid(self, instances: np.ndarray, rows: list[int], ids: list[str], count: int) -> None:
        """An invalid pose is of an instance that got none: the one with its track id, or else the one last matched."""
        left = [each for each in dict.fromkeys([*reversed(self._track_ids), *range(count)]) if each not in self._used]
        for row in rows[: len(left)]:
            instances[row] = next(
                (each for each in left if ids[row] and self._track_ids.get(each) == ids[row]), left[0]
            )
            left.remove(instances[row])

    def _pairs_to_keep(
        self, nearest: np.ndarray, estimates: np.ndarray, ids: list[str], truths: np.ndarray, distance: np.ndarray
    ) -> dict[int, int]:
        """The row that stays with each instance. Empty where the nearest pairs are the last pairs anyway."""
        unused = {track_id: row for row, track_id in enumerate(ids) if track_id and np.isfinite(distance[row]).any()}
        last = {
            instance: unused.pop(track_id)
            for instance, track_id in sorted(self._track_ids.items())
            if track_id in unused
        }
        if all(nearest[row] == instance for instance, row in last.items()):
            return {}
        rows, instances, target = list(last.values()), list(last), self._target
        estimate, truth = estimates[rows], truths[instances]
        errors = measure(PosePairs(estimate, truth, target.symmetry.nearest(truth, estimate), target), "stamp")
        close = ~check_limits(errors, target.tolerance.limits())[0] & np.isfinite(distance[rows, instances])
        return {instance: row for instance, row, stays in zip(instances, rows, close) if stays}


def _assign(distance: np.ndarray) -> np.ndarray:
    """As many finite pairs as can be had, at the least total distance: each row's column, or UNMATCHED."""
    possible = np.isfinite(distance)
    if not possible.any():
        return np.full(len(distance), UNMATCHED)
    matches = np.where(possible.any(axis=1), distance.argmin(axis=1), UNMATCHED)
    if np.bincount(matches[matches >= 0]).max() > 1:  # Two rows want the same instance.
        from scipy.optimize import linear_sum_assignment

        rows, columns = linear_sum_assignment(np.where(possible, distance, 2 * distance[possible].sum() + 1))
        matches[:] = UNMATCHED
        matches[rows] = np.where(possible[rows, columns], columns, UNMATCHED)
    return matches
