"""Builds the frame graph from the config and from samples, and keeps what is wrong with it."""

import numpy as np

from pose_eval_ros.errors import Finding
from pose_eval_ros.evaluation.config import Config, Frame
from pose_eval_ros.evaluation.samples import EdgeSamples
from pose_eval_ros.evaluation.sources import parse_source
from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.edge import Edge, EdgeKind
from pose_eval_ros.geometry.frame_graph import FrameGraph
from pose_eval_ros.geometry.units import nanoseconds
from pose_eval_ros.tables import Table

MAX_FRAMES = 10_000


class Truth:
    """The frame graph of one segment. The first parent that a frame gets is the one it keeps."""

    def __init__(self, config: Config) -> None:
        self.graph = FrameGraph()
        self.conflicts: dict[str, Finding] = {}  # By child.
        self._max_gap_s = config.max_gap_s
        self._settings = {frame.child: frame for frame in config.frames}
        self._tf_sources: list[tuple[str, str, Frame]] = []
        self._refused: set[tuple[str, str, str]] = set()
        for frame in config.frames:
            source = parse_source(frame.source) if frame.source else None
            if frame.fixed:
                self.fix(str(frame.parent), frame.child, frame.pose())
            elif source and source.kind == "tf":
                self.graph.references[frame.child] = str(source.parent)
                self._tf_sources.append((str(source.parent), source.name, frame))
                if source.name != frame.child:
                    self.fix(source.name, frame.child, poses.IDENTITY)

    def next_change(self, samples: EdgeSamples) -> int | None:
        """When these samples first change the graph's shape or a fixed pose."""
        edge = self.graph.edges.get(samples.child)
        if edge is None or (edge.parent, edge.kind) != (samples.parent, samples.kind):
            if len(self.graph.edges) >= MAX_FRAMES or (samples.parent, samples.child, samples.kind) in self._refused:
                return None
            return int(samples.rows["arrival_ns"][0])
        if edge.kind == "static":
            sent = poses.normalise(samples.rows["pose"])
            differs = (sent != edge.fixed_pose).any(axis=1) & poses.is_valid(sent)
            return int(samples.rows["arrival_ns"][differs.argmax()]) if differs.any() else None
        return None

    def change(self, samples: EdgeSamples) -> None:
        """Makes the change that `next_change` found."""
        if samples.kind == "static":
            self.fix(samples.parent, samples.child, poses.normalise(samples.rows["pose"][-1]))
        else:
            self._connect(self._edge(samples.parent, samples.child, samples.kind))

    def append(self, samples: EdgeSamples) -> None:
        edge = self.graph.edges.get(samples.child)
        if edge and samples.kind != "static" and (edge.parent, edge.kind) == (samples.parent, samples.kind):
            edge.append(samples.rows)

    def rewind(self, child: str, stamp_ns: int) -> None:
        if child in self.graph.edges:
            self.graph.edges[child].rewind(stamp_ns)

    def restart_counts(self) -> None:
        for edge in self.graph.edges.values():
            edge.restart_counts()

    def preload(self, parent: str, child: str, kind: EdgeKind, parts: list[Table]) -> None:
        if self._connect(edge := self._edge(parent, child, kind)):
            edge.preload(parts)

    def fix(self, parent: str, child: str, pose: np.ndarray) -> None:
        edge = Edge(parent, child, "static", 0)
        edge.fixed_pose = pose
        self._connect(edge)

    def _edge(self, parent: str, child: str, kind: EdgeKind) -> Edge:
        edge = Edge(parent, child, kind, nanoseconds(self._max_gap_s))
        if child in self._settings:
            self._tune(edge, self._settings[child])
        return edge

    def _tune(self, edge: Edge, settings: Frame) -> None:
        edge.offset_ns = nanoseconds(settings.time_offset_s)
        edge.max_gap_ns = nanoseconds(settings.max_gap_s or self._max_gap_s)

    def _connect(self, edge: Edge) -> bool:
        present = self.graph.edges.get(edge.child)
        if present and present.parent != edge.parent:
            problem = f"Frame '{edge.child}' has two parents, '{present.parent}' and '{edge.parent}'."
            fix = "Give one of its publishers another child frame, or replace it with an edge under frames:."
            self.conflicts[edge.child] = Finding("two_parents", problem, fix)
        elif edge.child in self.graph.lineage(edge.parent):
            problem = f"The edge from '{edge.parent}' to '{edge.child}' closes a loop of frames."
            self.conflicts[edge.child] = Finding("frame_loop", problem, "Remove or rename one edge of the loop.")
        elif not present or present.kind == edge.kind:
            self.graph.add(edge)
            self._tune_tf_sources()
            return True
        if len(self._refused) < MAX_FRAMES:
            self._refused.add((edge.parent, edge.child, edge.kind))
        return False

    def _tune_tf_sources(self) -> None:
        for parent, child, settings in self._tf_sources:
            chain = self.graph.chain(parent, child)
            for edge in chain.moving if chain and (settings.time_offset_s or settings.max_gap_s) else ():
                self._tune(edge, settings)
