"""Matches the estimates of one stamp to an object's true instances, one to one."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pose_eval_ros.evaluation.target import Target
from pose_eval_ros.evaluation.tracking import measures
from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.edge import ALWAYS
from pose_eval_ros.geometry.moments import Lanes
from pose_eval_ros.tables import Table, text

GATHER_NS = 10_000_000  # Messages of one stamp that arrive this close together are matched together.
LONGEST_GROUP_NS = 1_000_000_000

# What an estimate gets in place of an instance's number.
UNMATCHED, NO_TRUTH, INVALID = -1, -2, -3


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
) -> np.ndarray:
    """Each row's instance number, or why it has none. Each lane has its matcher. `truths` is (groups, instances, 7)."""
    valid, starts = poses.is_valid(estimate), groups.starts
    matches = np.where(valid, NO_TRUTH, INVALID)
    if not truths.shape[1]:
        return matches
    track_ids = rows["track_id"] if "track_id" in rows else text("", len(valid))
    stamps = rows["stamp_ns"][starts]
    stamps_before = stamps.take(np.arange(-1, len(stamps) - 1))
    for matcher, lane in zip(matchers, groups.lanes.slices):
        stamps_before[lane.start] = matcher.stamp_ns
    # The usual case, a stamp's one estimate of the one instance, is settled for all such groups at once.
    alone = (groups.ends - starts == 1) & (stamps != stamps_before) & (truths.shape[1] == 1)
    paired = starts[alone & valid[starts] & poses.is_valid(truths[:, 0])]
    matches[paired] = 0
    others = (~alone).nonzero()[0].tolist()
    for matcher, lane in zip(matchers, groups.lanes.slices):
        done = lane.start
        for group in [*others[bisect_left(others, lane.start) : bisect_left(others, lane.stop)], lane.stop]:
            if group > done:
                last = paired.searchsorted(starts[group - 1], "right") - 1
                track_id = track_ids[paired[last]] if last >= 0 and paired[last] >= starts[done] else None
                matcher.note_alone(int(stamps[group - 1]), matches[starts[group - 1]] == 0, track_id)
            if group < lane.stop:
                members = starts[group] + valid[starts[group] : groups.ends[group]].nonzero()[0]
                ids = track_ids[members].tolist()
                matches[members] = matcher.match_group(int(stamps[group]), estimate[members], ids, truths[group])
            done = group + 1
    return matches


class Matcher:
    """By least total translation, keeping the last pairs of track id and instance while they stay in tolerance."""

    def __init__(self, target: Target) -> None:
        self.stamp_ns = ALWAYS  # Of the last group.
        self._target = target
        self._reach_m = target.size_m if len(target.instances) > 1 else np.inf
        self._taken: set[int] = set()  # The instances that earlier messages of that stamp used up.
        self._track_ids: dict[int, str] = {}  # The last one matched to each instance.

    def note_alone(self, stamp_ns: int, matched: bool, track_id: str | None) -> None:
        """Catches up on groups of the usual case: the last one's stamp and outcome, and the last id matched in them."""
        self.stamp_ns, self._taken = stamp_ns, {0} if matched else set()
        if track_id is not None:
            self._track_ids[0] = track_id

    def match_group(self, stamp_ns: int, estimates: np.ndarray, ids: list[str], truths: np.ndarray) -> np.ndarray:
        if stamp_ns != self.stamp_ns:
            self.stamp_ns, self._taken = stamp_ns, set()
        distance = poses.norm(estimates[:, None, :3] - truths[None, :, :3])
        distance[:, list(self._taken)] = np.nan
        distance[~(distance <= self._reach_m)] = np.inf
        matches = _assign(distance)
        if kept := self._pairs_to_keep(matches, estimates, ids, truths, distance):
            kept_rows, kept_instances = list(kept.values()), list(kept)
            distance[kept_rows] = distance[:, kept_instances] = np.inf
            matches = _assign(distance)
            matches[kept_rows] = kept_instances
        for instance, track_id in zip(matches.tolist(), ids):
            if instance >= 0:
                self._taken.add(instance)
                self._track_ids = {other: id for other, id in self._track_ids.items() if id != track_id}
                self._track_ids[instance] = track_id
        # Each instance whose truth is unknown can explain one estimate that is left over.
        unknown = ~poses.is_valid(truths)
        matches[(matches == UNMATCHED).nonzero()[0][: None if unknown.all() else unknown.sum()]] = NO_TRUTH
        return matches

    def _pairs_to_keep(
        self, nearest: np.ndarray, estimates: np.ndarray, ids: list[str], truths: np.ndarray, distance: np.ndarray
    ) -> dict[int, int]:
        """The row that stays with each instance. Empty where the nearest pairs are the last pairs anyway."""
        unused = {track_id: row for row, track_id in enumerate(ids) if track_id}
        last = {
            instance: unused.pop(track_id)
            for instance, track_id in sorted(self._track_ids.items())
            if track_id in unused
        }
        if all(nearest[row] == instance for instance, row in last.items()):
            return {}
        rows, instances, target = list(last.values()), list(last), self._target
        estimate, truth = estimates[rows], truths[instances]
        compared = estimate, truth, target.symmetry.nearest(truth, estimate)
        errors = measures.pose_errors(*compared) | measures.target_errors(target, *compared)
        close = measures.within(errors, target.tolerance.limits())
        close &= np.isfinite(distance[rows, instances])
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
