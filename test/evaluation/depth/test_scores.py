from dataclasses import replace

import cv2
import numpy as np
import pytest
from support.depth_scenes import CAMERA, at, box, depth_of, drill, noisy, table_scene

from pose_eval_ros.evaluation.config import Tolerance
from pose_eval_ros.evaluation.depth.scores import DepthScorer
from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.model import ObjectModel

ENOUGH = Tolerance().min_depth_support
DRILL, POSE = drill(), at(0.02, 0.01, 0.7, (1.2, 0.3, 0.2))
PLATE, FRONT = box(0.2, 0.1, 0.04), at(0, 0, 0.72)  # Its face is 150 × 75 pixels, 0.7 m away.
WALL = box(4, 4, 0.02), at(0, 0, 1.2)


def support(depth_m, pose, model=DRILL):
    return DepthScorer(model, CAMERA).score(depth_m, pose)["depth_support"]


def moved(pose, x=0.0, y=0.0, z=0.0):
    return poses.compose(at(x, y, z), pose)


def test_columns_follow_from_a_plates_geometry():
    depth_m = depth_of((PLATE, FRONT), WALL)
    depth_m[:, :275] = 0.4  # Hides 30 of its 150 columns.
    depth_m[:, 380:395] = 0  # Leaves 15 with no depth.
    scores = DepthScorer(PLATE, CAMERA).score(depth_m, moved(FRONT, x=0.04), FRONT)  # 30 columns to the right.
    assert scores["visibility"] == pytest.approx(0.8) and scores["depth_valid"] == pytest.approx(0.9)
    assert scores["vsd"] == pytest.approx(30 / 150)


def test_what_cannot_be_known_is_nan():
    scorer, depth_m = DepthScorer(DRILL, CAMERA), depth_of((DRILL, POSE), WALL)
    known = lambda *arguments: {name for name, value in scorer.score(*arguments).items() if not np.isnan(value)}  # noqa: E731
    assert known(depth_m, POSE, POSE) == {"vsd", "depth_support", "visibility", "depth_valid"}
    assert known(depth_m, POSE, None) == {"depth_support"}
    assert known(depth_m, np.full(7, np.nan), POSE) == {"visibility", "depth_valid"}
    assert known(np.full_like(depth_m, 0.3), POSE, POSE) == {"visibility", "depth_valid"}
    assert known(np.zeros_like(depth_m), POSE, POSE) == {"vsd", "depth_valid"}
    assert not known(depth_m[::2, ::2], POSE, POSE)
    for away in (moved(POSE, x=3), moved(POSE, z=-2), moved(POSE, z=40), moved(POSE, z=1e30)):
        assert not known(depth_m, away, None)
    assert np.isnan(support(depth_m, POSE, ObjectModel.from_points(DRILL.points)))


@pytest.mark.parametrize("seed", range(5))
def test_the_true_pose_is_supported_and_displaced_ones_are_not(seed):
    depth_m, pose = table_scene(DRILL, seed)
    assert support(depth_m, pose) > 0.85
    for shift in (*np.eye(3), *-np.eye(3)):
        assert support(depth_m, moved(pose, *0.03 * shift)) < ENOUGH


@pytest.mark.parametrize("gap_m", [0.025, 0.05, 0.2])
def test_fingers_over_half_the_object_are_neutral(gap_m):
    depth_m = depth_of((DRILL, POSE), WALL)
    fingers = np.arange(480) // 20 % 2 == 0
    depth_m[fingers] -= gap_m
    assert support(noisy(depth_m, np.random.default_rng(0)), POSE) > 0.85


@pytest.mark.parametrize("scale", [0.985, 1.015])
def test_biased_depth_is_borne(scale):
    assert support(depth_of((DRILL, POSE), WALL) * scale, POSE) > 0.8


def test_a_pose_that_is_too_far_is_not_taken_for_occlusion():
    depth_m = depth_of((PLATE, FRONT), WALL)
    assert support(depth_m, moved(FRONT, z=0.03), PLATE) == 0
    assert support(depth_m, at(0.01, 0, 0.745, (0, 0.35, 0)), PLATE) < ENOUGH  # Only one end of it agrees.


@pytest.mark.parametrize("range_m", [0.3, 0.7, 1.5])
def test_a_model_sunk_into_a_wall_is_not_supported(range_m):
    depth_m = noisy(np.full((480, 640), range_m), np.random.default_rng(0))
    assert support(depth_m, at(0, 0, range_m + 0.02), PLATE) < ENOUGH


def test_a_distorted_image_scores_as_its_lens_says():
    camera = replace(CAMERA, distortion=(-0.3, 0.1, 0.002, 0.0, 0.0))
    wide = replace(CAMERA, cx=639.5, cy=479.5, width=1280, height=960)
    pose = at(0.36, 0.2, 0.7, (1.2, 0.3, 0.2))  # Partly beyond what a pinhole of that size would see.
    pixels = np.stack(np.meshgrid(range(640), range(480)), -1).reshape(-1, 1, 2).astype(np.float32)
    places = cv2.undistortPoints(pixels, np.array(camera.matrix), np.array(camera.distortion), P=np.array(wide.matrix))
    depth_m = cv2.remap(
        depth_of((DRILL, pose), WALL, camera=wide), places.reshape(480, 640, 2), None, cv2.INTER_NEAREST
    )
    scorer = DepthScorer(DRILL, camera)
    scores = scorer.score(depth_m, pose, pose)
    assert min(scores["depth_support"], scores["visibility"], scores["depth_valid"]) > 0.93
    assert support(depth_m, pose) < ENOUGH
    scorer.score(np.ones_like(depth_m), POSE, moved(pose, x=-0.05))
    assert scorer.score(depth_m, pose, pose) == scores
