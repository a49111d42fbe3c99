import numpy as np
import pytest
from support.courses import Course, moved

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
    course = Course(seconds=8, rate_hz=20, uneven=0)
    course.plant("drift", 1, 4)
    course.plant("flip", 5, 6)
    assert_equals_evo(course.noise().score(tmp_path, rpe_interval_s=0.5), 10)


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
    course = Course(seconds=10, rate_hz=10, uneven=0)
    course.drop(course.during(3, 7))
    assert course.track(tmp_path, rpe_interval_s=0.5)["rpe"]["pairs"] == 2 * (30 - 5)


def test_jitter_is_the_noise_and_not_the_bias_the_motion_or_the_failures(tmp_path):
    course = Course(seconds=60)
    course.estimate = moved(course.estimate, 0.01, (0.02, 0, 0))
    course.plant("flip", 5, 8)
    jitter = course.noise(0.001, 0.2).track(tmp_path)["jitter"]
    assert tuple(jitter.values()) == pytest.approx((0.001 * 6**0.5, 0.2 * 6**0.5), rel=0.04)


@pytest.mark.parametrize("order", [2, "continuous"])
def test_symmetric_jumps_are_counted_apart(tmp_path, order):
    course = Course(seconds=30)
    turned = course.during(3, 5) | course.during(8, 30)
    course.estimate = moved(course.noise(0.001, 0.2).estimate, turn=np.outer(turned, [0, 0, np.pi]))
    track = course.track(tmp_path, part={"symmetry": {"axis": "z", "order": order}})
    assert track["symmetric_jumps"] == 3 and track["episodes"] == []
    assert track["jitter"]["rotation_deg"] < 0.55 and track["rpe"]["rotation_deg"]["max"] < 1.5


def test_a_steady_estimate_of_a_spinning_object_does_not_jump(tmp_path):
    still = Course(speed=0).truth
    course = Course(bodies={"part": lambda time_s: moved(still(time_s), turn=np.outer(time_s, [0, 0, 9.0]))})
    course.estimate = still(course.time_s)
    assert (
        course.noise().track(tmp_path, part={"symmetry": {"axis": "z", "order": "continuous"}})["symmetric_jumps"] == 0
    )
