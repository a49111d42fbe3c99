import numpy as np
import pytest
from scipy.spatial import ConvexHull, HalfspaceIntersection
from support.shapes import matrix, pose_pairs

from pose_eval_ros.metrics import box_iou

CUBE = np.ones(3)


@pytest.mark.parametrize(
    ("move", "expected"),
    [
        (matrix(), 1),
        (matrix((0, 90, 0)), 1),
        (matrix((0, 0, 45)), 0.5**0.5),
        (matrix(xyz=(0.5, 0, 0)), 1 / 3),
        (matrix(xyz=(1, 0, 0)), 0),
        (matrix(xyz=(0, 0, 1)), 0),
        (matrix(xyz=(2, -2, 2)), 0),
        (matrix(xyz=(np.nan, 0, 0)), np.nan),
    ],
)
def test_the_overlap_of_two_cubes_in_any_frame(move, expected):
    frames = np.array([np.eye(4), *pose_pairs(np.random.default_rng(0), 30)[1]])
    np.testing.assert_allclose(box_iou(frames @ move, frames, CUBE, CUBE), expected, atol=1e-12)


def test_the_overlap_equals_that_of_qhulls_half_spaces():
    rng = np.random.default_rng(0)
    est, true = pose_pairs(rng, 50, 60, 0.01)
    sizes = rng.uniform(0.1, 0.3, (2, 50, 3))
    for row, iou in enumerate(box_iou(est, true, *sizes)):
        planes = [
            [*(sign * T[:3, axis]), -sign * T[:3, axis] @ T[:3, 3] - size[axis] / 2]
            for T, size in zip((est[row], true[row]), sizes[:, row])
            for axis in range(3)
            for sign in (1, -1)
        ]
        shared = ConvexHull(HalfspaceIntersection(np.array(planes), true[row, :3, 3]).intersections).volume
        assert iou == pytest.approx(shared / (sizes[:, row].prod(axis=1).sum() - shared))


@pytest.mark.parametrize("axis", range(3))
def test_a_free_axis_gives_the_best_of_all_turns_about_it(axis):
    rng = np.random.default_rng(axis)
    est, true = pose_pairs(rng, 20, 40, 0.02)
    sizes = rng.uniform(0.1, 0.3, (2, 20, 3))
    turns = np.array([matrix(np.eye(3)[axis] * degrees) for degrees in np.arange(0, 180, 0.25)])
    gain = box_iou(est, true, *sizes, "xyz"[axis]) - box_iou(est, true @ turns[:, None], *sizes).max(axis=0)
    assert -1e-9 < gain.min() <= gain.max() < 1e-3
    np.testing.assert_allclose(box_iou(true @ turns[133], true, sizes[0], sizes[0], "xyz"[axis]), 1, atol=1e-9)
