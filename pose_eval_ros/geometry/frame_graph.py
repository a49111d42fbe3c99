"""The TF tree, or several. Mocap topics, /tf, fixed offsets, files and fiducials all give its edges."""

from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property

import numpy as np

from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.edge import NEVER, Edge, edges_at
from pose_eval_ros.geometry.lookup_times import LookupTimes
from pose_eval_ros.geometry.parent_switch import ParentSwitch

UNNAMED = ""  # The frame of a file, or of a message that names none. It stands for the other source's frame.
MAX_CHAINS = 20_000


class Chain:
    """The edges that lead from one frame to another, each with whether it is walked against its direction.

    Where the way depends on which parent a frame has at the time, a `ParentSwitch` stands for its edges.
    """

    def __init__(self, links: Iterable[tuple[Edge | ParentSwitch, bool]]) -> None:
        self.links = tuple(links)
        self.switches = tuple(link for link, _ in self.links if isinstance(link, ParentSwitch))
        always = tuple(link for link, _ in self.links if isinstance(link, Edge) and link.kind != "static")
        self.sources: tuple[Edge | ParentSwitch, ...] = (*always, *self.switches)  # What a lookup may have to wait for.
        self.moving: tuple[Edge, ...] = (*always, *(edge for switch in self.switches for edge in switch.moving))
        # Neighbouring fixed edges are multiplied out.
        self.steps: list[np.ndarray | tuple[Edge, bool] | ParentSwitch] = []
        for edge, inverted in self.links:
            if isinstance(edge, ParentSwitch):
                self.steps.append(edge)
            elif not edge.is_constant:
                self.steps.append((edge, inverted))
            elif (edge.fixed_pose != poses.IDENTITY).any():
                pose = poses.invert(edge.fixed_pose) if inverted else edge.fixed_pose
                if self.steps and isinstance(previous := self.steps[-1], np.ndarray):
                    self.steps[-1] = poses.compose(previous, pose)
                else:
                    self.steps.append(pose)

    @cached_property
    def structure(self) -> Hashable:
        """Equal for chains that can be looked up together."""
        return tuple(
            (step[0].settings, step[1]) if isinstance(step, tuple) else isinstance(step, ParentSwitch) and step
            for step in self.steps
        )

    def settled_until(self, now_ns: int) -> int:
        """The latest stamp for which all of its edges have arrived."""
        return min([source.settled_until(now_ns) for source in self.sources], default=NEVER)

    def unknown_until(self, start_ns: int) -> int:
        """A time before which the pose is nowhere known, from `start_ns` on."""
        return max([start_ns, *(source.unknown_until(start_ns) for source in self.sources)])

    def at(self, stamp_ns: np.ndarray, query_time_ns: np.ndarray | None = None, wait_ns: int = 0) -> np.ndarray:
        """(N, 7) poses of the last frame in the first, NaN where any edge is unknown. See `Edge.at`."""
        return chains_at([self], LookupTimes(stamp_ns, query_time_ns, wait_ns))


def chains_at(chains: Sequence[Chain | None], times: LookupTimes) -> np.ndarray:
    """(N, 7) poses along chains of one structure, each for its own rows of `times`. NaN if they are None."""
    if chains[0] is None:
        return np.full((len(times.stamp_ns), 7), np.nan)
    result = poses.IDENTITY
    for steps in zip(*(chain.steps for chain in chains if chain)):
        if isinstance(steps[0], np.ndarray):
            pose = times.track_slices.per_row(steps)
        elif isinstance(steps[0], ParentSwitch):
            pose = steps[0].at(times.stamp_ns, times.query_time_ns, times.wait_ns)
        else:
            pose = edges_at([edge for edge, _ in steps], times)
            pose = poses.invert(pose) if steps[0][1] else pose
        result = pose if result is poses.IDENTITY else poses.compose(result, pose)
    return result if result.ndim == 2 else result[None].repeat(len(times.stamp_ns), axis=0)


def transform_poses(chains: Sequence[Chain | None], times: LookupTimes, *arrays: np.ndarray) -> list[np.ndarray]:
    """Transforms arrays of poses, (N, 7) or (N, K, 7), from the chains' last frames into their first."""
    if chains[0] and not chains[0].steps:
        return list(arrays)
    T = chains_at(chains, times)
    return [poses.compose(T if array.ndim == 2 else T[:, None], array) for array in arrays]


class FrameGraph:
    def __init__(self) -> None:
        self.edges: dict[str, Edge] = {}  # By child.
        self.references: dict[str, str] = {}  # The frame that a child's source was asked for in, as by tf:PARENT:CHILD.
        self.version = 0  # Rises with each `add`, which outdates the chains that were found before.
        self._chains: dict[tuple[str, str], Chain | None] = {}
        self._above: tuple[Hashable, dict[str, Edge]] = (None, {})

    def add(self, edge: Edge) -> None:
        """Adds an edge, or replaces the one with its child. It must not close a loop."""
        self.edges[edge.child] = edge
        self.version += 1
        self._chains.clear()

    def frames(self) -> set[str]:
        return {name for edge in self.edges.values() for name in (*edge.parents.seen, edge.child)} - {UNNAMED}

    def lineage(self, frame: str) -> list[str]:
        """The frame, its first parent, and so on to its root."""
        frames = [frame]
        while frames[-1] in self.edges:
            frames.append(self.edges[frames[-1]].parent)
        return frames

    def root(self, frame: str) -> str:
        return self.lineage(frame)[-1]

    def edges_above(self, frames: Iterable[str]) -> list[Edge]:
        """Every edge between any of these frames and its root, under any parent that a frame has had, once."""
        found: dict[str, Edge] = {}
        pending = list(frames)[::-1]
        while pending:
            if (child := pending.pop()) in self.edges and child not in found:
                found[child] = self.edges[child]
                pending += found[child].parents.seen[::-1]
        return list(found.values())

    def edges_by_child(self, frames: tuple[str, ...]) -> dict[str, Edge]:
        """`edges_above`, by child. The last answer is cached."""
        if self._above[0] != (key := (self.version, frames)):
            self._above = key, {edge.child: edge for edge in self.edges_above(frames)}
        return self._above[1]

    def is_above(self, upper: str, frame: str) -> bool:
        """Whether `upper` is the frame itself, or has ever been one of its ancestors."""
        return upper == frame or any(upper in edge.parents.seen for edge in self.edges_above([frame]))

    def reference(self, target: str) -> str:
        """The frame in which the target's own source gives it."""
        for edge in (self.edges[child] for child in reversed(self.lineage(target)[:-1])):
            if edge.child in self.references:
                return self.references[edge.child]
            if edge.kind == "stream":
                return edge.parent
        return self.root(target)

    def chain(self, frame: str, target: str) -> Chain | None:
        """The chain that gives `T_frame_target`, or None if nothing connects the two."""
        if (frame, target) not in self._chains:
            if len(self._chains) >= MAX_CHAINS:  # A publisher may name a new frame in every message.
                self._chains.clear()
            self._chains[frame, target] = self._find(frame, target, {})
        return self._chains[frame, target]

    def _find(self, frame: str, target: str, chosen: dict[str, str]) -> Chain | None:
        """`chosen` gives a parent for some of the frames that have had several."""
        down = self._climb(target, chosen)
        up = self._climb(self.reference(target) if frame == UNNAMED else frame, chosen)
        if up[-1] != down[-1]:
            if forks := [top for top in (down[-1], up[-1]) if top in self.edges]:
                # The lower one first, since the way may not lead through the upper one.
                edge = self.edges[forks[-1] if self.is_above(forks[0], forks[-1]) else forks[0]]
                chains = {name: self._find(frame, target, chosen | {edge.child: name}) for name in edge.parents.seen}
                return Chain([(ParentSwitch(edge, chains), False)]) if any(chains.values()) else None
            if down[-1] != UNNAMED:
                return None
            up = [UNNAMED]
        while up and down and up[-1] == down[-1]:
            up.pop()
            down.pop()
        return Chain(
            [*((self.edges[child], True) for child in up), *((self.edges[child], False) for child in down[::-1])]
        )

    def _climb(self, frame: str, chosen: dict[str, str]) -> list[str]:
        """The frame and its ancestors, up to the root or to a frame whose parent is still to be chosen."""
        frames = [frame]
        while (edge := self.edges.get(frames[-1])) and (edge.child in chosen or len(edge.parents.seen) == 1):
            frames.append(chosen.get(edge.child, edge.parent))
        return frames
