"""Turns settled estimates into records."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pose_eval_ros.evaluation.metrics import Stage, measure, needs_object
from pose_eval_ros.evaluation.pose_pairs import PosePairs
from pose_eval_ros.evaluation.tracking.clocks import same_clock
from pose_eval_ros.evaluation.tracking.cohort import Cohort
from pose_eval_ros.evaluation.tracking.judge import check_limits, states_at_stamp
from pose_eval_ros.evaluation.tracking.matching import INVALID, NO_TRUTH, UNMATCHED, UNPLACED, Matches, match
from pose_eval_ros.evaluation.tracking.neighbours import Neighbours
from pose_eval_ros.evaluation.tracking.taking import taken_for
from pose_eval_ros.evaluation.tracking.track import Track
from pose_eval_ros.evaluation.tracking.unplaced import unplaced
from pose_eval_ros.evaluation.viewpoint import size_px, viewpoint
from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.frame_graph import Chain, carry, chains_at
from pose_eval_ros.geometry.moments import Moments
from pose_eval_ros.tables import Table, column, concatenate, take

_STATUS = np.full(5, "scored", object)
_STATUS[[UNMATCHED, NO_TRUTH, INVALID, UNPLACED]] = "unmatched", "no_truth", "invalid", "unplaced"


@dataclass(frozen=True)
class Scored:
    """A cohort's rows, scored. Rows that only say that the object was absent are still among them."""

    records: Table
    instance: np.ndarray  # The number of the instance that each is matched to or taken for, or -1.
    taken: np.ndarray  # (rows, instances): whether it replaces the pose that the robot holds.
    held: Table  # Each row as the `Judge` needs it.


def score(cohort: Cohort, neighbours: Neighbours) -> Scored:
    rows, groups, routes, context = cohort.rows, cohort.groups, cohort.routes, cohort.context
    sent = poses.normalise(rows["pose"])
    (estimate,) = carry([route.to_frame for route in routes], cohort.per_row, sent)
    truths = _truths([route.truths for route in routes], cohort.per_group)
    if context.config.align != "none" and cohort.instances:
        estimate = np.concatenate(cohort.each(_aligned, estimate, truths[groups.of_row, 0]))
    matches = match([track.matcher for track in cohort.tracks], rows, estimate, groups, truths)
    outcome = matches.outcome
    outcome[(outcome == INVALID) & poses.is_valid(sent)] = NO_TRUTH  # It could not be taken into its frame.
    failing, left_over = unplaced(cohort, (outcome == NO_TRUTH) & bool(cohort.instances), truths)
    outcome[failing] = UNPLACED

    records: Table = {
        **{name: rows[name] for name in ("stamp_ns", "arrival_ns", "score", "track_id") if name in rows},
        "status": _STATUS[np.minimum(outcome, 0)],
        "in_view": _in_view(cohort, truths, matches.instance),
        "estimate": estimate,
        "truth": _of_instance(cohort, truths, matches.instance),
        "frame_pose": chains_at([route.to_fixed for route in routes], cohort.per_row),
    }
    in_fixed = (
        poses.compose(records["frame_pose"], estimate)
        if routes[0].to_fixed is None or routes[0].to_fixed.steps
        else estimate
    )
    if context.timebase.has_latency:
        records["latency_s"] = _latency_s(rows)
    if cohort.instances:
        records |= _errors(cohort, estimate, records["truth"])
        records |= _surroundings(cohort, neighbours, records, matches)
        if context.timebase.has_latency:
            records |= _consumed_errors(cohort, records, in_fixed, matches.instance)
    if cohort.uses_depth:
        records |= _depth(cohort, records, outcome)

    max_latency_s = cohort.lanes.spread([track.target.tolerance.max_latency_s or np.inf for track in cohort.tracks])
    wrong, unknown = check_limits(records, cohort.limits)
    unknown |= np.isnan(column(records, "latency_s")) & (max_latency_s < np.inf)
    records["ok"], records["unchecked"] = (outcome >= 0) & ~wrong & ~unknown, (outcome >= 0) & ~wrong & unknown
    if not cohort.instances:
        records["suspect"] = np.concatenate([track.suspicion.judge(take(records, lane)) for track, lane in cohort])
        wrong = records["suspect"] != ""
    taken = taken_for(cohort, matches, records, truths, wrong | (outcome == UNPLACED))
    records["taken"] = np.logical_or.reduce(taken, axis=1)
    held = _held(cohort, records, in_fixed, left_over) | {"state": states_at_stamp(records, max_latency_s)}
    return Scored(records, _named_instance(matches, taken), taken, held)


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


def _of_instance(cohort: Cohort, truths: np.ndarray, instance: np.ndarray) -> np.ndarray:
    """Each row's true pose, from those of its group. It is NaN where `instance` is -1."""
    if not cohort.instances:
        return np.full((len(instance), 7), np.nan)
    truth = truths[cohort.groups.of_row, instance]
    truth[instance < 0] = np.nan
    return truth


def _named_instance(matches: Matches, taken: np.ndarray) -> np.ndarray:
    """An extra or unplaced pose has an instance only if the robot takes it for one."""
    extra = (matches.outcome == UNMATCHED) | (matches.outcome == UNPLACED)
    if not extra.any():
        return matches.instance
    return np.where(extra, np.where(taken.any(axis=1), taken.argmax(axis=1), -1), matches.instance)


def _nearest(cohort: Cohort, truth: np.ndarray, estimate: np.ndarray) -> np.ndarray:
    if cohort.tracks[0].target.symmetry.trivial:
        return truth
    return np.concatenate(cohort.each(lambda track, *own: track.target.symmetry.nearest(*own), truth, estimate))


def _in_view(cohort: Cohort, truths: np.ndarray, instance: np.ndarray) -> np.ndarray:
    """False where a row's instance is known to be out of view, or all are for a row that has none."""
    if not (cohort.instances and (camera := cohort.camera).has_view):
        return np.ones(len(instance), bool)
    (seen,) = carry([route.to_camera for route in cohort.routes], cohort.per_group, truths)
    in_view = (camera.sees(seen[..., :3]) | ~poses.is_valid(seen))[cohort.groups.of_row]
    return np.where(instance < 0, in_view.any(axis=1), in_view[np.arange(len(instance)), instance])


def _errors(cohort: Cohort, estimate: np.ndarray, truth: np.ndarray) -> Table:
    compared = estimate, truth, _nearest(cohort, truth, estimate)
    seen = carry([route.to_camera for route in cohort.routes], cohort.per_row, *compared)
    columns = _measure(cohort, "stamp", *compared) | _measure(cohort, "camera", *seen) | viewpoint(seen[1])
    if cohort.tracks[0].target.model and (camera := cohort.camera.info):
        sizes_px = cohort.each(lambda track, own: size_px(track.target.model, camera, own), seen[1])
        columns["size_px"] = np.concatenate(sizes_px)
    return columns


def _measure(cohort: Cohort, stage: Stage, *compared: np.ndarray) -> Table:
    """A stage's metrics, from the estimates, the truth and the nearest symmetric truth."""
    estimate, truth, nearest = compared
    camera = cohort.camera.info
    columns = measure(PosePairs(estimate, truth, nearest, None, camera), stage, per_object=False)
    if needs_object(stage, cohort.tracks[0].target, camera):
        pairs = (PosePairs(estimate[own], truth[own], nearest[own], track.target, camera) for track, own in cohort)
        columns |= concatenate([measure(each, stage, per_object=True) for each in pairs])
    return columns


def _latency_s(rows: Table) -> np.ndarray:
    delay_ns = rows["arrival_ns"] - rows["stamp_ns"]
    return np.where(same_clock(delay_ns) & ~rows.get("untimed", np.False_), delay_ns / 1e9, np.nan)


def _surroundings(cohort: Cohort, neighbours: Neighbours, records: Table, matches: Matches) -> Table:
    firsts = [neighbours.first_slot(track.estimator, track.target.name) for track in cohort.tracks]
    asked = {name: records[name] for name in ("stamp_ns", "estimate", "truth")}
    asked |= {"asked_ns": cohort.asked_ns, "slot": cohort.lanes.spread(firsts) + np.maximum(matches.instance, 0)}
    frame = cohort.routes[0].frame
    return neighbours.clutter(frame, asked) | neighbours.sits_on(frame, asked, records["translation_m"])


def _consumed_errors(cohort: Cohort, records: Table, in_fixed: np.ndarray, instance: np.ndarray) -> Table:
    """The errors against the truth at each estimate's arrival."""
    moments = cohort.per_group._replace(stamp_ns=cohort.group_asked_ns)
    truth = _of_instance(cohort, _truths([route.fixed_truths for route in cohort.routes], moments), instance)
    truth[np.isnan(records["latency_s"] + records["translation_m"])] = np.nan
    return _measure(cohort, "arrival", in_fixed, truth, _nearest(cohort, truth, in_fixed))


def _held(cohort: Cohort, records: Table, in_fixed: np.ndarray, left_over: np.ndarray) -> Table:
    judge, T_fixed_frame = cohort.tracks[0].judge, records["frame_pose"]
    held = {"held_ns": cohort.context.timebase.held(records["stamp_ns"], records["arrival_ns"]), "pose": in_fixed}
    # With no truth at its stamp, nothing tells which of several instances a pose is of.
    if (blind := ~poses.is_valid(records["truth"]) if cohort.instances > 1 else left_over).any():
        held["pose"] = np.where(blind[:, None], np.nan, in_fixed)
    if judge.needs_stamp_truth:
        held |= {"truth": poses.compose(T_fixed_frame, records["truth"]), "adds_m": column(records, "adds_m")}
    if judge.needs_camera:
        T_camera_frame = chains_at([route.to_camera for route in cohort.routes], cohort.per_row)
        held["camera"] = poses.compose(T_fixed_frame, poses.invert(T_camera_frame))
    return held


def _depth(cohort: Cohort, records: Table, outcome: np.ndarray) -> Table:
    camera, moments = cohort.camera, cohort.per_row
    # An invalid pose is often that of a hidden object, so its visibility matters most.
    wanted = (outcome != INVALID) | (poses.is_valid(records["truth"]) & ~cohort.rows["absent"])
    rows = {"stamp_ns": moments.stamp_ns, "arrival_ns": cohort.asked_ns, "wanted": wanted}
    ways = [route.to_depth_camera for route in cohort.routes]
    estimate, truth = carry(ways, moments, records["estimate"], records["truth"])
    targets = [track.target for track, count in zip(cohort.tracks, cohort.lanes.counts) for _ in range(count)]
    columns = camera.depth.columns(targets, camera.depth_info, rows, estimate, truth)
    camera.depth_notes.update(columns["depth_note"][rows["wanted"]].tolist())
    return columns
