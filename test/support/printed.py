"""Photographs of printed patterns, made with OpenCV's own drawing and lens models and none of the package's."""

from functools import cache

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from pose_eval_ros.evaluation.config import Fiducial
from pose_eval_ros.geometry.camera import Camera

LENS = Camera(800.0, 805.0, 402.0, 297.0, 800, 600, (-0.25, 0.08, 0.001, -0.002, 0.0), frame="camera")
MARKER = Fiducial(dictionary="DICT_5X5_1000", size_m=0.14, id=7)
TAG = Fiducial(dictionary="DICT_APRILTAG_36h11", size_m=0.14, id=3)
BOARD = Fiducial(dictionary="DICT_5X5_1000", size_m=0.028, squares=(5, 7), square_m=0.04, id=20)
PIXELS_PER_M = 4000


def drawing(fiducial, legacy=False):
    dictionary = cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, fiducial.dictionary))
    if not fiducial.squares:
        return dictionary.generateImageMarker(fiducial.id, round(fiducial.size_m * PIXELS_PER_M))
    ids = fiducial.id + np.arange(fiducial.squares[0] * fiducial.squares[1] // 2, dtype=np.int32)
    board = cv2.aruco.CharucoBoard(fiducial.squares, fiducial.square_m, fiducial.size_m, dictionary, ids)
    board.setLegacyPattern(legacy)
    return board.generateImage([round(count * fiducial.square_m * PIXELS_PER_M) for count in fiducial.squares])


def pose_in_view(random, range_m=(0.45, 0.8), tilt_deg=(10, 55)):
    """A (7,) pose of a pattern that faces the camera."""
    azimuth, tilt = random.uniform(0, 2 * np.pi), np.radians(random.uniform(*tilt_deg))
    lean = Rotation.from_rotvec(tilt * np.array([np.cos(azimuth), np.sin(azimuth), 0]))
    turn = lean * Rotation.from_euler("zx", [random.uniform(0, 2 * np.pi), np.pi])
    return np.array([*np.array([*random.uniform(-0.12, 0.12, 2), 1]) * random.uniform(*range_m), *turn.as_quat()])


def photograph(pattern, pose, camera, random, noise=2.0):
    """A grey image of a `drawing` on endless white paper, with a little blur and noise."""
    rotation = Rotation.from_quat(pose[3:]).as_matrix()
    to_drawing = [
        [PIXELS_PER_M, 0, (pattern.shape[1] - 1) / 2],
        [0, -PIXELS_PER_M, (pattern.shape[0] - 1) / 2],
        [0, 0, 1],
    ]
    places = cv2.perspectiveTransform(_rays(camera), to_drawing @ np.linalg.inv(np.c_[rotation[:, :2], pose[:3]]))
    padded = cv2.copyMakeBorder(pattern, 20, 20, 20, 20, cv2.BORDER_CONSTANT, value=255)
    blurred = cv2.GaussianBlur(padded, (0, 0), 0.5 * PIXELS_PER_M * min(pose[2], 1.5) / camera.fx)
    image = cv2.remap(blurred, places + 20, None, cv2.INTER_LINEAR, borderValue=255)
    image = cv2.GaussianBlur(30 + 0.75 * image.astype(np.float32), (0, 0), 0.6)
    return np.clip(image + noise * random.standard_normal(image.shape, np.float32), 0, 255).round().astype(np.uint8)


def miss(found, pose):
    """Metres and degrees between two poses."""
    turn = Rotation.from_quat(found[3:]) * Rotation.from_quat(pose[3:]).inv()
    return np.linalg.norm(found[:3] - pose[:3]), np.degrees(turn.magnitude())


@cache
def _rays(camera):
    pixels = np.stack(np.meshgrid(range(camera.width), range(camera.height)), -1).reshape(-1, 1, 2).astype(float)
    lens = cv2.fisheye if camera.distortion_model == "equidistant" else cv2
    rays = lens.undistortPoints(pixels, np.array(camera.matrix), np.array(camera.distortion or [0.0] * 4))
    return rays.reshape(camera.height, camera.width, 2).astype(np.float32)
