"""A segment whose input is all in memory."""

from dataclasses import dataclass, replace

from pose_eval_ros.allocator import release_freed_memory
from pose_eval_ros.evaluation.samples import DepthFrame, Event
from pose_eval_ros.evaluation.tracking.truth import Truth
from pose_eval_ros.evaluation.tracking.window import Window
from pose_eval_ros.geometry.camera import Camera
from pose_eval_ros.geometry.frame_graph import FrameGraph
from pose_eval_ros.tables import Table, length, take

TrackKey = tuple[str, str]  # Estimator and object.


@dataclass
class LoadedSegment:
    """Arrival times here are on the timeline's clock: where there is no latency, they are the stamps."""

    truth: Truth
    estimates: dict[TrackKey, Table]
    start_ns: int
    end_ns: int
    has_latency: bool
    calibrations: dict[tuple[str, str], Camera]  # At its start, by the camera's name and the kind of event.
    depth: list[DepthFrame]  # Of all cameras.
    events: list[Event]
    begins_run: bool
    by_frame: bool

    @property
    def graph(self) -> FrameGraph:
        return self.truth.graph

    def release(self) -> None:
        """Gives back the memory of the poses that were read from disk. Call it between steps of a long job."""
        if self.truth.disk:
            self.truth.disk.release()
            release_freed_memory()


def within_window(segments: list[LoadedSegment], window: Window) -> list[LoadedSegment]:
    """The segments with only the estimates of a window. The truth stays whole."""
    kept, elapsed_ns = [], 0
    for segment in segments:
        first_ns, last_ns = own = window.in_segment(segment.start_ns, elapsed_ns)
        elapsed_ns += segment.end_ns - segment.start_ns
        if first_ns > segment.end_ns or last_ns < segment.start_ns:
            continue
        estimates = {key: take(rows, own.contains(rows["stamp_ns"])) for key, rows in segment.estimates.items()}
        estimates = {key: rows for key, rows in estimates.items() if length(rows)}
        start_ns, end_ns = max(first_ns, segment.start_ns), min(last_ns, segment.end_ns)
        kept.append(replace(segment, estimates=estimates, start_ns=start_ns, end_ns=end_ns))
    window.require_overlap(elapsed_ns)
    return kept
