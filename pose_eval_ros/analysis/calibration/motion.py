"""Whether the recorded motion can determine the offsets, and what to record if it cannot."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from pose_eval_ros.analysis.calibration.pairing import LEVER_M, EstimatesWithTruth, Offsets
from pose_eval_ros.analysis.calibration.refine import COLUMN_COUNT, COLUMNS, SPEED_SPAN_S, linearise
from pose_eval_ros.errors import InputError
from pose_eval_ros.geometry import poses

# Any change of the offsets must show in the residuals by this share of its size: about 1.5° of turning
# about a second axis, or for the clock about 6 mm/s or 1°/s of speed that no fixed offset can mimic.
MIN_EFFECT = 0.02


def require_motion(pairing: EstimatesWithTruth, offsets: Offsets, free: Collection[str]) -> None:
    rigid = set(free) - {"time"}
    if rigid and _weakest_effect(pairing, offsets, rigid) < MIN_EFFECT:
        raise InputError(_turning_advice(pairing, offsets, rigid))
    if "time" in free and _weakest_effect(pairing, offsets, free, of_time=True) < MIN_EFFECT:
        raise InputError(
            "the motion cannot determine the clock offset: the object is still whenever it is seen, or moves so "
            "steadily that a delay looks like a fixed offset. Record brisk starts, stops and changes of direction, "
            "or leave time out, as with --fit world,object."
        )


def _weakest_effect(
    pairing: EstimatesWithTruth, offsets: Offsets, free: Collection[str], of_time: bool = False
) -> float:
    """Measures observability: the smallest RMS change of the residuals for a unit change of the offsets."""
    # Noise in the ground truth would look like motion. It averages out of a product of Jacobians at two nearby times.
    later = replace(pairing, stamp_ns=pairing.stamp_ns + round(SPEED_SPAN_S / 2 * 1e9))
    first, second = linearise(pairing, offsets, free), linearise(later, offsets, free)
    both = first.known & second.known
    if not both.any():  # The truth is known only at the stamps themselves.
        second, both = first, first.known
    row_units = np.repeat([1 / LEVER_M, 1], 3)[:, None]
    column_units = np.repeat([LEVER_M, 1, LEVER_M, 1, 1], [3, 3, 3, 3, 2])[first.columns]
    left, right = (
        (side.jacobian[both[side.known]] * row_units * column_units).reshape(-1, len(first.columns))
        for side in (first, second)
    )
    information = (left.T @ right + right.T @ left) / (2 * both.sum())
    if of_time:  # The information on the clock offset after marginalising the other offsets.
        others, shared = information[:-1, :-1], information[:-1, -1]
        left_over = information[-1, -1] - shared @ np.linalg.solve(others + 1e-9 * np.eye(len(others)), shared)
        return float(np.sqrt(max(left_over, 0)))
    for free_axis in pairing.symmetry.axes:  # The object offset's turn about it is free, and does not matter.
        spin = np.zeros(COLUMN_COUNT)
        axis = poses.rotate(pairing.parts(offsets.time_s)[2], free_axis)
        spin[COLUMNS["object"]][3:] = axis.mean(axis=0)
        information += np.outer(spin[first.columns], spin[first.columns])
    return float(np.sqrt(max(np.linalg.eigvalsh(information)[0], 0)))


def _turning_advice(pairing: EstimatesWithTruth, offsets: Offsets, rigid: set[str]) -> str:
    rotations = poses.to_matrix(pairing.parts(offsets.time_s)[1])[:, :3, :3]
    # A singular value near 1 of the mean rotation marks an axis that the body never tilts.
    kept = np.linalg.svd(rotations.mean(axis=0), compute_uv=False)
    least_deg, _, most_deg = np.degrees(np.arccos(np.minimum(kept, 1)))
    moved = (
        f"the object turns about one axis only (by {most_deg:.0f}° RMS, while that axis tilts by {least_deg:.1f}°)"
        if most_deg > 3 * least_deg + 2
        else f"the object hardly turns (by {most_deg:.1f}° RMS)"
    )
    if len(rigid) == 1:
        return f"the motion cannot determine the {min(rigid)} offset: {moved}. Record it moving and tilting."
    return (
        f"the motion cannot tell the world offset from the object offset: {moved}. Record it, or the camera if that "
        "is what moves, tilting by 30° or more about two different axes. If one offset is known, put it in the "
        "config and leave it out of --fit."
    )
