import numpy as np
import pytest
from support.shapes import matrix, pose_pairs

from pose_eval_ros import metrics
from pose_eval_ros.geometry.symmetry import Symmetry


def test_translation_splits_into_its_lateral_and_depth_parts():
    est, true = matrix((10, 0, 0), (0.03, -0.04, 0.88)), matrix(xyz=(0, 0, 1))
    errors = [error(est, true) for error in (metrics.translation_error, metrics.lateral_error, metrics.depth_error)]
    np.testing.assert_allclose(errors, [0.13, 0.05, 0.12])


@pytest.mark.parametrize("degrees", [0, np.degrees(1e-8), 5, 90, 179.9999, 180])
def test_a_turn_is_measured_accurately_at_every_size_and_from_rounded_matrices(degrees):
    true = pose_pairs(np.random.default_rng(0), 50)[1]
    est = true @ matrix(np.array([2, -1, 2]) / 3 * degrees)
    np.testing.assert_allclose(metrics.rotation_error_deg(est, true), degrees, atol=1e-12)
    np.testing.assert_allclose(metrics.rotation_error_deg(est.round(5), true.round(5)), degrees, atol=2e-3)


def test_a_symmetry_takes_its_own_turns_out_of_the_error():
    true = pose_pairs(np.random.default_rng(0), 5)[1]
    nut = Symmetry.about([("z", 6, (0.1, 0, 0))])
    equivalent = true @ nut.discrete[2]
    est = equivalent @ matrix((0, 0, 7))
    np.testing.assert_allclose(metrics.rotation_error_deg(est, true), 127)
    np.testing.assert_allclose(metrics.rotation_error_deg(est, true, nut), 7)
    np.testing.assert_allclose(metrics.nearest_equivalent(est, true, nut), equivalent, atol=1e-12)


@pytest.mark.parametrize("entry", [(0, 0), (1, 3)])
@pytest.mark.parametrize("error", ["translation_error", "lateral_error", "depth_error", "rotation_error_deg"])
def test_a_pose_that_is_partly_unknown_has_no_error(entry, error):
    est = np.eye(4)
    est[entry] = np.nan
    assert np.isnan(getattr(metrics, error)(est, np.eye(4)))
