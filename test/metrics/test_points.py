from pathlib import Path

import cv2
import numpy as np
import pytest
from support import reference_errors as plain
from support.shapes import matrix, model_of, pose_pairs, potato, vase

from pose_eval_ros import metrics
from pose_eval_ros.errors import InputError
from pose_eval_ros.geometry.camera import Camera
from pose_eval_ros.geometry.model import ObjectModel
from pose_eval_ros.geometry.symmetry import Symmetry

CAMERA = Camera(572, 580, 325, 242, 640, 480, skew=1.5)
OFF = (0.01, -0.02, 0.005)
SYMMETRIES = {
    "none": [],
    "cube": [("z", 4, OFF), ("x", 4, OFF)],
    "cylinder": [("z", "continuous", OFF), ("x", 2, OFF)],
}


def all_errors(est, true, model, camera=CAMERA, **options):
    in_space = [error(est, true, model, **options) for error in (metrics.add, metrics.adds, metrics.mssd)]
    return np.stack(
        [
            *in_space,
            *(error(est, true, model, camera, **options) for error in (metrics.projection_error, metrics.mspd)),
        ],
        -1,
    )


@pytest.mark.parametrize("symmetry", SYMMETRIES)
@pytest.mark.parametrize("count", [1, 16, 17, 700])
def test_the_kernels_equal_the_definitions_for_matrices_as_given(symmetry, count):
    rng = np.random.default_rng(count)
    points = rng.normal(size=(count, 3)) * (0.03, 0.02, 0.05)
    model = ObjectModel.from_points(points).with_symmetry(Symmetry.about(SYMMETRIES[symmetry]))
    est, true = (np.concatenate(part) for part in zip(pose_pairs(rng, 3), pose_pairs(rng, 3, 90, 0.1)))
    est[::2, :3, :3] += rng.normal(0, 0.01, (3, 3, 3))
    true[::3, :3, :3] += rng.normal(0, 0.01, (2, 3, 3))
    est[5, :3, 1] = 0  # No rotation at all.
    turns, project = model.symmetry.transforms(), plain.pinhole(CAMERA.matrix)
    expected = [
        [
            plain.gaps(a, b, points).mean(),
            plain.adds(a, b, points),
            plain.least_largest(a, b, points, turns),
            plain.gaps(a, b, points, project).mean(),
            plain.least_largest(a, b, points, turns, project),
        ]
        for a, b in zip(est, true)
    ]
    np.testing.assert_allclose(all_errors(est, true, model, check=False), expected, rtol=1e-10)


@pytest.mark.parametrize(
    ("lens", "project"), [("plumb_bob", cv2.projectPoints), ("equidistant", cv2.fisheye.projectPoints)]
)
def test_pixel_errors_respect_the_lens(lens, project):
    camera, model = Camera(572, 580, 325, 242, 640, 480, (-0.3, 0.1, 0.002, 0.004), lens), model_of(potato())
    est, true = matrix((5, 0, 9), (0.31, 0.2, 0.7)), matrix(xyz=(0.3, 0.2, 0.7))

    def opencv(points):
        return project(points[None], np.zeros(3), np.zeros(3), camera.matrix, np.array(camera.distortion))[0].reshape(
            -1, 2
        )

    gaps = plain.gaps(est, true, model.points, opencv)
    np.testing.assert_allclose(all_errors(est, true, model, camera)[3:], [gaps.mean(), gaps.max()], rtol=1e-9)


@pytest.mark.parametrize("symmetry", SYMMETRIES)
def test_a_row_is_the_same_to_the_bit_however_it_is_batched_and_nan_gives_nan(symmetry):
    model = model_of(vase()).with_symmetry(Symmetry.about(SYMMETRIES[symmetry]))
    est, true = pose_pairs(np.random.default_rng(0), 12, 40)
    est[3, 0, 0], true[5, 2, 3], est[7, 1, 3] = np.nan, np.nan, np.inf
    errors = all_errors(est, true, model)
    assert np.isnan(errors[[3, 5, 7]]).all() and np.isfinite(np.delete(errors, [3, 5, 7], axis=0)).all()
    np.testing.assert_array_equal(errors, [all_errors(a, b, model) for a, b in zip(est, true)])
    np.testing.assert_array_equal(errors[::-1], all_errors(est[::-1], true[::-1], model))


@pytest.mark.parametrize("symmetry", SYMMETRIES)
def test_the_truth_and_its_equivalents_have_no_error(symmetry):
    model = model_of(potato()).with_symmetry(Symmetry.about(SYMMETRIES[symmetry]))
    true = pose_pairs(np.random.default_rng(0), 1)[1][0]
    np.testing.assert_allclose(all_errors(true, true, model), 0, atol=1e-15)
    np.testing.assert_allclose(
        all_errors(true @ model.symmetry.transforms()[::7], true, model)[:, [2, 4]], 0, atol=1e-11
    )


def test_a_ball_has_only_the_error_of_its_centre():
    ball = model_of(potato()).with_symmetry(Symmetry.about([(axis, "continuous", (0, 0, 0)) for axis in "xy"]))
    assert metrics.mssd(matrix((40, 70, -20), (0, 0.003, 1)), matrix(xyz=(0, 0, 1)), ball) == pytest.approx(0.003)


@pytest.mark.parametrize("symmetry", SYMMETRIES)
def test_a_limit_changes_only_the_errors_that_reach_it(symmetry):
    model = model_of(vase()).with_symmetry(Symmetry.about(SYMMETRIES[symmetry]))
    est, true = pose_pairs(np.random.default_rng(0), 40, 20)
    exact = metrics.mspd(est, true, model, CAMERA)
    limited = metrics.mspd(est, true, model, CAMERA, limit=np.median(exact))
    np.testing.assert_allclose(limited, np.where(exact < np.median(exact), exact, np.inf), rtol=1e-12)


def test_a_model_in_the_cameras_plane_is_infinitely_far_off_in_pixels():
    flat = ObjectModel.from_points(np.eye(3) * (1, 1, 0))
    assert np.isposinf(all_errors(np.eye(4), matrix(xyz=(0, 0, 1)), flat)[3:]).all()


def test_leading_axes_broadcast_and_other_shapes_are_refused():
    model = model_of(potato(30))
    est, true = pose_pairs(np.random.default_rng(0), 3)
    table = all_errors(est[:, None], true, model)
    np.testing.assert_array_equal(table[2, 1], all_errors(est[2].tolist(), true[1], model))
    assert all_errors(est[:0], true[0], model).shape == (0, 5)
    for wrong in (est[:2], np.zeros((3, 7))):
        with pytest.raises(InputError):
            metrics.add(wrong, true, model)


def test_the_example_in_the_manual_runs(tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[2] / "docs" / "python.md").read_text()
    potato().apply_scale(1000).export(tmp_path / "block.ply")
    monkeypatch.chdir(tmp_path)
    exec(page.split("```python")[1].split("```")[0], {})
    assert float(capsys.readouterr().out) == pytest.approx(0.75)
