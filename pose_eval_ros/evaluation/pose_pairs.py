"""Estimated poses paired with their ground truth: the argument of every metric function."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from pose_eval_ros.geometry import poses

if TYPE_CHECKING:
    from pose_eval_ros.evaluation.object_geometry import ObjectGeometry
    from pose_eval_ros.geometry.camera import Camera
    from pose_eval_ros.geometry.model import ObjectModel


def distance_and_angle(estimate: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the distance in metres and the angle in degrees between (N, 7) poses in the same frame."""
    metres, radians = poses.separation(truth, estimate)
    return metres, np.degrees(radians)


class PosePairs:
    """N estimates with their ground truth, as (N, 7) poses in one frame. Values that metrics share are cached.

    `nearest` is the symmetric equivalent of the ground truth that is closest to the estimate. Without a `target`, the
    rows may belong to several objects.
    """

    def __init__(
        self,
        estimate: np.ndarray,
        truth: np.ndarray,
        nearest: np.ndarray,
        target: ObjectGeometry | None = None,
        camera: Camera | None = None,
    ) -> None:
        self.estimate, self.truth, self.nearest = estimate, truth, nearest
        self._target, self._camera = target, camera
        self.has_mesh_task_camera = bool(target and target.model), bool(target and target.task), camera is not None

    def with_poses(self, estimate: np.ndarray, truth: np.ndarray, nearest: np.ndarray) -> PosePairs:
        """Returns new pairs for the same object and camera."""
        return PosePairs(estimate, truth, nearest, self._target, self._camera)

    @property
    def model(self) -> ObjectModel:
        if not (self._target and self._target.model):
            raise ValueError('the model is given only to a metric that needs "mesh"')
        return self._target.model

    @property
    def camera(self) -> Camera:
        if not self._camera:
            raise ValueError('the camera is given only to a metric that needs "camera"')
        return self._camera

    @cached_property
    def T_estimate(self) -> np.ndarray:
        """The estimates as (N, 4, 4) matrices. `T_truth` and `T_nearest` have the same shape."""
        return poses.to_matrix(self.estimate)

    @cached_property
    def T_truth(self) -> np.ndarray:
        return poses.to_matrix(self.truth)

    @cached_property
    def T_nearest(self) -> np.ndarray:
        same = self.nearest is self.truth or (self._target and self._target.symmetry.trivial)
        return self.T_truth if same else poses.to_matrix(self.nearest)

    @cached_property
    def separation(self) -> tuple[np.ndarray, np.ndarray]:
        """The distance in metres and the angle in degrees from `nearest` to the estimate."""
        return distance_and_angle(self.estimate, self.nearest)

    @cached_property
    def offset(self) -> np.ndarray:
        """(N, 3): the estimated position minus the nearest true one."""
        return self.estimate[:, :3] - self.nearest[:, :3]

    @cached_property
    def task_error(self) -> np.ndarray:
        """(N, 7): the estimated task frame, as a pose in the nearest true task frame."""
        if not (self._target and (task := self._target.task)):
            raise ValueError('the task frame is given only to a metric that needs "task"')
        aimed = poses.compose(self.estimate, task.T_object_task)
        return poses.between(task.symmetry.nearest(poses.compose(self.nearest, task.T_object_task), aimed), aimed)
