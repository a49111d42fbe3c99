"""Pairs each estimator's poses in a recording with the chain of edges that gives their truth."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from pose_eval_ros import tables
from pose_eval_ros.analysis.calibration.pairing import Link, Pairing, product
from pose_eval_ros.errors import Finding
from pose_eval_ros.evaluation.config import Config
from pose_eval_ros.evaluation.sources import parse_source
from pose_eval_ros.evaluation.target import Target
from pose_eval_ros.evaluation.tracking.problems import unconnected_finding
from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.edge import Edge
from pose_eval_ros.geometry.frame_graph import UNNAMED, Chain, FrameGraph
from pose_eval_ros.tables import Table
from pose_eval_ros.workflows.streams.recording import LoadedSegment, Recording

Step = tuple[Edge, bool]  # An edge, and whether it is walked from its child to its parent.


@dataclass(frozen=True)
class Track:
    """One estimator on one true instance, in the segment that has most of its estimates."""

    estimator: str
    target: Target
    instance: str  # For a still object, the frame that it is still in.
    frame: str  # That of the estimates.
    graph: FrameGraph
    steps: tuple[Step, ...]  # Empty if the graph lacks the instance.
    pairing: Pairing
    latency_s: float
    unconnected: Finding | None
    bridge: Edge | None  # An identity, standing in for a missing edge between the roots of the two sides.


def tracks_of(recording: Recording, config: Config, targets: Mapping[str, Target]) -> Iterator[Track]:
    """Every track that has valid estimates, and a truth or a frame that it is still in."""
    for estimator, name in config.tracks():
        target = targets[name]
        found = [(_valid_estimates(segment, config, estimator, name), segment) for segment in recording.segments]
        rows, segment = max(found, key=lambda entry: tables.length(entry[0]), default=({}, None))
        if segment is None or not tables.length(rows):
            continue
        frame = rows["frame"][0]
        late_s = (rows["arrival_ns"] - rows["stamp_ns"]) / 1e9
        latency_s = float(np.median(late_s)) if segment.has_latency else np.nan
        for instance in [target.static_in] if target.static_in else target.instances:
            steps, unconnected, bridge = _steps(segment.graph, estimator, frame, instance)
            pairing = Pairing(
                rows["stamp_ns"], rows["pose"], tuple(Link.along(*step) for step in steps), target.symmetry
            )
            if len(target.instances) > 1:
                pairing = _nearest_to(pairing, [segment.graph.chain(frame, other) for other in target.instances])
            yield Track(
                estimator, target, instance, frame, segment.graph, steps, pairing, latency_s, unconnected, bridge
            )


def body_names(recording: Recording) -> set[str]:
    return {body for counts in recording.inputs.values() for body in counts.bodies}


def _valid_estimates(segment: LoadedSegment, config: Config, estimator: str, name: str) -> Table:
    """In their commonest frame, and in order of their stamps."""
    rows = segment.estimates.get((estimator, name), {})
    if not tables.length(rows):
        return {}
    rows = {**rows, "pose": poses.normalise(rows["pose"])}
    rows = tables.take(rows, poses.is_valid(rows["pose"]) & ~rows["absent"])
    rows = max((part for _, part in tables.groups(rows, "frame")), key=tables.length, default={})
    if not rows:
        return {}
    wanted = parse_source(config.estimators[estimator].source).parent
    if wanted and wanted != rows["frame"][0] and (chain := segment.graph.chain(wanted, rows["frame"][0])):
        rows["pose"] = poses.compose(chain.at(rows["stamp_ns"]), rows["pose"])
        rows["frame"] = tables.text(wanted, len(rows["pose"]))
        rows = tables.take(rows, poses.is_valid(rows["pose"]))
    return tables.take(rows, np.argsort(rows["stamp_ns"], kind="stable"))


def _steps(
    graph: FrameGraph, estimator: str, frame: str, instance: str
) -> tuple[tuple[Step, ...], Finding | None, Edge | None]:
    chain = graph.chain(frame, instance)
    if chain and chain.links:
        return chain.links, None, None
    finding = unconnected_finding(graph, estimator, frame, instance)
    if instance not in graph.edges or chain or frame == UNNAMED:
        return (), finding, None
    bridge = Edge(graph.root(instance), graph.root(frame), "static", 0)
    up, down = ([graph.edges[child] for child in graph.lineage(end)[:-1]] for end in (frame, instance))
    return (*((edge, True) for edge in (*up, bridge)), *((edge, False) for edge in down[::-1])), finding, bridge


def _nearest_to(pairing: Pairing, instances: list[Chain | None]) -> Pairing:
    """The estimates that no other instance is nearer to, as the set-up stands."""
    own = poses.norm(product(pairing.links, pairing.stamp_ns)[:, :3] - pairing.estimate[:, :3])
    taken = np.zeros(len(pairing), bool)
    for chain in filter(None, instances):
        taken |= poses.norm(chain.at(pairing.stamp_ns)[:, :3] - pairing.estimate[:, :3]) < own - 1e-9
    return pairing.take(~taken)
