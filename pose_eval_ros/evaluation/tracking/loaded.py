"""A segment whose input is all in memory."""

from dataclasses import dataclass, replace

from pose_eval_ros.evaluation.samples import DepthFrame, EdgeSamples, Event
from pose_eval_ros.evaluation.tracking.truth import Truth
from pose_eval_ros.geometry.camera import Camera
from pose_eval_ros.geometry.edge import ALWAYS, NEVER
from pose_eval_ros.geometry.frame_graph import FrameGraph
from pose_eval_ros.geometry.units import nanoseconds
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
    camera: Camera | None
    depth_camera: Camera | None
    depth: list[DepthFrame]
    events: list[Event]
    static_changes: list[EdgeSamples]
    begins_run: bool

    @property
    def graph(self) -> FrameGraph:
        return self.truth.graph


def within_window(segments: list[LoadedSegment], start_s: float | None, end_s: float | None) -> list[LoadedSegment]:
    """The part between two times, counted from the start through the segments in turn. The truth stays whole."""
    kept, elapsed_ns = [], 0
    for segment in segments:
        zero_ns = segment.start_ns - elapsed_ns
        elapsed_ns += segment.end_ns - segment.start_ns
        first_ns = ALWAYS if start_s is None else zero_ns + nanoseconds(start_s)
        last_ns = NEVER if end_s is None else zero_ns + nanoseconds(end_s)
        if first_ns > segment.end_ns or last_ns < segment.start_ns:
            continue
        # A window that reaches the segment's edge keeps the estimates that were on their way there.
        earliest_ns = first_ns if first_ns > segment.start_ns else ALWAYS
        estimates = {
            key: take(rows, (rows["stamp_ns"] >= earliest_ns) & (rows["stamp_ns"] <= last_ns))
            for key, rows in segment.estimates.items()
        }
        estimates = {key: rows for key, rows in estimates.items() if length(rows)}
        start_ns, end_ns = max(first_ns, segment.start_ns), min(last_ns, segment.end_ns)
        kept.append(replace(segment, estimates=estimates, start_ns=start_ns, end_ns=end_ns))
    return kept
