import numpy as np
import pytest
from scipy.spatial.transform import Rotation, Slerp
from support.scenario.poses import random_poses, to_matrix

from pose_eval_ros.geometry import poses


@pytest.fixture(params=range(3))
def pair(request):
    rng = np.random.RandomState(request.param)
    return random_poses(rng, 50), random_poses(rng, 50)


def test_the_group_operations_agree_with_matrices(pair):
    a, b = pair
    np.testing.assert_allclose(poses.to_matrix(a), to_matrix(a), atol=1e-14)
    np.testing.assert_allclose(to_matrix(poses.compose(a, b)), to_matrix(a) @ to_matrix(b), atol=1e-13)
    np.testing.assert_allclose(to_matrix(poses.between(a, b)), np.linalg.inv(to_matrix(a)) @ to_matrix(b), atol=1e-13)
    np.testing.assert_allclose(to_matrix(poses.invert(a)), np.linalg.inv(to_matrix(a)), atol=1e-13)
    np.testing.assert_allclose(to_matrix(poses.from_matrix(to_matrix(a))), to_matrix(a), atol=1e-13)
    np.testing.assert_allclose(poses.to_rotation_vector(a), Rotation.from_quat(a[:, 3:]).as_rotvec(), atol=1e-13)


def test_interpolation_agrees_with_scipy(pair):
    a, b = pair
    fraction = np.linspace(0, 1, len(a))
    found = poses.interpolate(a, b, fraction)
    for start, end, share, pose in zip(a, b, fraction, found):
        turn = Slerp([0, 1], Rotation.from_quat([start[3:], end[3:]]))(share)
        assert (turn.inv() * Rotation.from_quat(pose[3:])).magnitude() < 1e-12
        np.testing.assert_allclose(pose[:3], start[:3] + share * (end[:3] - start[:3]))


def test_a_row_is_the_same_to_the_bit_alone_and_in_a_batch(pair):
    a, b = pair
    fraction = np.linspace(0, 1, len(a))
    for function in (
        lambda rows: poses.compose(a[rows], b[rows]),
        lambda rows: poses.angle(poses.between(a[rows], b[rows])),
        lambda rows: poses.interpolate(a[rows], b[rows], fraction[rows]),
        lambda rows: poses.normalise(3 * a[rows]),
    ):
        alone = np.concatenate([function(slice(row, row + 1)) for row in range(len(a))])
        np.testing.assert_array_equal(alone, function(slice(None)))


@pytest.mark.parametrize("turn", [0, 1e-8, 1, np.pi])
def test_tiny_and_half_turns_are_accurate_for_either_sign(pair, turn):
    a, _ = pair
    turned = poses.compose(a, poses.from_rotation_vector(turn * np.array([0.6, 0, 0.8])))
    turned[::2, 3:] *= -1
    np.testing.assert_allclose(poses.angle(poses.between(a, turned)), turn, atol=1e-15, rtol=1e-7)


def test_what_is_no_pose_becomes_nan():
    sent = np.array(
        [[0, 0, 0, 0, 0, 0, 2], [1, 2, 3, 0, 0, 0, 0], [np.inf, 0, 0, 0, 0, 0, 1], [0, 0, 0, np.nan, 0, 0, 1]]
    )
    found = poses.normalise(sent)
    assert found[0].tolist() == poses.IDENTITY.tolist()
    assert np.isnan(found[1:]).all()


def test_roll_pitch_yaw_turn_about_fixed_axes():
    expected = Rotation.from_euler("xyz", [0.3, -0.7, 2.0]).as_matrix()
    np.testing.assert_allclose(poses.to_matrix(poses.from_rpy([0.3, -0.7, 2.0]))[:3, :3], expected, atol=1e-14)


def test_fitting_points_recovers_a_planted_pose(pair):
    planted, points = pair[0][0], pair[1][:, :3]
    found = poses.fit_points(poses.transform(planted, points), points)
    np.testing.assert_allclose(poses.to_matrix(found), poses.to_matrix(planted), atol=1e-12)
