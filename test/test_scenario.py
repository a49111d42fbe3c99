"""The scenarios that other tests rely on: every way out gives the same poses, and none leans on the product."""

import re
from pathlib import Path

import numpy as np
import pytest
from support import traffic
from support.scenario import topics
from support.scenario.faults import add_noise, plant_fault
from support.scenario.generators import mocap_scenario, tracking_scenario
from support.scenario.motions import swing
from support.scenario.poses import errors
from support.scenario.simulator import simulated_scenario
from support.scenario.times import ns
from support.streams import Evaluation

from pose_eval_ros import score
from pose_eval_ros.workflows.inputs import make_config


@pytest.mark.parametrize("make", [tracking_scenario, mocap_scenario, simulated_scenario])
def test_a_bag_files_and_a_batch_give_the_planted_errors(tmp_path, make):
    scenario = add_noise(make(1, 2))
    plant_fault(scenario, "lag", 1, 1.5)
    planted_m, _ = errors(scenario.estimates.pose, scenario.true_poses(scenario.estimates.time_s))
    for records in (
        score(scenario.write_bag(tmp_path / "bag"), scenario.config()).records,
        scenario.score(tmp_path).records,
        Evaluation(make_config(scenario.config(camera={})), scenario.batch()).records,
    ):
        np.testing.assert_allclose(records["translation_m"], planted_m, atol=5e-4)  # The truth has a little noise.


def test_pose_topics_have_the_bytes_that_rosbags_writes():
    time_s = np.arange(10) / 7
    frames = ["f" * length for length in range(10)]  # Every amount of padding.
    expected = [
        traffic.serialise("geometry_msgs/PoseStamped", {"header": traffic.header(stamp_ns, frame), "pose": pose})
        for stamp_ns, frame, pose in zip(ns(time_s), frames, swing(time_s))
    ]
    assert [payload for _, payload in topics.poses(time_s, swing(time_s), frame=frames)[1]] == expected


def test_only_the_simulated_scenario_uses_the_products_simulator_or_geometry():
    shared = re.compile(r"pose_eval_ros\.(perception|geometry)|support\.scenario\.simulator")
    modules = Path(topics.__file__).parent.glob("*.py")
    assert [path.name for path in modules if shared.search(path.read_text())] == ["simulator.py"]
