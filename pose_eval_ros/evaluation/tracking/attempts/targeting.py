"""Finds the instance that an attempt was after, from where the tool is."""

from typing import NamedTuple

import numpy as np

from pose_eval_ros.evaluation.tracking.attempts.candidate import Candidate
from pose_eval_ros.evaluation.tracking.segment_state import SegmentState
from pose_eval_ros.geometry import poses

USUAL_REACH_M = 0.1
HIDDEN_MARGIN_M = 0.01  # A hidden instance must be nearer by this, since a visible one may have taken its place.


class Aim(NamedTuple):
    """What an attempt was after."""

    targets: list[Candidate]  # Those of one instance, or all if nothing tells which. Empty for a closing near nothing.
    instance: str | None = None
    tool: np.ndarray = np.full(3, np.nan)  # Its position in the target's fixed frame.
    gap_m: float = np.nan  # From the tool to the target, true or believed.
    is_guess: bool = False  # The tool was near nothing, but this instance is hidden and could be anywhere.


def tool_path(state: SegmentState, fixed: str, times_ns: np.ndarray) -> np.ndarray:
    """(N, 3): where the gripper's tool is in a frame. NaN if that is unknown."""
    gripper = state.config.gripper
    if not (gripper and gripper.tool and (chain := state.graph.chain(fixed, gripper.tool))):
        return np.full((len(times_ns), 3), np.nan)
    return chain.at(times_ns, state.timebase.arrival_at(times_ns), state.wait_ns)[:, :3]


def tool_positions(state: SegmentState, candidates: list[Candidate], time_ns: int) -> np.ndarray:
    """(candidates, 3): where the tool is in each one's fixed frame."""
    frames = [candidate.chains.of_track.fixed for candidate in candidates]
    found = {fixed: tool_path(state, fixed, np.array([time_ns]))[0] for fixed in set(frames)}
    return np.array([found[fixed] for fixed in frames])


def nearest_to_tool(candidates: list[Candidate], tool: np.ndarray, reach_m: float | None) -> Aim:
    """The instance that is nearest to the tool, truly or as the robot believes. A hidden one is where it was last seen.

    The robot goes where it believes the object to be, so a grasp at thin air still finds its target. Beliefs that may
    be of another object or outdated count only if nothing else is near. Of equally near ones, the truly nearest wins.
    """
    ranked, hidden = [], []
    for row, (candidate, position) in enumerate(zip(candidates, tool)):
        target, commitment, held = candidate.track.target, candidate.commitment, candidate.held
        margin_m = 0 if candidate.truth.age_s == 0 else HIDDEN_MARGIN_M
        true_m = _distance_m(candidate, candidate.last_truth, position) + margin_m
        distances = [(False, true_m), (not candidate.holds_pose, _distance_m(candidate, held["pose"], position))]
        if commitment:
            distances.append((not commitment.is_own, _distance_m(candidate, commitment.pose, position)))
        if candidate.is_hidden:
            hidden.append((true_m, candidate.name, row))
            if "unmatched_pose" in held:
                unmatched_m = _distance_m(candidate, held["unmatched_pose"], position) + margin_m
                distances.append((not candidate.holds_pose, unmatched_m))
        limit_m = reach_m or max(USUAL_REACH_M, target.model.diameter_m if target.model else 0)
        ranked += [(*each, true_m, candidate.name, row) for each in distances if each[1] <= limit_m]
    if not ranked and not hidden:
        return Aim([])
    name, row = min(ranked)[-2:] if ranked else min(hidden)[-2:]
    targets = [candidate for candidate in candidates if candidate.name == name]
    return Aim(targets, name, tool[row], min(ranked)[1] if ranked else np.inf, is_guess=not ranked)


def nearest_to_commitment(candidates: list[Candidate]) -> str | None:
    """The instance that is truly nearest to the committed pose. None if there is no such pose, or no truth."""
    ranked = [
        (float(poses.separation(candidate.commitment.pose, candidate.truth.pose)[0][0]), candidate.name)
        for candidate in candidates
        if candidate.commitment
    ]
    return min(ranked)[1] if ranked and not np.isnan([distance_m for distance_m, _ in ranked]).any() else None


def _distance_m(candidate: Candidate, pose: np.ndarray, position: np.ndarray) -> float:
    """From a position to the task frame of the object at a pose, or to its origin if that is nearer."""
    points = [pose[0, :3]]
    if task := candidate.track.target.task:
        points.append(poses.transform(pose[0], task.T_object_task[:3]))
    return float(np.nan_to_num(poses.norm(np.array(points) - position).min(), nan=np.inf, posinf=np.inf))
