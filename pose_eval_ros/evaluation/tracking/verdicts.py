"""Whether the robot may act now: the timeline's judgement, made at once with the newest ground truth that has come."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from pose_eval_ros.evaluation.metrics import METRICS, user_metrics
from pose_eval_ros.evaluation.records import INACTIVE, PoseOrigin, Verdict
from pose_eval_ros.evaluation.tracking.frames.chains import InstanceChains
from pose_eval_ros.evaluation.tracking.held_poses import HeldPoses
from pose_eval_ros.evaluation.tracking.judge import State, states_without_pose
from pose_eval_ros.evaluation.tracking.matching import outranked
from pose_eval_ros.evaluation.tracking.segment_state import SegmentState
from pose_eval_ros.evaluation.tracking.track import Track
from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.chain import Chain, chains_at
from pose_eval_ros.geometry.edge import NEVER
from pose_eval_ros.geometry.lookup_times import LookupTimes, TrackSlices
from pose_eval_ros.geometry.units import nanoseconds
from pose_eval_ros.tables import Table, column, length, take

# A good verdict needs ground truth that is no older than this, and no newer pose may have waited for longer.
# Any time offset of the ground truth is added.
MAX_LAG_S = 0.15
TICK_NS = 20_000_000
UNKNOWN_POSE = np.full(7, np.nan)


class _Answer(NamedTuple):
    state: Literal["bad", "unknown", "good"]
    reason: str


OUT_OF_VIEW = _Answer("unknown", "out of view")
WORST_FIRST = ("bad", "unknown", "good")


@dataclass
class _InstanceNow:
    """The present state of one instance of one track."""

    track: Track
    name: str
    is_active: bool
    held: HeldPoses
    chains: InstanceChains
    truth: np.ndarray  # (7,): its newest true pose in the fixed frame. NaN if that is old, or the next is overdue.
    state: int = State.NO_TRUTH


def live_verdicts(segment: SegmentState, tracks: Iterable[Track], now_ns: int) -> list[Verdict]:
    """Each track's verdict, from all that arrived before `now_ns`."""
    max_lag_ns = nanoseconds(MAX_LAG_S + segment.config.wait_s - segment.config.max_wait_s)
    by_track = [
        [
            _InstanceNow(track, name, charged.is_active, held, track.instance_chains(index, held.frames), UNKNOWN_POSE)
            for index, (name, held, _, charged) in enumerate(track.instances)
        ]
        for track in tracks
    ]
    _judge_now([each for own in by_track for each in own], now_ns, segment.timebase.now(now_ns), max_lag_ns)
    return [_track_verdict(segment, own, now_ns, max_lag_ns) for own in by_track]


def _judge_now(instances: list[_InstanceNow], now_ns: int, timeline_ns: int, max_lag_ns: int) -> None:
    """Sets the truth and the state of the instances that have recent ground truth. Similar ones share a call."""
    similar: dict[Hashable, list[tuple[_InstanceNow, Chain, int]]] = defaultdict(list)
    for instance in instances:
        if chain := instance.chains.in_fixed:
            time_ns = min(timeline_ns, chain.settled_until(now_ns))
            if time_ns >= timeline_ns - max_lag_ns and not any(e.is_overdue(now_ns, TICK_NS) for e in chain.sources):
                similar[chain.structure, instance.track.judge.batching_key].append((instance, chain, time_ns))
    for members in similar.values():
        own, chains, times_ns = zip(*members)
        truths = chains_at(chains, LookupTimes(np.array(times_ns), track_slices=TrackSlices([1] * len(own))))
        states, _ = own[0].track.judge.states(_newest_held(own, now_ns - timeline_ns), now_ns, truths)
        for instance, truth, state in zip(own, truths, states.tolist()):
            instance.truth, instance.state = truth, state


def _newest_held(instances: Sequence[_InstanceNow], clock_lead_ns: int = 0) -> Table:
    """Each instance's held pose, expiring on the arrival clock. That clock leads the timeline's by `clock_lead_ns`."""
    held = [instance.held for instance in instances]
    columns = {name: np.array([own.newest[name][-1] for own in held]) for name in instances[0].track.judge.columns}
    expires_ns = [own.origin.expires_ns if own.origin else own.newest["expires_ns"][-1] + clock_lead_ns for own in held]
    return columns | {"expires_ns": np.array(expires_ns)}


def _track_verdict(segment: SegmentState, instances: list[_InstanceNow], now_ns: int, max_lag_ns: int) -> Verdict:
    """The worst answer among a track's instances, or among those that `active` names.

    Instances that are out of view and have no held pose do not count.
    """
    track, answered = instances[0].track, [(instance, _answer(segment, instance, now_ns)) for instance in instances]
    active = [(instance, own) for instance, own in answered if instance.is_active]
    counted = [(instance, own) for instance, own in active or answered if own is not OUT_OF_VIEW]
    answer = min((own for _, own in counted), key=lambda own: WORST_FIRST.index(own.state), default=OUT_OF_VIEW)
    origins = [instance.held.origin for instance, _ in counted if instance.held.origin]
    newer_pose_waits = answer.state == "good" and track.pending.oldest_ns < now_ns - TICK_NS
    if newer_pose_waits and not _pending_poses_pass(instances, now_ns, max_lag_ns):
        answer = _Answer("unknown", "a newer pose waits to be checked")
    if answer.state == "good" and not active:
        answer = _Answer("unknown", INACTIVE)
    stamp_ns = max((origin.stamp_ns for origin in origins), default=0)
    expires_ns = min(origin.expires_ns for origin in origins) if answer.state == "good" else NEVER
    good = tuple(it.held.origin for it, own in answered if it.held.origin and own.state == "good")
    return Verdict(track.estimator, track.target.name, *answer, stamp_ns, expires_ns, good, track.pending.oldest_ns)


def _answer(segment: SegmentState, instance: _InstanceNow, now_ns: int) -> _Answer:
    """Turns an instance's state into good, bad or unknown, with the reason."""
    track, state, origin = instance.track, instance.state, instance.held.origin
    if state in (State.LOST, State.STARTING) and track.camera.has_view and (chain := instance.chains.in_camera):
        in_camera = chain.at(np.array([min(segment.timebase.now(now_ns), chain.settled_until(now_ns))]))
        state = int(states_without_pose(np.array([state]), track.camera, in_camera)[0])
    if state == State.OUT_OF_VIEW:
        return OUT_OF_VIEW
    if state == State.NO_TRUTH:
        return _Answer("unknown", "no truth")
    if state == State.STARTING:
        return _Answer("unknown", "no estimate yet")
    if origin is None or now_ns >= origin.expires_ns:
        return _Answer("bad", f"no estimate of {instance.name}")
    if state == State.LOST:
        return _Answer("bad", "invalid pose")
    if state == State.STALE:
        errors = track.judge.errors(_newest_held([instance]), instance.truth[None])
        return _Answer("bad", f"stale: {_worst_error(errors, 0, track.judge.limits)}")
    return _answer_from_record(track, state, origin)


def _answer_from_record(track: Track, state: int, origin: PoseOrigin) -> _Answer:
    """The answer for a state that was decided at the pose's stamp."""
    records, row = origin.records, origin.row

    def value(name: str) -> float:
        return records[name][row] if name in records else math.nan

    limits = track.limits | ({"latency_s": limit_s} if (limit_s := track.target.tolerance.max_latency_s) else {})
    if state == State.SUSPECT:
        return _Answer("bad", f"suspect: {records['suspect'][row]}")
    if state == State.ERROR and records["status"][row] == "unplaced":
        return _Answer("bad", "its frame is not connected to the truth, or its stamp is outside the run")
    if state == State.ERROR and records["status"][row] != "scored":
        return _Answer("bad", "an estimate matches no true instance")
    if state in (State.ERROR, State.LATE):
        return _Answer("bad", _worst_error(records, row, limits))
    # A pose that was stamped zero has its arrival for a stamp.
    age_unknown = math.isnan(value("latency_s")) and records["stamp_ns"][row] != records["arrival_ns"][row]
    if state == State.UNVERIFIED:
        if math.isnan(value("depth_support")):
            return _Answer("unknown", "no truth, and no depth to check the pose against")
        if not (limit_s and math.isnan(value("latency_s"))):
            return _Answer("good", "supported by depth; accuracy is not measured")
    if age_unknown or state == State.UNVERIFIED:
        return _Answer("unknown", "its stamp does not tell its age")
    if state == State.UNCHECKED:
        return _Answer("unknown", f"{next(name for name in limits if math.isnan(value(name)))} could not be computed")
    return _Answer("good", "within tolerance")


def _worst_error(errors: Table, row: int, limits: dict[str, float]) -> str:
    """Names the error that is furthest over its limit."""
    name = max(
        (name for name in limits if name in errors), key=lambda name: np.fmax(errors[name][row] / limits[name], 0)
    )
    if METRICS.get(name) in user_metrics() and errors[name][row] == np.inf:
        return f"{name} could not be computed, which counts as out of tolerance"
    return f"{name} is {errors[name][row]:.3g}, and the limit is {limits[name]:g}"


def _pending_poses_pass(instances: list[_InstanceNow], now_ns: int, max_lag_ns: int) -> bool:
    """Whether the newest poses that still wait for their ground truth or depth would pass, by the newest transforms."""
    track = instances[0].track
    if not length(pending := track.pending.poses()):
        return True
    if pending["arrival_ns"][0] < now_ns - max_lag_ns:
        return False
    pending = take(pending, pending["stamp_ns"] == pending["stamp_ns"][-1])
    pending = take(pending, ~outranked(column(pending, "score"), len(instances)))
    passes = np.zeros(length(pending), bool)
    for instance in instances:
        origin, frames = instance.held.origin, instance.held.frames
        if origin and frames and (to_fixed := track.chains.for_frame(*frames).to_fixed):
            # They get the same transform into the records' frame as the held pose got, with any alignment.
            sent, estimate = poses.normalise(origin.sent["pose"][origin.row]), origin.records["estimate"][origin.row]
            estimates = poses.compose(estimate, poses.between(sent, poses.normalise(pending["pose"])))
            T_fixed_frame = to_fixed.at(np.minimum(pending["stamp_ns"], to_fixed.settled_until(now_ns)))
            held = take(instance.held.newest, np.full(len(passes), -1)) | {"adds_m": np.full(len(passes), np.nan)}
            held["pose"] = poses.compose(T_fixed_frame, estimates)
            states, _ = track.judge.states(held, 0, np.tile(instance.truth, (len(passes), 1)))
            passes |= (states <= State.UNVERIFIED) & (pending["frame"] == origin.sent["frame"][origin.row])
    return bool(passes.all())
