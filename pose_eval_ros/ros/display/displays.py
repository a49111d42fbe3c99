"""`~/markers` and `~/overlay`. Each is built only while it has a subscriber."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pose_eval_ros.evaluation.config import Config
from pose_eval_ros.evaluation.records import Output
from pose_eval_ros.evaluation.target import Target
from pose_eval_ros.io.messages.raw import Messages
from pose_eval_ros.report.coarse_meshes import for_drawing
from pose_eval_ros.report.sightings import Sightings
from pose_eval_ros.ros.cadence import Every
from pose_eval_ros.ros.display.markers import Markers
from pose_eval_ros.ros.message_types import message_class
from pose_eval_ros.workflows.run import Run

if TYPE_CHECKING:
    from pose_eval_ros.ros.display.overlay import Overlay

LOOK_NS = 250_000_000
MARKERS_NS = 100_000_000
OVERLAY_NS = 60_000_000


class Displays:
    def __init__(
        self, node: Any, config: Config, targets: dict[str, Target], clock: Callable[[], int] = time.monotonic_ns
    ) -> None:
        self.shed = False  # Set it to stop all drawing.
        self.wants_color = False
        self._clock, self._color = clock, config.camera.color
        self._sightings = Sightings(config, {name: for_drawing(target) for name, target in targets.items()})
        self._markers = Markers(self._sightings)
        self._overlay: Overlay | None = None
        self._marker_topic = node.create_publisher(message_class("visualization_msgs/MarkerArray"), "~/markers", 1)
        self._overlay_topic: Any = self._color and node.create_publisher(
            message_class("sensor_msgs/Image"), "~/overlay", 1
        )
        self._wants_markers = False
        self._look, self._mark, self._draw = Every(LOOK_NS), Every(MARKERS_NS), Every(OVERLAY_NS)
        if self._color:
            from pose_eval_ros.ros.display.overlay import warm_up

            warm_up(self._sightings)

    @property
    def problem(self) -> str:
        """Why a subscriber gets no overlay, or ""."""
        return self._overlay.problem if self._overlay else ""

    def update(self, output: Output, run: Run, color: list[Messages]) -> None:
        now_ns = self._clock()
        if self._look.due(now_ns):
            self._wants_markers = self._marker_topic.get_subscription_count() > 0
            self.wants_color = bool(self._overlay_topic and self._overlay_topic.get_subscription_count())
        marking, drawing = self._wants_markers and not self.shed, self.wants_color and not self.shed
        self._sightings.add(output, watched=marking or drawing)
        if marking and self._mark.due(now_ns):
            self._marker_topic.publish(self._markers.message(run.evaluator))
        if output.restarted or not drawing:
            self._overlay = None  # Frees its images.
        else:
            self._update_overlay(run, color, now_ns)

    def _update_overlay(self, run: Run, color: list[Messages], now_ns: int) -> None:
        if self._overlay is None:
            from pose_eval_ros.ros.display.overlay import Overlay

            self._overlay = Overlay(self._sightings, str(self._color))
        for messages in color:
            self._overlay.add(messages)
        if self._draw.due(now_ns) and (image := self._overlay.message(run.evaluator)):
            self._overlay_topic.publish(image)
