"""Tells a mocap freeze from rest. A body that comes to rest brakes first, and a frozen one stops dead."""

import numpy as np

from pose_eval_ros.geometry import poses

CLEAR_SPEED_M_PER_S = 0.01
CLEAR_TURN_RAD_PER_S = np.radians(2)
SPEED_BASELINE_NS = 100_000_000  # Long enough that noise and bursts of stamps do not read as speed.
SUDDEN_STOP = 0.3  # A last step that is a smaller share of the mean step shows that the body was braking.


def stopped_dead(stamp_ns: np.ndarray, pose: np.ndarray, since_ns: int | None) -> bool:
    """Whether a body was clearly moving at the last of these samples, and not braking.

    Samples before `since_ns` are left out, since a change of parent is no motion.
    """
    last = len(stamp_ns) - 1
    earliest = max(int(stamp_ns.searchsorted(stamp_ns[last] - SPEED_BASELINE_NS, "right")) - 1, 0)
    if since_ns is not None:
        earliest = max(earliest, int(stamp_ns.searchsorted(since_ns)))
    earlier = earliest + int(poses.is_valid(pose[earliest:]).argmax())
    seconds = max(stamp_ns[last] - stamp_ns[earlier], SPEED_BASELINE_NS) / 1e9
    overall = np.array(poses.separation(pose[earlier], pose[last]))
    last_step = np.array(poses.separation(pose[max(last - 1, 0)], pose[last]))
    moving = overall > np.array([CLEAR_SPEED_M_PER_S, CLEAR_TURN_RAD_PER_S]) * seconds
    return bool((moving & ~(last_step * (last - earlier) < SUDDEN_STOP * overall)).any())
