"""How the error changes between estimates: jitter, relative pose error, and jumps between symmetric poses."""

from typing import Any

import numpy as np

from pose_eval_ros.analysis.distributions import describe, rms
from pose_eval_ros.analysis.tracking.series import Series
from pose_eval_ros.geometry import poses

INTERVAL_SLACK = 0.1
SYMMETRIC_JUMP_DEG = 10.0


def jitter(series: Series) -> dict[str, float | None]:
    """The RMS change of the error between consecutive estimates in tolerance."""
    ok, error = series.column("ok"), series.error
    steady = series.continues & ok[1:] & ok[:-1]
    return {
        "translation_m": rms(poses.norm(error[1:, :3] - error[:-1, :3])[steady]),
        "rotation_deg": rms(turn_deg(error[:-1], error[1:])[steady]),
    }


def relative_pose_error(series: Series, interval_s: float, frames: int | None) -> dict[str, Any]:
    """The error of the motion from each estimate to the one `frames` later, or else nearest to `interval_s` later.

    It is (Q_i⁻¹ Q_j)⁻¹ (P_i⁻¹ P_j) for truth Q and estimate P (Sturm et al. 2012), as evo's RPE with all pairs.
    That has the angle between the two errors, and the length by which the estimate's displacement differs from
    the true one turned by the first error.
    """
    first, second = _pairs_by_count(series, frames) if frames else _pairs_by_time(series, interval_s)
    estimate, truth, error = series.aligned[:, :3], series.truth[:, :3], series.error.take(first, axis=0)
    estimated_move = estimate.take(second, axis=0) - estimate.take(first, axis=0)
    true_move = truth.take(second, axis=0) - truth.take(first, axis=0)
    return {
        "interval_s": None if frames else interval_s,
        "interval_frames": frames,
        "pairs": len(first),
        "translation_m": describe(poses.norm(estimated_move - poses.rotate(error, true_move))),
        "rotation_deg": describe(turn_deg(error, series.error.take(second, axis=0))),
    }


def symmetric_jumps(series: Series) -> int | None:
    """How often the estimate turned at once from one of the equivalent poses to another."""
    if not len(series):
        return None
    if series.track.symmetry.trivial:
        return 0
    rows = np.flatnonzero(series.column("ok") | (np.radians(series.column("rotation_deg")) < series.scales[1]))
    variant, estimate, stream = series.variant[rows], series.estimate[rows], series.stream[rows]
    # A steady estimate of an object that spins about its axis changes variant, and upsets nobody.
    turns_deg = np.minimum(turn_deg(variant[:-1], variant[1:]), turn_deg(estimate[:-1], estimate[1:]))
    return int(np.count_nonzero((turns_deg > SYMMETRIC_JUMP_DEG) & (stream[1:] == stream[:-1])))


def _pairs_by_count(series: Series, frames: int) -> tuple[np.ndarray, np.ndarray]:
    frames = min(frames, len(series) + 1)
    first = np.flatnonzero(series.stream[frames:] == series.stream[:-frames])
    return first, first + frames


def _pairs_by_time(series: Series, interval_s: float) -> tuple[np.ndarray, np.ndarray]:
    time_s, wanted_s = series.time_s, series.time_s + interval_s
    after = np.minimum(time_s.searchsorted(wanted_s), len(time_s) - 1)
    second = after - (wanted_s - time_s[after - 1] < time_s[after] - wanted_s)
    slack_s = min(np.fmax(INTERVAL_SLACK * interval_s, series.period_s / 2), interval_s / 2)
    # Past the end of its stream, the last estimate would be the nearest for many.
    within = wanted_s <= time_s[series.bounds[series.stream, 1]] + series.period_s / 2
    first = np.flatnonzero(within & (np.abs(time_s[second] - wanted_s) <= slack_s))
    return first, second[first]


def turn_deg(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The angle between the rotations of poses, from the chord between their quaternions."""
    signs = np.copysign(1, np.einsum("ij,ij->i", a[:, 3:], b[:, 3:]))
    chords = a[:, 3:] - b[:, 3:] * signs[:, None]
    return np.degrees(4 * np.arcsin(np.sqrt(np.einsum("ij,ij->i", chords, chords)) / 2))
