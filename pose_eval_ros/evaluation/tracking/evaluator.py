"""The one driver of the tracking evaluation. It knows nothing of ROS, files or the wall clock."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from pose_eval_ros.errors import Finding
from pose_eval_ros.evaluation.config import Config
from pose_eval_ros.evaluation.records import Output
from pose_eval_ros.evaluation.samples import EdgeSamples, Event, InputBatch, TrackKey
from pose_eval_ros.evaluation.target import Target
from pose_eval_ros.evaluation.tracking.findings import restamped_findings
from pose_eval_ros.evaluation.tracking.frames.carry_over import carry_over
from pose_eval_ros.evaluation.tracking.frames.chains import TransformChains
from pose_eval_ros.evaluation.tracking.frames.graph_builder import FrameGraphBuilder
from pose_eval_ros.evaluation.tracking.history import RunHistory
from pose_eval_ros.evaluation.tracking.offline.loaded_segment import LoadedSegment
from pose_eval_ros.evaluation.tracking.segment import Segment, is_negligible
from pose_eval_ros.evaluation.tracking.segment_state import SegmentPosition
from pose_eval_ros.evaluation.tracking.time.clocks import ClockMapper
from pose_eval_ros.evaluation.tracking.time.window import WHOLE, Window
from pose_eval_ros.evaluation.tracking.verdicts import live_verdicts
from pose_eval_ros.geometry.camera import Camera
from pose_eval_ros.geometry.frame_graph import FrameGraph
from pose_eval_ros.tables import Table


class Evaluator:
    """Opens a segment for each stretch of unbroken clock, feeds it, closes it, and keeps the totals of the run.

    The two ways in differ only in which ground truth counts. With `push`, as in the monitor and its recordings, it is
    what had arrived by an estimate's deadline. With `score_loaded`, as for files and other bags, it is all of it.
    """

    def __init__(
        self,
        config: Config,
        targets: dict[str, Target],
        files: Sequence[EdgeSamples] = (),
        window: Window = WHOLE,
        defer_errors: bool = False,
    ) -> None:
        """`files` are edges for `push` whose samples are all known beforehand.

        With `defer_errors`, `push` leaves the errors that no verdict needs as jobs, as `deferred.py` describes.
        """
        self._defer_errors = defer_errors
        self._config, self._targets, self._files = config, targets, files
        self._clocks = ClockMapper(_truth_test(config, targets), live=True)
        self._history = RunHistory(SegmentPosition(window=window))
        self._uses_sim_time = False
        self._is_reloaded = False  # Since the latest segment was opened.
        self._segment: Segment | None = None  # The open one.
        self._latest: Segment | None = None  # The open one, or else the one that was closed last.
        self._now_ns = 0

    def push(self, batch: InputBatch) -> Output:
        """Takes input in order of arrival. Without a `start` event, the run starts with the first input."""
        output = Output()
        for piece in self._clocks.split(batch):
            if isinstance(piece, Event):
                self._handle_boundary(piece, output)
                continue
            if self._latest is None and (first_ns := piece.first_arrival()) is not None:
                self._open_live(first_ns)
            self._feed(piece, output)
        if self._segment and self._segment.has_timebase:
            with np.errstate(invalid="ignore", over="ignore"):
                output.verdicts = live_verdicts(self._segment.state, self._segment.tracks.values(), self._now_ns)
        return output

    def close(self) -> Output:
        """Ends the run where the last batch ended."""
        return self._close(self._now_ns, Output(now_ns=self._now_ns), ends_run=True)

    def reload(self, config: Config, targets: dict[str, Target], files: Sequence[EdgeSamples]) -> None:
        """Changes the config between `close` and the next `reset` event. The totals start again."""
        self._config, self._targets, self._files = config, targets, files
        self._clocks.watched = _truth_test(config, targets)
        self._clocks.restamped.clear()
        self._history, self._is_reloaded = RunHistory(self._history.position), True

    def score_loaded(self, segments: Sequence[LoadedSegment]) -> Iterator[Output]:
        """Scores a recording that was loaded whole."""
        for index, loaded in enumerate(segments):
            ends_run = index + 1 == len(segments) or segments[index + 1].begins_run
            if not ends_run and is_negligible(self._config, bool(loaded.estimates), loaded.end_ns - loaded.start_ns):
                continue
            self._segment = Segment.from_loaded(self._config, self._targets, loaded, self._history.position)
            self._segment.fit_alignments(loaded)
            for batch in loaded.batches():
                output = self._feed(batch, Output())
                loaded.release()
                yield output
            yield self._close(loaded.end_ns, Output(), ends_run)

    @property
    def graph(self) -> FrameGraph:
        return self._latest.state.graph if self._latest else FrameGraph()

    def camera_info(self, camera: str) -> Camera | None:
        return self._latest.state.cameras[camera].info if self._latest else None

    def chains(self, estimator: str, target: str, frame: str) -> TransformChains | None:
        """The transforms through which a track's estimates in this frame are scored at present."""
        return self._segment.tracks[estimator, target].chains.for_frame(frame) if self._segment else None

    def main_chains(self) -> list[TransformChains]:
        """The chains in the usual frame of each track that has had an estimate or ground truth."""
        return list(self._segment.main_chains()) if self._segment else []

    def open_spans(self) -> list[Table]:
        """Each instance's present span of the timeline, which no output holds yet."""
        tracks = self._segment.tracks.values() if self._segment else ()
        return [spans for track in tracks for spans in track.open_spans()]

    def findings(self) -> list[Finding]:
        return [*self._history.findings(self._segment), *restamped_findings(self._clocks.restamped)]

    def max_age_s(self) -> dict[TrackKey, float]:
        """How long each track's poses stay usable: the value that was used last."""
        return self._history.max_age_s(self._segment)

    def period_s(self) -> dict[TrackKey, float]:
        """The median time between two outputs, for each track that had two."""
        return self._history.period_s(self._segment)

    def run_ids(self) -> dict[int, str]:
        """A hash of each run's ground truth, by which comparisons pair runs."""
        return self._history.run_ids(self._segment)

    @property
    def run_number(self) -> int:
        """That of the open run, or else of the next."""
        return self._history.position.run

    @property
    def elapsed_ns(self) -> int:
        """The total length of the closed segments."""
        return self._history.position.elapsed_ns

    def _feed(self, batch: InputBatch, output: Output) -> Output:
        if self._segment:
            with np.errstate(invalid="ignore", over="ignore"):
                self._segment.push(batch, output)
        self._now_ns = output.now_ns = batch.until_ns
        return output

    def _close(self, end_ns: int, output: Output, ends_run: bool) -> Output:
        if self._segment:
            with np.errstate(invalid="ignore", over="ignore"):
                self._segment.close(end_ns, output)
            self._history.add(self._segment, ends_run)
            self._segment, output.restarted = None, True
        return output

    def _handle_boundary(self, event: Event, output: Output) -> None:
        segment = self._segment
        match event.kind:
            case "start":
                self._close(self._now_ns, output, ends_run=True)
                self._uses_sim_time = bool(event.value and event.value.get("use_sim_time"))
                self._open_live(event.arrival_ns, awaits_clock=self._uses_sim_time)
            case "reset":
                self._close(self._now_ns, output, ends_run=True)
                self._open_live(event.arrival_ns, same_clock=segment is not None)
            case "stop":
                self._close(self._now_ns, output, ends_run=True)
            case "jump" if segment:
                if not segment.is_negligible(self._now_ns):
                    self._close(self._now_ns, output, ends_run=False)
                output.restarted = True
                self._open_live(event.arrival_ns)
            case "rewind" if segment:
                with np.errstate(invalid="ignore", over="ignore"):
                    segment.rewind_edge(event.value[0], event.value[1], self._now_ns, output)

    def _open_live(self, start_ns: int, same_clock: bool = False, awaits_clock: bool = False) -> None:
        """Static transforms and cameras outlast a segment. On the `same_clock`, the whole TF tree does."""
        previous = self._latest
        if previous and same_clock:
            builder = previous.builder
            builder.restart_counts()
        else:
            builder = FrameGraphBuilder(self._config, may_freeze=not self._uses_sim_time)
            for edge in builder.load_files(self._files):
                builder.connect(edge)
            if previous and self._is_reloaded:
                carry_over(previous.builder, previous.state.config, builder, self._config)
            elif previous:
                builder.inherit(previous.builder)
        self._is_reloaded = False
        position = self._history.position
        self._segment = self._latest = Segment(
            self._config, self._targets, builder, start_ns, position, awaits_clock, self._defer_errors
        )
        if previous:
            self._segment.inherit(previous)


def _truth_test(config: Config, targets: dict[str, Target]) -> Callable[[EdgeSamples], bool]:
    """Returns a function that tells whether an edge is ground truth, so that a jump in its stamps is the clock's."""
    frames = {name for target in targets.values() for name in target.instances}
    frames |= {frame.parent for frame in config.frames if frame.parent}
    return lambda edge: edge.kind == "stream" or edge.child in frames
