import numpy as np
import pytest
from support.scenario.faults import add_noise, plant_fault, scenario_with_drift
from support.scenario.generators import tracking_scenario


def rates(scenario, folder):
    return tuple(scenario.track(folder)["drift"].values())


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("reset_s", [np.inf, 20])
def test_planted_drift_is_recovered_with_and_without_resets(tmp_path, seed, reset_s):
    assert rates(scenario_with_drift(seed, reset_s), tmp_path) == pytest.approx((0.001, 0.1), rel=0.1)


def test_quick_drift_with_a_reset_every_second(tmp_path):
    assert rates(scenario_with_drift(0, 1.0, 0.04, 4.0, seconds=30), tmp_path) == pytest.approx((0.04, 4), rel=0.1)


def test_outliers_flips_and_dropouts_do_not_move_it(tmp_path):
    scenario = scenario_with_drift(2, 20)
    wild = scenario.random.random(len(scenario.estimates.time_s)) < 0.1
    scenario.estimates.move(48.0, (1, 1, 0), rows=wild)
    plant_fault(scenario, "flip", 8, 10)
    scenario.estimates.drop(scenario.estimates.during(30, 33))
    assert rates(scenario, tmp_path) == pytest.approx((0.001, 0.1), rel=0.1)


def test_noise_bias_and_one_step_are_no_drift(tmp_path):
    scenario = tracking_scenario(seconds=60)
    scenario.estimates.move(np.outer(1 + (scenario.estimates.time_s > 25), [0.015, 0, 0]))
    translation, rotation = rates(add_noise(scenario, 0.002), tmp_path)
    assert abs(translation) < 5e-5 and abs(rotation) < 5e-3


def test_an_error_that_shrinks_has_a_negative_rate(tmp_path):
    scenario = tracking_scenario(seconds=20)
    scenario.estimates.move(np.outer(25 - scenario.estimates.time_s, [0, 0.002, 0]))
    assert rates(add_noise(scenario), tmp_path)[0] == pytest.approx(-0.002, rel=0.05)
