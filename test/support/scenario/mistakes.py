"""Mistakes in a set-up, planted in a mocap scenario in place. Each is named by the code of its finding.

Their kinds and sizes come from the scenario's generator. `quaternion_order` and `truth_quality` spoil the numbers that
are sent, so plant them last.
"""

import numpy as np
from scipy.spatial.transform import Rotation

from support.scenario.generators import OPTICAL, mocap_scenario
from support.scenario.poses import invert, matrix, noisy_matrices, random_offset, to_matrix, to_pose

Y_UP = Rotation.from_euler("x", -90, degrees=True)


def _either_side(scenario):
    return getattr(scenario, scenario.random.choice(["truth", "estimates"]))


def units(scenario):
    factor = scenario.random.choice([1000, 100, 1 / 0.0254])
    _either_side(scenario).pose[:, :3] *= factor


def inverse_pose(scenario):
    pose = [scenario.truth.pose, scenario.estimates.pose, scenario.camera][scenario.random.choice(3)]
    pose[:] = invert(pose)


def quaternion_order(scenario):
    side = _either_side(scenario)
    side.pose = side.pose[:, [0, 1, 2, 6, 3, 4, 5]]


def axis_convention(scenario):
    kind, mirror = scenario.random.integers(5), np.diag([1.0, -1, 1, 1])
    if kind == 0:
        scenario.estimates.transform(left=matrix(OPTICAL))
    elif kind == 1:
        scenario.truth.transform(left=matrix(Y_UP))
    elif kind == 2:
        scenario.truth.transform(left=matrix(Y_UP), right=matrix(Y_UP.inv()))
    elif kind == 3:
        scenario.truth.transform(right=matrix(Rotation.from_euler("x", 180, degrees=True)))
    else:
        scenario.truth.transform(left=mirror, right=mirror)


def object_offset(scenario):
    scenario.truth.transform(right=random_offset(scenario.random, (0.015, 0.15), (0, scenario.random.choice([3, 180]))))


def world_offset(scenario):
    offset = random_offset(scenario.random, (0.02, 0.5), (0, scenario.random.choice([3, 180])))
    scenario.camera = to_pose(to_matrix(scenario.camera) @ offset)


def clock_offset(scenario):
    sign, size_s = scenario.random.choice([-1, 1]), np.exp(scenario.random.uniform(np.log(0.03), np.log(5)))
    scenario.truth.time_s = scenario.truth.time_s + sign * size_s


def scale(scenario):
    scenario.estimates.pose[:, :3] *= scenario.random.uniform(1.03, 1.6) ** scenario.random.choice([-1, 1])


def symmetry(scenario):
    order, count = scenario.random.choice([2, 4, 3600]), len(scenario.estimates.pose)
    turns = np.repeat(scenario.random.integers(order, size=count), 15)[:count] / order
    axis = np.eye(3)[scenario.random.integers(3)]
    scenario.estimates.transform(right=matrix(Rotation.from_rotvec(2 * np.pi * turns[:, None] * axis)))


def stamp_is_arrival(scenario):
    estimates = scenario.estimates
    delay_s = scenario.random.uniform(0.04, 0.2) * scenario.random.uniform(0.9, 1.1, len(estimates.time_s))
    estimates.time_s, estimates.delay_s = np.maximum.accumulate(estimates.time_s + delay_s), 0.0005


def truth_quality(scenario):
    """Noise, or short stretches in which the truth flips, is all zeros, or freezes."""
    truth, random = scenario.truth, scenario.random
    kind, count = random.integers(4), len(truth.pose)
    bad = (np.arange(count) + random.integers(count)) % (count // 5) < count // 50
    if kind == 0:
        truth.pose = to_pose(noisy_matrices(random, to_matrix(truth.pose), 0.015, 1.5))
    elif kind == 1:
        truth.transform(right=random_offset(random, (0, 0), (30, 180)), rows=bad)
    elif kind == 2:
        truth.pose[bad] = 0
    else:
        truth.pose = truth.pose[np.maximum.accumulate(np.where(bad, 0, np.arange(count)))]


def frame_missing(scenario):
    scenario.settings["objects"] = {"drill": {"truth": ["dril"]}}


MISTAKES = {
    plant.__name__: plant
    for plant in (
        units,
        inverse_pose,
        quaternion_order,
        axis_convention,
        object_offset,
        world_offset,
        clock_offset,
        scale,
        symmetry,
        stamp_is_arrival,
        truth_quality,
        frame_missing,
    )
}


def scenario_with_mistakes(seed, *codes, **options):
    scenario = mocap_scenario(seed, **options)
    for code in codes:
        MISTAKES[code](scenario)
    return scenario


def uncalibrated_scenario(seed, symmetry=None, **options):
    """A mocap scenario whose clock, world and object offsets are wrong by any amount, and those three offsets."""
    scenario = mocap_scenario(seed, **options)
    random, count = scenario.random, len(scenario.estimates.pose)
    world, body = random_offset(random, (0, 1), (0, 180)), random_offset(random, (0, 0.2), (0, 180))
    time_s = random.uniform(-1, 1) * random.choice([0.1, 3, 1000])
    scenario.camera = to_pose(to_matrix(scenario.camera) @ world)
    scenario.truth.transform(right=np.linalg.inv(body))
    scenario.truth.time_s += time_s
    if symmetry:
        order = 3600 if symmetry == "continuous" else symmetry
        turns = Rotation.from_rotvec(np.outer(random.integers(order, size=count) * 2 * np.pi / order, [0, 0, 1]))
        scenario.estimates.transform(right=matrix(turns))
        scenario.settings["objects"] = {"drill": {"symmetry": {"axis": "z", "order": symmetry}}}
    return scenario, (time_s, world, body)
