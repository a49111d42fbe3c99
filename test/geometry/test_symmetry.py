import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.scenario.poses import random_poses, to_matrix
from support.shapes import matrix

from pose_eval_ros.errors import InputError
from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.symmetry import Symmetry

OFF = (0.02, -0.03, 0.01)
GROUPS = {
    "half turn": ([("z", 2, OFF)], 2),
    "box": ([("x", 2, OFF), ("y", 2, OFF)], 4),
    "nut": ([("z", 6, OFF), ("x", 2, OFF)], 12),
    "cube": ([("z", 4, OFF), ((1, 1, 1), 3, OFF)], 24),
    "icosahedron, typed with four digits": ([((0, 0.5257, 0.8507), 5, OFF), ("z", 2, OFF)], 60),
    "gear": ([("z", 360, OFF), ("x", 2, OFF)], 720),
    "cone": ([((1, 2, 3), "continuous", OFF)], 315),
    "cylinder": ([("z", "continuous", OFF), ("z", 4, OFF), ("x", 2, OFF), ("y", 2, OFF)], 630),
}


@pytest.mark.parametrize(("axes", "size"), GROUPS.values(), ids=GROUPS)
def test_axes_close_into_their_group_which_keeps_their_meeting_point(axes, size):
    transforms = Symmetry.about(axes).transforms()
    assert len(transforms) == size
    np.testing.assert_array_equal(transforms[0], np.eye(4))
    np.testing.assert_allclose(transforms @ [*OFF, 1], np.tile([*OFF, 1], (size, 1)), atol=1e-12)


@pytest.mark.parametrize("name", GROUPS)
def test_the_nearest_pose_is_equivalent_and_no_listed_one_is_nearer(name):
    symmetry, rng = Symmetry.about(GROUPS[name][0]), np.random.RandomState(0)
    truth, estimate = random_poses(rng, 20), random_poses(rng, 20)
    nearest = symmetry.nearest(truth, estimate)
    np.testing.assert_allclose(to_matrix(nearest) @ [*OFF, 1], to_matrix(truth) @ [*OFF, 1], atol=1e-12)
    for row in range(20):
        wanted = Rotation.from_quat(estimate[row, 3:]).inv()
        listed = (wanted * Rotation.from_matrix((to_matrix(truth)[row] @ symmetry.transforms())[:, :3, :3])).magnitude()
        gain = listed.min() - (wanted * Rotation.from_quat(nearest[row, 3:])).magnitude()
        assert -1e-9 < gain < (np.pi / 315 if len(symmetry.axes) else 1e-9)
        np.testing.assert_array_equal(symmetry.nearest(truth[[row]], estimate[[row]]), nearest[[row]])


@pytest.mark.parametrize(
    ("axes", "turn"),
    [([("z", "continuous", OFF)], (0, 0, 33.3)), ([("z", "continuous", OFF), ("x", 4, OFF)], (10, -70, 25))],
    ids=["cone", "ball"],
)
def test_any_turn_about_a_continuous_axis_off_the_origin_is_no_error(axes, turn):
    truth = random_poses(np.random.RandomState(1), 5)
    estimate = to_matrix(truth) @ matrix(xyz=OFF) @ matrix(turn) @ matrix(xyz=np.negative(OFF))
    np.testing.assert_allclose(
        to_matrix(Symmetry.about(axes).nearest(truth, poses.from_matrix(estimate))), estimate, atol=1e-12
    )


def test_unknown_poses_stay_unknown_and_an_upside_down_cone_is_half_a_turn_off():
    cone = Symmetry.about([("z", "continuous", (0, 0, 0))])
    estimates = np.array([[np.nan] * 7, [0, 0, 0, 1, 0, 0, 0]])
    nearest = cone.nearest(np.tile(poses.IDENTITY, (2, 1)), estimates)
    np.testing.assert_allclose(poses.angle(poses.between(nearest, estimates)), [np.nan, np.pi])
    assert cone.nearest(np.empty((0, 7)), np.empty((0, 7))).shape == (0, 7)


def test_bop_entries_are_millimetres_and_the_continuous_turn_comes_after_the_discrete_one():
    flip = matrix((180, 0, 0), (0, 40, 6))
    entry = {
        "symmetries_discrete": [flip.ravel().round(9).tolist()],
        "symmetries_continuous": [{"axis": [0, 0, 1], "offset": [10, 20, 0]}],
    }
    symmetry = Symmetry.from_bop(entry)
    step = matrix(xyz=(0.01, 0.02, 0)) @ matrix((0, 0, 360 / 315)) @ matrix(xyz=(-0.01, -0.02, 0))
    np.testing.assert_allclose(symmetry.transforms()[316], step @ matrix((180, 0, 0), (0, 0.04, 0.006)), atol=1e-12)
    assert symmetry.to_bop() == entry
    for wrong in (flip.T, 0 * flip):
        with pytest.raises(InputError, match="no rigid motion"):
            Symmetry.from_bop({"symmetries_discrete": [wrong.ravel().tolist()]})


@pytest.mark.parametrize(
    ("axes", "cause"),
    [
        ([("z", 4, OFF), ("x", 3, OFF)], "endlessly many"),
        ([("z", 2, (0, 0, 0)), ("x", 2, (0, 0.01, 0))], "do not meet"),
        ([((0, 0, 0), 2, OFF)], "no direction"),
        ([("xy", 2, OFF)], "no direction"),
    ],
)
def test_axes_that_no_object_can_have_are_refused(axes, cause):
    with pytest.raises(InputError, match=cause):
        Symmetry.about(axes)
