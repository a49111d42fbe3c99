import cv2
import numpy as np
import pytest

from pose_eval_ros.errors import InputError
from pose_eval_ros.geometry.camera import Camera

LENSES = [
    ("plumb_bob", ()),
    ("plumb_bob", (0.135, -0.234, 0.0007, 0.0048, 0.0)),
    ("plumb_bob", (-0.28, 0.07, 0.0002, 0.0)),
    ("rational_polynomial", (0.5, -2.7, 0.0005, -0.0003, 1.6, 0.38, -2.5, 1.5)),
    ("equidistant", (-0.013, 0.02, -0.012, 0.002)),
    ("equidistant", (0, 0, 0, 0)),
]


@pytest.mark.parametrize(("model", "distortion"), LENSES)
def test_projection_agrees_with_opencv_and_rays_undo_it(model, distortion):
    camera = Camera(600, 610, 322, 238, 640, 480, distortion, model)
    points = np.random.default_rng(0).uniform((-0.5, -0.4, 1), (0.5, 0.4, 2), (200, 3))
    project = cv2.fisheye.projectPoints if model == "equidistant" else cv2.projectPoints
    expected = project(points[None], np.zeros(3), np.zeros(3), camera.matrix, np.array(distortion or [0] * 4, float))[0]
    np.testing.assert_allclose(camera.project(points), expected.reshape(-1, 2), atol=1e-9)
    np.testing.assert_allclose(camera.rays(camera.project(points)), points / points[:, 2:], atol=1e-10)


def test_a_point_that_the_lens_polynomial_folds_back_is_not_seen():
    camera = Camera(500, 500, 320, 240, 640, 480, (0.135, -0.234, 0, 0, 0))
    aside = np.array([[1.5, 0.0, 1.0]])
    folded = cv2.projectPoints(aside, np.zeros(3), np.zeros(3), camera.matrix, np.array(camera.distortion))[0]
    assert 0 < folded[0, 0, 0] < 640
    assert not camera.sees(aside)[0]


def test_a_camera_sees_to_the_edge_of_its_outer_pixels_and_nothing_behind_it():
    camera = Camera(100, 100, 0, 0, 10, 10)
    points = np.array(
        [[-0.004, 0, 1], [-0.006, 0, 1], [0, 0.094, 1], [0, 0.096, 1], [0, 0, -1], [0, 0, 0], [np.nan] * 3]
    )
    assert camera.sees(points).tolist() == [True, False, True, False, False, False, False]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [((0, 0, 0, 0, 640, 480), "not calibrated"), ((500, 500, 320, 240, 640, 480, (0.1,), "omni"), "'omni'")],
)
def test_an_unusable_camera_is_refused(arguments, cause):
    with pytest.raises(InputError, match=cause):
        Camera(*arguments)
