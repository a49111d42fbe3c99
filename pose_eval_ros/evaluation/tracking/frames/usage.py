"""Which edges of /tf can matter. A robot publishes hundreds that no pose is ever looked up through."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from pose_eval_ros.evaluation.config import Config
from pose_eval_ros.evaluation.sources import parse_source
from pose_eval_ros.geometry.edge import Edge
from pose_eval_ros.geometry.frame_graph import UNNAMED, FrameGraph

SPARE_SAMPLES = 100_000  # Shared by the edges that are not in use, in case an estimate comes in one of their frames.
MAX_UNKNOWN_FRAMES = 1000  # A publisher may name a new frame in every message.


def frames_in_config(config: Config) -> set[str]:
    """Every text in a config that could be a frame's name."""
    return {*config.objects, *_texts(config.model_dump())}


class EdgeUsage:
    """Keeps the history of unused /tf edges short while input streams in.

    An edge is in use if it is above a frame that the config, a camera or an estimate has named. When an edge comes
    into use it is cut to an exact length first, so results do not depend on when it was last trimmed.
    """

    def __init__(self, graph: FrameGraph, frames: Iterable[str]) -> None:
        self.frames = {UNNAMED, *frames}
        self._graph = graph
        self._unused: set[Edge] = set()
        self._edge_count = 0  # It never falls, so an edge's share of the spare samples never rises.

    def add_edge(self, edge: Edge) -> None:
        """Call `update` once it is in the graph."""
        if edge.kind == "tf":
            self._unused.add(edge)
            self._edge_count += 1

    def first_new(self, frames: np.ndarray) -> int | None:
        """The index of the first of these frame names that `add_frames` would add."""
        names = (frames if frames.strides[0] else frames[:1]).tolist()
        if self.frames.issuperset(names):
            return None
        return next((index for index, name in enumerate(names) if self._is_new(name)), None)

    def add_frames(self, frames: Iterable[str]) -> None:
        if new := set(filter(self._is_new, frames)):
            self.frames |= new
            self.update()

    def update(self) -> None:
        """Gives their full history, from now on, to the edges that have come into use."""
        for edge in self._unused.intersection(self._graph.edges_above(self.frames)) if self._unused else ():
            self.trim(edge, exactly=True)
            self._unused.remove(edge)

    def trim(self, edge: Edge, exactly: bool = False) -> None:
        """Cuts an unused edge to its share of the spare samples. Unless `exactly`, only once it is well over that."""
        if edge in self._unused:
            share = SPARE_SAMPLES // self._edge_count
            if edge.sample_count > (share if exactly else share * 3 // 2):
                edge.keep_last(share)

    def _is_new(self, frame: str) -> bool:
        return frame not in self.frames and (frame in self._graph.edges or len(self.frames) < MAX_UNKNOWN_FRAMES)


def _texts(setting: object, key: str = "") -> Iterator[str]:
    """The texts in a nested setting. A source gives the frames and the body that it names."""
    if isinstance(setting, Mapping):
        for name, value in setting.items():
            yield from _texts(value, name)
    elif isinstance(setting, list | tuple):
        for value in setting:
            yield from _texts(value, key)
    elif isinstance(setting, str):
        source = parse_source(setting) if key == "source" else None
        yield from (source.name, source.parent or "", source.body or "") if source else (setting,)
