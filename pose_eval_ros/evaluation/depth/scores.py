"""The columns of a record that need a depth image."""

import math

import numpy as np

from pose_eval_ros.evaluation.depth import COLUMNS
from pose_eval_ros.evaluation.depth.pinhole import Pinhole, Window
from pose_eval_ros.evaluation.depth.support import depth_support, reach_px
from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.camera import Camera
from pose_eval_ros.geometry.model import ObjectModel
from pose_eval_ros.geometry.render import DepthPatch
from pose_eval_ros.metrics.surface import count_pixels, vsd_of_patches


class DepthScorer:
    """Scores poses of one model in one depth camera. Only the object's part of the image is read."""

    def __init__(self, model: ObjectModel, camera: Camera) -> None:
        self._model = model
        self._pinhole = Pinhole(camera)

    def score(
        self, depth_m: np.ndarray, T_camera_estimate: np.ndarray, T_camera_truth: np.ndarray | None = None
    ) -> dict[str, float]:
        """Returns a value for each of COLUMNS, NaN if unknown. VSD is BOP's of 2019, with τ 20 mm and δ 15 mm."""
        scores = dict.fromkeys(COLUMNS, math.nan)
        real, camera = self._pinhole.real, self._pinhole.camera
        if self._model.faces is None or depth_m.shape != (real.height, real.width):
            return scores
        estimate, truth = self._render(T_camera_estimate), self._render(T_camera_truth)
        if not (estimate or truth):
            return scores
        image = self._pinhole.image(depth_m, *(_padded_window(patch) for patch in (estimate, truth) if patch))
        if estimate:
            scores["depth_support"] = depth_support(estimate, image).value
        if truth and (pixels := count_pixels(truth, camera, image)).covered:
            scores["depth_valid"] = pixels.measured / pixels.covered
            if pixels.measured:
                scores["visibility"] = 1 - pixels.hidden / pixels.covered
            # With nothing to see, VSD is 1 even for the true pose, and would blame the estimator.
            if estimate and pixels.hidden < pixels.covered:
                scores["vsd"] = float(vsd_of_patches(estimate, truth, camera, image)[0])
        return scores

    def _render(self, T_camera_object: np.ndarray | None) -> DepthPatch | None:
        if T_camera_object is None or not poses.is_valid(T_camera_object):
            return None
        return self._pinhole.render(self._model, poses.to_matrix(T_camera_object))


def _padded_window(patch: DepthPatch) -> Window:
    margin = reach_px(patch.depth_m.size)
    rows, columns = (slice(max(part.start - margin, 0), part.stop + margin) for part in patch.window)
    return rows, columns
