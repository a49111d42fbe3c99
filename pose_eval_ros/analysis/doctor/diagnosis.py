"""The doctor's examination of one estimator on one instance."""

from dataclasses import dataclass, replace

import numpy as np

from pose_eval_ros.analysis.calibration.pairing import Offsets
from pose_eval_ros.analysis.calibration.refine import MIN_PAIRS
from pose_eval_ros.analysis.doctor import truth_quality
from pose_eval_ros.analysis.doctor.explain import QUICK_SAMPLE, THOROUGH_SAMPLE, explain
from pose_eval_ros.analysis.doctor.subject import Subject
from pose_eval_ros.analysis.doctor.symmetry_check import missing_symmetry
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
    believed, tried = explain(
        replace(pairing, symmetry=missing.symmetry) if missing else pairing, subject.tolerance, thorough
    )
    causes = explanation_findings(subject, believed, tried)
    if causes and not (missing or flips):
        missing = missing_symmetry(believed.sample, believed.fit.offsets, subject.tolerance, subject.model)
        causes += [symmetry_finding(subject, missing)] if missing else []
    elif missing:
        causes.insert(0, symmetry_finding(subject, missing))

    if believed.misreading:  # A truth in millimetres is not a noisy one.
        subject = replace(subject, pairing=believed.misreading.corrected(pairing))
        truth = truth if believed.misreading.link is None else subject.pairing.truth(Offsets())
    quality = [] if flips else truth_quality.noise(subject, truth)
    quality += truth_quality.gaps(subject, pairing.stamp_ns, ~np.isnan(truth[:, 6]))
    return Diagnosis([*flips, *causes, *quality], tried[0].fit.error, believed.fit.error)
