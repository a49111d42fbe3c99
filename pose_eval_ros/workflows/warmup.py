"""Compiles every kernel into the disk cache, so that no later run waits: `python -m pose_eval_ros.workflows.warmup`."""

from dataclasses import replace

import numpy as np

from pose_eval_ros import metrics
from pose_eval_ros.geometry.camera import Camera
from pose_eval_ros.geometry.model import ObjectModel
from pose_eval_ros.geometry.render import render
from pose_eval_ros.metrics.surface import count_pixels


def warm_up() -> None:
    model = ObjectModel.from_points(np.eye(4)[:, :3] / 10, np.array([[0, 1, 2]]))
    pinhole, depth_m = Camera(10.0, 10.0, 4.0, 4.0, 8, 8), np.ones((8, 8), np.float32)
    pose = np.eye(4)
    pose[2, 3] = 1.0
    for error in (metrics.add, metrics.adds, metrics.mssd):
        error(pose, pose, model)
    for camera in (pinhole, replace(pinhole, distortion=(0.1,))):
        metrics.projection_error(pose, pose, model, camera)
        metrics.mspd(pose, pose, model, camera)
    metrics.vsd(pose, pose, model, pinhole, depth_m)
    count_pixels(render(model, pose, pinhole), pinhole, depth_m)


if __name__ == "__main__":
    warm_up()
