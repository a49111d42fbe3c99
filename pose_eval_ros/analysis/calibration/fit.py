"""Fits the calibration offsets, with their confidence intervals and their error on held-out data."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import numpy as np

from pose_eval_ros.analysis.calibration.clock_search import search_all_times, shared_time, truth_span
from pose_eval_ros.analysis.calibration.motion import require_motion
from pose_eval_ros.analysis.calibration.pairing import EstimatesWithTruth, Offsets, error_quantile
from pose_eval_ros.analysis.calibration.refine import REJECT_SIGMAS, Linearised, biweight, linearise, refine, solve
from pose_eval_ros.analysis.calibration.search import could_be_related, evaluate_offsets, travel_m
from pose_eval_ros.errors import InputError
from pose_eval_ros.geometry import poses

PARTS = ("time", "world", "object")
MIN_ESTIMATES = 20
MAX_ESTIMATES = 6000  # More would sharpen the fit far beyond what any truth is good for.
SEARCH_ESTIMATES = 300
SCALE_GAIN, MIN_SCALE = 1.4, 0.005  # The factor by which a scale must cut the position error, and its least size.
FOLDS = 5
BLOCKS = 16
STUDENT_95 = 2.131  # For BLOCKS − 1 degrees of freedom.


@dataclass(frozen=True)
class Calibration:
    offsets: Offsets  # Its scale is never written into a config, so the errors below are those without it.
    replicates: list[Offsets]  # The fit without each block of time in turn.
    pairs: int
    outliers: int
    before: np.ndarray  # Median metres and radians with no correction; infinite if no time is shared.
    residual: np.ndarray
    held_out: np.ndarray

    def interval(self, quantity: Callable[[Offsets], np.ndarray | float]) -> np.ndarray:
        """Half the width of a quantity's 95% interval, by the block jackknife, which allows for correlated errors."""
        return STUDENT_95 * np.sqrt(
            (BLOCKS - 1) * np.array([quantity(offsets) for offsets in self.replicates]).var(axis=0)
        )

    def pose_interval(self, pose: Callable[[Offsets], np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Returns the half-widths for a pose: metres along, and radians about, the axes of its parent frame."""
        back = poses.invert(pose(self.offsets))
        turned = self.interval(lambda offsets: poses.to_rotation_vector(poses.compose(pose(offsets), back)))
        return self.interval(lambda offsets: pose(offsets)[:3]), turned


def fit_offsets(pairing: EstimatesWithTruth, free: Collection[str] = PARTS) -> Calibration:
    """Fits the `free` parts together, from any starting point. Data that cannot determine them is refused."""
    _require_pairs(len(pairing))
    start = _start(pairing, free)
    used = _with_truth(pairing, start)
    offsets = refine(used, refine(used, start, free, 10), free, reject=True)
    scaled = _with_scale(used, offsets, free)
    fitted = {*free, "scale"} if scaled else free
    offsets = _least_rotation(used, scaled or offsets, free)

    linearised = linearise(used, offsets, fitted)
    _require_pairs(len(linearised.residual))
    used = used.take(linearised.known)
    _require_agreement(used, offsets)
    require_motion(used, offsets, free)
    residual, _ = linearised.decorrelated()
    return Calibration(
        offsets,
        _jackknife(linearised),
        pairs=len(used),
        outliers=int(np.count_nonzero(poses.norm(residual) >= REJECT_SIGMAS)),
        before=evaluate_offsets(used, Offsets()).error,
        residual=evaluate_offsets(used, replace(offsets, scale=1.0)).error,
        held_out=_held_out(used, offsets, fitted),
    )


def _with_truth(pairing: EstimatesWithTruth, start: Offsets) -> EstimatesWithTruth:
    """The estimates to fit, spread evenly over those that have truth."""
    pairing = shared_time(pairing, start.time_s).thinned(20 * MAX_ESTIMATES)
    pairing = pairing.take(poses.is_valid(pairing.truth(start))).thinned(MAX_ESTIMATES)
    _require_pairs(len(pairing))
    return pairing


def _with_scale(pairing: EstimatesWithTruth, rigid: Offsets, free: Collection[str]) -> Offsets | None:
    """Fits a scale too, and returns that fit if it is clearly better. A rigid fit would absorb it in the offsets."""
    scaled = refine(pairing, refine(pairing, rigid, {*free, "scale"}, 10), {*free, "scale"}, reject=True)
    clear = SCALE_GAIN * evaluate_offsets(pairing, scaled).error[0] < evaluate_offsets(pairing, rigid).error[0]
    return scaled if clear and abs(scaled.scale - 1) > MIN_SCALE else None


def _require_pairs(count: int) -> None:
    if count < MIN_ESTIMATES:
        raise InputError(
            f"only {count} estimates are valid and have truth at their stamp, and calibration needs {MIN_ESTIMATES}. "
            "Record about a minute in which both see the object. If the truth is only slow, raise max_gap_s."
        )


def _require_agreement(pairing: EstimatesWithTruth, offsets: Offsets) -> None:
    error = evaluate_offsets(pairing, offsets).error
    if not could_be_related(pairing, error) or error[0] > max(0.1, travel_m(pairing.truth(offsets))):
        raise InputError(
            f"no such offsets bring the estimates near the truth: {error[0]:.3g} m and "
            f"{np.degrees(error[1]):.0f}° are left. Check that both are of the same object, and run "
            "`pose-eval doctor`, which also tries units, inverses and quaternion orders."
        )


def _start(pairing: EstimatesWithTruth, free: Collection[str]) -> Offsets:
    fits = search_all_times(pairing, free, SEARCH_ESTIMATES)
    if len(shared_time(pairing, 0.0)) or not (span := truth_span(pairing)):
        return fits[0].offsets
    if len(fits) == 1 and np.isfinite(fits[0].misfit):
        return fits[0].offsets
    apart = (
        f"the truth ({span[0] / 1e9:.3f} to {span[1] / 1e9:.3f} s) and the estimates "
        f"({pairing.stamp_ns[0] / 1e9:.3f} to {pairing.stamp_ns[-1] / 1e9:.3f} s) share no time"
    )
    if "time" not in free:
        raise InputError(f"{apart}. Fit the time too, or set time_offset_s.")
    raise InputError(
        f"{apart}, and no one clock offset fits their motion best. Check that they are the same recording. "
        "Record motion that does not repeat, with a few starts and stops, or give a rough time_offset_s."
    )


def _least_rotation(pairing: EstimatesWithTruth, offsets: Offsets, free: Collection[str]) -> Offsets:
    """Picks the object offset with the smallest rotation among its symmetric equivalents."""
    if "object" not in free or any(link.span_ns for link in pairing.links[len(pairing.links) - pairing.outer[1] :]):
        return offsets
    after = pairing.parts(offsets.time_s)[2][:1]
    least = pairing.symmetry.nearest(poses.compose(offsets.object, after), after)
    return replace(offsets, object=poses.compose(least, poses.invert(after))[0])


def _jackknife(linearised: Linearised) -> list[Offsets]:
    """Approximates the fit without each block of time, by one Newton step from the full fit."""
    residual, jacobian = linearised.decorrelated()
    weight = biweight(np.einsum("ni,ni->n", residual, residual))
    pull = np.einsum("nij,ni->nj", jacobian, residual)
    # A weight falls as its residual grows. Without that term the intervals would come out too narrow.
    falling = 4 * np.sqrt(weight) / REJECT_SIGMAS**2
    blocks = np.array_split(np.arange(len(residual)), BLOCKS)
    gradients = np.array([weight[rows] @ pull[rows] for rows in blocks])
    curvatures = np.array(
        [
            np.einsum("nij,nik->jk", jacobian[rows] * weight[rows, None, None], jacobian[rows])
            - (pull[rows].T * falling[rows]) @ pull[rows]
            for rows in blocks
        ]
    )
    steps = map(solve, curvatures.sum(axis=0) - curvatures, gradients.sum(axis=0) - gradients)
    return [linearised.moved(step) for step in steps]


def _held_out(pairing: EstimatesWithTruth, offsets: Offsets, free: Collection[str]) -> np.ndarray:
    """Cross-validates over contiguous folds, and returns the median error in metres and radians."""
    fold = np.arange(len(pairing)) * FOLDS // len(pairing)
    refits = [refine(pairing.take(fold != index), offsets, free, reject=True) for index in range(FOLDS)]
    errors = [pairing.take(fold == index).errors(replace(refit, scale=1.0)) for index, refit in enumerate(refits)]
    return error_quantile(np.vstack(errors))
