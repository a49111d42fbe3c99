"""Motions: functions from N times to (N, 7) poses. Those that take `random` return such a function."""

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.spatial.transform import Rotation

from support.scenario.poses import compose, random_offset, to_pose

CENTRE = np.array([0, 0, 0.3])  # Where in the world a waved object stays.


def glide(time_s, y=0.0):
    """A metre ahead, moving along x at 2 cm/s and turning about z at 0.1 rad/s, so interpolation is exact."""
    t = np.asarray(time_s, float)
    return np.column_stack([0.02 * t, y + 0 * t, 1 + 0 * t, Rotation.from_rotvec(np.outer(t, [0, 0, 0.1])).as_quat()])


def swing(time_s, shift_m=(0, 0, 0)):
    """A curved path about 0.8 m in front of a camera, at up to 0.25 m/s."""
    time_s = np.asarray(time_s, float)[:, None]
    xyz = np.sin(time_s * [1.1, 0.7, 1.9]) * [0.2, 0.1, 0.05] + [0, 0, 0.8] + shift_m
    return np.column_stack([xyz, Rotation.from_rotvec(np.sin(time_s * [0.9, 1.3, 0.5]) * 0.6 + 0.3).as_quat()])


def wander(random, seconds, speed=1.0, turning=1.0, centre=(0.0, 0.0, 1.0)):
    """A path through random waypoints. At speed 1 it moves about 0.2 m/s and 20°/s."""
    knots_s = np.cumsum(random.uniform(0.8, 2.0, int(seconds * speed / 0.8) + 12)) - 5
    waypoints = random.normal(size=(len(knots_s), 6)) * np.repeat([0.12, 0.2 * turning], 3)
    path, start = PchipInterpolator(knots_s, waypoints), Rotation.from_rotvec(random.normal(size=3))

    def motion(time_s):
        values = path(np.asarray(time_s) * speed)
        return np.column_stack([values[:, :3] + centre, (Rotation.from_rotvec(values[:, 3:]) * start).as_quat()])

    return motion


def waved(random, reach_m=0.2, turn_deg=(40, 40, 40)):
    """An object waved by hand about CENTRE, in motion that never repeats."""
    rates, phases = random.uniform(0.4, 2.2, (3, 6)), random.uniform(0, 7, (3, 6))
    sizes, rest = np.r_[[reach_m] * 3, np.radians(turn_deg)] / 2, to_pose(random_offset(random, (0, 0), (0, 180)))

    def motion(time_s):
        waves = np.sin(np.asarray(time_s)[:, None, None] * rates + phases).sum(axis=1) * sizes
        return compose(np.hstack([waves[:, :3] + CENTRE, Rotation.from_rotvec(waves[:, 3:]).as_quat()]), rest)

    return motion


def difficult_motions(random):
    """By name, motions that are too dull or too violent to show a set-up's mistakes well."""
    wave = waved(random)
    rest = wave([0.0])[0]

    def pick_and_place(time_s):
        moves, phase_s = np.divmod(time_s, 4.0)
        done = np.clip(phase_s / 1.2, 0, 1)
        return wave(1.3 * (moves + done * done * (3 - 2 * done)))

    def turntable(time_s):
        turn = Rotation.from_rotvec(np.outer(time_s, [0, 0, 0.6])).as_quat()
        return compose(np.hstack([np.tile(CENTRE, (len(turn), 1)), turn]), np.r_[0.08, 0, 0, rest[3:]])

    return {
        "still": lambda time_s: wave(0 * time_s),
        "slow": lambda time_s: wave(time_s / 20),
        "fast": lambda time_s: wave(4 * time_s),
        "pick and place": pick_and_place,
        "turntable": turntable,
        "conveyor": lambda time_s: rest + np.outer(time_s, [0.02, 0, 0, 0, 0, 0, 0]),
        "planar": waved(random, 0.2, (0, 0, 60)),
        "trembling": waved(random, 0.01, (2, 2, 2)),
        "swinging": lambda time_s: wave(0.5 * np.sin(3 * time_s)),
    }
