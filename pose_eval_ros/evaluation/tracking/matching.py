"""Matches the estimates of one stamp to an object's true instances, one to one."""

from dataclasses import dataclass

import numpy as np

from pose_eval_ros.evaluation.target import Target
from pose_eval_ros.evaluation.tracking import measures
from pose_eval_ros.geometry import poses
from pose_eval_ros.tables import Table, text

GATHER_NS = 10_000_000  # Messages of one stamp that arrive this close together are matched together.
LONGEST_GROUP_NS = 1_000_000_000

# What an estimate gets in place of an instance's number.
UNMATCHED, NO_TRUTH, INVALID = -1, -2, -3


@dataclass(frozen=True)
class Groups:
    """Runs of rows that share a stamp and a frame, and came together."""

    starts: np.ndarray
    ends: np.ndarray
    of_row: np.ndarray

    @classmethod
    def of(cls, rows: Table) -> "Groups":
        stamp_ns, arrival_ns, frame = rows["stamp_ns"], rows["arrival_ns"], rows["frame"]
        begins = np.ones(len(stamp_ns) + 1, bool)
        if len(stamp_ns) > 1:
            begins[1:-1] = (
                (stamp_ns[1:] != stamp_ns[:-1])
                | (frame[1:] != frame[:-1])
                | (np.diff(arrival_ns) > GATHER_NS)
                | (np.diff(arrival_ns // LONGEST_GROUP_NS) > 0)
            )
        bounds = begins.nonzero()[0]
        return cls(bounds[:-1], bounds[1:], begins[:-1].cumsum() - 1)


class Matcher:
    """By least total translation, keeping the last pairs of track id and instance while they stay in tolerance."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._reach_m = target.size_m if len(target.instances) > 1 else np.inf
        self._stamp_ns: int | None = None
        self._taken: set[int] = set()  # The instances that earlier messages of that stamp used up.
        self._track_ids: dict[int, str] = {}  # The last one matched to each instance.

    def match(self, rows: Table, estimate: np.ndarray, groups: Groups, truths: np.ndarray) -> np.ndarray:
        """Each row's instance number, or why it has none. `truths` is (groups, instances, 7)."""
        valid = poses.is_valid(estimate)
        matches = np.where(valid, NO_TRUTH, INVALID)
        if not self._target.instances:
            return matches
        stamps = rows["stamp_ns"][groups.starts]
        track_ids = rows["track_id"] if "track_id" in rows else text("", len(valid))
        # The usual case, a stamp's one estimate of the one instance, is settled for many stamps at once.
        alone = (groups.ends - groups.starts == 1) & (len(self._target.instances) == 1)
        alone[1:] &= stamps[1:] != stamps[:-1]
        alone[0] &= stamps[0] != self._stamp_ns
        done = 0
        for group in [*(~alone).nonzero()[0].tolist(), len(stamps)]:
            if group > done:
                singles = groups.starts[done:group]
                paired = singles[valid[singles] & poses.is_valid(truths[done:group, 0])]
                matches[paired] = 0
                self._track_ids.update((0, track_id) for track_id in track_ids[paired[-1:]])
                self._stamp_ns, self._taken = int(stamps[group - 1]), {0} if matches[singles[-1]] == 0 else set()
            if group < len(stamps):
                members = groups.starts[group] + valid[groups.starts[group] : groups.ends[group]].nonzero()[0]
                ids = track_ids[members].tolist()
                matches[members] = self._match_group(int(stamps[group]), estimate[members], ids, truths[group])
            done = group + 1
        return matches

    def _match_group(self, stamp_ns: int, estimates: np.ndarray, ids: list[str], truths: np.ndarray) -> np.ndarray:
        if stamp_ns != self._stamp_ns:
            self._stamp_ns, self._taken = stamp_ns, set()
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
        errors = measures.object_errors(estimate, truth, target.symmetry.nearest(truth, estimate), target)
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
