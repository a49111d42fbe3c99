"""The range, viewing direction and apparent size of an object in a camera."""

from typing import TYPE_CHECKING

import numpy as np

from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.camera import Camera
from pose_eval_ros.tables import Table

if TYPE_CHECKING:
    from pose_eval_ros.geometry.model import ObjectModel


def size_px(model: "ObjectModel", camera: Camera, T_camera_object: np.ndarray) -> np.ndarray:
    """Returns the object's diameter in pixels at each (N, 7) pose. NaN behind the camera."""
    return camera.fx * model.diameter_m / np.where(T_camera_object[:, 2] > 0, T_camera_object[:, 2], np.nan)


def viewpoint(T_camera_object: np.ndarray) -> Table:
    """Returns the camera's range, azimuth and elevation in the object's frame, for (N, 7) poses."""
    camera_xyz = poses.invert(T_camera_object)[:, :3]
    return {
        "range_m": poses.norm(T_camera_object[:, :3]),
        "azimuth_deg": np.degrees(np.arctan2(camera_xyz[:, 1], camera_xyz[:, 0])),
        "elevation_deg": np.degrees(np.arctan2(camera_xyz[:, 2], poses.norm(camera_xyz[:, :2]))),
    }
