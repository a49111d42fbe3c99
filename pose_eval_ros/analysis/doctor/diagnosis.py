"""Diagnoses one estimator on one instance."""

from dataclasses import dataclass, replace

import numpy as np

from pose_eval_ros.analysis.calibration.pairing import Offsets, error_quantile
from pose_eval_ros.analysis.calibration.refine import MIN_PAIRS
from pose_eval_ros.analysis.doctor import truth_quality
from pose_eval_ros.analysis.doctor.convention_errors import apply_correction
from pose_eval_ros.analysis.doctor.diagnosis_input import DiagnosisInput
from pose_eval_ros.analysis.doctor.explain import QUICK_SAMPLE, THOROUGH_SAMPLE, Explanation, explain
from pose_eval_ros.analysis.doctor.parent_check import parent_findings
from pose_eval_ros.analysis.doctor.symmetry_check import (
    MIN_SHARE,
    TURNED,
    MissingSymmetry,
    missing_symmetry,
    symmetry_behind_offsets,
)
from pose_eval_ros.analysis.doctor.wording import explanation_findings, symmetry_finding
from pose_eval_ros.errors import Finding


@dataclass(frozen=True)
class Diagnosis:
    findings: list[Finding]
    error: np.ndarray  # Median metres and radians before any fix. Infinite with too little ground truth.
    remaining: np.ndarray  # The same, with the findings fixed.


def diagnose(subject: DiagnosisInput, thorough: bool = True, truth: np.ndarray | None = None) -> Diagnosis:
    """Returns the findings, with the likeliest cause of the error first. Pass `truth` if it is already looked up."""
    pairing = subject.pairing
    if len(pairing) < MIN_PAIRS:
        return Diagnosis([], np.full(2, np.inf), np.full(2, np.inf))
    truth = pairing.truth(Offsets()) if truth is None else truth
    flips = truth_quality.flips(subject, truth)

    accepted, tried = explain(pairing, subject.tolerance, thorough)
    error = tried[0].fit.error
    # A symmetry hides errors permanently, so it is suggested only for rotations that nothing else explains.
    missing = None if flips else _missing_symmetry(subject, accepted, thorough)
    if missing:
        accepted, tried = explain(replace(pairing, symmetry=missing.symmetry), subject.tolerance, thorough)
    causes = [symmetry_finding(subject, missing)] if missing else []
    causes += explanation_findings(subject, accepted, tried)

    # Fix the units before measuring the noise.
    subject = replace(subject, pairing=apply_correction(pairing, accepted.mistake))
    causes += parent_findings(subject, accepted.fit.offsets)
    quality = [] if flips else truth_quality.noise(subject)
    quality += truth_quality.gaps(subject, pairing.stamp_ns, ~np.isnan(truth[:, 6]))
    return Diagnosis([*flips, *causes, *quality], error, accepted.fit.error)


def _missing_symmetry(subject: DiagnosisInput, accepted: Explanation, thorough: bool) -> MissingSymmetry | None:
    if error_quantile(accepted.sample.errors(accepted.fit.offsets), 1 - MIN_SHARE)[1] <= TURNED:
        return None
    sample = subject.pairing.thinned(THOROUGH_SAMPLE if thorough else QUICK_SAMPLE)
    missing = missing_symmetry(sample, Offsets(), subject.tolerance, subject.model)
    if missing or not thorough:
        return missing
    return symmetry_behind_offsets(
        apply_correction(subject.pairing, accepted.mistake), subject.tolerance, subject.model
    )
