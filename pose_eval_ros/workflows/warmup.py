"""Compiles every kernel into the disk cache, so that no later run waits: `python -m pose_eval_ros.workflows.warmup`."""

from dataclasses import replace

import numpy as np

from pose_eval_ros import metrics
from pose_eval_ros.geometry.camera import Camera
from pose_eval_ros.geometry.model import ObjectModel
from pose_eval_ros.geometry.render import render
from pose_eval_ros.metrics.surface import count_pixels


def warm_up() -> None:
    """The errors and the renderer, as a monitor needs them before its first message."""
    model, pose = _triangle(), np.eye(4)
    pose[2, 3] = 1.0
    pinhole, depth_m = Camera(10.0, 10.0, 4.0, 4.0, 8, 8), np.ones((8, 8), np.float32)
    for error in (metrics.add, metrics.adds, metrics.mssd):
        error(pose, pose, model)
    for camera in (pinhole, replace(pinhole, distortion=(0.1,)), replace(pinhole, distortion_model="equidistant")):
        metrics.projection_error(pose, pose, model, camera)
        metrics.mspd(pose, pose, model, camera)
    metrics.vsd(pose, pose, model, pinhole, depth_m)
    count_pixels(render(model, pose, pinhole), pinhole, depth_m)


def warm_up_all() -> None:
    from pose_eval_ros.geometry.surface_distance import Surface
    from pose_eval_ros.perception import warmup

    warm_up()
    warmup.warm_up()
    camera, depth_mm = Camera(10.0, 10.0, 4.0, 4.0, 8, 8), np.ones((8, 8), np.uint16)
    metrics.vsd(np.eye(4), np.eye(4), _triangle(), camera, depth_mm, depth_unit_m=0.001)
    metrics.box_iou(np.eye(4), np.eye(4), np.ones(3), np.ones(3))
    surface = Surface(_triangle())
    surface.distances(np.eye(3))
    surface.farthest(np.eye(3), np.eye(4)[None])


def _triangle() -> ObjectModel:
    """Put together by hand, since `from_points` would load SciPy."""
    corners = np.eye(3) / 10
    return ObjectModel(corners, corners, np.array([[0, 1, 2]], np.uint32), 0.02**0.5, "")


if __name__ == "__main__":
    warm_up_all()
