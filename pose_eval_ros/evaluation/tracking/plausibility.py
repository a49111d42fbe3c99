"""Checks the poses of an object that has no ground truth, by their depth support and by their own history.

Poses that follow each other plausibly form a trajectory. A pose that continues none starts a new one, which is suspect
if another was still going: as a `flip` if it is in the same place, and else as a `jump`. This does not measure
accuracy: a pose can be steadily wrong.
"""

import math
from dataclasses import dataclass

import numpy as np

from pose_eval_ros import tables
from pose_eval_ros.evaluation.target import Target
from pose_eval_ros.geometry import poses
from pose_eval_ros.tables import Table

MEMORY_S = 1.0  # After so long a silence, the object may be anywhere.
MAX_TRAJECTORIES = 256
NOISE_M, SPEED_M_PER_S = 0.05, 1.0  # Allowed beyond the trajectory's own last speed.
NOISE_RAD, SPEED_RAD_PER_S = math.radians(30), math.radians(120)
FLIP_RAD = math.radians(75)
JUMP_DOUBT_S = 0.5
MAX_FLIP_DOUBT_S = 10.0
BETTER_SUPPORT = 0.05


@dataclass
class _Trajectory:
    track_id: str
    pose: list[float]
    start_s: float
    seen_s: float
    support: float
    speed_m_per_s: float = 0.0
    speed_rad_per_s: float = 0.0
    doubt: str = ""
    doubt_until_s: float = -math.inf
    unflip: np.ndarray | None = None  # From this trajectory's pose to the one that it flipped from.


class PlausibilityCheck:
    """Checks one estimator's records of one object, in order. How they are batched changes nothing."""

    def __init__(self, target: Target) -> None:
        self._symmetry = target.symmetry
        self._min_support = target.tolerance.min_depth_support
        self._size_m = target.size_m
        self._trajectories: list[_Trajectory] = []
        self._origin_ns: int | None = None

    def doubts(self, records: Table) -> np.ndarray:
        """For each record `depth`, `flip` or `jump`, or "" when nothing speaks against its pose."""
        estimates, supports = records["estimate"], tables.column(records, "depth_support")
        reasons = np.full(len(estimates), "", object)
        if not len(estimates):
            return reasons
        if "frame_pose" in records:  # Without it, a camera's own motion would look like the object's.
            estimates = poses.compose(records["frame_pose"], estimates)
        if self._origin_ns is None:
            self._origin_ns = int(records["stamp_ns"][0])
        times_s = (records["stamp_ns"] - self._origin_ns) / 1e9
        track_ids = records.get("track_id", tables.text("", len(estimates)))
        rows = np.flatnonzero(poses.is_valid(estimates))
        for row, *sample in zip(rows, *(values[rows].tolist() for values in (times_s, estimates, supports, track_ids))):
            reasons[row] = self._follow(*sample)
        reasons[supports < self._min_support] = "depth"
        return reasons

    def _follow(self, time_s: float, pose: list[float], support: float, track_id: str) -> str:
        self._trajectories = [
            it for it in self._trajectories[-MAX_TRAJECTORIES:] if abs(time_s - it.seen_s) <= MEMORY_S
        ]
        # A trajectory that was already seen at this stamp is another instance, unless this pose merely repeats it.
        own = [trajectory for trajectory in self._trajectories if trajectory.track_id == track_id]
        own.sort(key=lambda trajectory: math.dist(trajectory.pose[:3], pose[:3]))
        for trajectory in sorted(own, key=lambda it: -it.seen_s if it.seen_s < time_s else math.inf):
            if self._extend(trajectory, time_s, pose, support):
                return trajectory.doubt if time_s < trajectory.doubt_until_s else ""
        new = _Trajectory(track_id, pose, time_s, time_s, support)
        if rivals := [trajectory for trajectory in own if trajectory.seen_s != time_s]:
            self._doubt(new, rivals[0])
        self._trajectories.append(new)
        return new.doubt

    def _extend(self, trajectory: _Trajectory, time_s: float, pose: list[float], support: float) -> bool:
        """Adds the pose to the trajectory if the object can have moved there."""
        elapsed_s = abs(time_s - trajectory.seen_s)
        moved_m = math.dist(trajectory.pose[:3], pose[:3])
        if moved_m > NOISE_M + (SPEED_M_PER_S + trajectory.speed_m_per_s) * elapsed_s:
            return False
        turned_rad = self._turn_rad(trajectory.pose, pose)
        if turned_rad > NOISE_RAD + (SPEED_RAD_PER_S + trajectory.speed_rad_per_s) * elapsed_s:
            return False
        if elapsed_s:  # Only what noise cannot explain counts as speed.
            trajectory.speed_m_per_s = max(0.0, moved_m - NOISE_M) / elapsed_s
            trajectory.speed_rad_per_s = max(0.0, turned_rad - NOISE_RAD) / elapsed_s
        trajectory.pose, trajectory.seen_s, trajectory.support = pose, time_s, support
        return True

    def _doubt(self, new: _Trajectory, rival: _Trajectory) -> None:
        """A flip is doubted until it has lasted as long as the pose before it, since either may be the right one."""
        if new.support > rival.support + BETTER_SUPPORT:
            return
        in_place = math.dist(rival.pose[:3], new.pose[:3]) < self._size_m
        if not (in_place and self._turn_rad(rival.pose, new.pose) > FLIP_RAD):
            new.doubt, new.doubt_until_s = "jump", new.seen_s + JUMP_DOUBT_S
        elif self._flips_back(new, rival):
            new.start_s -= rival.doubt_until_s - rival.start_s
        else:
            lasted_s = min(max(rival.seen_s - rival.start_s, JUMP_DOUBT_S), MAX_FLIP_DOUBT_S)
            new.doubt, new.doubt_until_s = "flip", new.seen_s + lasted_s
            new.unflip = poses.between(np.array(new.pose), np.array(rival.pose))

    def _flips_back(self, new: _Trajectory, rival: _Trajectory) -> bool:
        if rival.unflip is None or new.seen_s >= rival.doubt_until_s:
            return False
        return self._turn_rad(poses.compose(np.array(rival.pose), rival.unflip).tolist(), new.pose) < FLIP_RAD

    def _turn_rad(self, a: list[float], b: list[float]) -> float:
        turn = _raw_turn_rad(a, b)
        if turn < NOISE_RAD or self._symmetry.trivial:
            return turn
        return _raw_turn_rad(self._symmetry.nearest(np.array([a]), np.array([b]))[0].tolist(), b)


def _raw_turn_rad(a: list[float], b: list[float]) -> float:
    return 2 * math.acos(min(1.0, abs(a[3] * b[3] + a[4] * b[4] + a[5] * b[5] + a[6] * b[6])))
