from dataclasses import replace

import cv2
import numpy as np
import pytest
from support.printed import BOARD, LENS, MARKER, TAG, drawing, miss, photograph, pose_in_view

from pose_eval_ros.errors import InputError
from pose_eval_ros.evaluation.config import Fiducial
from pose_eval_ros.geometry.camera import Camera
from pose_eval_ros.perception import fiducials
from pose_eval_ros.perception.fiducials import FiducialDetector

REAL = Camera(1006.126, 1004.015, 655.864, 490.614, 1280, 960, (0.134974, -0.233587, 0.000670, 0.004847, 0))
FISHEYE = replace(LENS, distortion=(0.05, -0.02, 0.0, 0.0), distortion_model="equidistant")
PINHOLE = replace(LENS, distortion=())
ASLANT = np.array([0.02, -0.01, 0.6, np.cos(0.3), 0, np.sin(0.3), 0])


def picture(fiducial, pose=ASLANT, camera=LENS, **options):
    return photograph(drawing(fiducial), pose, camera, np.random.default_rng(0), **options)


def assert_close(found, pose):
    metres, degrees = miss(found, pose)
    assert metres < 0.002 and degrees < 0.5


@pytest.mark.parametrize(("name", "ids"), [("tag_01_d7_14cm.png", [1]), ("tag_245-246_d7_14cm.png", [245, 246])])
def test_real_photographs_give_their_ids_and_no_others(data, name, ids):
    image = cv2.imread(str(data / "fiducials" / name))
    for marker_id in (0, 1, 2, 244, 245, 246):
        detection = FiducialDetector(Fiducial(dictionary="5x5_1000", size_m=0.145, id=marker_id)).measure(image, REAL)
        assert detection.gap == ("" if marker_id in ids else fiducials.NOT_SEEN)
        assert (detection.reprojection_px < 1) == (marker_id in ids)


@pytest.mark.parametrize("fiducial", [MARKER, TAG, BOARD], ids=["aruco", "apriltag", "charuco"])
@pytest.mark.parametrize("camera", [LENS, FISHEYE], ids=["barrel", "fisheye"])
def test_rendered_patterns_give_their_pose(fiducial, camera):
    random = np.random.default_rng(1)
    for _ in range(4):
        pose = pose_in_view(random)
        assert_close(FiducialDetector(fiducial).detect(picture(fiducial, pose, camera), camera), pose)


@pytest.mark.parametrize("fiducial", [MARKER, BOARD], ids=["aruco", "charuco"])
@pytest.mark.parametrize("quaternion", [(1, 0, 0, 0), (0, 1, 0, 0), (0.5**0.5, 0.5**0.5, 0, 0)])
@pytest.mark.parametrize("x", [0.0, 0.1])
def test_a_pattern_that_faces_the_camera_exactly(fiducial, quaternion, x):
    pose = np.array([x, 0, 0.5, *quaternion])
    assert_close(FiducialDetector(fiducial).detect(picture(fiducial, pose, PINHOLE, noise=0), PINHOLE), pose)


def test_a_half_covered_board_in_colour_still_gives_its_pose():
    image = picture(BOARD)
    image[330:] = 90
    assert_close(FiducialDetector(BOARD).detect(np.dstack([image] * 3), LENS), ASLANT)


def test_a_board_in_the_old_layout_is_read_too():
    board = BOARD.model_copy(update={"squares": (5, 6)})
    for legacy in (False, True):
        image = photograph(drawing(board, legacy), ASLANT, LENS, np.random.default_rng(0))
        assert_close(FiducialDetector(board).detect(image, LENS), ASLANT)


def test_distant_markers_give_gaps_and_never_a_mirrored_pose():
    random, detector = np.random.default_rng(2), FiducialDetector(MARKER)
    for _ in range(30):
        pose = pose_in_view(random, range_m=(1.5, 4.5), tilt_deg=(0, 30))
        found = detector.detect(photograph(drawing(MARKER), pose, LENS, random, noise=5), LENS)
        assert np.isnan(found).all() or miss(found, pose)[1] < 2
    assert detector.outcomes[""] and detector.outcomes[fiducials.AMBIGUOUS] > 10
    (finding,) = detector.findings("tag")
    assert "ambiguous" in finding.message and "larger" in finding.fix


def test_detectors_that_share_their_search_each_find_their_own():
    patterns = MARKER, MARKER.model_copy(update={"id": 8}), TAG
    places = [ASLANT + np.array([x, 0, 0.2, 0, 0, 0, 0]) for x in (-0.22, 0, 0.22)]
    image, found = np.min([picture(*pair) for pair in zip(patterns, places)], axis=0), {}
    for pattern, pose in zip(patterns, places):
        assert_close(FiducialDetector(pattern).detect(image, LENS, found), pose)
    assert len(found) == 2


def test_a_bent_board_fits_poorly():
    columns, rows = np.meshgrid(np.arange(800, dtype=np.float32), np.arange(600, dtype=np.float32))
    bent = cv2.remap(picture(BOARD), columns + 4 * np.sin(rows / 40), rows, cv2.INTER_LINEAR)
    assert FiducialDetector(BOARD).measure(bent, LENS).gap == fiducials.POOR_FIT


def test_two_markers_of_one_id_and_another_cameras_image_are_gaps():
    pair = np.minimum(*(picture(MARKER, ASLANT + np.array([x, 0, 0, 0, 0, 0, 0])) for x in (-0.12, 0.12)))
    assert FiducialDetector(MARKER).measure(pair, LENS).gap == fiducials.SEEN_TWICE
    assert FiducialDetector(MARKER).measure(picture(MARKER), REAL).gap == fiducials.WRONG_CAMERA


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"dictionary": "5X5_100O"}, "5X5_1000"),
        ({"id": 990}, "ends at 999"),
        ({"size_m": 28.0}, "metres"),
        ({"size_m": 0.05}, "inside a square"),
        ({"square_m": None}, "both"),
        ({"squares": (1, 10**9)}, "3 to 50"),
    ],
)
def test_impossible_patterns_are_refused(change, words):
    with pytest.raises(InputError, match=words):
        FiducialDetector(BOARD.model_copy(update=change))
