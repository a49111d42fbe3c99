import numpy as np
import pytest
from scipy.spatial.distance import cdist
from support.shapes import matrix, pose_pairs, potato

from pose_eval_ros import metrics
from pose_eval_ros.geometry.model import ObjectModel

GRID = np.stack(np.meshgrid(*[np.linspace(0, 0.1, 30)] * 2, [0.0]), axis=-1).reshape(-1, 3)
CLOUDS = {
    "surface": potato(900).vertices,
    "far from its origin": potato(900).vertices + np.array([30, -200, 9]),
    "flat, with ties": GRID,
    "nearly ties": np.repeat(GRID[::3], 3, axis=0) + np.random.default_rng(0).normal(0, 1e-9, GRID.shape),
    "line": np.linspace((0, 0, 0), (0.1, 0.05, 0.02), 300),
    "one position": np.ones((40, 3)),
}


def every_pair(est, true, points):
    return cdist(points @ true[:3, :3].T + (true - est)[:3, 3], points @ est[:3, :3].T).min(axis=1).mean()


@pytest.mark.parametrize("cloud", CLOUDS)
def test_no_nearest_point_is_missed_at_any_distance_or_for_any_matrix(cloud):
    rng, points = np.random.default_rng(1), CLOUDS[cloud]
    model = ObjectModel.from_points(points, merge=False)
    noises = [(0, 1e-8), (0.5, 0.001), (5, 0.008), (90, 0.05), (90, 30), (90, 1e4), (90, 1e25)]
    est, true = (np.concatenate(part) for part in zip(*(pose_pairs(rng, 1, *noise) for noise in noises)))
    for warp in (0, 1e-7, 1e-3, 0.3):
        est[:, :3, :3] += rng.normal(0, warp, (len(est), 3, 3))
        expected = [every_pair(a, b, points) for a, b in zip(est, true)]
        np.testing.assert_allclose(
            metrics.adds(est, true, model, check=False), expected, rtol=1e-12, atol=1e-15 * np.abs(points).max()
        )


def test_a_matrix_of_zeros_puts_every_estimated_point_at_its_origin():
    points, collapsed = CLOUDS["surface"], matrix(xyz=(0, 0, 0.01))
    collapsed[:3, :3] = 0
    expected = np.linalg.norm(points - (0, 0, 0.01), axis=1).mean()
    assert metrics.adds(collapsed, np.eye(4), ObjectModel.from_points(points), check=False) == pytest.approx(
        expected, rel=1e-12
    )


def test_a_true_matrix_too_large_for_float32_is_used_as_given():
    points, huge = CLOUDS["surface"], np.diag([1e45, 1, 1, 1])
    expected = every_pair(np.eye(4), huge, points)
    assert metrics.adds(np.eye(4), huge, ObjectModel.from_points(points), check=False) == pytest.approx(
        expected, rel=1e-12
    )
