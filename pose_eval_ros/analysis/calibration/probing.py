"""Fits the object offset to points probed on the real object, independently of any estimator."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from pose_eval_ros.analysis.calibration.pairing import even_rows
from pose_eval_ros.errors import InputError
from pose_eval_ros.geometry import poses

MIN_POINTS = 4  # Three fix a pose, and a fourth checks them.
OUTLIER_M = 0.001  # A point is an outlier if its residual is above this, and far above those of the others.
OUTLIER_RATIO = 6.0
WORST_FIT = 0.1  # The RMS miss, as a share of the points' spread, beyond which they are not the same points.


@dataclass(frozen=True)
class ProbedFit:
    T_markers_mesh: np.ndarray
    miss_m: np.ndarray  # Each point's residual.
    used: np.ndarray
    rms_m: float
    std: np.ndarray  # (2, 3): standard errors of the position and the rotation, along the markers' axes.

    @property
    def interval(self) -> tuple[np.ndarray, np.ndarray]:
        position, rotation = stdtrit(3 * self.used.sum() - 6, 0.975) * self.std
        return position, rotation


def fit_probed(probed: np.ndarray, on_mesh: np.ndarray) -> ProbedFit:
    """Fits `T_markers_mesh` to (N, 3) points in metres, in the markers' frame and the mesh's. Outliers are left out."""
    if len(probed) < MIN_POINTS:
        raise InputError(f"{len(probed)} points are too few. Probe at least {MIN_POINTS}, and better 8, far apart.")
    used = _inliers(probed, on_mesh)
    spread, probed_spread = (
        np.linalg.svd(each[used] - each[used].mean(axis=0), compute_uv=False) for each in (on_mesh, probed)
    )
    if spread[1] <= 0.05 * spread[0]:
        raise InputError("the points lie on one line, about which the mesh could turn. Probe some off that line.")
    if not 0.8 < (ratio := probed_spread[0] / spread[0]) < 1.25:
        raise InputError(
            f"the probed points span {ratio:.3g} times as much as those of the mesh. "
            "x, y and z are metres, and the mesh's points are in the units of the object's mesh."
        )
    pose = poses.fit_points(probed[used], on_mesh[used])
    miss_m = _residuals_m(pose, probed, on_mesh)
    rms_m = float(np.sqrt(np.mean(miss_m[used] ** 2)))
    if rms_m > WORST_FIT * np.linalg.norm(spread) / np.sqrt(used.sum()):
        raise InputError(
            f"the points miss those of the mesh by {rms_m * 1e3:.0f} mm RMS. Check that each row pairs the same "
            "point, and that neither frame is left-handed."
        )

    variance = np.sum(miss_m[used] ** 2) / (3 * used.sum() - 6)
    arms = poses.rotate(pose, on_mesh[used])
    centre = arms.mean(axis=0)
    moments = (arms - centre).T @ (arms - centre)
    turn = variance * np.linalg.inv(np.trace(moments) * np.eye(3) - moments)
    lever = np.cross(np.eye(3), centre)  # The mesh's origin swings about the middle of the points.
    shift = variance / used.sum() * np.eye(3) + lever @ turn @ lever.T
    return ProbedFit(pose, miss_m, used, rms_m, np.sqrt([np.diag(shift), np.diag(turn)]))


def _residuals_m(pose: np.ndarray, probed: np.ndarray, on_mesh: np.ndarray) -> np.ndarray:
    return poses.norm(poses.transform(pose, on_mesh) - probed)


def _inliers(probed: np.ndarray, on_mesh: np.ndarray) -> np.ndarray:
    """Marks the inliers, using a fit to the two thirds of the points that best preserve their mutual distances."""
    others = even_rows(len(probed), 50)
    apart = [poses.norm(points[:, None] - points[others]) for points in (probed, on_mesh)]
    core = np.argsort(np.median(np.abs(apart[0] - apart[1]), axis=1))[: max(MIN_POINTS, 2 * len(probed) // 3)]
    miss_m = _residuals_m(poses.fit_points(probed[core], on_mesh[core]), probed, on_mesh)
    return miss_m < max(OUTLIER_M, OUTLIER_RATIO * np.sqrt(np.sum(miss_m[core] ** 2) / (len(core) - 2)))
