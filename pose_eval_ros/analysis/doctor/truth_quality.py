"""Judges the truth itself, as the estimates met it: flips, noise and gaps."""

import numpy as np

from pose_eval_ros.analysis.calibration.pairing import errors_between, even_rows, typical
from pose_eval_ros.analysis.doctor.subject import Subject
from pose_eval_ros.errors import Finding
from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.symmetry import Symmetry

FLIP = np.radians(12)
GAP_SHARE = 0.02
ACCURACY_RATIO = 4  # The usual rule of metrology: a reference is at least this much better than what it checks.
RMS_PER_MEDIAN = 1.126  # For the length of a normal vector in three dimensions.


def flips(subject: Subject, truth: np.ndarray) -> list[Finding]:
    """Steps in which the truth turns far more than in those around, while the estimate does not."""
    pairing = subject.pairing
    cosine = np.abs(np.einsum("ni,ni->n", truth[1:, 3:], truth[:-1, 3:]))
    steps = np.flatnonzero(cosine < np.cos(FLIP / 2))
    if len(steps) < 2:
        return []
    tested = steps[even_rows(len(steps), 500)]
    true_turn, own_turn = (
        errors_between(side[tested], side[tested + 1], pairing.symmetry)[:, 1] for side in (truth, pairing.estimate)
    )
    around = np.clip(tested[:, None] + np.arange(-5, 6), 0, len(cosine) - 1)
    calm = 2 * np.arccos(np.minimum(np.sort(np.nan_to_num(cosine[around]), axis=1)[:, -3], 1))
    elapsed = pairing.stamp_ns[around + 1] - pairing.stamp_ns[around]
    sudden = elapsed[:, 5] <= 2.5 * np.median(elapsed, axis=1)
    flipped = sudden & (true_turn > np.maximum(FLIP, 6 * calm)) & (own_turn < true_turn / 3)
    if flipped.sum() < 2:
        return []
    first_s = (pairing.stamp_ns[tested[flipped][0] + 1] - pairing.stamp_ns[0]) / 1e9
    return [
        _finding(
            subject,
            f"flips: it turns by about {np.degrees(np.median(true_turn[flipped])):.0f}° from one frame to the next "
            f"{round(flipped.mean() * len(steps))} times, first after {first_s:.1f} s, while {subject.estimator} holds "
            "steady. Errors at those times are the reference's, not the estimator's.",
            "For a fiducial, use a larger one or a board, and do not view it head-on. For mocap, lay out the "
            "markers with no symmetry.",
        )
    ]


def noise(subject: Subject, truth: np.ndarray) -> list[Finding]:
    measured, how = _measured_noise(subject, truth), "is noisy"
    if not np.any(ACCURACY_RATIO * measured > subject.tolerance):
        measured, how = subject.truth_std, "is uncertain, says the config"
    too_large = ACCURACY_RATIO * measured > subject.tolerance
    if not too_large.any():
        return []
    sizes = (
        f"{measured[0] * 1e3:.1f} mm against a tolerance of {subject.tolerance[0] * 1e3:g} mm",
        f"{np.degrees(measured[1]):.1f}° against a tolerance of {np.degrees(subject.tolerance[1]):g}°",
    )
    return [
        _finding(
            subject,
            f"{how}: {' and '.join(np.array(sizes)[too_large])}. That alone fails estimates near the limit.",
            f"Improve the truth, or widen the tolerance to {ACCURACY_RATIO} times its uncertainty.",
        )
    ]


def gaps(subject: Subject, stamp_ns: np.ndarray, known: np.ndarray) -> list[Finding]:
    """Estimates with no truth, between the first and the last that have it."""
    rows = np.flatnonzero(known)
    if len(rows) < 2 or (share := 1 - len(rows) / (rows[-1] - rows[0] + 1)) < GAP_SHARE:
        return []
    longest_s = (np.diff(rows).max() - 1) * np.median(np.diff(stamp_ns)) / 1e9
    frozen = f" Its source froze, repeating one pose, for {subject.frozen} samples." if subject.frozen else ""
    return [
        _finding(
            subject,
            f"has gaps: {share:.0%} of the estimates cannot be judged, for up to {longest_s:.1f} s on end.{frozen}",
            "Keep the markers in view, since the hardest moments are often the hidden ones. If the truth is only "
            "slow, raise max_gap_s.",
        )
    ]


def _measured_noise(subject: Subject, truth: np.ndarray) -> np.ndarray:
    """RMS metres and radians, from third differences, in which smooth motion all but vanishes."""
    if len(truth) < 24:
        return np.zeros(2)
    rows = even_rows(len(truth) - 3, 200)
    step = poses.between(truth[rows, None], truth[rows[:, None] + np.arange(1, 4)])
    third = np.array([3, -3, 1]) @ np.concatenate([step[..., :3], poses.to_rotation_vector(step)], axis=-1)
    rough = typical(poses.norm(third.reshape(-1, 2, 3))) / np.sqrt(20)
    # Roughness that the estimates share is real motion.
    shared = typical(errors_between(truth[rows], subject.pairing.estimate[rows], Symmetry()))
    change = [poses.between(side[rows], side[rows + 1]) for side in (truth, subject.pairing.estimate)]
    unshared = np.minimum(shared, typical(errors_between(change[0], change[1], Symmetry())))
    return RMS_PER_MEDIAN * np.nan_to_num(np.minimum(rough, unshared), posinf=0)


def _finding(subject: Subject, message: str, fix: str) -> Finding:
    return Finding("truth_quality", f"The truth of {subject.instance} {message}", fix)
