"""The tracking evaluator. It knows nothing of ROS, files or the wall clock: batches go in, and records come out."""

from collections.abc import Sequence

import numpy as np

from pose_eval_ros.errors import Finding
from pose_eval_ros.evaluation.config import Config
from pose_eval_ros.evaluation.records import Output
from pose_eval_ros.evaluation.samples import Batch, EdgeSamples, Event
from pose_eval_ros.evaluation.target import Target
from pose_eval_ros.evaluation.tracking.clocks import Clocks
from pose_eval_ros.evaluation.tracking.ledger import Ledger
from pose_eval_ros.evaluation.tracking.problems import restamped_findings
from pose_eval_ros.evaluation.tracking.route import Route
from pose_eval_ros.evaluation.tracking.segment import Segment
from pose_eval_ros.evaluation.tracking.truth import Truth
from pose_eval_ros.evaluation.tracking.verdicts import verdicts
from pose_eval_ros.evaluation.tracking.window import WHOLE, Window
from pose_eval_ros.geometry.camera import Camera
from pose_eval_ros.geometry.frame_graph import FrameGraph
from pose_eval_ros.tables import Table


class Evaluator:
    """Scores input in the order in which it arrived, as the monitor does and as its recordings replay."""

    def __init__(
        self, config: Config, targets: dict[str, Target], files: Sequence[EdgeSamples] = (), window: Window = WHOLE
    ) -> None:
        """`files` are edges whose samples are all known beforehand."""
        self._config, self._targets, self._files = config, targets, files
        named = {name for target in targets.values() for name in target.instances}
        named |= {frame.parent for frame in config.frames if frame.parent}
        self._clocks = Clocks(lambda edge: edge.kind == "stream" or edge.child in named, live=True)
        self._ledger = Ledger(window)
        self._simulated = False
        self._segment: Segment | None = None
        self._last: Segment | None = None  # The open segment, or else the one that was closed last.
        self._now_ns = 0

    def push(self, batch: Batch) -> Output:
        """Without a `start` event, the run starts with the first input."""
        output = Output()
        with np.errstate(invalid="ignore", over="ignore"):
            for piece in self._clocks.split(batch):
                if isinstance(piece, Event):
                    self._cut(piece, output)
                    continue
                if self._last is None and (first_ns := piece.first_arrival()) is not None:
                    self._open(first_ns)
                if self._segment:
                    self._segment.push(piece, output)
                self._now_ns = output.now_ns = piece.until_ns
            if self._segment and self._segment.has_timebase:
                output.verdicts = verdicts(self._segment.context, self._segment.tracks.values(), self._now_ns)
        return output

    def close(self) -> Output:
        """Ends the run where the last batch ended."""
        output = Output(now_ns=self._now_ns)
        with np.errstate(invalid="ignore", over="ignore"):
            self._cut(Event(self._now_ns, "stop"), output)
        return output

    @property
    def graph(self) -> FrameGraph:
        return self._last.truth.graph if self._last else FrameGraph()

    def camera_info(self, camera: str) -> Camera | None:
        return self._last.context.cameras[camera].info if self._last else None

    def route(self, estimator: str, target: str, frame: str) -> Route | None:
        """How a track's estimates in this frame are scored now."""
        return self._segment.tracks[estimator, target].route(frame) if self._segment else None

    def open_spans(self) -> list[Table]:
        tracks = self._segment.tracks.values() if self._segment else ()
        return [spans for track in tracks for spans in track.open_spans()]

    def findings(self) -> list[Finding]:
        return [*self._ledger.findings(self._segment), *restamped_findings(self._clocks.restamped)]

    def max_age_s(self) -> dict[tuple[str, str], float]:
        if self._segment:
            self._ledger.note_ages(self._segment)
        return dict(self._ledger.max_age_s)

    def period_s(self) -> dict[tuple[str, str], float]:
        return self._ledger.period_s(self._segment)

    @property
    def elapsed_ns(self) -> int:
        """The length of the segments that have ended."""
        return self._ledger.place.elapsed_ns

    def run_ids(self) -> dict[int, str]:
        return self._ledger.run_ids(self._segment)

    def _cut(self, event: Event, output: Output) -> None:
        segment = self._segment
        if event.kind == "rewind":
            if segment:
                segment.advance(self._now_ns, output, write=True)
                segment.truth.rewind(*event.value)
                segment.context.version += 1
            return
        if segment:
            if not (event.kind == "jump" and segment.is_stub(self._now_ns)):
                segment.close(self._now_ns, output)
                self._ledger.close(segment, ends_run=event.kind != "jump")
            output.restarted = True
            self._segment = None
        if event.kind == "start":
            self._simulated = bool(event.value and event.value.get("use_sim_time"))
        if event.kind in ("start", "reset") or (event.kind == "jump" and segment):
            self._open(event.arrival_ns, continues=event.kind == "reset" and segment is not None)
        if self._segment and event.kind == "start":
            self._segment.choice.awaits_clock = self._simulated

    def _open(self, start_ns: int, continues: bool = False) -> None:
        """Static transforms and cameras outlast a segment. After a reset the clock goes on, so all the truth does."""
        last = self._last
        truth = last.truth if last and continues else Truth(self._config, may_freeze=not self._simulated)
        if continues:
            truth.restart_counts()
        else:
            for file in self._files:
                truth.preload(file, [file.rows])
            for edge in last.truth.graph.edges.values() if last else ():
                if edge.kind == "static":
                    truth.fix(edge.parents.latest, edge.child, edge.fixed_pose)
        self._segment = self._last = Segment(self._config, self._targets, truth, start_ns, self._ledger.place)
        if last:
            self._segment.inherit(last)
