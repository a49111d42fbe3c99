"""Chooses which estimates the robot takes, and so holds until the next."""

import numpy as np

from pose_eval_ros.evaluation.tracking.association import Matches, PoseLookup
from pose_eval_ros.evaluation.tracking.batch import TrackBatch
from pose_eval_ros.evaluation.tracking.judge import StampJudgement
from pose_eval_ros.evaluation.tracking.matching import INVALID, NO_TRUTH, SAME_OUTPUT_NS, UNMATCHED, UNPLACED
from pose_eval_ros.evaluation.tracking.time.window import WHOLE
from pose_eval_ros.evaluation.tracking.track import ScoredEstimates
from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.chain import chains_at
from pose_eval_ros.tables import Table, column


def select_held_poses(
    batch: TrackBatch, lookup: PoseLookup, matches: Matches, records: Table, judgement: StampJudgement
) -> ScoredEstimates:
    """Completes the records, and prepares each pose for being judged later, while the robot holds it."""
    taken = _taken(batch, lookup, matches, records, judgement.wrong | (matches.outcome == UNPLACED))
    records |= {"ok": judgement.ok, "unchecked": judgement.unchecked, "taken": np.logical_or.reduce(taken, axis=1)}
    held = _held_columns(batch, lookup, matches, records) | {"state": judgement.state}
    return ScoredEstimates(batch.rows, records, held, _recorded_instance(matches, taken), taken, _recorded_rows(batch))


def _taken(batch: TrackBatch, lookup: PoseLookup, matches: Matches, records: Table, wrong: np.ndarray) -> np.ndarray:
    """(rows, instances): whether each row replaces the held pose of each instance.

    An empty message is silence, and so is an invalid pose of an object that is out of view. `wrong` marks the poses
    that fail against the instance that they were compared with. An object with no ground truth has one instance here.
    """
    groups, outcome = batch.groups, matches.outcome
    candidate = ~batch.rows["absent"] & ((outcome != INVALID) | records["in_view"]) & ~matches.outranked
    if batch.instance_count < 2:
        taken, contested = candidate[:, None].copy(), groups.ends - groups.starts > 1
    else:
        taken = outcome[:, None] == np.arange(batch.instance_count)
        contested = np.logical_or.reduceat(candidate & (outcome < 0), groups.starts)
    for group in contested.nonzero()[0].tolist():
        start, end = groups.starts[group], groups.ends[group]
        taken[start:end] = False
        rows = start + candidate[start:end].nonzero()[0]
        for instance, row in _choose(rows, matches, lookup.estimate, lookup.truths[group], wrong).items():
            taken[row, instance] = True
    _keep_one_of_each_message(batch, taken, column(records, "score"), wrong)
    if "backlog" in batch.rows:
        taken[batch.rows["backlog"]] = False
    return taken


def _choose(
    rows: np.ndarray, matches: Matches, estimate: np.ndarray, truths: np.ndarray, wrong: np.ndarray
) -> dict[int, int]:
    """Among the rows of one stamp, the row that is taken for each instance.

    The robot cannot tell a wrong extra pose from a right one, so each costs one instance: one that got no pose, or
    else the nearest that got a right one. An invalid pose counts only for an instance that got nothing else.
    """
    outcome, instances = matches.outcome[rows], range(max(len(truths), 1))
    known = poses.is_valid(truths) if len(truths) else [False]
    chosen = dict(zip(outcome[outcome >= 0].tolist(), rows[outcome >= 0].tolist()))
    for row in sorted(rows[outcome == NO_TRUTH].tolist(), key=wrong.__getitem__):
        chosen |= {instance: row for instance in instances if not known[instance]}
    for row in rows[(outcome == UNPLACED) | ((outcome == UNMATCHED) & wrong[rows])].tolist():
        distance_m = np.nan_to_num(poses.norm(truths[:, :3] - estimate[row, :3]), nan=np.inf)
        unspoilt = [instance for instance in instances if instance not in chosen or not wrong[chosen[instance]]]
        if unspoilt := [instance for instance in unspoilt if known[instance] or matches.outcome[row] == UNPLACED]:
            chosen[min(unspoilt, key=lambda instance: (instance in chosen, distance_m[instance]))] = row
    for row in rows[outcome == INVALID].tolist():
        if (instance := int(matches.instance[row]) if len(truths) > 1 else 0) >= 0:
            chosen.setdefault(instance, row)
    return chosen


def _keep_one_of_each_message(batch: TrackBatch, taken: np.ndarray, scores: np.ndarray, wrong: np.ndarray) -> None:
    """Poses of one message compete even if their stamps differ a little. The best score wins, or else a wrong pose."""
    if len(batch.groups.starts) == len(batch.tracks):
        return
    stamp_ns, arrival_ns = batch.rows["stamp_ns"], batch.rows["arrival_ns"]

    def compete(first: np.ndarray | int, second: np.ndarray | int) -> np.ndarray:
        return (arrival_ns[first] == arrival_ns[second]) & (abs(stamp_ns[first] - stamp_ns[second]) <= SAME_OUTPUT_NS)

    if not compete(batch.groups.starts[1:], batch.groups.starts[1:] - 1).any():
        return
    for _, own in batch:
        for of_instance in taken.T:
            rows = (own.start + of_instance[own].nonzero()[0]).tolist()
            kept = rows[0] if rows else 0
            for row in rows[1:]:
                if compete(row, kept):
                    stays = scores[kept] > scores[row] or (wrong[kept] > wrong[row] and not scores[row] > scores[kept])
                    of_instance[row if stays else kept] = False
                    row = kept if stays else row
                kept = row


def _held_columns(batch: TrackBatch, lookup: PoseLookup, matches: Matches, records: Table) -> Table:
    judge, T_fixed_frame = batch.tracks[0].judge, lookup.T_fixed_frame
    held = {"held_ns": batch.state.timebase.held(records["stamp_ns"], records["arrival_ns"]), "pose": lookup.in_fixed}
    # With no ground truth at its stamp, nothing tells which of several instances a pose is of.
    unjudgeable = ~poses.is_valid(matches.truth) if batch.instance_count > 1 else matches.predates_jump
    if unjudgeable.any():
        held["pose"] = np.where(unjudgeable[:, None], np.nan, lookup.in_fixed)
        if batch.instance_count > 1:  # At an attempt, a recent ground truth may still tell.
            held["unmatched_pose"] = np.where(unjudgeable[:, None], lookup.in_fixed, np.nan)
    if judge.needs_stamp_truth:
        held |= {"truth": poses.compose(T_fixed_frame, matches.truth), "adds_m": column(records, "adds_m")}
    if "adds_m" in judge.limits and batch.deferred_metrics:  # Then `adds_m` may be only a bound.
        held |= {"recorded_estimate": records["estimate"], "recorded_truth": records["truth"]}
    if judge.needs_camera:
        T_camera_frame = chains_at([chains.to_camera for chains in batch.chains], batch.row_times)
        held["camera"] = poses.compose(T_fixed_frame, poses.invert(T_camera_frame))
    return held


def _recorded_instance(matches: Matches, taken: np.ndarray) -> np.ndarray:
    """The record of an extra or unplaced pose names an instance only if the robot takes the pose for it."""
    extra = (matches.outcome == UNMATCHED) | (matches.outcome == UNPLACED)
    if not extra.any():
        return matches.instance
    return np.where(extra, np.where(taken.any(axis=1), taken.argmax(axis=1), -1), matches.instance)


def _recorded_rows(batch: TrackBatch) -> np.ndarray | None:
    """Empty messages, repeats and poses outside the window get no record. None means that every row gets one."""
    recorded = ~(batch.rows["absent"] | batch.rows.get("repeat", np.False_))
    if (window := batch.state.window) != WHOLE:
        recorded &= window.contains(batch.state.timebase.time_of(batch.rows))
    return None if recorded.all() else recorded
