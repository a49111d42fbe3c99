"""Detects an error that occurs under only one parent of a frame, which the median of a whole recording can hide."""

import numpy as np

from pose_eval_ros.analysis.calibration.pairing import Offsets, error_quantile
from pose_eval_ros.analysis.calibration.refine import MIN_PAIRS
from pose_eval_ros.analysis.doctor.diagnosis_input import DiagnosisInput
from pose_eval_ros.analysis.doctor.truth_quality import ACCURACY_RATIO
from pose_eval_ros.analysis.doctor.wording import format_error
from pose_eval_ros.errors import Finding

SAMPLE = 2000
MIN_RATIO = 3  # Of the error under one parent to that under the others.


def parent_findings(subject: DiagnosisInput, offsets: Offsets) -> list[Finding]:
    """Compares the errors that remain after `offsets`, between the times that use an edge and those that skip it."""
    if not any(link.skipped for link in subject.pairing.links):
        return []
    sample = subject.pairing.thinned(SAMPLE)
    errors = sample.errors(offsets)
    known = ~np.isnan(errors[:, 0])
    for link in reversed(sample.links):
        skipped = link.skipped(sample.stamp_ns) if link.skipped else np.zeros(len(sample), bool)
        if min((known & skipped).sum(), (known & ~skipped).sum()) < MIN_PAIRS:
            continue
        with_edge, without = error_quantile(errors[~skipped]), error_quantile(errors[skipped])
        larger, smaller = np.maximum(with_edge, without), np.minimum(with_edge, without)
        if ((larger > MIN_RATIO * smaller) & (ACCURACY_RATIO * larger > subject.tolerance)).any():
            message = (
                f"{subject.estimator} on {subject.instance}: a frame changes its parent, and the median error is "
                f"{format_error(with_edge)} while the truth is looked up through '{link.name}', but "
                f"{format_error(without)} at other times."
            )
            fix = (
                "Check the transforms under the parent with the larger error: a grasped object may slip, or sit "
                "elsewhere in the gripper. If they are right, the estimator does worse at those times."
            )
            return [Finding("parent_mismatch", message, fix)]
    return []
