"""Detects a pose file that mixes the rows of several bodies without a name column."""

import numpy as np

from pose_eval_ros.errors import Finding, InputError
from pose_eval_ros.evaluation.config import Config
from pose_eval_ros.evaluation.samples import InputBatch
from pose_eval_ros.evaluation.sources import parse_source
from pose_eval_ros.geometry.poses import norm
from pose_eval_ros.tables import Table

APART_M = 0.01  # More than a body moves between two samples whose stamps were rounded to one value.
JUMP_M = 0.02
LONGEST_STEP_NS = 500_000_000  # Given longer, one body may really go back and forth.
SHARED_STAMP_SHARE = 0.25
JUMP_SHARE = 0.15  # Of all steps. DOPE, flickering between two poses on YCB-Video, reaches 0.11.
NEIGHBOURS, SAMPLE_STEPS, MIN_ROWS = 16, 1000, 8
FIX = "If they are several bodies, add a column `name` and pick one as FILE#NAME, or give each its own file."


def check_file_bodies(config: Config, files: InputBatch) -> list[Finding]:
    """Raises for mixed ground truth. Mixed estimates are only a finding, since a poor estimator can jump like that."""
    sources = {frame.child: frame.source for frame in config.frames}
    for edge in files.edges:
        if sign := _sign_of_mixing(edge.rows):
            raise InputError(f"{parse_source(sources[edge.child] or '').name} is not one body's path: {sign}. {FIX}")
    findings = []
    for estimates in files.estimates:
        one_expected = len(config.instances(estimates.object)) == 1 and "score" not in estimates.rows
        if one_expected and (sign := _sign_of_mixing(estimates.rows)):
            path = parse_source(config.estimators[estimates.estimator].source).name
            message = f"{path} does not look like one body's path: {sign}. All are scored as {estimates.object}."
            findings.append(Finding("bodies_mixed", message, f"{FIX} If the estimator itself jumps, the score stands."))
    return findings


def _sign_of_mixing(rows: Table) -> str | None:
    """Describes the evidence that `rows`, sorted by stamp, mix several bodies. None if there is none."""
    pose = rows["pose"]
    # Gaps are NaN, have no unit quaternion, or sit at the origin.
    seen = np.flatnonzero((np.abs(norm(pose[:, 3:]) - 1) < 0.1) & (norm(pose[:, :3]) > 0))
    if len(seen) < MIN_ROWS:
        return None
    steps = np.random.default_rng(0).integers(0, len(seen) - 1, SAMPLE_STEPS)  # Evenly spaced rows might be one body's.
    around = seen[np.clip(steps[:, None] + np.arange(-NEIGHBOURS, NEIGHBOURS + 2), 0, len(seen) - 1)]
    xyz, stamp_ns = pose[around, :3], rows["stamp_ns"][around[:, NEIGHBOURS : NEIGHBOURS + 2]]
    length_m, elapsed_ns = norm(xyz[:, NEIGHBOURS + 1] - xyz[:, NEIGHBOURS]), stamp_ns[:, 1] - stamp_ns[:, 0]
    if (shared := (elapsed_ns == 0) & (length_m > APART_M)).mean() > SHARED_STAMP_SHARE:
        return (
            f"it has poses {np.median(length_m[shared]) * 1000:.0f} mm apart at one stamp, first near "
            f"{stamp_ns[shared].min() / 1e9:.3f} s, as several bodies, several runs or rounded times give"
        )
    jumps = (length_m > JUMP_M) & (elapsed_ns <= LONGEST_STEP_NS) & _changes_path(xyz, length_m)
    if jumps.mean() > JUMP_SHARE:
        return (
            f"its rows alternate between paths {np.median(length_m[jumps]) * 1000:.0f} mm apart, first near "
            f"{stamp_ns[jumps].min() / 1e9:.3f} s"
        )
    return None


def _changes_path(xyz: np.ndarray, length_m: np.ndarray) -> np.ndarray:
    """Whether the middle step of each window of positions (N, window, 3) jumps from one path to another.

    It does if a later position lies near the step's start, and an earlier one near its end. Noise does that too, but
    also puts positions near the step's midpoint.
    """
    start, end = xyz[:, NEIGHBOURS, None], xyz[:, NEIGHBOURS + 1, None]
    distances = xyz[:, NEIGHBOURS + 2 :] - start, xyz[:, :NEIGHBOURS] - end, xyz - (start + end) / 2
    returns, resumes, halfway = (norm(offsets).min(axis=1) < length_m / 4 for offsets in distances)
    return returns & resumes & ~halfway
