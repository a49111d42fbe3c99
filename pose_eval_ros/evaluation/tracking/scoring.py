"""Turns one track's settled estimates into records."""

from dataclasses import dataclass

import numpy as np

from pose_eval_ros.evaluation.target import Target
from pose_eval_ros.evaluation.tracking import measures
from pose_eval_ros.evaluation.tracking.clocks import same_clock
from pose_eval_ros.evaluation.tracking.context import Context
from pose_eval_ros.evaluation.tracking.matching import INVALID, NO_TRUTH, UNMATCHED, Groups, Matcher
from pose_eval_ros.evaluation.tracking.neighbours import Neighbours
from pose_eval_ros.evaluation.tracking.route import Route
from pose_eval_ros.evaluation.tracking.suspicion import Suspicion
from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.frame_graph import Chain
from pose_eval_ros.tables import Table, text

_STATUS = np.full(4, "scored", object)
_STATUS[[UNMATCHED, NO_TRUTH, INVALID]] = "unmatched", "no_truth", "invalid"


@dataclass(frozen=True)
class Scored:
    """Rows of one frame, scored. Rows that only say that the object was absent are still among them."""

    records: Table
    groups: Groups
    matches: np.ndarray  # Each row's instance number, or why it has none.
    known: np.ndarray  # (groups, instances): whether the truth is known.
    in_view: np.ndarray  # (groups, instances): false only where the instance is known to be out of view.


@dataclass(frozen=True)
class _Moments:
    """When each row's truth is wanted, and by when it must have come."""

    stamp_ns: np.ndarray
    asked_ns: np.ndarray
    wait_ns: int

    def at(self, chain: Chain | None) -> np.ndarray:
        if chain is None:
            return np.full((len(self.stamp_ns), 7), np.nan)
        return chain.at(self.stamp_ns, self.asked_ns, self.wait_ns)

    def of_each(self, chains: tuple[Chain | None, ...]) -> np.ndarray:
        """(N, len(chains), 7)."""
        result = np.empty((len(self.stamp_ns), len(chains), 7))
        for index, chain in enumerate(chains):
            result[:, index] = self.at(chain)
        return result

    def carry(self, chain: Chain | None, *arrays: np.ndarray) -> list[np.ndarray]:
        """Arrays of poses, (N, 7) or (N, K, 7), taken along a chain."""
        if chain is not None and not chain.links:
            return list(arrays)
        way = self.at(chain)
        return [poses.compose(way if array.ndim == 2 else way[:, None], array) for array in arrays]


class Scorer:
    def __init__(self, context: Context, target: Target) -> None:
        self.alignment: np.ndarray | None = None  # Takes the estimates into the truth's frame.
        self._context, self._target = context, target
        self._limits = target.tolerance.limits()
        self._matcher = Matcher(target)
        self._neighbours = Neighbours(context, target)
        self._suspicion = None if target.instances else Suspicion(target)
        self._names = np.array([*target.instances, "", "", ""], object)
        if len(target.instances) < 2:
            self._names[[NO_TRUTH, INVALID]] = target.instances[0] if target.instances else target.name
        self.uses_depth = bool(target.model and context.config.camera.depth)

    def score(self, rows: Table, route: Route) -> Scored:
        context, target, count = self._context, self._target, len(rows["stamp_ns"])
        groups = Groups.of(rows)
        first_arrival_ns = rows["arrival_ns"][groups.starts]
        per_group = _Moments(rows["stamp_ns"][groups.starts], first_arrival_ns, context.wait_ns)
        per_row = _Moments(rows["stamp_ns"], first_arrival_ns[groups.of_row], context.wait_ns)

        sent = poses.normalise(rows["pose"])
        (estimate,) = per_row.carry(route.to_frame, sent)
        truths = per_group.of_each(route.truths)
        estimate = self._aligned(estimate, truths, groups)
        matches = self._matcher.match(rows, estimate, groups, truths)
        matches[(matches == INVALID) & poses.is_valid(sent)] = NO_TRUTH  # It could not be taken into its frame.
        truth = self._own(truths, groups, matches)
        nearest = target.symmetry.nearest(truth, estimate) if not target.symmetry.trivial else truth
        in_view = self._in_view(truths, per_group, route)

        records: Table = {
            "instance": self._names[matches],
            "stamp_ns": rows["stamp_ns"],
            "arrival_ns": rows["arrival_ns"],
            "status": _STATUS[np.minimum(matches, 0)],
            "in_view": in_view[groups.of_row].max(axis=1) if target.instances else np.ones(count, bool),
            "frame": text(route.frame, count),
            "estimate": estimate,
            "truth": truth,
            "frame_pose": per_row.at(route.to_fixed),
            **{name: rows[name] for name in ("score", "track_id") if name in rows},
        }
        if target.instances:
            records |= measures.object_errors(estimate, truth, nearest, target)
            seen, seen_truth, seen_nearest = per_row.carry(route.to_camera, estimate, truth, nearest)
            records |= measures.camera_errors(seen, seen_truth, seen_nearest, target, context.camera)
            records |= self._neighbours.describe(records, route, per_row.asked_ns)
        if context.timebase.has_latency:
            records |= self._lateness(rows, records, route, groups, matches)
        if self.uses_depth:
            records |= self._depth(records, route, per_row, matches)
        records["ok"] = (matches >= 0) & measures.within(records, self._limits)
        if self._suspicion:
            records["suspect"] = self._suspicion.judge(records)
        return Scored(records, groups, matches, poses.is_valid(truths), in_view)

    def _aligned(self, estimate: np.ndarray, truths: np.ndarray, groups: Groups) -> np.ndarray:
        if self._context.config.align == "origin" and self.alignment is None and self._target.instances:
            truth = truths[groups.of_row, 0]
            paired = poses.is_valid(estimate) & poses.is_valid(truth)
            if paired.any():
                first = paired.argmax()
                self.alignment = poses.compose(truth[first], poses.invert(estimate[first]))
                return np.concatenate([estimate[:first], poses.compose(self.alignment, estimate[first:])])
        return estimate if self.alignment is None else poses.compose(self.alignment, estimate)

    @staticmethod
    def _own(truths: np.ndarray, groups: Groups, matches: np.ndarray) -> np.ndarray:
        """Each row's true pose. An invalid estimate of an object's only instance still has one."""
        if not truths.shape[1]:
            return np.full((len(matches), 7), np.nan)
        truth = truths[groups.of_row, np.maximum(matches, 0)]
        truth[matches == UNMATCHED if truths.shape[1] == 1 else matches < 0] = np.nan
        return truth

    def _in_view(self, truths: np.ndarray, moments: _Moments, route: Route) -> np.ndarray:
        if not (camera := self._context.camera):
            return np.ones(truths.shape[:2], bool)
        (seen,) = moments.carry(route.to_camera, truths)
        return camera.sees(seen[..., :3]) | ~poses.is_valid(seen)

    def _lateness(self, rows: Table, records: Table, route: Route, groups: Groups, matches: np.ndarray) -> Table:
        """Latency, and the errors against the truth at arrival, taken in the fixed frame."""
        delay_ns = rows["arrival_ns"] - rows["stamp_ns"]
        timed = same_clock(delay_ns) & ~rows.get("untimed", np.False_)
        columns = {"latency_s": np.where(timed, delay_ns / 1e9, np.nan)}
        if self._target.instances:
            arrival_ns = rows["arrival_ns"][groups.starts]
            truths = _Moments(arrival_ns, arrival_ns, self._context.wait_ns).of_each(route.fixed_truths)
            truth = self._own(truths, groups, matches)
            truth[~timed | (matches < 0)] = np.nan
            held = poses.compose(records["frame_pose"], records["estimate"])
            nearest = truth if self._target.symmetry.trivial else self._target.symmetry.nearest(truth, held)
            missed = measures.distance_and_turn(held, nearest)
            columns["consumed_translation_m"], columns["consumed_rotation_deg"] = missed
        return columns

    def _depth(self, records: Table, route: Route, moments: _Moments, matches: np.ndarray) -> Table:
        context = self._context
        rows = {"stamp_ns": moments.stamp_ns, "arrival_ns": moments.asked_ns, "wanted": matches != INVALID}
        estimate, truth = moments.carry(route.to_depth_camera, records["estimate"], records["truth"])
        columns = context.depth.score(self._target, context.depth_camera or context.camera, rows, estimate, truth)
        context.depth_notes.update(columns["depth_note"][rows["wanted"]].tolist())
        return columns
