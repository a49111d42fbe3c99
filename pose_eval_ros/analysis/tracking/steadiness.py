"""How the error changes between estimates: jitter, relative pose error, and jumps between symmetric poses."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pose_eval_ros.analysis.distributions import describe, rms
from pose_eval_ros.analysis.tracking.series import PoseSeries
from pose_eval_ros.geometry import poses
from pose_eval_ros.tables import blocks, by_blocks

INTERVAL_SLACK = 0.1
SYMMETRIC_JUMP_DEG = 10.0


def jitter(series: PoseSeries, errors: np.ndarray) -> dict[str, float | None]:
    """The RMS change of the error between consecutive estimates in tolerance."""
    ok, before, after = series.column("ok"), errors[:-1], errors[1:]
    steady = series.continues & ok[1:] & ok[:-1]

    def steady_rms(change: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> float | None:
        return rms(by_blocks(lambda rows: change(before[rows], after[rows]), len(steady))[steady])

    return {
        "translation_m": steady_rms(lambda a, b: poses.norm(b[:, :3] - a[:, :3])),
        "rotation_deg": steady_rms(turn_deg),
    }


def relative_pose_error(series: PoseSeries, errors: np.ndarray) -> dict[str, Any]:
    """The error of the motion from each estimate to the one `rpe_interval_frames` or else `rpe_interval_s` later.

    It is (Q_i⁻¹ Q_j)⁻¹ (P_i⁻¹ P_j) for truth Q and estimate P (Sturm et al. 2012), as evo's RPE with all pairs.
    That has the angle between the two errors, and the length by which the estimate's displacement differs from
    the true one turned by the first error.
    """
    interval_s, frames = series.track.config.rpe_interval_s, series.track.config.rpe_interval_frames
    shifts_m, turns_deg, pairs = np.full(len(series), np.nan), np.full(len(series), np.nan), 0
    for block in blocks(len(series)):
        rows = np.arange(block.start, block.stop)
        first, second = _pairs_by_count(series, rows, frames) if frames else _pairs_by_time(series, rows, interval_s)
        error, later = errors.take(first, axis=0), errors.take(second, axis=0)
        true_move = series.truth(second)[:, :3] - series.truth(first)[:, :3]
        estimated_move = true_move + later[:, :3] - error[:, :3]
        shifts_m[first] = poses.norm(estimated_move - poses.rotate(error, true_move))
        turns_deg[first] = turn_deg(error, later)
        pairs += len(first)
    return {
        "interval_s": None if frames else interval_s,
        "interval_frames": frames,
        "pairs": pairs,
        "translation_m": describe(shifts_m),
        "rotation_deg": describe(turns_deg),
    }


def symmetric_jumps(series: PoseSeries) -> int | None:
    """Counts how often the estimate jumped from one symmetric equivalent to another."""
    if not len(series):
        return None
    if series.track.target.symmetry.trivial:
        return 0
    upright = np.flatnonzero(series.column("ok") | (np.radians(series.column("rotation_deg")) < series.scales[1]))
    jumps = 0
    for block in blocks(len(upright)):
        rows = upright[block.start : block.stop + 1]
        variant, estimate, stream = series.variant[rows], series.estimate(rows), series.stream[rows]
        # A steady estimate of an object that spins about its axis changes variant too, which is harmless.
        turns_deg = np.minimum(turn_deg(variant[:-1], variant[1:]), turn_deg(estimate[:-1], estimate[1:]))
        jumps += int(np.count_nonzero((turns_deg > SYMMETRIC_JUMP_DEG) & (stream[1:] == stream[:-1])))
    return jumps


def _pairs_by_count(series: PoseSeries, rows: np.ndarray, frames: int) -> tuple[np.ndarray, np.ndarray]:
    later = rows + min(frames, len(series))
    paired = later <= series.bounds[series.stream[rows], 1]
    return rows[paired], later[paired]


def _pairs_by_time(series: PoseSeries, rows: np.ndarray, interval_s: float) -> tuple[np.ndarray, np.ndarray]:
    time_s, wanted_s = series.time_s, series.time_s[rows] + interval_s
    after = np.minimum(time_s.searchsorted(wanted_s), len(time_s) - 1)
    later = after - (wanted_s - time_s[after - 1] < time_s[after] - wanted_s)
    slack_s = min(np.fmax(INTERVAL_SLACK * interval_s, series.period_s / 2), interval_s / 2)
    # Past the end of its stream, the last estimate would be the nearest for many.
    within = wanted_s <= time_s[series.bounds[series.stream[rows], 1]] + series.period_s / 2
    paired = within & (np.abs(time_s[later] - wanted_s) <= slack_s)
    return rows[paired], later[paired]


def turn_deg(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The angle between the rotations of poses, from the chord between their quaternions."""
    signs = np.copysign(1, np.einsum("ij,ij->i", a[:, 3:], b[:, 3:]))
    chords = a[:, 3:] - b[:, 3:] * signs[:, None]
    return np.degrees(4 * np.arcsin(np.sqrt(np.einsum("ij,ij->i", chords, chords)) / 2))
