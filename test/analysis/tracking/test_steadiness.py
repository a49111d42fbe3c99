import numpy as np
import pytest
from support.scenario.faults import add_noise, plant_fault
from support.scenario.generators import tracking_scenario
from support.scenario.poses import moved

from pose_eval_ros.geometry.poses import to_matrix
from pose_eval_ros.workflows.score import score


def evo_rpe(truth, estimate, frames):
    """evo's errors for all pairs so many frames apart."""
    metrics, trajectory = pytest.importorskip("evo.core.metrics"), pytest.importorskip("evo.core.trajectory")
    paths = [trajectory.PosePath3D(poses_se3=list(to_matrix(poses))) for poses in (truth, estimate)]
    relations = metrics.PoseRelation.translation_part, metrics.PoseRelation.rotation_angle_deg
    for name, relation in zip(("translation_m", "rotation_deg"), relations):
        rpe = metrics.RPE(relation, frames, metrics.Unit.frames, all_pairs=True)
        rpe.process_data(paths)
        yield name, len(rpe.error), {key: rpe.get_all_statistics()[key] for key in ("mean", "median", "rmse", "max")}


def assert_equals_evo(results, frames):
    rpe = results.summary["tracks"][0]["rpe"]
    for name, pairs, expected in evo_rpe(results.records["truth"], results.records["estimate"], frames):
        assert rpe["pairs"] == pairs
        assert {key: rpe[name][key] for key in expected} == pytest.approx(expected, rel=1e-9)


def test_rpe_equals_evos_on_evenly_spaced_estimates(tmp_path):
    scenario = tracking_scenario(seconds=8, rate_hz=20, uneven=0)
    plant_fault(scenario, "drift", 1, 4)
    plant_fault(scenario, "flip", 5, 6)
    assert_equals_evo(add_noise(scenario).score(tmp_path, rpe_interval_s=0.5), 10)


@pytest.mark.parametrize("frames", [1, 30])
def test_rpe_equals_evos_on_real_data(data, frames):
    config = {
        "objects": {"camera": {}},
        "estimators": {"slam": {"source": str(data / "tum" / "fr1_xyz_rgbdslam.txt")}},
        "frames": [{"child": "camera", "source": str(data / "tum" / "fr1_xyz_mocap.txt")}],
        "rpe_interval_frames": frames,
    }
    assert_equals_evo(score(config=config), frames)


def test_rpe_pairs_nothing_across_a_dropout(tmp_path):
    scenario = tracking_scenario(seconds=10, rate_hz=10, uneven=0)
    scenario.estimates.drop(scenario.estimates.during(3, 7))
    assert scenario.track(tmp_path, rpe_interval_s=0.5)["rpe"]["pairs"] == 2 * (30 - 5)


def test_jitter_is_the_noise_and_not_the_bias_the_motion_or_the_failures(tmp_path):
    scenario = tracking_scenario(seconds=60)
    scenario.estimates.move(0.01, (0.02, 0, 0))
    plant_fault(scenario, "flip", 5, 8)
    jitter = add_noise(scenario, 0.001, 0.2).track(tmp_path)["jitter"]
    assert tuple(jitter.values()) == pytest.approx((0.001 * 6**0.5, 0.2 * 6**0.5), rel=0.04)


@pytest.mark.parametrize("order", [2, "continuous"])
def test_symmetric_jumps_are_counted_apart(tmp_path, order):
    scenario = tracking_scenario(seconds=30)
    turned = scenario.estimates.during(3, 5) | scenario.estimates.during(8, 30)
    add_noise(scenario, 0.001, 0.2).estimates.move(turn=np.outer(turned, [0, 0, np.pi]))
    track = scenario.track(tmp_path, objects={"drill": {"symmetry": {"axis": "z", "order": order}}})
    assert track["symmetric_jumps"] == 3 and track["episodes"] == []
    assert track["jitter"]["rotation_deg"] < 0.55 and track["rpe"]["rotation_deg"]["max"] < 1.5


def test_a_steady_estimate_of_a_spinning_object_does_not_jump(tmp_path):
    still = tracking_scenario(speed=0).motion
    scenario = tracking_scenario(motion=lambda time_s: moved(still(time_s), turn=np.outer(time_s, [0, 0, 9.0])))
    scenario.estimates.pose = still(scenario.estimates.time_s)
    objects = {"drill": {"symmetry": {"axis": "z", "order": "continuous"}}}
    assert add_noise(scenario).track(tmp_path, objects=objects)["symmetric_jumps"] == 0
