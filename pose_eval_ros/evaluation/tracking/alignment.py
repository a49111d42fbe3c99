"""The `align` setting: one rigid transform that takes a track's estimates into the ground truth's frame."""

import numpy as np

from pose_eval_ros.errors import InputError
from pose_eval_ros.evaluation.tracking.frames.chains import TransformChains
from pose_eval_ros.geometry import poses
from pose_eval_ros.tables import Table

THINNEST_PATH_M = 0.002  # If the path is closer to a line than this, noise would decide the rotation about that line.


class Alignment:
    def __init__(self) -> None:
        self._T_truth_estimate: np.ndarray | None = None

    def fit(self, estimator: str, chains: TransformChains, rows: Table) -> None:
        """For `align: se3`: the least-squares fit of the estimated positions to the true ones."""
        if chains.truths[0] is None or chains.to_frame is None:
            return
        estimate = poses.compose(chains.to_frame.at(rows["stamp_ns"]), poses.normalise(rows["pose"]))
        truth = chains.truths[0].at(rows["stamp_ns"])
        if not (paired := poses.is_valid(estimate) & poses.is_valid(truth)).any():
            return
        true_xyz = truth[paired, :3]
        spread = np.linalg.svd(true_xyz - true_xyz.mean(axis=0), compute_uv=False)
        if len(spread) < 3 or spread[1] <= max(1e-6 * spread[0], THINNEST_PATH_M * np.sqrt(len(true_xyz))):
            raise InputError(
                f"--align se3 cannot be fitted for {estimator}: the true positions lie on one line or one point, "
                f"to within {THINNEST_PATH_M * 1000:g} mm. Use --align origin, or record motion that leaves the line."
            )
        self._T_truth_estimate = poses.fit_points(true_xyz, estimate[paired, :3])

    def apply(self, estimate: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """The aligned estimates. Without a fit, as for `align: origin`, the first that has a truth sets it."""
        first = 0
        if self._T_truth_estimate is None:
            if not (paired := poses.is_valid(estimate) & poses.is_valid(truth)).any():
                return estimate
            first = int(paired.argmax())
            self._T_truth_estimate = poses.compose(truth[first], poses.invert(estimate[first]))
        return np.concatenate([estimate[:first], poses.compose(self._T_truth_estimate, estimate[first:])])
