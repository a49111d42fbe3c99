"""Consumed errors, task-frame errors, `late` and `sits_on`, from planted values through `score`."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.scenario import topics
from support.scenario.faults import add_noise, plant_fault
from support.scenario.files import write_bag
from support.scenario.generators import tracking_scenario
from support.scenario.times import ns

from pose_eval_ros.workflows.score import score

TRUTH_S, FRAMES_S = np.arange(0, 6, 0.01), np.arange(0.1, 5.7, 0.05)
GRIP = {"xyz": [0.1, 0, 0], "rpy_deg": [0, 90, 0]}  # It approaches along the object's x axis.


def sliding(time_s, m_per_s=0.3, deg_per_s=20.0):
    turn = Rotation.from_rotvec(np.outer(time_s, [0, 0, np.radians(deg_per_s)]))
    return np.column_stack([np.outer(time_s, [m_per_s, 0, 0]), turn.as_quat()])


def track_of(folder, sent, **settings):
    config = {"objects": {"part": {}}, "estimators": {"e": {"source": "/e"}}, **settings}
    return score(write_bag(folder / "bag", sent), config).summary["tracks"][0]


def conveyor(folder, latency_s, **settings):
    truth = topics.transforms(TRUTH_S, "camera", "part", sliding(TRUTH_S), delay_s=0)
    return track_of(folder, {"/tf": truth, "/e": topics.poses(FRAMES_S, sliding(FRAMES_S), latency_s)}, **settings)


def test_consumed_errors_are_speed_times_latency(tmp_path):
    track = conveyor(tmp_path, 0.1)
    names = "translation_m", "consumed_translation_m", "consumed_rotation_deg"
    assert [track["errors"][name]["max"] for name in names] == pytest.approx([0, 0.03, 2], abs=1e-6)
    assert {episode["kind"] for episode in track["episodes"]} == {"stale"}  # Only once the estimates have ended.
    assert track["episodes"][0]["start_ns"] == pytest.approx(ns(FRAMES_S[-1] + 0.05 / 0.3), abs=1e6)


def test_a_consumed_limit_makes_latency_an_error_whose_cause_is_lag(tmp_path):
    track = conveyor(tmp_path, 0.1, tolerance={"consumed_translation_m": 0.02})
    assert track["success_rate"] == 0 and [episode["cause"] for episode in track["episodes"]] == ["lag"]


def test_a_moving_camera_and_a_still_object_give_no_consumed_error(tmp_path):
    camera = sliding(FRAMES_S)
    back = Rotation.from_quat(camera[:, 3:]).inv()
    seen = np.column_stack([back.apply(np.array([0, 0, 1]) - camera[:, :3]), back.as_quat()])
    sent = {
        "/tf": topics.transforms(TRUTH_S, "world", "camera", sliding(TRUTH_S), delay_s=0),
        "/e": topics.poses(FRAMES_S, seen, delay_s=0.2),
    }
    track = track_of(tmp_path, sent, frames=[{"child": "part", "parent": "world", "xyz": [0, 0, 1]}])
    assert track["errors"]["consumed_translation_m"]["max"] < 1e-6


def test_a_slow_spell_is_a_late_episode_that_costs_time_but_not_success(tmp_path):
    latency_s = np.where((FRAMES_S > 1.99) & (FRAMES_S < 2.99), 0.09, 0.05)
    track = conveyor(tmp_path, latency_s, tolerance={"max_latency_s": 0.07})
    episode, tail = track["episodes"]
    assert (episode["kind"], episode["cause"], episode["duration_s"]) == ("late", None, pytest.approx(0.96))
    assert (tail["kind"], tail["start_ns"]) == ("stale", pytest.approx(ns(FRAMES_S[-1] + 0.05 / 0.3), abs=1e6))
    assert track["success_rate"] == 1 and track["time_in_tolerance"] == pytest.approx(
        1 - (0.96 + tail["duration_s"]) / 5.84, abs=1e-3
    )


@pytest.mark.parametrize(
    ("shift", "turn_deg", "symmetry", "expected"),
    [
        ((0.004, 0, 0), (0, 0, 0), "none", (0.004, 0, 0, 0)),
        ((0, 0.003, 0.004), (0, 0, 0), "none", (0, 0.005, 0, 0)),
        ((0, 0, 0), (7, 0, 0), "none", (0, 0, 7, 0)),
        ((0, 0, 0), (0, 0, 6), "none", (0.1 - 0.1 * np.cos(np.pi / 30), 0.1 * np.sin(np.pi / 30), 0, 6)),
        ((0, 0, 0), (177, 0, 0), {"axis": "z", "order": 2}, (0, 0, 3, 0)),
        ((0, 0, 0), (70, 0, 0), {"axis": "z", "order": "continuous"}, (0, 0, 0, 0)),
    ],
)
def test_task_errors_are_taken_at_the_task_frame_along_its_axes(tmp_path, shift, turn_deg, symmetry, expected):
    scenario = tracking_scenario(seconds=1, speed=0)
    scenario.estimates.move(Rotation.from_quat(scenario.estimates.pose[:, 3:]).apply(shift), np.radians(turn_deg))
    limits = {"approach_m": 0.005, "across_m": 0.004, "roll_deg": 5, "tilt_deg": 5}
    track = scenario.track(tmp_path, objects={"drill": {"task": GRIP | {"symmetry": symmetry}, "tolerance": limits}})
    found = [track["errors"][name]["max"] for name in ("approach_m", "across_m", "roll_deg", "tilt_deg")]
    assert found == pytest.approx(expected, abs=1e-7)
    assert track["success_rate"] == all(error < limit for error, limit in zip(expected, limits.values()))


@pytest.mark.parametrize(("limited", "passes"), [("across_x_m", False), ("across_y_m", True)])
def test_each_axis_across_the_approach_has_its_own_error_and_limit(tmp_path, limited, passes):
    scenario = tracking_scenario(seconds=1, speed=0)
    # The task frame's x is the object's -z. The 57 mm in all would fail the default limit on translation.
    scenario.estimates.move(Rotation.from_quat(scenario.estimates.pose[:, 3:]).apply((0.04, 0.003, 0.04)))
    track = scenario.track(tmp_path, objects={"drill": {"task": GRIP, "tolerance": {limited: 0.01}}})
    assert [track["errors"][name]["max"] for name in ("across_x_m", "across_y_m")] == pytest.approx([0.04, 0.003])
    assert track["success_rate"] == passes


def test_only_estimates_on_the_other_object_sit_on_it(tmp_path):
    scenario = tracking_scenario()
    plant_fault(scenario, "jump", 2, 3)
    swapped = plant_fault(scenario, "swap", 5, 7)
    assert (add_noise(scenario).score(tmp_path).records["sits_on"] == np.where(swapped, "other", "")).all()
