import numpy as np
import pytest

from pose_eval_ros import tables
from pose_eval_ros.evaluation.config import Tolerance
from pose_eval_ros.evaluation.target import Target
from pose_eval_ros.evaluation.tracking.plausibility import PlausibilityCheck
from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.symmetry import Symmetry
from pose_eval_ros.perception.faults import add_pose_noise
from pose_eval_ros.perception.scene import Scene

HALF_TURN = poses.from_rotation_vector(np.array([0, 0, np.pi]))


def suspicion(symmetry=None):
    return PlausibilityCheck(Target("drill", (), None, symmetry or Symmetry(), Tolerance()))


def records(count=300, scene=None):
    scene, time_s = scene or Scene(), np.arange(count) / 30
    return {
        "stamp_ns": 1_750_000_000 * 10**9 + (time_s * 1e9).astype(np.int64),
        "estimate": add_pose_noise(scene.T_camera_object(time_s), 0.003, 1.0, np.random.default_rng(0)),
        "frame_pose": scene.T_world_camera(time_s),
        "depth_support": np.full(count, 0.9),
    }


def doubted(rows, reason, symmetry=None):
    reasons = suspicion(symmetry).doubts(rows)
    assert set(reasons) <= {"", reason}
    return np.flatnonzero(reasons == reason).tolist()


def flipped(rows, span):
    rows["estimate"][span] = poses.compose(rows["estimate"][span], HALF_TURN)
    return rows


@pytest.mark.parametrize("speed", [0, 1, 10])
def test_real_motion_raises_no_doubt(speed):
    assert not doubted(records(scene=Scene(speed=speed, camera_moves=True)), "jump")


def test_a_camera_that_jerks_is_not_the_objects_jump():
    rows, jerk = records(), poses.from_rpy((0, 0.5, 0), (0.3, 0, 0))
    rows["frame_pose"][100:] = poses.compose(rows["frame_pose"][100:], jerk)
    rows["estimate"][100:] = poses.between(jerk, rows["estimate"][100:])
    assert not doubted(rows, "jump")


def test_poor_support_is_doubted_and_unknown_support_is_not():
    rows = records()
    rows["depth_support"][[5, 6, 9]] = 0.2, np.nan, 0.0
    assert doubted(rows, "depth") == [5, 9]


def test_an_outlier_is_doubted_alone_and_a_lasting_jump_for_half_a_second():
    rows = records()
    rows["estimate"][50, 0] += 0.4
    rows["estimate"][200:, 1] += 0.4
    assert doubted(rows, "jump") == [50, *range(200, 215)]


@pytest.mark.parametrize("end", [151, 160, 250])
def test_a_flip_is_doubted_until_it_flips_back(end):
    assert doubted(flipped(records(), slice(150, end)), "flip") == list(range(150, end))


def test_a_wrong_first_pose_does_not_condemn_the_rest():
    assert doubted(flipped(records(), slice(31)), "flip") == list(range(31, 61))


def test_a_flip_that_the_depth_prefers_or_the_symmetry_allows_is_trusted():
    rows = flipped(records(), slice(150))
    assert not doubted(rows, "flip", Symmetry.about([((0, 0, 1), 2, (0, 0, 0))]))
    rows["depth_support"][:150] = 0.7
    assert not doubted(rows, "flip")


def test_after_a_silence_the_object_may_be_anywhere():
    rows = flipped(records(), slice(150, None))
    rows["estimate"][110:150] = np.nan
    assert not doubted(rows, "flip")


def test_two_instances_in_any_order_are_no_jumps():
    one, other = records(), records()
    other["estimate"][:, 0] += 0.5
    both = tables.concatenate([one, other])
    order = np.lexsort([np.random.default_rng(0).random(600), both["stamp_ns"]])
    assert not doubted(tables.take(both, order), "jump")


@pytest.mark.parametrize("seed", range(3))
def test_batches_change_nothing(seed):
    random = np.random.default_rng(seed)
    rows = flipped(records(), random.random(300) < 0.1)
    rows["estimate"][random.random(300) < 0.05, 0] += 0.5
    judge = suspicion().doubts
    parts = [judge(tables.take(rows, part)) for part in np.split(np.arange(300), np.sort(random.integers(0, 300, 40)))]
    assert np.concatenate(parts).tolist() == suspicion().doubts(rows).tolist()
