"""Every public error refuses a matrix that is no rigid pose, whichever way a batch of its size is tested."""

import subprocess
import sys

import numpy as np
import pytest
from support.bop_sets import SMALL
from support.shapes import matrix, model_of, pose_pairs, potato

from pose_eval_ros import metrics
from pose_eval_ros.errors import InputError
from pose_eval_ros.geometry.symmetry import Symmetry

MODEL = model_of(potato(60))
ARGUMENTS = {
    **dict.fromkeys(("translation_error", "lateral_error", "depth_error", "rotation_error_deg"), ()),
    **dict.fromkeys(("add", "adds", "mssd"), (MODEL,)),
    **dict.fromkeys(("projection_error", "mspd"), (MODEL, SMALL)),
    "nearest_equivalent": (Symmetry.about([("z", 2, (0, 0, 0))]),),
    "vsd": (MODEL, SMALL, np.ones((SMALL.height, SMALL.width))),
    "box_iou": (np.ones(3), np.ones(3)),
}
SHEAR = np.eye(4) + 0.1 * np.outer([1, 0, 0, 0], [0, 1, 0, 0])
FAULTS = {
    "transposed": lambda T: T.T,
    "scaled by 2": lambda T: T @ np.diag([2, 2, 2, 1]),
    "scaled by 0.001": lambda T: T @ np.diag([0.001, 0.001, 0.001, 1]),
    "scaled by 1.02": lambda T: T @ np.diag([1.02, 1.02, 1.02, 1]),
    "scaled by 1e\\+200": lambda T: T @ np.diag([1e200, 1e200, 1e200, 1]),
    "mirrored": lambda T: T @ np.diag([1, -1, 1, 1]),
    "sheared": lambda T: T @ SHEAR,
    "last row is 0 0 0 1000": lambda T: T * 1000,
    "last row is 0 0 0 0": lambda T: np.diag([1, 1, 1, 0]) @ T,
    "last row is nan": lambda T: np.vstack([T[:3], np.full(4, np.nan)]),
    "all zeros. Mark a missing pose with NaN": lambda T: T * 0,
}


def test_every_error_is_covered():
    assert {*ARGUMENTS, "auc"} == set(metrics.__all__)


@pytest.mark.parametrize("count", [2, 40, 1100])
@pytest.mark.parametrize("error", ARGUMENTS)
def test_the_message_names_the_argument_the_row_and_the_cause(error, count):
    good = pose_pairs(np.random.default_rng(0), count)
    for side, name in enumerate(("T_est", "T_true")):
        for cause, fault in FAULTS.items():
            pair = [poses.copy() for poses in good]
            pair[side][-1] = fault(pair[side][-1])
            with pytest.raises(InputError, match=rf"{name}\[{count - 1}\] is no rigid pose: .*{cause}"):
                getattr(metrics, error)(*pair, *ARGUMENTS[error])


def test_the_row_is_counted_in_the_callers_own_array():
    grid, true = np.tile(np.eye(4), (2, 3, 1, 1)), matrix(xyz=(0, 0, 1))
    with pytest.raises(InputError, match=r"^T_true is no rigid pose: it is transposed.*swapaxes"):
        metrics.translation_error(grid, true.T)
    grid[1, 1:] = true.T
    with pytest.raises(InputError, match=r"^T_est\[1, 1\] .* Of its 6 matrices, 2 are refused"):
        metrics.translation_error(grid, true)


@pytest.mark.parametrize("count", [3, 40])
@pytest.mark.parametrize("error", ARGUMENTS)
def test_rounded_and_slightly_skewed_poses_pass_and_missing_ones_give_nan(error, count):
    est, true = pose_pairs(np.random.default_rng(0), count)
    est, true = est.round(2), true @ np.diag([1.0048, 1.0048, 1.004, 1])  # The most that LM-O's are stretched.
    est[0], true[0], est[1, 1, 1] = np.nan, np.nan, np.inf
    with np.errstate(all="ignore"):
        found = getattr(metrics, error)(est, true, *ARGUMENTS[error]).reshape(count, -1)
    assert np.isnan(found[0]).any() and np.isfinite(found[2:]).all()


def test_a_matrix_near_the_limit_gets_one_answer_in_any_batch():
    rng, answers = np.random.default_rng(0), set()
    for T in pose_pairs(rng, 300)[1]:
        T[:3, :3] += rng.normal(0, rng.uniform(0, 0.02), (3, 3))
        expected = np.linalg.norm(T[:3, :3].T @ T[:3, :3] - np.eye(3)) < 0.05
        answers.add(expected)
        for error, count in (("depth_error", 1), ("depth_error", 9), ("add", 1)):
            try:
                accepted = len(getattr(metrics, error)(np.tile(T, (count, 1, 1)), np.eye(4), *ARGUMENTS[error])) > 0
            except InputError:
                accepted = False
            assert accepted == expected
    assert answers == {True, False}


def test_without_the_check_a_matrix_is_used_as_given():
    doubled = np.diag([2.0, 2, 2, 1])
    expected = np.linalg.norm(MODEL.points, axis=1).mean()
    assert metrics.add(doubled, np.eye(4), MODEL, check=False) == pytest.approx(expected)


def test_negative_sizes_and_signed_errors_are_refused():
    with pytest.raises(InputError, match="size_est has a side of -1"):
        metrics.box_iou(np.eye(4), np.eye(4), np.array([-1, -1, 1]), np.ones(3))
    with pytest.raises(InputError, match="absolute errors"):
        metrics.auc(np.array([0.05, -0.5, np.nan]), 0.1)


def test_the_check_does_not_load_numba_for_errors_that_need_no_mesh():
    call = "metrics.rotation_error_deg(numpy.tile(numpy.eye(4), (99, 1, 1)), numpy.eye(4))"
    code = f"import sys, numpy; from pose_eval_ros import metrics; {call}; print('numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
