"""Whether a robot may act now: the timeline's judgement, made at once with the newest truth that has arrived."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from pose_eval_ros.evaluation.metrics import METRICS, user_metrics
from pose_eval_ros.evaluation.records import Verdict
from pose_eval_ros.evaluation.tracking.context import Context
from pose_eval_ros.evaluation.tracking.judge import State, states_without_pose
from pose_eval_ros.evaluation.tracking.matching import outranked
from pose_eval_ros.evaluation.tracking.track import NewestPose, Track
from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.edge import NEVER
from pose_eval_ros.geometry.frame_graph import Chain, chains_at
from pose_eval_ros.geometry.moments import Lanes, Moments
from pose_eval_ros.geometry.units import nanoseconds
from pose_eval_ros.tables import Table, column, length, take

PATIENCE_S = 0.15  # A verdict rests on no older truth, and outlasts no newer pose for longer, beyond any time offset.
TICK_NS = 20_000_000
UNKNOWN_POSE = np.full(7, np.nan)


class Judgement(NamedTuple):
    state: Literal["bad", "unknown", "good"]
    reason: str


OUT_OF_VIEW = Judgement("unknown", "out of view")
WORST_FIRST = ("bad", "unknown", "good")


@dataclass
class _Check:
    """One instance of one track, now."""

    track: Track
    index: int
    truth: np.ndarray  # (7,): its newest true pose in the fixed frame. NaN if that is old, or the next is overdue.
    state: int = State.NO_TRUTH


def verdicts(context: Context, tracks: Iterable[Track], now_ns: int) -> list[Verdict]:
    """Each track's verdict, from all that arrived before `now_ns`."""
    patience_ns = nanoseconds(PATIENCE_S + context.config.wait_s - context.config.max_wait_s)
    checks = [[_Check(track, index, UNKNOWN_POSE) for index in range(len(track.names))] for track in tracks]
    alike: dict[Hashable, list[tuple[_Check, Chain, int]]] = defaultdict(list)
    present_ns = context.timebase.now(now_ns)
    for check in (check for own in checks for check in own):
        if chain := check.track.truth_chains(check.index, check.track.hands[check.index].held_in)[1].in_fixed:
            time_ns = min(present_ns, chain.settled_until(now_ns))
            if time_ns >= present_ns - patience_ns and not any(e.is_overdue(now_ns, TICK_NS) for e in chain.sources):
                alike[chain.shape, check.track.judge.key].append((check, chain, time_ns))
    for members in alike.values():
        own, chains, times_ns = zip(*members)
        truths = chains_at(chains, Moments(np.array(times_ns), lanes=Lanes([1] * len(own))))
        states, _ = own[0].track.judge.states(_newest_held(own, now_ns - present_ns), now_ns, truths)
        for check, truth, state in zip(own, truths, states.tolist()):
            check.truth, check.state = truth, state
    return [_verdict(context, own, now_ns, patience_ns) for own in checks]


def _newest_held(checks: Sequence[_Check], clock_lead_ns: int = 0) -> Table:
    """The pose in each hand, expiring on the arrival clock. That clock leads the timeline's by `clock_lead_ns`."""
    hands = [check.track.hands[check.index].newest for check in checks]
    held = {name: np.array([hand[name][-1] for hand in hands]) for name in checks[0].track.judge.columns}
    newest = (check.track.newest[check.index] for check in checks)
    expires_ns = [own.expires_ns if own else hand["expires_ns"][-1] + clock_lead_ns for own, hand in zip(newest, hands)]
    return held | {"expires_ns": np.array(expires_ns)}


def _verdict(context: Context, checks: list[_Check], now_ns: int, patience_ns: int) -> Verdict:
    """Good if every instance is, but for those that are out of view with no pose in hand."""
    track, judgements = checks[0].track, [_in_words(context, check, now_ns) for check in checks]
    judgement = min(
        [each for each in judgements if each is not OUT_OF_VIEW] or judgements,
        key=lambda each: WORST_FIRST.index(each.state),
    )
    newest = [each for each, own in zip(track.newest, judgements) if each and own is not OUT_OF_VIEW]
    if judgement.state == "good":
        if not context.active[-1][1]:
            judgement = Judgement("unknown", "inactive")
        elif track.waiting.oldest_ns < now_ns - TICK_NS and not _waiting_poses_pass(checks, now_ns, patience_ns):
            judgement = Judgement("unknown", "a newer pose waits to be checked")
    stamp_ns = max((int(each.sent["stamp_ns"][each.row]) for each in newest), default=0)
    expires_ns = min(each.expires_ns for each in newest) if judgement.state == "good" else NEVER
    return Verdict(track.estimator, track.target.name, *judgement, stamp_ns, expires_ns)


def _in_words(context: Context, check: _Check, now_ns: int) -> Judgement:
    track, state, newest = check.track, check.state, check.track.newest[check.index]
    if state in (State.LOST, State.STARTING) and track.camera.has_view:
        chain = track.truth_chains(check.index, track.hands[check.index].held_in)[1].in_camera
        if chain:
            seen = chain.at(np.array([min(context.timebase.now(now_ns), chain.settled_until(now_ns))]))
            state = int(states_without_pose(np.array([state]), track.camera, seen)[0])
    if state == State.OUT_OF_VIEW:
        return OUT_OF_VIEW
    if state == State.NO_TRUTH:
        return Judgement("unknown", "no truth")
    if state == State.STARTING:
        return Judgement("unknown", "no estimate yet")
    if newest is None or now_ns >= newest.expires_ns:
        return Judgement("bad", f"no estimate of {track.names[check.index]}")
    if state == State.LOST:
        return Judgement("bad", "invalid pose")
    if state == State.STALE:
        errors = track.judge.errors(_newest_held([check]), check.truth[None])
        return Judgement("bad", f"stale: {_over_limit(errors, 0, track.judge.limits)}")
    return _judge_record(track, state, newest)


def _judge_record(track: Track, state: int, newest: NewestPose) -> Judgement:
    """Words for a state that the pose's own record decided."""
    records, row = newest.records, newest.row

    def value(name: str) -> float:
        return records[name][row] if name in records else math.nan

    limits = track.limits | ({"latency_s": limit_s} if (limit_s := track.target.tolerance.max_latency_s) else {})
    if state == State.SUSPECT:
        return Judgement("bad", f"suspect: {records['suspect'][row]}")
    if state == State.ERROR and records["status"][row] != "scored":
        unplaced = "its frame is not connected to the truth, or its stamp is outside the run"
        return Judgement(
            "bad", unplaced if records["status"][row] == "unplaced" else "an estimate matches no true instance"
        )
    if state in (State.ERROR, State.LATE):
        return Judgement("bad", _over_limit(records, row, limits))
    # A pose that was stamped zero has its arrival for a stamp.
    ageless = math.isnan(value("latency_s")) and records["stamp_ns"][row] != records["arrival_ns"][row]
    if state == State.UNVERIFIED:
        if math.isnan(value("depth_support")):
            return Judgement("unknown", "no truth, and no depth to check the pose against")
        if not (limit_s and math.isnan(value("latency_s"))):
            return Judgement("good", "supported by depth; accuracy is not measured")
    if ageless or state == State.UNVERIFIED:
        return Judgement("unknown", "its stamp does not tell its age")
    if state == State.UNCHECKED:
        return Judgement("unknown", f"{next(name for name in limits if math.isnan(value(name)))} could not be computed")
    return Judgement("good", "within tolerance")


def _over_limit(errors: Table, row: int, limits: dict[str, float]) -> str:
    name = max(
        (name for name in limits if name in errors), key=lambda name: np.fmax(errors[name][row] / limits[name], 0)
    )
    if METRICS.get(name) in user_metrics() and errors[name][row] == np.inf:
        return f"{name} could not be computed, which counts as out of tolerance"
    return f"{name} is {errors[name][row]:.3g}, and the limit is {limits[name]:g}"


def _waiting_poses_pass(checks: list[_Check], now_ns: int, patience_ns: int) -> bool:
    """Whether the newest poses that still wait for their truth or depth would pass, by the newest transforms."""
    track = checks[0].track
    if not length(waiting := track.waiting.poses()):
        return True
    if waiting["arrival_ns"][0] < now_ns - patience_ns:
        return False
    waiting = take(waiting, waiting["stamp_ns"] == waiting["stamp_ns"][-1])
    waiting = take(waiting, ~outranked(column(waiting, "score"), len(checks)))
    passes = np.zeros(length(waiting), bool)
    for hand, newest, check in zip(track.hands, track.newest, checks):
        if newest and hand.held_in and (to_fixed := track.route(*hand.held_in).to_fixed):
            # They take the held pose's way into the records' frame, with any alignment.
            sent, estimate = poses.normalise(newest.sent["pose"][newest.row]), newest.records["estimate"][newest.row]
            estimates = poses.compose(estimate, poses.between(sent, poses.normalise(waiting["pose"])))
            T_fixed_frame = to_fixed.at(np.minimum(waiting["stamp_ns"], to_fixed.settled_until(now_ns)))
            held = take(hand.newest, np.full(len(passes), -1)) | {"adds_m": np.full(len(passes), np.nan)}
            held["pose"] = poses.compose(T_fixed_frame, estimates)
            states, _ = track.judge.states(held, 0, np.tile(check.truth, (len(passes), 1)))
            passes |= (states <= State.UNVERIFIED) & (waiting["frame"] == newest.sent["frame"][newest.row])
    return bool(passes.all())
