"""What the tracks of one segment share."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from pose_eval_ros.evaluation.config import Config
from pose_eval_ros.evaluation.samples import DepthFrame
from pose_eval_ros.evaluation.sources import parse_source
from pose_eval_ros.evaluation.target import Target
from pose_eval_ros.evaluation.tracking.camera_state import CameraState
from pose_eval_ros.evaluation.tracking.timebase import Timebase
from pose_eval_ros.evaluation.tracking.window import WHOLE, Window
from pose_eval_ros.geometry.edge import ALWAYS, NEVER
from pose_eval_ros.geometry.frame_graph import FrameGraph


@dataclass
class Context:
    config: Config
    targets: dict[str, Target]
    graph: FrameGraph
    wait_ns: int  # How long an estimate waits for its truth.
    cameras: dict[str, CameraState]
    timebase: Timebase
    active: list[tuple[int, bool]] = field(default_factory=lambda: [(ALWAYS, True)])  # From each time on.
    outcomes_ns: list[int] = field(default_factory=list)
    window: Window = WHOLE  # On the timeline's clock, once that is known.
    end_ns: int = NEVER  # Where the timelines end, if that is known beforehand.
    earlier_end_ns: int = ALWAYS  # Where the segment before this one ended, on its own clock.
    by_frame: bool = False
    version: int = 0  # Rises when the graph's shape or a camera changes.
    unconnected: dict[tuple[str, str], str] = field(default_factory=dict)  # (frame, true frame): estimator.

    @cached_property
    def announced(self) -> set[str]:
        """The frames whose poses the config expects from a source. Until the first comes, each is a root."""
        sources = [(frame, parse_source(frame.source or "fixed")) for frame in self.config.frames if not frame.fixed]
        return {source.name if source.kind == "tf" else frame.child for frame, source in sources}

    def camera_of(self, estimator: str) -> CameraState:
        return self.cameras[self.config.camera_of(self.config.estimators[estimator])]

    def add_depth(self, frames: list[DepthFrame]) -> None:
        for frame in frames:
            self.cameras[frame.camera].depth.add([frame])

    def active_steps(self) -> tuple[np.ndarray, np.ndarray]:
        times_ns, values = zip(*self.active)
        return np.array(times_ns), np.array(values)

    def acts_ns(self, end_ns: int | None) -> np.ndarray:
        """When the robot acted: at outcomes, and where attempts end. One that is under way ends at `end_ns`."""
        times_ns = {*self.outcomes_ns, *(time_ns for time_ns, active in self.active[1:] if not active)}
        if self.config.active and end_ns is not None:
            times_ns.add(end_ns)
        return np.array(sorted(times_ns), np.int64)
