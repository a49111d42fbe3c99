"""`pose-eval calibrate`: fits a track's offsets, and writes them into its config."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from pose_eval_ros.analysis.calibration.fit import PARTS, Calibration, fit_offsets
from pose_eval_ros.analysis.calibration.frame_edits import FrameEdits, Slot
from pose_eval_ros.analysis.calibration.pairing import Offsets, Pairing, in_units, pose_in_units, product
from pose_eval_ros.analysis.doctor.subject import tolerance_of
from pose_eval_ros.analysis.doctor.truth_quality import ACCURACY_RATIO
from pose_eval_ros.analysis.doctor.wording import amount
from pose_eval_ros.errors import Finding, InputError
from pose_eval_ros.evaluation.config import Config
from pose_eval_ros.evaluation.problems import listing
from pose_eval_ros.geometry import poses
from pose_eval_ros.workflows.pairings import Track, body_names, tracks_of
from pose_eval_ros.workflows.recording import Recording
from pose_eval_ros.workflows.targets import load_targets

FORMAT = 1
PoseOf = Callable[[Offsets], np.ndarray]


@dataclass(frozen=True)
class Calibrated:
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
) -> Calibrated:
    """By their child frames, `edges` names the fixed edges to fit, and `clock` the moving ones to delay."""
    track = _choose(list(tracks_of(recording, config, load_targets(config))), estimator, name, recording.findings)
    free = {*fit, "object"} if track.target.static_in else set(fit)
    edits = FrameEdits(config, track.graph, body_names(recording), fitted_to=track.estimator)
    homes, pairing, free = _homes(track, edits, free, edges)
    pairing = _with_clock(pairing, clock)
    result = fit_offsets(pairing, free)

    if "time" in free:
        edits.delay(
            [edge for (edge, _), link in zip(track.steps, pairing.links) if link.delayed], result.offsets.time_s
        )
    fitted = []
    for slot, pose_of in _slots(track, pairing, edits, free, homes):
        edits.place(slot, pose_of(result.offsets))
        fitted.append({**asdict(slot), **pose_in_units(pose_of(result.offsets), result.pose_interval(pose_of))})
    findings = [*_doubts(track, result, config, free), *recording.findings]
    return Calibrated(_summary(track, result, free, fitted, findings, edits), edits)


def _choose(tracks: list[Track], estimator: str | None, name: str | None, findings: list[Finding]) -> Track:
    if not tracks:
        raise InputError(
            "no estimator has a valid estimate of an object with a truth, or with `truth: {static_in: FRAME}`. "
            + (
                " ".join(f"{each.message} {each.fix}" for each in findings)
                or "Check the config against `pose-eval init`."
            )
        )
    chosen = [
        track
        for track in tracks
        if estimator in (None, track.estimator) and name in (None, track.target.name, track.instance)
    ]
    if len(chosen) != 1:
        names = (
            f"{each.estimator} on {each.target.name if each.target.static_in else each.instance}" for each in tracks
        )
        raise InputError(
            f"calibrate fits one track at a time. Pick one of {listing(names)} with --estimator and --object."
        )
    (track,) = chosen
    if track.unconnected and (not track.steps or track.target.static_in):
        fix = "Add the camera's edge to the part that carries it under frames:, with any pose, and it will be fitted."
        causes = "".join(f" {each.message} {each.fix}" for each in findings)
        raise InputError(
            f"{track.unconnected.message} {fix if track.target.static_in else track.unconnected.fix}{causes}"
        )
    return track


def _homes(
    track: Track, edits: FrameEdits, free: set[str], named: Sequence[str]
) -> tuple[dict[str, int], Pairing, set[str]]:
    """The fixed edge of the chain that each offset is written into, where there is one."""
    children = [edge.child for edge, _ in track.steps]
    moving = [index for index, (edge, _) in enumerate(track.steps) if edge.kind != "static"]
    aliases = {child for child in children if edits.entry(child) and not edits.is_fixed(child)}  # Of tf frames.
    fixed = [index for index, child in enumerate(children) if index not in moving and child not in aliases]
    if named:
        if len(named) > 2 or len(set(named)) < len(named) or not set(named) <= {children[index] for index in fixed}:
            choices = listing(children[index] for index in fixed)
            raise InputError(f"--edge takes one or two of the fixed edges on the way to the truth: {choices}.")
        chosen = sorted(children.index(name) for name in named)
        if track.target.static_in and len(chosen) > 1:
            raise InputError("the still object's own pose is one of the two unknowns, so give --edge only once.")
        late = len(chosen) == 1 and moving and chosen[0] > moving[-1] and not track.target.static_in
        homes = dict(zip(["object"] if late else ["world", "object"], chosen))
        if len(chosen) == 2 and not any(chosen[0] < index < chosen[1] for index in moving):
            raise InputError(f"nothing moves between {listing(named)}, so no motion can tell them apart. Fit one.")
        outer = homes.get("world", 0), len(children) - 1 - homes.get("object", len(children) - 1)
        free = {*homes, *(free & {"time"}), *(["object"] if track.target.static_in else [])}
        return homes, replace(track.pairing, outer=outer), free

    # The config's own edges come first. Then the one that mounts a camera, and the one that ends at the object.
    leading = [index for index in fixed if not moving or index < moving[0]]
    trailing = [index for index in fixed if not moving or index > moving[-1]]
    homes = {
        part: max(run, key=lambda index: (edits.is_fixed(children[index]), index))
        for part, run in (("world", leading), ("object", trailing))
        if run
    }
    if not track.bridge:
        return homes, track.pairing, free
    homes["world"] = children.index(track.bridge.child)
    return homes, replace(track.pairing, outer=(0 if homes["world"] in leading else homes["world"], 0)), free


def _with_clock(pairing: Pairing, named: Collection[str]) -> Pairing:
    """By default all moving edges share one clock, unless some are far from the estimates' time and others are not."""
    spans = {link.name: link.span_ns for link in pairing.links if link.span_ns}
    if not set(named) <= set(spans):
        raise InputError(f"--clock takes moving edges on the way to the truth: {listing(spans)}.")
    apart = [
        name for name, (first, last) in spans.items() if last < pairing.stamp_ns[0] or first > pairing.stamp_ns[-1]
    ]
    delayed = named or apart or spans
    return replace(pairing, links=tuple(replace(link, delayed=link.name in delayed) for link in pairing.links))


def _slots(
    track: Track, pairing: Pairing, edits: FrameEdits, free: set[str], homes: dict[str, int]
) -> Iterator[tuple[Slot, PoseOf]]:
    """Each fixed edge that is fitted, and its pose as a function of the offsets."""

    def constant(start: int, stop: int) -> np.ndarray:
        return product(pairing.links[start:stop], pairing.stamp_ns[:1])[0]

    def rehung(index: int, link_pose: PoseOf) -> tuple[Slot, PoseOf]:
        edge, inverted = track.steps[index]
        return Slot(edge.parent, edge.child), (
            lambda offsets: poses.invert(link_pose(offsets))
        ) if inverted else link_pose

    if "world" in free and "world" in homes:
        home = homes["world"]
        ahead, through = constant(pairing.outer[0], home), constant(pairing.outer[0], home + 1)
        yield rehung(home, lambda offsets: poses.between(ahead, poses.compose(offsets.world, through)))
    elif "world" in free:
        (edge, inverted), down = track.steps[0], False
        if inverted:
            slot = edits.slot_under_body(
                edge.child, "calibrated", lambda frame: edits.set_frame(track.estimator, frame)
            )
        else:
            slot, down = edits.slot_above_world(edge, track.estimator, track.frame)
        yield slot, lambda offsets: offsets.world if down else poses.invert(offsets.world)

    if "object" not in free or track.target.static_in:
        return
    if "object" in homes:
        home, end = homes["object"], len(pairing.links) - pairing.outer[1]
        onward, back = constant(home, end), poses.invert(constant(home + 1, end))
        yield rehung(home, lambda offsets: poses.compose(poses.compose(onward, offsets.object), back))
    else:
        yield edits.slot_under_instance(track.target.name, track.instance), lambda offsets: offsets.object


def _doubts(track: Track, result: Calibration, config: Config, free: set[str]) -> Iterator[Finding]:
    tolerance = tolerance_of(config, track.target.name)
    if np.any(result.held_out > tolerance):
        yield Finding(
            "poor_fit",
            f"Even calibrated, the median error is {amount(result.held_out)}, which is outside the tolerance.",
            "Run `pose-eval doctor` on the same inputs. If it finds nothing else, calibrate with a better estimator.",
        )
    for part in sorted(free - {"time"}):
        widest = np.max(result.pose_interval(lambda offsets, part=part: getattr(offsets, part)), axis=1)  # type: ignore[misc]
        if np.any(ACCURACY_RATIO * widest > tolerance):
            yield Finding(
                "weak_fit",
                f"The {part} offset is only known to {amount(widest)}, which is coarse beside the tolerance.",
                "Record for longer, with wider turns about two axes.",
            )


def _summary(
    track: Track,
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
