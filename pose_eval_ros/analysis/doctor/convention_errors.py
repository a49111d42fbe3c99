"""Convention errors in one source, which need no fitting: units, quaternion order, inverted poses and swapped axes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from pose_eval_ros.analysis.calibration.pairing import (
    ChainLink,
    EstimatesWithTruth,
    Offsets,
    compose_links,
    error_quantile,
    errors_between,
)
from pose_eval_ros.analysis.calibration.search import estimated_range_m, misfit, quarter_turns, travel_m
from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.units import METRES_PER_UNIT

NEAREST_M = 0.02  # No object is tracked closer than this, which tells which of two sources has the wrong unit.
UNITS = {unit: metres for unit, metres in METRES_PER_UNIT.items() if unit != "m"}


@dataclass(frozen=True)
class PoseConversion:
    """A correction of a source's poses: left · (the pose, reordered, inverted and scaled) · right."""

    code: str
    roll: int = 0  # Places by which the quaternion's numbers move to the right.
    inverse: bool = False
    scale: float = 1.0  # −1 mirrors a left-handed frame.
    left: int = 0  # Rows of `quarter_turns()`.
    right: int = 0  # Applied inverted, so that equal rows relabel the axes of both frames alike.
    transposed: bool = False  # The rotation alone is inverted.

    def apply(self, pose: np.ndarray) -> np.ndarray:
        pose = np.concatenate([pose[..., :3] * self.scale, np.roll(pose[..., 3:], self.roll, axis=-1)], axis=-1)
        pose = pose * [1, 1, 1, -1, -1, -1, 1] if self.transposed else pose
        pose = poses.invert(pose) if self.inverse else pose
        return _relabelled(pose, np.array(self.left), np.array(self.right)) if self.left or self.right else pose


@dataclass(frozen=True)
class ConventionMistake:
    """A source whose poses use the wrong convention, and the conversion that corrects them."""

    conversion: PoseConversion
    link: int | None  # The index of the ground-truth link with the error. None for the estimates.

    def corrected(self, pairing: EstimatesWithTruth) -> EstimatesWithTruth:
        if self.link is None:
            return replace(pairing, estimate=self.conversion.apply(pairing.estimate))
        link = pairing.links[self.link]
        corrected_link = replace(
            link, at=lambda stamp_ns: link.where_used(self.conversion.apply(link.at(stamp_ns)), stamp_ns)
        )
        return replace(pairing, links=(*pairing.links[: self.link], corrected_link, *pairing.links[self.link + 1 :]))


REORDERINGS = (PoseConversion("quaternion_order", roll=-1), PoseConversion("quaternion_order", roll=1))
INVERSES = (PoseConversion("inverse_pose", inverse=True), PoseConversion("inverse_pose", transposed=True))
MIRROR = PoseConversion("axis_convention", scale=-1.0)


def apply_correction(pairing: EstimatesWithTruth, mistake: ConventionMistake | None) -> EstimatesWithTruth:
    return mistake.corrected(pairing) if mistake else pairing


def best_convention_error(sample: EstimatesWithTruth) -> ConventionMistake:
    """Returns the convention error whose correction leaves the least error, with no offset fitted."""
    sample = sample.thinned(48)
    relabellings = _relabellings()
    mirrored, left, right = np.array([(each.scale < 0, each.left, each.right) for each in relabellings]).T[:, :, None]

    best: list[tuple[float, ConventionMistake]] = []
    for link, pose, errors_with in _sources(sample):
        conversions = [*_unit_conversions(sample, link), *REORDERINGS, *INVERSES]
        relabelled = _relabelled(np.where(mirrored[..., None], MIRROR.apply(pose), pose), left, right)  # All at once.
        misfits = misfit(
            error_quantile(errors_with(np.concatenate([[each.apply(pose) for each in conversions], relabelled])))
        )
        misfits[len(conversions) :] *= 1.2  # Among so many relabellings, one may fit a brief motion by luck.
        row = int(np.argmin(misfits))
        conversion = [*conversions, *relabellings][row]
        # Many mistakes can be corrected on either side. The first source wins those ties.
        best.append((misfits[row] * (1 + 0.001 * len(best)), ConventionMistake(conversion, link)))
    return min(best, key=lambda entry: entry[0])[1]


def convention_errors_to_fit(sample: EstimatesWithTruth) -> Iterator[ConventionMistake]:
    """Yields the convention errors that no fixed offset can mimic, to be tried together with fitted offsets."""
    moving = [index for index, link in enumerate(sample.links) if link.span_ns]
    for link in (None, *moving):
        yield from (ConventionMistake(conversion, link) for conversion in (*REORDERINGS, *INVERSES, MIRROR))
        for conversion in _unit_conversions(sample, link):
            if _travels_alike(ConventionMistake(conversion, link).corrected(sample)) and not _travels_alike(sample):
                yield ConventionMistake(conversion, link)


def _relabellings() -> list[PoseConversion]:
    """Returns every relabelling of the axes of the parent, of the child or of both, and the mirrored ones of both."""
    turns, code = range(1, len(quarter_turns())), MIRROR.code
    return [
        *(PoseConversion(code, left=turn) for turn in turns),
        *(PoseConversion(code, right=turn) for turn in turns),
        *(PoseConversion(code, left=turn, right=turn) for turn in turns),
        *(replace(MIRROR, left=turn, right=turn) for turn in (0, *turns)),
    ]


def _relabelled(pose: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return poses.compose(poses.compose(quarter_turns()[left], pose), poses.invert(quarter_turns()[right]))


def _sources(sample: EstimatesWithTruth) -> Iterator[tuple[int | None, np.ndarray, Callable[[np.ndarray], np.ndarray]]]:
    """Yields each source's link index and poses, and a function that gives the errors for replacement poses."""
    truth = sample.truth(Offsets())
    yield None, sample.estimate, lambda estimate: errors_between(truth, estimate, sample.symmetry)
    for index, link in enumerate(sample.links):

        def errors_with(pose: np.ndarray, index: int = index, link: ChainLink = link) -> np.ndarray:
            before, after = (
                compose_links(part, sample.stamp_ns) for part in (sample.links[:index], sample.links[index + 1 :])
            )
            pose = link.where_used(pose, sample.stamp_ns)
            truth = poses.compose(poses.compose(before, poses.invert(pose) if link.inverted else pose), after)
            return errors_between(truth, sample.estimate, sample.symmetry)

        yield index, np.broadcast_to(link.at(sample.stamp_ns), truth.shape), errors_with


def _unit_conversions(sample: EstimatesWithTruth, link: int | None) -> list[PoseConversion]:
    range_m = estimated_range_m(sample)
    scales = [scale for metres in UNITS.values() for scale in (metres, 1 / metres)]
    if link is None:
        scales = [scale for scale in scales if range_m * scale > NEAREST_M and (scale < 1 or range_m < 4 * NEAREST_M)]
    return [PoseConversion("units", scale=scale) for scale in scales if link is None or range_m > NEAREST_M]


def _travels_alike(sample: EstimatesWithTruth) -> bool:
    """Whether the estimates and the ground truth cover similar distances, as they must if their units agree."""
    spans = [link.span_ns for link in sample.links if link.span_ns]
    truth = sample.truth(Offsets())
    if spans and np.isnan(truth[:, 6]).all():  # No shared time.
        truth = compose_links(sample.links, np.linspace(*spans[0], len(sample)).astype(np.int64))
    truth = truth[~np.isnan(truth[:, 6])]
    if not len(truth):
        return False
    return travel_m(truth) / 4 < travel_m(sample.estimate) < 4 * travel_m(truth)
