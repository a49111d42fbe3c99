"""An estimator's noise and failures, planted in a scenario in place. Sizes and directions come from its generator."""

from dataclasses import replace

import numpy as np

from support.scenario.generators import tracking_scenario
from support.scenario.model import ALL
from support.scenario.motions import wander
from support.scenario.poses import errors, random_direction

CAUSES = ("frozen", "flip", "swap", "lag", "drift", "jump")


def add_noise(scenario, sigma_m=0.001, sigma_deg=0.2, rows=ALL):
    """Gaussian, with these deviations along each axis. Returns the scenario."""
    shift, turn = scenario.random.normal(size=(2, *scenario.estimates.pose[rows, :3].shape))
    scenario.estimates.move(shift * sigma_m, turn * np.radians(sigma_deg), rows)
    return scenario


def plant_fault(scenario, cause, start_s, end_s):
    """One of CAUSES, or nothing for None. Returns the mask of the estimates in that time."""
    estimates, random = scenario.estimates, scenario.random
    rows = estimates.during(start_s, end_s)
    time_s, shift, turn = estimates.time_s[rows], random_direction(random), random_direction(random)
    shifts, turns = [(1, 0), (0, 1), (1, 1)][random.integers(3)]
    if cause == "frozen":
        estimates.pose[rows] = estimates.pose[rows][0]
    elif cause == "flip":
        estimates.move(shift * random.uniform(0, 0.02), turn * np.radians(random.choice([90, 120, 180])), rows)
    elif cause == "swap":
        other = wander(random, scenario.seconds, scenario.speed * random.integers(2), centre=(0.7, 0.0, 1.0))
        scenario.motions.setdefault("other", other)
        scenario.bodies.setdefault("other", replace(scenario.truth, pose=other(scenario.truth.time_s)))
        estimates.pose[rows] = scenario.true_poses(time_s, "other")
    elif cause == "lag":
        estimates.pose[rows] = scenario.true_poses(time_s - random.uniform(0.25, 0.8))
    elif cause == "drift":
        growth = (time_s - start_s)[:, None] / (end_s - start_s) * random.uniform(1.3, 3)
        estimates.move(shift * growth * 0.05 * shifts, turn * growth * np.radians(5) * turns, rows)
    elif cause == "jump":
        size = random.uniform(1.4, 5)
        estimates.move(shift * size * 0.05 * shifts, turn * size * np.radians(5) * turns, rows)
    return rows


def drop_truth(scenario, start_s, end_s):
    """Leaves a gap between the samples at these two times. Returns the scenario."""
    scenario.truth.drop((scenario.truth.time_s > start_s) & (scenario.truth.time_s < end_s))
    return scenario


def wrong_estimates(scenario):
    """A mask of those that are out of the default tolerance."""
    translation_m, rotation_deg = errors(scenario.estimates.pose, scenario.true_poses(scenario.estimates.time_s))
    return (translation_m >= 0.05) | (rotation_deg >= 5)


def scenario_with_fault(seed, cause):
    """One failure in a tracking scenario of random rate, speed, noise and bias."""
    random = np.random.default_rng([seed, CAUSES.index(cause) if cause else 9])
    moving = cause in ("frozen", "lag") or random.random() < 0.8
    scenario = tracking_scenario(
        int(random.integers(1 << 30)),
        seconds=16.0,
        rate_hz=random.choice([10, 30, 60]),
        speed=random.uniform(0.5, 2) * moving,
        turning=random.choice([0, 1, 1]),
    )
    start_s = random.uniform(3, 5)
    end_s = start_s + (random.uniform(1.5, 10) if cause == "drift" else random.uniform(0.3, 3))
    rows = plant_fault(scenario, cause, start_s, end_s)
    scenario.estimates.move(random_direction(random) * random.uniform(0, 0.01))
    exact = rows & (cause == "frozen" and random.random() < 0.5)
    return add_noise(scenario, random.uniform(0, 0.003), random.uniform(0, 0.5), ~exact)


def scenario_with_drift(seed, reset_s=np.inf, m_per_s=0.001, deg_per_s=0.1, seconds=60.0):
    """The error grows in a new random direction after each reset, under 2 mm and 0.2° of noise along each axis."""
    scenario = tracking_scenario(seed, seconds)
    resets, elapsed_s = np.divmod(scenario.estimates.time_s, reset_s)
    directions = np.array([[random_direction(scenario.random) for _ in range(2)] for _ in range(int(resets[-1]) + 1)])
    growth = directions[resets.astype(int)] * elapsed_s[:, None, None]
    scenario.estimates.move(growth[:, 0] * m_per_s, growth[:, 1] * np.radians(deg_per_s))
    return add_noise(scenario, 0.002, 0.2)
