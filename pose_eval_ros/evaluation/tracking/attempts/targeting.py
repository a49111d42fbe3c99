"""Finds the instance that an attempt was after, from where the tool is."""

import numpy as np

from pose_eval_ros.evaluation.tracking.attempts.candidate import Candidate
from pose_eval_ros.evaluation.tracking.segment_state import SegmentState
from pose_eval_ros.geometry import poses

USUAL_REACH_M = 0.1


def tool_positions(state: SegmentState, tool: str, candidates: list[Candidate], time_ns: int) -> np.ndarray:
    """(candidates, 3): where the tool is in each one's fixed frame. NaN if that is unknown."""
    times_ns, found = np.array([time_ns]), {}
    for fixed in dict.fromkeys(frames := [candidate.chains.of_track.fixed for candidate in candidates]):
        chain = state.graph.chain(fixed, tool)
        pose = (
            chain.at(times_ns, state.timebase.arrival_at(times_ns), state.wait_ns)[0] if chain else np.full(7, np.nan)
        )
        found[fixed] = pose[:3]
    return np.array([found[fixed] for fixed in frames])


def nearest_to_tool(candidates: list[Candidate], tool: np.ndarray, reach_m: float | None) -> str | None:
    """The instance that is nearest to the tool, truly or as the robot believes. None if none is within reach.

    The robot goes where it believes the object to be, so a grasp at thin air still finds its target. Beliefs that may
    be of another object or outdated count only if nothing else is near. Of equally near ones, the truly nearest wins.
    """
    ranked = []
    for candidate, position in zip(candidates, tool):
        target, commitment = candidate.track.target, candidate.commitment
        true_m = _distance_m(candidate, candidate.truth.pose, position)
        distances = [
            (False, true_m),
            (not candidate.holds_pose, _distance_m(candidate, candidate.held["pose"], position)),
        ]
        if commitment:
            distances.append((not commitment.is_own, _distance_m(candidate, commitment.pose, position)))
        limit_m = reach_m or max(USUAL_REACH_M, target.model.diameter_m if target.model else 0)
        ranked += [(*each, true_m, candidate.name) for each in distances if each[1] <= limit_m]
    return min(ranked)[-1] if ranked else None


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
