"""Scenarios with nothing planted in them, made with SciPy alone."""

import numpy as np
from scipy.signal import lfilter
from scipy.spatial.transform import Rotation

from support.scenario.model import Scenario, Trajectory
from support.scenario.motions import CENTRE, difficult_motions, wander, waved
from support.scenario.poses import matrix, noisy_matrices, to_matrix, to_pose

OPTICAL = Rotation.from_euler("xyz", [-90, 0, -90], degrees=True)  # An optical frame, in its camera's link frame.


def tracking_scenario(seed=0, seconds=12.0, rate_hz=30.0, speed=1.0, turning=1.0, uneven=0.1, motion=None):
    """An object wanders in front of a camera. Truth and estimates are exact, in the camera frame, and not delayed.

    `uneven` is the jitter of the estimates' stamps, as a share of their period.
    """
    random = np.random.default_rng(seed)
    wandering = wander(random, seconds, speed, turning)  # Always drawn, so that a seed always gives the same stamps.
    motion, count = motion or wandering, int(seconds * rate_hz)
    time_s = 0.02 + (np.arange(count) + random.uniform(0, uneven, count)) / rate_hz
    truth_s = np.arange(0, time_s[-1] + 0.02, 0.01)
    truth, estimates = Trajectory(truth_s, motion(truth_s)), Trajectory(time_s, motion(time_s))
    return Scenario({"drill": motion}, {"drill": truth}, estimates, random, seconds, rate_hz, speed)


def mocap_scenario(seed, seconds=60, noise=(0.002, 0.5), outliers=0.1, motion=None, rate_hz=30, truth_hz=120):
    """An object is waved before a fixed camera, and mocap gives its truth in the world frame.

    `noise` is the estimator's standard deviation on each axis, in metres and degrees. The share `outliers` of its
    estimates is gross, flipped or stale, by seed.
    """
    random = np.random.default_rng(seed)
    motion = motion or waved(random)
    heading = Rotation.from_euler("ZY", [random.uniform(0, 360), random.uniform(10, 40)], degrees=True)
    camera = matrix(heading * OPTICAL, heading.apply([-random.uniform(0.7, 1.2), 0, 0]) + CENTRE)
    truth_s, time_s = np.arange(0, seconds, 1 / truth_hz), np.arange(0.011, seconds - 0.02, 1 / rate_hz)
    seen = noisy_matrices(random, np.linalg.inv(camera) @ to_matrix(motion(time_s)), *noise)

    bad = np.flatnonzero(random.random(len(seen)) < outliers)
    if len(bad) and seed % 3 == 0:
        seen[bad] = noisy_matrices(random, seen[bad], 0.1, 30)
    elif len(bad) and seed % 3 == 1:
        seen[bad] = seen[bad] @ matrix(Rotation.from_euler("z", 180, degrees=True), [0, 0, 0.02])
    else:
        seen[bad] = seen[np.maximum(bad - random.integers(5, 40, len(bad)), 0)]
    measured = noisy_matrices(random, to_matrix(motion(truth_s)), 0.0001, 0.02)
    truth, estimates = Trajectory(truth_s, to_pose(measured), 0.003, "world"), Trajectory(time_s, to_pose(seen), 0.04)
    return Scenario({"drill": motion}, {"drill": truth}, estimates, random, seconds, rate_hz, camera=to_pose(camera))


def difficult_scenario(seed):
    """A sound mocap scenario that invites a false alarm: dull or violent motion, few estimates, and errors that last.

    It has 3 to 30 s of estimates at 5 to 30 Hz, with errors of 2 to 12 mm and 0.5 to 3° on each axis.
    """
    random = np.random.default_rng([seed, 1])

    def pick(options):
        return list(options)[random.integers(len(options))]

    rates = {"rate_hz": pick([5, 15, 30]), "truth_hz": pick([20, 60, 200])}
    scenario = mocap_scenario(seed, pick([3, 10, 10, 30]), (0, 0), 0, pick(difficult_motions(random).values()), **rates)
    pose = scenario.estimates.pose
    error = pick([1, 3, 6]) * pick(_kinds_of_error(random, len(pose)).values())
    pose[:, :3] += 0.002 * error[:, :3]
    pose[:, 3:] = (Rotation.from_rotvec(np.radians(0.5) * error[:, 3:]) * Rotation.from_quat(pose[:, 3:])).as_quat()
    return scenario


def _kinds_of_error(random, count):
    """By name, (count, 6) errors of about unit size."""

    def lasting(frames):
        kept = np.exp(-1 / frames)
        return lfilter([np.sqrt(1 - kept**2)], [1, -kept], random.normal(size=(count + 600, 6)), axis=0)[600:]

    white = random.normal(size=(count, 6))
    return {
        "white": white,
        "heavy-tailed": white / np.abs(random.normal(size=(count, 1))).clip(0.03),
        "mostly in depth": lasting(3) * [0.3, 0.3, 3, 1.5, 1.5, 0.3],
        "lasting 10 frames": lasting(10),
        "lasting 60 frames": lasting(60),
        "drifting": 0.1 * np.cumsum(random.normal(size=(count, 6)), axis=0) + 0.3 * white,
    }
