"""Tells a grasp from the other closings near an object: shaping the fingers, squeezing again, and parking them."""

from typing import Literal, NamedTuple

import numpy as np

from pose_eval_ros.evaluation.tracking.attempts.candidate import Candidate, Judgement
from pose_eval_ros.evaluation.tracking.attempts.recent_truth import is_same_place
from pose_eval_ros.evaluation.tracking.attempts.schedule import Moment
from pose_eval_ros.evaluation.tracking.attempts.targeting import Aim, tool_path
from pose_eval_ros.evaluation.tracking.segment_state import SegmentState
from pose_eval_ros.evaluation.tracking.track import Track
from pose_eval_ros.geometry import poses

CLEAR_MOVE_M = 0.01
CLEAR_RETREAT_M = 0.03
LOOK_BACK_NS, STEP_NS = 30_000_000_000, 50_000_000


class Attempt(NamedTuple):
    moment: Moment
    candidates: list[Candidate]
    aim: Aim
    judged: dict[Track, tuple[Candidate, Judgement]]


def which_is_the_grasp(state: SegmentState, first: Attempt, second: Attempt) -> Literal["first", "second", "unsure"]:
    """Chooses between two closings with no opening between them.

    If the tool went on to a resting object, the first only shaped the fingers. If the tool or the object moved in any
    other way, the object was held, pushed or dropped. If neither moved, nothing tells.
    """
    now = {(each.track, each.index): each.truth.pose for each in second.candidates}
    pairs = [(each, now.get((each.track, each.index), each.truth.pose * np.nan)) for each in first.aim.targets]
    stayed = [
        is_same_place(each.truth.pose[0], pose, state.config.objects[each.track.target.name])
        for each, pose in pairs
        if poses.is_valid(each.truth.pose)[0] and poses.is_valid(pose)[0]
    ]
    object_moved = not all(stayed)
    tool_moved = np.linalg.norm(second.aim.tool - first.aim.tool) > CLEAR_MOVE_M
    nearer_m = first.aim.gap_m - second.aim.gap_m
    went_to_another = any(stayed) and not object_moved and second.aim.instance != first.aim.instance
    if tool_moved and (nearer_m > CLEAR_MOVE_M or went_to_another):
        return "second" if not object_moved and nearer_m > -CLEAR_MOVE_M else "unsure"
    return "first" if tool_moved or object_moved else "unsure"


def is_parking(state: SegmentState, last: Attempt, aim: Aim, time_ns: int) -> bool:
    """Whether the fingers close after backing away from the last attempt's object, with no new approach to it."""
    if aim.is_guess or aim.instance != last.aim.instance or not aim.gap_m > last.aim.gap_m + CLEAR_RETREAT_M:
        return False
    target = aim.targets[0]
    times_ns = np.arange(time_ns, max(last.moment.time_ns, time_ns - LOOK_BACK_NS), -STEP_NS)
    path = tool_path(state, target.chains.of_track.fixed, times_ns)
    came_from = path[poses.norm(path - aim.tool) > CLEAR_RETREAT_M][:1]
    place = target.last_truth[0, :3]
    return bool((poses.norm(came_from - place) < np.linalg.norm(aim.tool - place) - CLEAR_MOVE_M).any())
