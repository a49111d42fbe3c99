import json

import numpy as np
import pytest

from pose_eval_ros import tables
from pose_eval_ros.analysis.consistency import consistency
from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.symmetry import Symmetry
from pose_eval_ros.perception.scene import Scene

SCENE = Scene(speed=0, camera_moves=True)
COUNT = 2000


def records(scene=SCENE, noise_m=0.002, noise_deg=0.5, run=0):
    time_s, random = np.arange(COUNT) / 30, np.random.default_rng(run)
    noise = random.normal(0, np.radians(noise_deg), (COUNT, 3)), random.normal(0, noise_m, (COUNT, 3))
    return {
        "run": np.full(COUNT, run),
        "segment": np.zeros(COUNT, int),
        "estimate": poses.compose(scene.T_camera_object(time_s), poses.from_rotation_vector(*noise)),
        "frame_pose": scene.T_world_camera(time_s),
    }


def test_white_noise_gives_its_own_size_and_owes_nothing_to_the_viewpoint():
    found = consistency(records(), Symmetry())
    assert found["translation_m"]["rmse"] == pytest.approx(0.002 * 3**0.5, rel=0.03)
    assert found["rotation_deg"]["rmse"] == pytest.approx(0.5 * 3**0.5, rel=0.03)
    assert found["flips"]["count"] == 0 and "not accuracy" in found["note"]
    assert max(found["viewpoint"]["translation_explained"], found["viewpoint"]["rotation_explained"]) < 0.02
    assert sum(group["count"] for group in found["viewpoint"]["bins"]) == COUNT


def test_flips_are_counted_and_leave_the_mean_where_it_is():
    rows = records()
    rows["estimate"][:800] = poses.compose(rows["estimate"][:800], poses.from_rpy((0, 0, np.pi), (0.03, 0, 0)))
    rows["estimate"][-5:, 2] += 48
    found = consistency(rows, Symmetry())
    (mean,) = found["mean_poses"]
    off = poses.between(SCENE.T_world_object(0.0), np.array([*mean["xyz"], *mean["quat_xyzw"]]))
    assert found["flips"] == {"count": 800, "share": 0.4}
    assert np.linalg.norm(off[:3]) < 0.0005 and np.degrees(poses.angle(off)) < 0.1


def test_turns_about_a_symmetry_axis_off_the_origin_are_no_spread():
    rows, through = records(noise_m=0, noise_deg=0), np.array([0.05, 0, 0])
    turns = poses.from_rotation_vector(np.outer(np.random.default_rng(0).uniform(-3, 3, COUNT), [0, 0, 1]))
    turns[:, :3] = through - poses.rotate(turns, through)
    rows["estimate"] = poses.compose(rows["estimate"], turns)
    found = consistency(rows, Symmetry.about([((0, 0, 1), "continuous", through)]))
    assert found["translation_m"]["max"] < 1e-9 and found["rotation_deg"]["max"] < 1e-6


def test_a_bias_along_the_line_of_sight_follows_the_viewpoint():
    rows = records(noise_m=0.001)
    rows["estimate"][:, 2] += 0.02
    viewpoint = consistency(rows, Symmetry())["viewpoint"]
    assert viewpoint["translation_explained"] > 0.8 and viewpoint["rotation_explained"] < 0.02


def test_each_run_has_its_own_mean():
    both = tables.concatenate([records(), records(Scene(seed=1, speed=0, camera_moves=True), run=1)])
    found = consistency(both, Symmetry())
    assert len(found["mean_poses"]) == 2 and found["translation_m"]["max"] < 0.012


def test_too_little_gives_nulls():
    still = consistency(records(Scene(speed=0)), Symmetry())
    assert still["viewpoint"]["translation_explained"] is None and still["viewpoint"]["span_deg"] < 0.01
    rows = records()
    rows["estimate"][3:] = np.nan
    for found in (consistency(rows, Symmetry()), consistency({}, Symmetry())):
        assert found["translation_m"] is None and found["used"] == 0
        json.dumps(found, allow_nan=False)
