"""What the tracks of one segment share."""

from collections import Counter
from dataclasses import dataclass, field

from pose_eval_ros.evaluation.config import Config
from pose_eval_ros.evaluation.depth.frames import DepthFrames
from pose_eval_ros.evaluation.target import Target
from pose_eval_ros.evaluation.tracking.timebase import Timebase
from pose_eval_ros.geometry.camera import Camera
from pose_eval_ros.geometry.edge import ALWAYS
from pose_eval_ros.geometry.frame_graph import FrameGraph


@dataclass
class Context:
    config: Config
    targets: dict[str, Target]
    graph: FrameGraph
    wait_ns: int  # How long an estimate waits for its truth.
    depth: DepthFrames
    timebase: Timebase
    camera: Camera | None = None
    depth_camera: Camera | None = None
    active: list[tuple[int, bool]] = field(default_factory=lambda: [(ALWAYS, True)])  # From each time on.
    version: int = 0  # Rises when the graph's shape or a camera changes.
    depth_notes: Counter[str] = field(default_factory=Counter)
    unconnected: dict[tuple[str, str], str] = field(default_factory=dict)  # (frame, true frame): estimator.
