"""Mistakes that need no fitting: each is one other way to read the poses of one source."""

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
    """The source's poses, put right, are: left · (the pose, reordered, inverted and scaled) · right."""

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
class ConventionError:
    reading: PoseConversion
    link: int | None  # Which link of the truth is misread. None for the estimates.

    def corrected(self, pairing: EstimatesWithTruth) -> EstimatesWithTruth:
        if self.link is None:
            return replace(pairing, estimate=self.reading.apply(pairing.estimate))
        link = pairing.links[self.link]
        mended = replace(link, at=lambda stamp_ns: link.where_used(self.reading.apply(link.at(stamp_ns)), stamp_ns))
        return replace(pairing, links=(*pairing.links[: self.link], mended, *pairing.links[self.link + 1 :]))


REORDERINGS = (PoseConversion("quaternion_order", roll=-1), PoseConversion("quaternion_order", roll=1))
INVERSES = (PoseConversion("inverse_pose", inverse=True), PoseConversion("inverse_pose", transposed=True))
MIRROR = PoseConversion("axis_convention", scale=-1.0)


def apply_correction(pairing: EstimatesWithTruth, misreading: ConventionError | None) -> EstimatesWithTruth:
    return misreading.corrected(pairing) if misreading else pairing


def best_convention_error(sample: EstimatesWithTruth) -> ConventionError:
    """The one that leaves the least error, with no offset fitted."""
    sample = sample.thinned(48)
    relabellings = _relabellings()
    mirrored, left, right = np.array([(each.scale < 0, each.left, each.right) for each in relabellings]).T[:, :, None]

    best: list[tuple[float, ConventionError]] = []
    for link, pose, errors_with in _sources(sample):
        readings = [*_unit_readings(sample, link), *REORDERINGS, *INVERSES]
        relabelled = _relabelled(np.where(mirrored[..., None], MIRROR.apply(pose), pose), left, right)  # All at once.
        misfits = misfit(
            error_quantile(errors_with(np.concatenate([[each.apply(pose) for each in readings], relabelled])))
        )
        misfits[len(readings) :] *= 1.2  # Among so many relabellings, one may fit a brief motion by luck.
        row = int(np.argmin(misfits))
        reading = [*readings, *relabellings][row]
        # Many mistakes can be put right on either side. The first source keeps those ties.
        best.append((misfits[row] * (1 + 0.001 * len(best)), ConventionError(reading, link)))
    return min(best, key=lambda entry: entry[0])[1]


def convention_errors_to_fit(sample: EstimatesWithTruth) -> Iterator[ConventionError]:
    """Those that no fixed offset can stand in for, and so are worth trying together with unknown offsets."""
    moving = [index for index, link in enumerate(sample.links) if link.span_ns]
    for link in (None, *moving):
        yield from (ConventionError(reading, link) for reading in (*REORDERINGS, *INVERSES, MIRROR))
        for reading in _unit_readings(sample, link):
            if _travels_alike(ConventionError(reading, link).corrected(sample)) and not _travels_alike(sample):
                yield ConventionError(reading, link)


def _relabellings() -> list[PoseConversion]:
    """The axes of the parent, of the child or of both, turned; and those of both, mirrored."""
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
    """Each source's poses, with a function that gives the errors if they were other poses."""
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


def _unit_readings(sample: EstimatesWithTruth, link: int | None) -> list[PoseConversion]:
    range_m = estimated_range_m(sample)
    scales = [scale for metres in UNITS.values() for scale in (metres, 1 / metres)]
    if link is None:
        scales = [scale for scale in scales if range_m * scale > NEAREST_M and (scale < 1 or range_m < 4 * NEAREST_M)]
    return [PoseConversion("units", scale=scale) for scale in scales if link is None or range_m > NEAREST_M]


def _travels_alike(sample: EstimatesWithTruth) -> bool:
    """Whether both sides range over about the same distance, as they must in the same unit."""
    spans = [link.span_ns for link in sample.links if link.span_ns]
    truth = sample.truth(Offsets())
    if spans and np.isnan(truth[:, 6]).all():  # No shared time.
        truth = compose_links(sample.links, np.linspace(*spans[0], len(sample)).astype(np.int64))
    truth = truth[~np.isnan(truth[:, 6])]
    if not len(truth):
        return False
    return travel_m(truth) / 4 < travel_m(sample.estimate) < 4 * travel_m(truth)
