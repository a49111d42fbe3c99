"""Whether a robot may act now: the timeline's judgement, made at once with the newest truth that has arrived."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import Literal, NamedTuple

import numpy as np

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
UNKNOWN_POSE = np.full((1, 7), np.nan)


class Judgement(NamedTuple):
    state: Literal["bad", "unknown", "good"]
    reason: str


OUT_OF_VIEW = Judgement("unknown", "out of view")
WORST_FIRST = ("bad", "unknown", "good")


def verdicts(context: Context, tracks: Iterable[Track], now_ns: int) -> list[Verdict]:
    """Each track's verdict, from all that arrived before `now_ns`."""
    patience_ns = nanoseconds(PATIENCE_S + context.config.wait_s - context.config.max_wait_s)
    truths = _newest_truths(context, tracks := list(tracks), now_ns, patience_ns)
    return [_verdict(context, track, truths[track], now_ns, patience_ns) for track in tracks]


def _newest_truths(
    context: Context, tracks: list[Track], now_ns: int, patience_ns: int
) -> dict[Track, list[np.ndarray]]:
    """Each instance's newest true pose in the fixed frame, (1, 7). NaN if it is old, or the next one is overdue."""
    truths = {track: [UNKNOWN_POSE] * len(track.names) for track in tracks}
    alike: dict[Hashable, list[tuple[Track, int, Chain, int]]] = defaultdict(list)
    present_ns = context.timebase.now(now_ns)
    for track in tracks:
        for index, hand in enumerate(track.hands):
            if chain := track.truth_chains(index, hand.held_in)[1].in_fixed:
                time_ns = min(present_ns, _known_until(chain, now_ns))
                recent = time_ns >= present_ns - patience_ns
                if recent and not any(edge.is_overdue(now_ns, TICK_NS) for edge in chain.moving):
                    alike[chain.shape].append((track, index, chain, time_ns))
    for members in alike.values():
        _, _, chains, times_ns = zip(*members)
        found = chains_at(chains, Moments(np.array(times_ns), lanes=Lanes([1] * len(members))))
        for row, (track, index, _, _) in enumerate(members):
            truths[track][index] = found[row : row + 1]
    return truths


def _verdict(context: Context, track: Track, truths: list[np.ndarray], now_ns: int, patience_ns: int) -> Verdict:
    """Good if every instance is, but for those that are out of view with no pose in hand."""
    judgements = [_judge_instance(context, track, index, truth, now_ns) for index, truth in enumerate(truths)]
    judgement = min(
        [each for each in judgements if each is not OUT_OF_VIEW] or judgements,
        key=lambda each: WORST_FIRST.index(each.state),
    )
    newest = [each for each, own in zip(track.newest, judgements) if each and own is not OUT_OF_VIEW]
    if judgement.state == "good":
        if not context.active[-1][1]:
            judgement = Judgement("unknown", "inactive")
        elif track.waiting.oldest_ns < now_ns - TICK_NS and not _waiting_poses_pass(track, truths, now_ns, patience_ns):
            judgement = Judgement("unknown", "a newer pose waits to be checked")
    stamp_ns = max((int(each.sent["stamp_ns"][each.row]) for each in newest), default=0)
    expires_ns = min(each.expires_ns for each in newest) if judgement.state == "good" else NEVER
    return Verdict(track.estimator, track.target.name, *judgement, stamp_ns, expires_ns)


def _judge_instance(context: Context, track: Track, index: int, truth: np.ndarray, now_ns: int) -> Judgement:
    held, newest = _last_row(track.hands[index].newest), track.newest[index]
    time_ns = context.timebase.now(now_ns)
    if newest:
        held, time_ns = held | {"expires_ns": np.array([newest.expires_ns])}, now_ns
    states, _ = track.judge.states(held, time_ns, truth)
    state = states[0]
    if state in (State.LOST, State.STARTING) and (camera := context.camera):
        chain = track.truth_chains(index, track.hands[index].held_in)[1].in_camera
        if chain:
            time_ns = min(context.timebase.now(now_ns), _known_until(chain, now_ns))
            state = states_without_pose(states, camera, chain.at(np.array([time_ns])))[0]
    if state == State.OUT_OF_VIEW:
        return OUT_OF_VIEW
    if state == State.NO_TRUTH:
        return Judgement("unknown", "no truth")
    if newest is None:
        return Judgement("unknown", "no estimate yet") if state == State.STARTING else _lost(track, index)
    if state == State.LOST:
        return Judgement("bad", "invalid pose") if now_ns < newest.expires_ns else _lost(track, index)
    if state == State.STALE:
        return Judgement("bad", f"stale: {_over_limit(track.judge.errors(held, truth), 0, track.judge.limits)}")
    return _judge_record(track, State(state), newest)


def _judge_record(track: Track, state: State, newest: NewestPose) -> Judgement:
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


def _lost(track: Track, index: int) -> Judgement:
    return Judgement("bad", f"no estimate of {track.names[index]}")


def _over_limit(errors: Table, row: int, limits: dict[str, float]) -> str:
    name = max(
        (name for name in limits if name in errors), key=lambda name: np.fmax(errors[name][row] / limits[name], 0)
    )
    return f"{name} is {errors[name][row]:.3g}, and the limit is {limits[name]:g}"


def _waiting_poses_pass(track: Track, truths: list[np.ndarray], now_ns: int, patience_ns: int) -> bool:
    """Whether the newest poses that still wait for their truth or depth would pass, by the newest transforms."""
    if not length(waiting := track.waiting.poses()):
        return True
    if waiting["arrival_ns"][0] < now_ns - patience_ns:
        return False
    waiting = take(waiting, waiting["stamp_ns"] == waiting["stamp_ns"][-1])
    waiting = take(waiting, ~outranked(column(waiting, "score"), len(truths)))
    passes = np.zeros(length(waiting), bool)
    for hand, newest, truth in zip(track.hands, track.newest, truths):
        if newest and hand.held_in and (to_fixed := track.route(*hand.held_in).to_fixed):
            # They take the held pose's way into the records' frame, with any alignment.
            sent, estimate = poses.normalise(newest.sent["pose"][newest.row]), newest.records["estimate"][newest.row]
            estimates = poses.compose(estimate, poses.between(sent, poses.normalise(waiting["pose"])))
            T_fixed_frame = to_fixed.at(np.minimum(waiting["stamp_ns"], _known_until(to_fixed, now_ns)))
            held = take(hand.newest, np.full(len(passes), -1)) | {"adds_m": np.full(len(passes), np.nan)}
            held["pose"] = poses.compose(T_fixed_frame, estimates)
            states, _ = track.judge.states(held, 0, truth.repeat(len(passes), axis=0))
            passes |= (states <= State.UNVERIFIED) & (waiting["frame"] == newest.sent["frame"][newest.row])
    return bool(passes.all())


def _known_until(chain: Chain, now_ns: int) -> int:
    """The last stamp at which all of a chain's edges have been heard."""
    return min([edge.settled_until(now_ns) for edge in chain.moving], default=NEVER)


def _last_row(table: Table) -> Table:
    return table if length(table) == 1 else take(table, slice(-1, None))
