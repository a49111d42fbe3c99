"""Matches the estimates of one stamp to an object's true instances, one to one."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pose_eval_ros.evaluation.metrics import measure
from pose_eval_ros.evaluation.pose_pairs import PosePairs
from pose_eval_ros.evaluation.target import Target
from pose_eval_ros.evaluation.tracking.judge import check_limits
from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.edge import ALWAYS
from pose_eval_ros.geometry.lookup_times import TrackSlices
from pose_eval_ros.tables import Table, column, text

SAME_OUTPUT_NS = 10_000_000  # Messages that arrive this close together are parts of one output.
LONGEST_GROUP_NS = 1_000_000_000

# The outcome of an estimate that has no instance: an extra pose, one whose ground truth is unknown, a pose that is not
# valid, and one whose frame or stamp cannot be placed in the run.
UNMATCHED, NO_TRUTH, INVALID, UNPLACED = -1, -2, -3, -4


@dataclass(frozen=True)
class StampGroups:
    """Splits a batch's rows into groups: consecutive rows of one track that share a stamp and arrived together."""

    starts: np.ndarray
    ends: np.ndarray
    of_row: np.ndarray  # Each row's group.
    track_slices: TrackSlices  # Each track's range of the groups.

    @classmethod
    def of(cls, rows: Table, track_slices: TrackSlices) -> "StampGroups":
        stamp_ns, arrival_ns = rows["stamp_ns"], rows["arrival_ns"]
        begins = np.ones(len(stamp_ns) + 1, bool)
        if len(stamp_ns) > len(track_slices.counts):
            second = arrival_ns // LONGEST_GROUP_NS
            apart = (arrival_ns[1:] - arrival_ns[:-1] > SAME_OUTPUT_NS) | (second[1:] > second[:-1])
            begins[1:-1] = (stamp_ns[1:] != stamp_ns[:-1]) | apart
            begins[[own.start for own in track_slices.slices]] = True
        bounds = begins.nonzero()[0]
        if len(bounds) < len(begins):
            track_slices = TrackSlices([int(np.count_nonzero(begins[own])) for own in track_slices.slices])
        return cls(bounds[:-1], bounds[1:], begins[:-1].cumsum() - 1, track_slices)


class MatchingProblem:
    """A batch's estimates and true poses, and their matches so far.

    The usual group, one estimate of an object with one instance, is matched here for all tracks at once. Each track's
    `Matcher` fills in the rest.
    """

    def __init__(self, rows: Table, estimate: np.ndarray, groups: StampGroups, truths: np.ndarray) -> None:
        """`truths` is (groups, instances, 7)."""
        self.rows, self.estimate, self.groups, self.truths = rows, estimate, groups, truths
        valid, starts, count = poses.is_valid(estimate), groups.starts, truths.shape[1]
        self.outcome = np.where(valid, NO_TRUTH, INVALID)  # The index of each row's instance, or why it has none.
        # What to compare with: the match, the nearest to an extra pose, the likeliest for an invalid one, or -1.
        self.instance = np.full(len(valid), 0 if count == 1 else -1)
        self.outranked = np.zeros(len(valid), bool)  # Poses with higher scores leave it no instance.
        self.is_solved = not count
        if count:
            simple = (groups.ends - starts == 1) & (count == 1)
            self.simple_matches = starts[simple & valid[starts] & poses.is_valid(truths[:, 0])]  # Rows.
            self.open_groups: list[int] = (~simple).nonzero()[0].tolist()
            self.outcome[self.simple_matches] = 0
            self.is_solved = not self.open_groups and "track_id" not in rows

    @cached_property
    def track_ids(self) -> np.ndarray:
        return self.rows["track_id"] if "track_id" in self.rows else text("", len(self.outcome))

    @cached_property
    def scores(self) -> np.ndarray:
        return column(self.rows, "score")


def outranked(scores: np.ndarray, places: int) -> np.ndarray:
    """Whether at least `places` poses have a higher score than each. A null score is outranked by none."""
    known = scores[~np.isnan(scores)]
    return scores < np.sort(known)[-places] if len(known) > places else np.zeros(len(scores), bool)


class Matcher:
    """Matches one track's estimates by least total distance. A track id keeps its instance while it is in tolerance.

    Of more poses than instances, only the best-scored are matched, since those are what a robot would take.
    """

    def __init__(self, target: Target) -> None:
        self._target = target
        self._reach_m = target.size_m if len(target.instances) > 1 else np.inf
        self._stamp_ns = ALWAYS  # Of the last group.
        self._used: set[int] = set()  # The instances that earlier messages of that stamp used up.
        self._track_ids: dict[int, str] = {}  # The last one matched to each instance, in the order of those matches.

    def solve(self, problem: MatchingProblem, own_groups: slice) -> None:
        """Matches this track's open groups, in order. Of the simple ones between them, it notes the last track id."""
        groups, simple, open_groups = problem.groups, problem.simple_matches, problem.open_groups
        first, last = bisect_left(open_groups, own_groups.start), bisect_left(open_groups, own_groups.stop)
        done = own_groups.start
        for group in [*open_groups[first:last], own_groups.stop]:
            if group > done:
                latest = simple.searchsorted(groups.starts[group - 1], "right") - 1
                if latest >= 0 and simple[latest] >= groups.starts[done]:
                    self._note_match(0, problem.track_ids[simple[latest]])
            if group < own_groups.stop:
                rows = slice(groups.starts[group], groups.ends[group])
                found = self._match_group(problem, rows, problem.truths[group])
                problem.outcome[rows], problem.instance[rows], problem.outranked[rows] = found
            done = group + 1

    def _note_match(self, instance: int, track_id: str) -> None:
        self._track_ids = {
            other: "" if id == track_id else id for other, id in self._track_ids.items() if other != instance
        }
        self._track_ids[instance] = track_id

    def _match_group(self, problem: MatchingProblem, rows: slice, truths: np.ndarray) -> tuple[np.ndarray, ...]:
        """The outcome, instance and `outranked` of one stamp's rows.

        Once every instance has a pose of that stamp, a later message with it replaces them.
        """
        stamp_ns, estimates = int(problem.rows["stamp_ns"][rows.start]), problem.estimate[rows]
        ids, scores, absent = problem.track_ids[rows].tolist(), problem.scores[rows], problem.rows["absent"][rows]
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
                self._note_match(instance, track_id)
        if (outcome >= 0).all():
            return outcome, outcome, beaten
        outcome[~valid] = INVALID
        # Each instance whose truth is unknown can explain one estimate that is left over.
        left = (outcome == UNMATCHED) & (unknown.all() | ~beaten)
        outcome[left.nonzero()[0][: None if unknown.all() else unknown.sum()]] = NO_TRUTH
        instances = np.where(outcome == UNMATCHED, nearest, outcome.clip(0 if len(truths) == 1 else -1))
        if len(truths) > 1:
            self._assign_invalid(instances, (~valid & ~absent).nonzero()[0].tolist(), ids, len(truths))
        return outcome, instances, beaten

    def _assign_invalid(self, instances: np.ndarray, rows: list[int], ids: list[str], count: int) -> None:
        """Gives each invalid pose an instance that got no pose: the one with its track id, or the one last matched."""
        left = [each for each in dict.fromkeys([*reversed(self._track_ids), *range(count)]) if each not in self._used]
        for row in rows[: len(left)]:
            instances[row] = next(
                (each for each in left if ids[row] and self._track_ids.get(each) == ids[row]), left[0]
            )
            left.remove(instances[row])

    def _pairs_to_keep(
        self, nearest: np.ndarray, estimates: np.ndarray, ids: list[str], truths: np.ndarray, distance: np.ndarray
    ) -> dict[int, int]:
        """By instance, the row whose track id keeps it. Empty if matching by distance gives those pairs anyway."""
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
        pairs, limits = (
            PosePairs(estimate, truth, target.symmetry.nearest(truth, estimate), target),
            target.tolerance.limits(),
        )
        close = ~check_limits(measure(pairs, "stamp", only=limits), limits)[0] & np.isfinite(distance[rows, instances])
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
