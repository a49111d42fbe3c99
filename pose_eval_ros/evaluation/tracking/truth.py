"""Builds the frame graph from the config and from samples, and keeps what is wrong with it."""

import numpy as np

from pose_eval_ros.errors import Finding
from pose_eval_ros.evaluation.config import Config, Frame
from pose_eval_ros.evaluation.samples import EdgeSamples
from pose_eval_ros.evaluation.sources import parse_source
from pose_eval_ros.evaluation.tracking.problems import static_change_finding
from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.edge import NEVER, Edge, true_poses
from pose_eval_ros.geometry.frame_graph import FrameGraph
from pose_eval_ros.geometry.units import nanoseconds
from pose_eval_ros.scratch import MappedArrays
from pose_eval_ros.tables import Table

MAX_FRAMES = 10_000


class Truth:
    """The frame graph of one segment. The first parent that a frame gets is the one it keeps."""

    def __init__(self, config: Config, may_freeze: bool = True, disk: MappedArrays | None = None) -> None:
        """Without `may_freeze`, as in a simulation, a pose that repeats is always at rest.

        With `disk`, preloaded samples are kept there.
        """
        self.disk = disk
        self.graph = FrameGraph()
        self.conflicts: dict[str, Finding] = {}  # By child.
        self.static_changes: dict[str, Finding] = {}  # By child.
        self._may_freeze = may_freeze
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
            sent = true_poses(samples.rows["pose"])
            differs = (sent != edge.fixed_pose).any(axis=1) & poses.is_valid(sent)
            return int(samples.rows["arrival_ns"][differs.argmax()]) if differs.any() else None
        return None

    def change(self, samples: EdgeSamples, from_ns: int | None) -> None:
        """Makes the change that `next_change` found. A static edge changes at `from_ns`, or else from the start."""
        if samples.kind == "static":
            for pose in true_poses(samples.rows["pose"]):
                self.set_static(samples.parent, samples.child, pose, from_ns, int(samples.rows["arrival_ns"][0]))
        else:
            self.add(samples)

    def add(self, source: EdgeSamples) -> None:
        """Adds the edge that `source` is of, with no samples yet."""
        self._connect(self._edge(source))

    def set_static(
        self, parent: str, child: str, pose: np.ndarray, from_ns: int | None, arrival_ns: int = NEVER
    ) -> None:
        """Takes a value from /tf_static. A new one holds from `from_ns` on, or without that from the start."""
        edge = self.graph.edges.get(child)
        if not edge or (edge.parent, edge.kind) != (parent, "static"):
            self.fix(parent, child, pose)
        elif poses.is_valid(pose) and (pose != edge.fixed_pose).any():
            if poses.is_valid(edge.fixed_pose):
                self.static_changes.setdefault(child, static_change_finding(edge, pose))
            if from_ns is None or not poses.is_valid(edge.fixed_pose):
                self.fix(parent, child, pose)
            else:
                edge.change(pose, from_ns, arrival_ns)
                self.graph.add(edge)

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

    def preload(self, source: EdgeSamples, parts: list[Table]) -> None:
        """Adds the edge that `source` is of, with all its samples. Empties `parts` to save memory."""
        if self._connect(edge := self._edge(source)):
            edge.preload(parts, self.disk)

    def fix(self, parent: str, child: str, pose: np.ndarray) -> None:
        edge = Edge(parent, child, "static", 0)
        edge.fixed_pose = pose
        self._connect(edge)

    def _edge(self, source: EdgeSamples) -> Edge:
        edge = Edge(source.parent, source.child, source.kind, nanoseconds(self._max_gap_s))
        edge.can_freeze = self._may_freeze and source.kind == "stream" and not source.holds
        if settings := self._settings.get(source.child):
            self._tune(edge, settings)
            edge.can_freeze &= not settings.holds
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
