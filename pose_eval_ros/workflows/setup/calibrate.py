"""`pose-eval calibrate`: fits a track's offsets, and writes them into its config."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from operator import attrgetter
from typing import Any

import numpy as np

from pose_eval_ros.analysis.calibration.fit import PARTS, Calibration, fit_offsets
from pose_eval_ros.analysis.calibration.frame_edits import FrameEdits
from pose_eval_ros.analysis.calibration.pairing import EstimatesWithTruth, in_units, pose_in_units
from pose_eval_ros.analysis.doctor.diagnosis_input import tolerance_of
from pose_eval_ros.analysis.doctor.truth_quality import ACCURACY_RATIO
from pose_eval_ros.analysis.doctor.wording import format_error, scale_words
from pose_eval_ros.errors import Finding, InputError, listing
from pose_eval_ros.evaluation.config import Config
from pose_eval_ros.inputs.recording import Recording
from pose_eval_ros.workflows.setup.calibrated_frames import choose_unknowns, fitted_edges
from pose_eval_ros.workflows.setup.pairings import PairedTrack, body_names, paired_tracks
from pose_eval_ros.workflows.targets import load_targets

FORMAT = 1


@dataclass(frozen=True)
class CalibrationResult:
    summary: dict[str, Any]
    edits: FrameEdits


def parse_parts(text: str) -> list[str]:
    parts = text.lower().replace(",", " ").split()
    if not parts or not set(parts) <= set(PARTS):
        raise InputError(f"--fit takes some of {','.join(PARTS)}, and not '{text}'.")
    return parts


def calibrate(
    recording: Recording,
    config: Config,
    *,
    fit: Collection[str] = PARTS,
    estimator: str | None = None,
    name: str | None = None,
    edges: Sequence[str] = (),
    clock: Collection[str] = (),
) -> CalibrationResult:
    """Fits one track. `edges` names the static edges to fit and `clock` the moving ones to delay, by child frame."""
    track = _choose(paired_tracks(recording, config, load_targets(config)), estimator, name, recording.findings)
    edits = FrameEdits(config, track.graph, body_names(recording), fitted_to=track.estimator)
    unknowns = choose_unknowns(track, edits, fit, edges)
    pairing, free = _with_clock(unknowns.pairing, clock), unknowns.free
    result = fit_offsets(pairing, free)

    if "time" in free:
        edits.delay(
            [edge for (edge, _), link in zip(track.steps, pairing.links) if link.delayed], result.offsets.time_s
        )
    fitted = []
    for slot, pose_of in fitted_edges(track, unknowns, edits):
        edits.place(slot, pose_of(result.offsets))
        fitted.append({**asdict(slot), **pose_in_units(pose_of(result.offsets), result.pose_interval(pose_of))})
    findings = [*_fit_findings(track, result, config, free), *recording.findings]
    return CalibrationResult(_summary(track, result, free, fitted, findings, edits), edits)


def _choose(
    tracks: Iterable[PairedTrack], estimator: str | None, name: str | None, findings: list[Finding]
) -> PairedTrack:
    names = []
    chosen: list[PairedTrack] = []
    for track in tracks:
        names.append(f"{track.estimator} on {track.target.name if track.target.static_in else track.instance}")
        if estimator in (None, track.estimator) and name in (None, track.target.name, track.instance):
            chosen = [*chosen[:1], track]  # Two are enough to refuse, and each holds its estimates in memory.
    if not names:
        raise InputError(
            "no estimator has a valid estimate of an object with a truth, or with `truth: {static_in: FRAME}`. "
            + (
                " ".join(f"{each.message} {each.fix}" for each in findings)
                or "Check the config against `pose-eval init`."
            )
        )
    if len(chosen) != 1:
        raise InputError(
            f"calibrate fits one track at a time. Pick one of {listing(names)} with --estimator and --object."
        )
    (track,) = chosen
    if child := next((edge.child for edge, _ in track.steps if len(edge.parents.seen) > 1), None):
        raise InputError(
            f"'{child}' changes its parent ({listing(track.graph.edges[child].parents.seen)}), and calibrate fits the "
            f"edges of one unchanging chain. Calibrate on a recording in which '{child}' keeps one parent."
        )
    if track.unconnected and (not track.steps or track.target.static_in):
        fix = "Add the camera's edge to the part that carries it under frames:, with any pose, and it will be fitted."
        causes = "".join(f" {each.message} {each.fix}" for each in findings)
        raise InputError(
            f"{track.unconnected.message} {fix if track.target.static_in else track.unconnected.fix}{causes}"
        )
    return track


def _with_clock(pairing: EstimatesWithTruth, named: Collection[str]) -> EstimatesWithTruth:
    """Marks the links that the time offset applies to.

    They are the `named` ones, or else those that share no time with the estimates, or else all moving links.
    """
    spans = {link.name: link.span_ns for link in pairing.links if link.span_ns}
    if not set(named) <= set(spans):
        raise InputError(f"--clock takes moving edges on the way to the truth: {listing(spans)}.")
    apart = [
        name for name, (first, last) in spans.items() if last < pairing.stamp_ns[0] or first > pairing.stamp_ns[-1]
    ]
    delayed = named or apart or spans
    return replace(pairing, links=tuple(replace(link, delayed=link.name in delayed) for link in pairing.links))


def _fit_findings(track: PairedTrack, result: Calibration, config: Config, free: set[str]) -> Iterator[Finding]:
    tolerance = tolerance_of(config, track.target.name)
    if result.offsets.scale != 1:
        code, fact, fix = scale_words(result.offsets.scale)
        yield Finding(code, f"The offsets were fitted so as not to absorb that {fact}.", fix)
    if np.any(result.held_out > tolerance):
        yield Finding(
            "poor_fit",
            f"Even calibrated, the median error is {format_error(result.held_out)}, which is outside the tolerance.",
            "Run `pose-eval doctor` on the same inputs. If it finds nothing else, calibrate with a better estimator.",
        )
    entry = config.objects[track.target.name]
    if "object" in free and (entry.truth_std_m or entry.truth_std_deg):
        yield Finding(
            "uncertainty_outdated",
            f"This fit replaces the object offset that the truth_std of {track.target.name} was stated for.",
            "To keep a probed offset, use --fit time,world. Otherwise remove truth_std_m and truth_std_deg.",
        )
    for part in sorted(free - {"time"}):
        widest = np.max(result.pose_interval(attrgetter(part)), axis=1)
        if np.any(ACCURACY_RATIO * widest > tolerance):
            yield Finding(
                "weak_fit",
                f"The {part} offset is only known to {format_error(widest)}, which is coarse beside the tolerance.",
                "Record for longer, with wider turns about two axes.",
            )


def _summary(
    track: PairedTrack,
    result: Calibration,
    free: set[str],
    edges: list[dict[str, Any]],
    findings: list[Finding],
    edits: FrameEdits,
) -> dict[str, Any]:
    offsets = result.offsets
    return {
        "format": FORMAT,
        "estimator": track.estimator,
        "object": track.target.name,
        "static_in": track.target.static_in,
        "fitted": [part for part in PARTS if part in free],
        "time_offset_s": offsets.time_s,
        "time_offset_ci95_s": float(result.interval(lambda each: each.time_s - offsets.time_s)),
        "world_offset": pose_in_units(offsets.world, result.pose_interval(lambda each: each.world)),
        "object_offset": pose_in_units(offsets.object, result.pose_interval(lambda each: each.object)),
        "edges": edges,
        "pairs": result.pairs,
        "outliers": result.outliers,
        "before": None if track.target.static_in or track.bridge else in_units(result.before),
        "residual": in_units(result.residual),
        "held_out": in_units(result.held_out),
        "frames": edits.frames(),
        "findings": [asdict(finding) for finding in findings],
    }
