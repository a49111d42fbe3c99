import numpy as np
import pytest
from support.scenario.faults import add_noise, plant_fault
from support.scenario.generators import tracking_scenario
from support.scenario.poses import moved
from support.scenario.simulator import simulated_scenario

from pose_eval_ros.workflows.score import score


def lagging(lag_s, **options):
    scenario = tracking_scenario(seconds=20, **options)
    scenario.estimates.pose = moved(scenario.motion(scenario.estimates.time_s - lag_s), [0.02, 0, 0.01], (0, 0.03, 0))
    return add_noise(scenario, 0.002, 0.3)


@pytest.mark.parametrize("lag_s", [-0.04, 0, 0.013, 0.12, 1.1])
def test_lag_is_found_in_spite_of_bias_and_a_flip(tmp_path, lag_s):
    scenario = lagging(lag_s)
    plant_fault(scenario, "flip", 6, 8)
    assert scenario.track(tmp_path)["stamp_lag_s"] == pytest.approx(lag_s, abs=0.003)


def test_a_motion_that_repeats_gives_the_shortest_lag(tmp_path):
    def circle(time_s):
        phase = 2 * np.pi * np.asarray(time_s) / 1.23
        return np.column_stack([0.1 * np.cos(phase), 0.1 * np.sin(phase), np.outer(phase * 0 + 1, [1, 0, 0, 0, 1])])

    assert lagging(0.075, motion=circle).track(tmp_path)["stamp_lag_s"] == pytest.approx(0.075, abs=0.002)


def test_lag_is_null_where_the_motion_cannot_tell_it_from_a_bias(tmp_path):
    def conveyor(time_s):
        return np.outer(time_s, [0.2, 0, 0, 0, 0, 0, 0]) + np.array([0, 0, 1, 0, 0, 0, 1])

    assert lagging(0.1, speed=0).track(tmp_path)["effective_lag_s"] is None
    assert lagging(0.1, motion=conveyor).track(tmp_path)["effective_lag_s"] is None


@pytest.mark.parametrize("stamps_now", [False, True])
def test_stamping_the_output_now_hides_the_latency_but_not_the_lag(tmp_path, stamps_now):
    scenario = simulated_scenario(seconds=10, latency_s=0.1, truth_hz=60)
    if stamps_now:
        scenario.estimates.shift_stamps(scenario.estimates.delay_s)
    scenario.estimates.keep(slice(None, None, 3))
    track = score(scenario.write_bag(tmp_path / "bag"), scenario.config()).summary["tracks"][0]
    assert track["latency_s"]["median"] == pytest.approx(0 if stamps_now else 0.1)
    assert track["effective_lag_s"] == pytest.approx(0.1, abs=0.005)
    assert track["output_rate_hz"] == pytest.approx(10)
    assert track["frames_answered"] == pytest.approx(1 / 3, abs=0.01)
