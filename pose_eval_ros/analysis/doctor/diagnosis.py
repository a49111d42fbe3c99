"""The doctor's examination of one estimator on one instance."""

from dataclasses import dataclass, replace

import numpy as np

from pose_eval_ros.analysis.calibration.pairing import Offsets, Pairing, typical
from pose_eval_ros.analysis.calibration.refine import MIN_PAIRS
from pose_eval_ros.analysis.calibration.search import judge
from pose_eval_ros.analysis.doctor import truth_quality
from pose_eval_ros.analysis.doctor.explain import QUICK_SAMPLE, THOROUGH_SAMPLE, explain
from pose_eval_ros.analysis.doctor.subject import Subject
from pose_eval_ros.analysis.doctor.symmetry_check import (
    LEAST_SHARE,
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
    error: np.ndarray  # Median metres and radians as things are, infinite if too few estimates have truth,
    remaining: np.ndarray  # and with the findings put right.


def diagnose(subject: Subject, thorough: bool = True, truth: np.ndarray | None = None) -> Diagnosis:
    """The findings, with the likeliest cause of the error first. `truth` saves looking it up at every stamp."""
    pairing = subject.pairing
    if len(pairing) < MIN_PAIRS:
        return Diagnosis([], np.full(2, np.inf), np.full(2, np.inf))
    truth = pairing.truth(Offsets()) if truth is None else truth
    flips = truth_quality.flips(subject, truth)

    # Switching between equivalent poses would hide every other cause, so it is looked for first.
    sample = pairing.thinned(THOROUGH_SAMPLE if thorough else QUICK_SAMPLE)
    missing = None if flips else missing_symmetry(sample, Offsets(), subject.tolerance, subject.model)
    believed, tried = explain(_with(pairing, missing), subject.tolerance, thorough)
    turned = typical(believed.sample.errors(believed.fit.offsets), 1 - LEAST_SHARE)[1] > TURNED
    if thorough and turned and not (flips or missing):
        misread = believed.misreading
        missing = symmetry_behind_offsets(
            misread.corrected(pairing) if misread else pairing, subject.tolerance, subject.model
        )
        if missing:
            believed, tried = explain(_with(pairing, missing), subject.tolerance, thorough)
    causes = [
        *([symmetry_finding(subject, missing)] if missing else []),
        *explanation_findings(subject, believed, tried),
    ]

    if believed.misreading:  # A truth in millimetres is not a noisy one.
        subject = replace(subject, pairing=believed.misreading.corrected(pairing))
    quality = [] if flips else truth_quality.noise(subject)
    quality += truth_quality.gaps(subject, pairing.stamp_ns, ~np.isnan(truth[:, 6]))
    error = (
        judge(replace(tried[0].sample, symmetry=pairing.symmetry), Offsets()).error if missing else tried[0].fit.error
    )
    return Diagnosis([*flips, *causes, *quality], error, believed.fit.error)


def _with(pairing: Pairing, missing: MissingSymmetry | None) -> Pairing:
    return replace(pairing, symmetry=missing.symmetry) if missing else pairing
