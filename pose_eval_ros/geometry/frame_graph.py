"""A forest of frames. Mocap topics, tf, fixed offsets, files and fiducials are all its edges."""

from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property

import numpy as np

from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.edge import Edge, edges_at
from pose_eval_ros.geometry.moments import Moments

UNNAMED = ""  # The frame of a file, or of a message that names none. It stands for the other source's frame.
MAX_CHAINS = 20_000


class Chain:
    """The edges that lead from one frame to another, each with whether it is walked against its direction."""

    def __init__(self, links: Iterable[tuple[Edge, bool]]) -> None:
        self.links = tuple(links)
        self.moving = tuple(edge for edge, _ in self.links if edge.kind != "static")
        self.steps: list[np.ndarray | tuple[Edge, bool]] = []  # Neighbouring fixed edges are multiplied out.
        for edge, inverted in self.links:
            if not edge.is_constant:
                self.steps.append((edge, inverted))
            elif (edge.fixed_pose != poses.IDENTITY).any():
                pose = poses.invert(edge.fixed_pose) if inverted else edge.fixed_pose
                if self.steps and isinstance(previous := self.steps[-1], np.ndarray):
                    self.steps[-1] = poses.compose(previous, pose)
                else:
                    self.steps.append(pose)

    @cached_property
    def shape(self) -> Hashable:
        """Equal for chains that can be looked up together."""
        return tuple(isinstance(step, tuple) and (step[0].settings, step[1]) for step in self.steps)

    def at(self, stamp_ns: np.ndarray, asked_ns: np.ndarray | None = None, wait_ns: int = 0) -> np.ndarray:
        """(N, 7) poses of the last frame in the first, NaN where any edge is unknown. See `Edge.at`."""
        return chains_at([self], Moments(stamp_ns, asked_ns, wait_ns))


def chains_at(chains: Sequence[Chain | None], moments: Moments) -> np.ndarray:
    """(N, 7) poses along chains of one shape, each at its lane of the moments. NaN if they are None."""
    if chains[0] is None:
        return np.full((len(moments.stamp_ns), 7), np.nan)
    result = poses.IDENTITY
    for steps in zip(*(chain.steps for chain in chains if chain)):
        if isinstance(steps[0], np.ndarray):
            pose = moments.lanes.spread(steps)
        else:
            pose = edges_at([edge for edge, _ in steps], moments)
            pose = poses.invert(pose) if steps[0][1] else pose
        result = pose if result is poses.IDENTITY else poses.compose(result, pose)
    return result if result.ndim == 2 else result[None].repeat(len(moments.stamp_ns), axis=0)


def carry(chains: Sequence[Chain | None], moments: Moments, *arrays: np.ndarray) -> list[np.ndarray]:
    """Arrays of poses, (N, 7) or (N, K, 7), taken from the chains' last frames into their first."""
    if chains[0] and not chains[0].steps:
        return list(arrays)
    way = chains_at(chains, moments)
    return [poses.compose(way if array.ndim == 2 else way[:, None], array) for array in arrays]


class FrameGraph:
    def __init__(self) -> None:
        self.edges: dict[str, Edge] = {}  # By child.
        self.references: dict[str, str] = {}  # The frame that a child's source was asked for in, as by tf:PARENT:CHILD.
        self._chains: dict[tuple[str, str], Chain | None] = {}

    def add(self, edge: Edge) -> None:
        """Adds an edge, or replaces the one with its child. It must not close a loop."""
        self.edges[edge.child] = edge
        self._chains.clear()

    def frames(self) -> set[str]:
        return {name for edge in self.edges.values() for name in (edge.parent, edge.child)} - {UNNAMED}

    def lineage(self, frame: str) -> list[str]:
        """The frame, its parent, and so on to its root."""
        frames = [frame]
        while frames[-1] in self.edges:
            frames.append(self.edges[frames[-1]].parent)
        return frames

    def root(self, frame: str) -> str:
        return self.lineage(frame)[-1]

    def edges_above(self, frames: Iterable[str]) -> list[Edge]:
        """Every edge between any of these frames and its root, once."""
        children = dict.fromkeys(child for frame in frames for child in self.lineage(frame)[:-1])
        return [self.edges[child] for child in children]

    def reference(self, target: str) -> str:
        """The frame in which the target's own source gives it."""
        for edge in reversed(self.edges_above([target])):
            if edge.child in self.references:
                return self.references[edge.child]
            if edge.kind == "stream":
                return edge.parent
        return self.root(target)

    def chain(self, frame: str, target: str) -> Chain | None:
        """The way to `T_frame_target`, or None if nothing connects the two."""
        if (frame, target) not in self._chains:
            if len(self._chains) >= MAX_CHAINS:  # A publisher may name a new frame in every message.
                self._chains.clear()
            self._chains[frame, target] = self._find(frame, target)
        return self._chains[frame, target]

    def _find(self, frame: str, target: str) -> Chain | None:
        down = self.lineage(target)
        up = self.lineage(self.reference(target) if frame == UNNAMED else frame)
        if up[-1] != down[-1]:
            if down[-1] != UNNAMED:
                return None
            up = [UNNAMED]
        while up and down and up[-1] == down[-1]:
            up.pop()
            down.pop()
        return Chain(
            [*((self.edges[child], True) for child in up), *((self.edges[child], False) for child in down[::-1])]
        )
