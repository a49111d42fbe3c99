"""Turns settled estimates into records."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pose_eval_ros.evaluation.tracking import measures
from pose_eval_ros.evaluation.tracking.clocks import same_clock
from pose_eval_ros.evaluation.tracking.cohort import Cohort
from pose_eval_ros.evaluation.tracking.matching import INVALID, NO_TRUTH, UNMATCHED, match
from pose_eval_ros.evaluation.tracking.neighbours import Neighbours
from pose_eval_ros.evaluation.tracking.track import Track
from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.frame_graph import Chain, carry, chains_at
from pose_eval_ros.geometry.moments import Moments
from pose_eval_ros.tables import Table, concatenate, take

Compared = tuple[np.ndarray, np.ndarray, np.ndarray]  # Estimates, truths, and the equivalent truths nearest to them.

_STATUS = np.full(4, "scored", object)
_STATUS[[UNMATCHED, NO_TRUTH, INVALID]] = "unmatched", "no_truth", "invalid"


@dataclass(frozen=True)
class Scored:
    """A cohort's rows, scored. Rows that only say that the object was absent are still among them."""

    records: Table
    absent: np.ndarray
    matches: np.ndarray  # Each row's instance number, or why it has none.
    known: np.ndarray  # (rows, instances): whether the truth is known.
    in_view: np.ndarray  # (rows, instances): false only where the instance is known to be out of view.
    at_arrival: Compared | None  # In the fixed frame, where there is a truth and a latency.


def score(cohort: Cohort, neighbours: Neighbours) -> Scored:
    rows, groups, routes = cohort.rows, cohort.groups, cohort.routes
    sent = poses.normalise(rows["pose"])
    (estimate,) = carry([route.to_frame for route in routes], cohort.per_row, sent)
    truths = _truths([route.truths for route in routes], cohort.per_group)
    if cohort.context.config.align != "none" and cohort.instances:
        estimate = np.concatenate(cohort.each(_aligned, estimate, truths[groups.of_row, 0]))
    matches = match([track.matcher for track in cohort.tracks], rows, estimate, groups, truths)
    matches[(matches == INVALID) & poses.is_valid(sent)] = NO_TRUTH  # It could not be taken into its frame.
    in_view = _in_view(cohort, truths)[groups.of_row]

    records: Table = {
        **{name: rows[name] for name in ("stamp_ns", "arrival_ns", "score", "track_id") if name in rows},
        "status": _STATUS[np.minimum(matches, 0)],
        "in_view": in_view.any(axis=1) if cohort.instances else np.ones(len(matches), bool),
        "estimate": estimate,
        "truth": _matched(cohort, truths, matches),
        "frame_pose": chains_at([route.to_fixed for route in routes], cohort.per_row),
    }
    if cohort.instances:
        records |= _errors(cohort, estimate, records["truth"])
        records |= neighbours.describe(cohort, records, matches)
    if cohort.context.timebase.has_latency:
        records["latency_s"] = _latency_s(rows)
    if at_arrival := _at_arrival(cohort, records, matches):
        held, _, nearest = at_arrival
        records["consumed_translation_m"], records["consumed_rotation_deg"] = measures.distance_and_turn(held, nearest)
    if cohort.uses_depth:
        records |= _depth(cohort, records, matches)
    records["ok"] = (matches >= 0) & measures.within(records, cohort.limits)
    if not cohort.instances:
        records["suspect"] = np.concatenate([track.suspicion.judge(take(records, lane)) for track, lane in cohort])
    return Scored(records, rows["absent"], matches, poses.is_valid(truths)[groups.of_row], in_view, at_arrival)


def _truths(chains: Sequence[tuple[Chain | None, ...]], moments: Moments) -> np.ndarray:
    """(moments, instances, 7), from each member's chain to each of its instances."""
    truths = np.empty((len(moments.stamp_ns), len(chains[0]), 7))
    for instance, alike in enumerate(zip(*chains)):
        truths[:, instance] = chains_at(alike, moments)
    return truths


def _aligned(track: Track, estimate: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """With `align: origin`, the first estimate that has a truth fixes the alignment from there on."""
    first = 0
    if track.alignment is None:
        paired = poses.is_valid(estimate) & poses.is_valid(truth)
        if not paired.any():
            return estimate
        first = int(paired.argmax())
        track.alignment = poses.compose(truth[first], poses.invert(estimate[first]))
    return np.concatenate([estimate[:first], poses.compose(track.alignment, estimate[first:])])


def _matched(cohort: Cohort, truths: np.ndarray, matches: np.ndarray) -> np.ndarray:
    """Each row's true pose. An invalid estimate of an object's only instance still has one."""
    if not cohort.instances:
        return np.full((len(matches), 7), np.nan)
    truth = truths[cohort.groups.of_row, np.maximum(matches, 0)]
    truth[matches == UNMATCHED if cohort.instances == 1 else matches < 0] = np.nan
    return truth


def _nearest(cohort: Cohort, truth: np.ndarray, estimate: np.ndarray) -> np.ndarray:
    if cohort.tracks[0].target.symmetry.trivial:
        return truth
    return np.concatenate(cohort.each(lambda track, *own: track.target.symmetry.nearest(*own), truth, estimate))


def _in_view(cohort: Cohort, truths: np.ndarray) -> np.ndarray:
    if not (camera := cohort.context.camera):
        return np.ones(truths.shape[:2], bool)
    (seen,) = carry([route.to_camera for route in cohort.routes], cohort.per_group, truths)
    return camera.sees(seen[..., :3]) | ~poses.is_valid(seen)


def _errors(cohort: Cohort, estimate: np.ndarray, truth: np.ndarray) -> Table:
    compared = estimate, truth, _nearest(cohort, truth, estimate)
    seen = carry([route.to_camera for route in cohort.routes], cohort.per_row, *compared)
    columns = measures.pose_errors(*compared) | measures.view_errors(*seen)
    target, camera = cohort.tracks[0].target, cohort.context.camera
    if target.model or target.task:
        columns |= concatenate(cohort.each(lambda track, *own: measures.target_errors(track.target, *own), *compared))
    if target.model and camera:
        columns |= concatenate(
            cohort.each(lambda track, *own: measures.pixel_errors(track.target, camera, *own), *seen)
        )
    return columns


def _latency_s(rows: Table) -> np.ndarray:
    delay_ns = rows["arrival_ns"] - rows["stamp_ns"]
    return np.where(same_clock(delay_ns) & ~rows.get("untimed", np.False_), delay_ns / 1e9, np.nan)


def _at_arrival(cohort: Cohort, records: Table, matches: np.ndarray) -> Compared | None:
    if not (cohort.instances and "latency_s" in records):
        return None
    moments = cohort.per_group._replace(stamp_ns=cohort.group_asked_ns)
    truth = _matched(cohort, _truths([route.fixed_truths for route in cohort.routes], moments), matches)
    truth[np.isnan(records["latency_s"]) | (matches < 0)] = np.nan
    held = poses.compose(records["frame_pose"], records["estimate"])
    return held, truth, _nearest(cohort, truth, held)


def _depth(cohort: Cohort, records: Table, matches: np.ndarray) -> Table:
    context, moments = cohort.context, cohort.per_row
    camera = context.depth_camera or context.camera
    rows = {"stamp_ns": moments.stamp_ns, "arrival_ns": cohort.asked_ns, "wanted": matches != INVALID}
    ways = [route.to_depth_camera for route in cohort.routes]
    estimate, truth = carry(ways, moments, records["estimate"], records["truth"])
    targets = [track.target for track, count in zip(cohort.tracks, cohort.lanes.counts) for _ in range(count)]
    columns = context.depth.columns(targets, camera, rows, estimate, truth)
    context.depth_notes.update(columns["depth_note"][rows["wanted"]].tolist())
    return columns
