"""Chooses the static edges of a chain that absorb the fitted world and object offsets, and computes their new poses."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pose_eval_ros.analysis.calibration.frame_edits import FixedEdge, FrameEdits
from pose_eval_ros.analysis.calibration.pairing import EstimatesWithTruth, Offsets, compose_links
from pose_eval_ros.errors import InputError, listing
from pose_eval_ros.geometry import poses
from pose_eval_ros.workflows.setup.pairings import PairedTrack

FittedEdge = tuple[FixedEdge, Callable[[Offsets], np.ndarray]]  # An edge, and its pose as a function of the offsets.


@dataclass(frozen=True)
class Unknowns:
    free: set[str]
    edge_indices: dict[str, int]  # For "world" and "object": the static link that absorbs that offset, if any.
    pairing: EstimatesWithTruth


def choose_unknowns(track: PairedTrack, edits: FrameEdits, fit: Collection[str], named: Sequence[str]) -> Unknowns:
    children = [edge.child for edge, _ in track.steps]
    moving = [index for index, (edge, _) in enumerate(track.steps) if edge.kind != "static"]
    aliases = {child for child in children if edits.entry(child) and not edits.is_fixed(child)}  # Of tf frames.
    fixed = {child: index for index, child in enumerate(children) if index not in moving and child not in aliases}
    always = {"object"} if track.target.static_in else set()
    if named:
        edge_indices = _named_edge_indices(named, fixed, moving, still=bool(always))
        outer = edge_indices.get("world", 0), len(children) - 1 - edge_indices.get("object", len(children) - 1)
        return Unknowns(
            {*edge_indices, *always, *({"time"} & set(fit))}, edge_indices, replace(track.pairing, outer=outer)
        )

    # Prefer edges from the config, and then the last one: a camera's mount, or the edge to the object.
    leading = [index for index in fixed.values() if not moving or index < moving[0]]
    trailing = [index for index in fixed.values() if not moving or index > moving[-1]]
    edge_indices = {
        part: max(run, key=lambda index: (edits.is_fixed(children[index]), index))
        for part, run in (("world", leading), ("object", trailing))
        if run
    }
    if track.bridge:
        edge_indices["world"] = fixed[track.bridge.child]
    before = edge_indices["world"] if track.bridge and edge_indices["world"] not in leading else 0
    return Unknowns({*fit, *always}, edge_indices, replace(track.pairing, outer=(before, 0)))


def fitted_edges(track: PairedTrack, unknowns: Unknowns, edits: FrameEdits) -> Iterator[FittedEdge]:
    if "world" in unknowns.free:
        yield _world_edge(track, unknowns, edits)
    if "object" in unknowns.free and not track.target.static_in:
        yield _object_edge(track, unknowns, edits)


def _named_edge_indices(named: Sequence[str], fixed: dict[str, int], moving: list[int], still: bool) -> dict[str, int]:
    if len(named) > 2 or not set(named) <= set(fixed):
        raise InputError(f"--edge takes one or two of the fixed edges on the way to the truth: {listing(fixed)}.")
    first, *second = sorted(fixed[name] for name in named)
    if not second:
        return {"object" if moving and first > moving[-1] and not still else "world": first}
    if still:
        raise InputError("the still object's own pose is one of the two unknowns, so give --edge only once.")
    if not any(first < index < second[0] for index in moving):
        raise InputError(f"nothing moves between {listing(named)}, so no motion can tell them apart. Fit one.")
    return {"world": first, "object": second[0]}


def _world_edge(track: PairedTrack, unknowns: Unknowns, edits: FrameEdits) -> FittedEdge:
    if (edge_index := unknowns.edge_indices.get("world")) is not None:
        ahead, through = (
            _static_product(track, unknowns.pairing.outer[0], stop) for stop in (edge_index, edge_index + 1)
        )
        return _fitted_edge(
            track, edge_index, lambda offsets: poses.between(ahead, poses.compose(offsets.world, through))
        )
    (edge, inverted), down = track.steps[0], False
    if inverted:
        slot = edits.slot_under_body(edge.child, "calibrated", lambda frame: edits.set_frame(track.estimator, frame))
    else:
        slot, down = edits.slot_above_world(edge, track.estimator, track.frame)
    return slot, lambda offsets: offsets.world if down else poses.invert(offsets.world)


def _object_edge(track: PairedTrack, unknowns: Unknowns, edits: FrameEdits) -> FittedEdge:
    if (edge_index := unknowns.edge_indices.get("object")) is None:
        return edits.slot_under_instance(track.target.name, track.instance), lambda offsets: offsets.object
    end = len(track.steps) - unknowns.pairing.outer[1]
    onward, back = _static_product(track, edge_index, end), poses.invert(_static_product(track, edge_index + 1, end))
    return _fitted_edge(track, edge_index, lambda offsets: poses.compose(poses.compose(onward, offsets.object), back))


def _static_product(track: PairedTrack, start: int, stop: int) -> np.ndarray:
    return compose_links(track.pairing.links[start:stop], track.pairing.stamp_ns[:1])[0]


def _fitted_edge(track: PairedTrack, index: int, link_pose: Callable[[Offsets], np.ndarray]) -> FittedEdge:
    """The chain's edge at `index`, given its pose in the chain's direction. It is inverted if walked backwards."""
    edge, inverted = track.steps[index]
    slot = FixedEdge(edge.parent, edge.child)
    return slot, (lambda offsets: poses.invert(link_pose(offsets))) if inverted else link_pose
