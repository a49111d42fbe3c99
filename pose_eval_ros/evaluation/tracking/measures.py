"""The error columns of a record, from poses. A NaN pose gives null columns."""

from collections.abc import Set
from typing import TYPE_CHECKING

import numpy as np

from pose_eval_ros import metrics
from pose_eval_ros.evaluation.records import MESH_COLUMNS, TASK_COLUMNS
from pose_eval_ros.evaluation.target import Target, TaskFrame
from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.camera import Camera
from pose_eval_ros.tables import Table

if TYPE_CHECKING:
    from pose_eval_ros.geometry.model import ObjectModel


def distance_and_turn(estimate: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Metres and degrees between two poses in one frame."""
    metres, radians = poses.separation(truth, estimate)
    return metres, np.degrees(radians)


def pose_errors(estimate: np.ndarray, truth: np.ndarray, nearest: np.ndarray) -> Table:
    """The errors that every object has. `nearest` is the truth, turned to the symmetric pose nearest the estimate."""
    translation_m, rotation_deg = distance_and_turn(estimate, nearest)
    raw_deg = rotation_deg if nearest is truth else distance_and_turn(estimate, truth)[1]
    return {"translation_m": translation_m, "rotation_deg": rotation_deg, "rotation_raw_deg": raw_deg}


def target_errors(
    target: Target, estimate: np.ndarray, truth: np.ndarray, nearest: np.ndarray, only: Set[str] | None = None
) -> Table:
    """The errors of the mesh and of the task frame, where there is one. `only` saves computing the others."""
    columns = {}
    if target.task and (only is None or not only.isdisjoint(TASK_COLUMNS)):
        columns = task_errors(estimate, nearest, target.task)
    if (model := target.model) and (wanted := [name for name in MESH_COLUMNS if only is None or name in only]):
        T_estimate, T_truth, T_nearest = _matrices(estimate, truth, nearest, target)
        for name in wanted:
            error = getattr(metrics, name.removesuffix("_m"))
            columns[name] = error(T_estimate, T_nearest if name == "mssd_m" else T_truth, model)
    return columns


def _matrices(estimate: np.ndarray, truth: np.ndarray, nearest: np.ndarray, target: Target) -> list[np.ndarray]:
    """MSSD and MSPD start from the nearest pose, so that BOP's 315 turns about an axis include the exact one."""
    T_truth = poses.to_matrix(truth)
    return [poses.to_matrix(estimate), T_truth, T_truth if target.symmetry.trivial else poses.to_matrix(nearest)]


def task_errors(estimate: np.ndarray, truth: np.ndarray, task: TaskFrame) -> Table:
    """The miss at the task frame: along and across its z axis, the twist about it, and the tilt of it."""
    aimed = poses.compose(estimate, task.T_object_task)
    error = poses.between(task.symmetry.nearest(poses.compose(truth, task.T_object_task), aimed), aimed)
    return {
        "approach_m": np.abs(error[:, 2]),
        "across_m": poses.norm(error[:, :2]),
        "roll_deg": np.degrees(2 * np.arctan2(np.abs(error[:, 5]), np.abs(error[:, 6]))),
        "tilt_deg": np.degrees(2 * np.arctan2(poses.norm(error[:, 3:5]), poses.norm(error[:, 5:]))),
    }


def view_errors(estimate: np.ndarray, nearest: np.ndarray) -> Table:
    """The errors across and along the view. Poses are in the camera's frame."""
    offset = estimate[:, :3] - nearest[:, :3]
    return {"lateral_m": poses.norm(offset[:, :2]), "depth_m": np.abs(offset[:, 2])}


def pixel_errors(target: Target, camera: Camera, estimate: np.ndarray, truth: np.ndarray, nearest: np.ndarray) -> Table:
    """The errors of the mesh in the image. Poses are in the camera's frame."""
    if not (model := target.model):
        return {}
    T_estimate, T_truth, T_nearest = _matrices(estimate, truth, nearest, target)
    return {
        "proj_px": metrics.projection_error(T_estimate, T_truth, model, camera),
        "mspd_px": metrics.mspd(T_estimate, T_nearest, model, camera),
        "size_px": size_px(model, camera, truth),
    }


def size_px(model: "ObjectModel", camera: Camera, T_camera_object: np.ndarray) -> np.ndarray:
    """The object's diameter, projected at its depth."""
    return camera.fx * model.diameter_m / np.where(T_camera_object[:, 2] > 0, T_camera_object[:, 2], np.nan)


def viewpoint(T_camera_object: np.ndarray) -> Table:
    """How far the camera is from the object, and in which direction in the object's frame."""
    camera_xyz = poses.invert(T_camera_object)[:, :3]
    return {
        "range_m": poses.norm(T_camera_object[:, :3]),
        "azimuth_deg": np.degrees(np.arctan2(camera_xyz[:, 1], camera_xyz[:, 0])),
        "elevation_deg": np.degrees(np.arctan2(camera_xyz[:, 2], poses.norm(camera_xyz[:, :2]))),
    }
