"""Picks the simplest explanation of an error: one misread source, some fitted offsets, both or nothing.

A fit always lowers the error a little, and a poor estimator's bias by a good deal. So a richer explanation
is only believed if it takes away most of the error, or all of it but noise.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from pose_eval_ros.analysis.calibration.clock_search import likely_offsets, search_all_times, shared_time
from pose_eval_ros.analysis.calibration.pairing import Offsets, Pairing
from pose_eval_ros.analysis.calibration.search import NEGLIGIBLE, Fit, is_noise, judge, search
from pose_eval_ros.analysis.doctor.misreadings import Misreading, best_misreading, estimated_range_m, hidden_misreadings

UNKNOWNS = {"time": 2, "scale": 2, "object": 6, "world": 6}  # A misreading counts as one.
QUICK_FITS = (("time",), ("scale",), ("object",), ("world",), ("object", "world"))
THOROUGH_SAMPLE, QUICK_SAMPLE = 450, 150

MOST = 3.0  # By this factor an explanation must cut the position or the rotation error,
ALL_BUT_NOISE = 1.4  # or by this, if only noise is left.
AS_GOOD = 1.15
MATERIAL = 0.1  # The share of the tolerance below which an error needs no explanation.


@dataclass(frozen=True)
class Explanation:
    misreading: Misreading | None
    free: tuple[str, ...]
    sample: Pairing  # With the misreading put right.
    fit: Fit

    @property
    def unknowns(self) -> int:
        return bool(self.misreading) + sum(UNKNOWNS[part] for part in self.free)


def explain(pairing: Pairing, tolerance: np.ndarray, thorough: bool) -> tuple[Explanation, list[Explanation]]:
    """The explanation that is believed, and all that were tried. The first of those is that nothing is wrong."""
    sample = pairing.sample(THOROUGH_SAMPLE if thorough else QUICK_SAMPLE)
    plain = Explanation(None, (), sample, judge(sample, Offsets()))
    tried = [plain]
    if _settled(plain, tolerance):
        return plain, tried
    misreading = best_misreading(sample)
    reread = misreading.corrected(sample)
    tried.append(Explanation(misreading, (), reread, judge(reread, Offsets())))
    believed = _believed(tried, tolerance)
    if thorough and not _settled(believed, tolerance):
        tried += _all_fits(pairing, believed)
    elif not thorough and believed is plain:
        for free in QUICK_FITS:
            if not _settled(_believed(tried, tolerance), tolerance):
                tried.append(Explanation(None, free, sample, search(sample, free)))
    return _believed(tried, tolerance), tried


def as_good(one: Explanation, other: Explanation) -> bool:
    return bool(np.all(one.fit.error <= AS_GOOD * other.fit.error + NEGLIGIBLE))


def _settled(explanation: Explanation, tolerance: np.ndarray) -> bool:
    """Whether nothing is left to explain."""
    error = explanation.fit.error
    small = np.all(error < MATERIAL * tolerance)
    return bool(small or (np.all(error < tolerance) and is_noise(explanation.sample, explanation.fit)))


def _believed(tried: list[Explanation], tolerance: np.ndarray) -> Explanation:
    by_simplicity = sorted(tried, key=lambda explanation: (explanation.unknowns, explanation.fit.misfit))
    believed = by_simplicity[0]
    for explanation in by_simplicity[1:]:
        if _beats(explanation, believed, tolerance):
            believed = explanation
    return next(explanation for explanation in by_simplicity if as_good(explanation, believed))


def _beats(richer: Explanation, simpler: Explanation, tolerance: np.ndarray) -> bool:
    left, before = richer.fit.error, simpler.fit.error
    # Unrelated motions also come closer under a fit, but not as close as the poorest estimator does.
    related = np.maximum(2 * tolerance, [0.25 * estimated_range_m(richer.sample), np.radians(20)])
    if np.any(left > related) or richer.fit.misfit >= simpler.fit.misfit:
        return False
    gain = np.max(np.where(before > MATERIAL * tolerance, before / (left + NEGLIGIBLE), 0))
    return bool(gain >= MOST or (gain >= ALL_BUT_NOISE and is_noise(richer.sample, richer.fit)))


def _all_fits(pairing: Pairing, so_far: Explanation) -> Iterator[Explanation]:
    """Every subset of the offsets: as the poses are, and under any misreading that shows promise."""
    guesses = likely_offsets(pairing)
    richest: dict[Misreading | None, Fit] = {}
    for misreading in dict.fromkeys([None, so_far.misreading]):
        richest[misreading] = search_all_times(_reread(pairing, misreading), UNKNOWNS, THOROUGH_SAMPLE, guesses)[0]

    best = min(richest, key=lambda misreading: richest[misreading].misfit)
    if not is_noise(_sample(pairing, best, richest[best]), richest[best]):
        fits = {
            misreading: search_all_times(_reread(pairing, misreading), UNKNOWNS, QUICK_SAMPLE, guesses[:2])[0]
            for misreading in hidden_misreadings(pairing.sample(QUICK_SAMPLE))
        }
        # With both offsets free, a mistake on one side can fit exactly as well as its twin on the other.
        ranked = sorted(fits, key=lambda misreading: fits[misreading].misfit)[:2]
        richest |= {each: fits[each] for each in ranked if ALL_BUT_NOISE * fits[each].misfit < richest[best].misfit}

    for misreading, fit in richest.items():
        shifted = _sample(pairing, misreading, fit)
        as_stamped = _reread(pairing.sample(THOROUGH_SAMPLE), misreading)
        for count in range(len(UNKNOWNS) + 1):
            for free in combinations(UNKNOWNS, count):
                sample, time_s = (shifted, fit.offsets.time_s) if "time" in free else (as_stamped, 0.0)
                found = search(sample, free, time_s) if free else judge(sample, Offsets())
                yield Explanation(misreading, free, sample, found)


def _reread(pairing: Pairing, misreading: Misreading | None) -> Pairing:
    return misreading.corrected(pairing) if misreading else pairing


def _sample(pairing: Pairing, misreading: Misreading | None, fit: Fit) -> Pairing:
    time_s = fit.offsets.time_s
    return _reread(shared_time(pairing, time_s).sample(THOROUGH_SAMPLE, time_s), misreading)
