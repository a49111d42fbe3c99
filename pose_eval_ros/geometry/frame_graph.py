"""The TF tree, or several. Mocap topics, /tf, fixed offsets, files and fiducials all give its edges."""

from collections.abc import Hashable, Iterable

from pose_eval_ros.geometry.chain import Chain, ParentSwitch
from pose_eval_ros.geometry.edge import Edge

UNNAMED = ""  # The frame of a file, or of a message that names none. It stands for the other source's frame.
MAX_CHAINS = 20_000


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
