"""Keeps the TF tree a tree: finds frames with two parents at one time and loops, and refuses those edges."""

from pose_eval_ros.errors import Finding
from pose_eval_ros.evaluation.tracking.findings import two_parents_finding
from pose_eval_ros.geometry.edge import Edge
from pose_eval_ros.geometry.frame_graph import UNNAMED, FrameGraph

MAX_FRAMES = 10_000
MAX_PARENTS = 256


class Conflicts:
    def __init__(self, graph: FrameGraph) -> None:
        self.findings: dict[str, Finding] = {}  # By child.
        self.refused: set[tuple[str, str, str]] = set()  # The parent, child and kind of each edge that is ignored.
        self._graph = graph

    def may_add(self, edge: Edge) -> bool:
        """Whether an edge may be added, or may replace the one with its child."""
        present = self._graph.edges.get(edge.child)
        if present and present.parents.latest != edge.parent:
            self.findings[edge.child] = two_parents_finding(edge.child, present.parents.latest, edge.parent)
        elif not self._closes_loop(edge.parent, edge.child) and (not present or present.kind == edge.kind):
            return True
        self._ignore(edge.parent, edge)
        return False

    def report_two_parents(self, edge: Edge, parent: str) -> None:
        """Reports that the edge has `parent` beside its present one, and ignores whichever was seen later."""
        order = [*edge.parents.seen, parent]
        first, second = sorted([edge.parents.latest, parent], key=order.index)
        self.findings[edge.child] = two_parents_finding(edge.child, first, second)
        self._ignore(second, edge)

    def may_have_parent(self, edge: Edge, parent: str) -> bool:
        """Whether an edge may change to this parent. If not, the reason is among the findings."""
        if (parent, edge.child, edge.kind) in self.refused:
            return False
        if UNNAMED in (parent, edge.parent):
            problem = f"Some poses of '{edge.child}' are in frame '{parent or edge.parent}', and others name none."
            fix = "Fill in header.frame_id, or give the edge a parent: under frames:."
            self.findings[edge.child] = Finding("two_parents", problem, fix)
        elif parent not in edge.parents.seen and len(edge.parents.seen) >= MAX_PARENTS:
            problem = f"Frame '{edge.child}' has had over {MAX_PARENTS} different parents."
            self.findings[edge.child] = Finding("two_parents", problem, "Publish it in fewer frames.")
        elif not self._closes_loop(parent, edge.child):
            return True
        self._ignore(parent, edge)
        return False

    def _closes_loop(self, parent: str, child: str) -> bool:
        if closes := self._graph.is_above(child, parent):
            problem = f"The edge from '{parent}' to '{child}' closes a loop of frames."
            self.findings[child] = Finding("frame_loop", problem, "Remove or rename one edge of the loop.")
        return closes

    def _ignore(self, parent: str, edge: Edge) -> None:
        if len(self.refused) < MAX_FRAMES:
            self.refused.add((parent, edge.child, edge.kind))
