"""Rigs whose poses are right at their stamps, and may be wrong by the time that the robot uses them."""

import numpy as np

from pose_eval_ros.geometry import poses
from pose_eval_ros.perception.scene import Scene
from support.rigs import make_rig

KNOCK_M = 0.08
CYCLE_S, LOOK_S, KNOCK_S = 3.0, 0.2, 1.5  # The last two count from the start of a cycle.
HOLD_FOREVER = {"max_age_s": float("inf")}


def late_rig(seed=1, seconds=20, rate_hz=1.5, latency_s=0.2):
    return make_rig(seed, seconds, rate_hz=rate_hz, latency_s=latency_s)


def knocked_rig(cycles=4, **options):
    """A resting part is seen once in each cycle, and is then knocked 80 mm along the world's x axis, or back."""
    scene = Scene(0, speed=0, **options)
    rig = make_rig(0, cycles * CYCLE_S, scene=scene, rate_hz=20)

    def shift(stamp_ns):
        time_s = (stamp_ns - rig.truth["drill"]["stamp_ns"][0]) / 1e9
        return KNOCK_M * ((time_s + CYCLE_S - KNOCK_S) // CYCLE_S % 2)

    looks = np.flatnonzero(np.isclose(rig.estimates["time_s"] % CYCLE_S, LOOK_S))
    rig.estimates = {name: values[looks] for name, values in rig.estimates.items()}
    rig.truth["drill"]["pose"][:, 0] += shift(rig.truth["drill"]["stamp_ns"])
    x_in_camera = poses.rotate(poses.invert(scene.T_world_camera()), np.array([1.0, 0, 0]))
    rig.estimates["pose"][:, :3] += shift(rig.estimates["stamp_ns"])[:, None] * x_in_camera
    return rig
