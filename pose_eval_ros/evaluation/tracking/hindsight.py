"""Input that is all there beforehand, as in files and in bags of other recorders, sorted into segments.

All of a segment's truth counts as known from its start. From there on the evaluator's own code scores it.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np

from pose_eval_ros.evaluation.config import Config
from pose_eval_ros.evaluation.samples import Batch, DepthFrame, EdgeSamples, Estimates, Event
from pose_eval_ros.evaluation.tracking.clocks import JUMP_AHEAD_NS, Clocks, same_clock, shares_clock
from pose_eval_ros.evaluation.tracking.frame_by_frame import are_frames, frame_bounds, on_frames
from pose_eval_ros.evaluation.tracking.loaded import LoadedSegment, TrackKey
from pose_eval_ros.evaluation.tracking.truth import Truth
from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.camera import Camera
from pose_eval_ros.geometry.edge import ALWAYS, NEVER, true_poses
from pose_eval_ros.geometry.frame_graph import FrameGraph
from pose_eval_ros.geometry.units import nanoseconds
from pose_eval_ros.scratch import MappedArrays, SpillingList
from pose_eval_ros.tables import Table, concatenate, length, take, text

ROWS_PER_SPILL = 400_000
BELIEVABLE_SHARE = 0.1
LONGEST_SEEN_LATENCY_NS = 5_000_000_000


@dataclass
class _Pile:
    """One segment's input, as it came."""

    start_ns: int | None
    begins_run: bool
    disk: MappedArrays | None
    end_ns: int = ALWAYS
    edges: dict[tuple[str, str, Any, bool], list[Table]] = field(default_factory=lambda: defaultdict(list))
    estimates: dict[TrackKey, list[Table]] = field(default_factory=lambda: defaultdict(list))
    depth: list[DepthFrame] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    _rows_in_memory: int = 0
    _parts_on_disk: dict[Hashable, int] = field(default_factory=dict)

    def add(self, batch: Batch) -> None:
        for edge in batch.edges:
            self.edges[edge.parent, edge.child, edge.kind, edge.holds].append(edge.rows)
        for estimates in batch.estimates:
            self.estimates[estimates.estimator, estimates.object].append(estimates.rows)
        self.depth += batch.depth
        self.events += [event for event in batch.events if event.kind != "shed_depth"]
        self.end_ns = batch.until_ns
        self._rows_in_memory += sum(length(it.rows) for it in batch.edges) + sum(
            length(it.rows) for it in batch.estimates
        )
        if self._rows_in_memory > ROWS_PER_SPILL:
            self.spill()

    def spill(self) -> None:
        """Joins each stream's newest parts into one on disk, if the recording is kept there."""
        for key, parts in (*self.edges.items(), *self.estimates.items()) if self.disk else ():
            if fresh := parts[(count := self._parts_on_disk.get(key, 0)) :]:
                parts[count:] = [self.joined(fresh)]
                self._parts_on_disk[key] = count + 1
        self._rows_in_memory = 0

    def joined(self, parts: list[Table]) -> Table:
        if not self.disk:
            return concatenate(parts)
        table = {name: self.disk.join([values]) for name, values in concatenate(parts).items()}
        self.disk.release()
        return table

    def rewind(self, child: str, stamp_ns: int) -> None:
        for key, parts in self.edges.items():
            if key[1] == child:
                late = [index for index, part in enumerate(parts) if part["stamp_ns"].max() >= stamp_ns]
                kept = [take(part, part["stamp_ns"] < stamp_ns) for part in parts[min(late, default=len(parts)) :]]
                parts[min(late, default=len(parts)) :] = filter(length, kept)
                self._parts_on_disk[key] = min([self._parts_on_disk.get(key, 0), *late])


class Hindsight:
    """`batches` are a bag's, from `start_ns` on, and are emptied as they are read. `files` has no arrival times."""

    def __init__(self, config: Config, batches: SpillingList[Batch], files: Batch, start_ns: int | None) -> None:
        self._config, self._batches, self._files, self._start_ns = config, batches, files, start_ns
        self._disk = MappedArrays() if batches.on_disk else None
        self._clock: Table | None = None  # The first messages of /clock.
        self._uses_clock, self._first_step_ns = True, NEVER
        self._offsets_ns = {frame.child: nanoseconds(frame.time_offset_s) for frame in config.frames}
        # What is announced once holds from the start of the bag, however late it was logged.
        self._statics: dict[str, tuple[str, np.ndarray]] = {}  # By child: the parent and the pose.
        self._cameras: dict[tuple[str, str], Camera] = {}
        for batch in batches:
            statics = [edge for edge in batch.edges if edge.kind == "static"]
            for edge in sorted(statics, key=lambda edge: edge.rows["arrival_ns"][0]):
                self._statics.setdefault(edge.child, (edge.parent, true_poses(edge.rows["pose"][0])))
            for event in (event for event in batch.events if isinstance(event.value, Camera)):
                self._cameras.setdefault((event.camera, event.kind), event.value)
            self._clock = self._clock or batch.clock
            steps_ns = (event.arrival_ns for event in batch.events if event.kind == "clock_step")
            self._first_step_ns = min([self._first_step_ns, *steps_ns])
        self.used, shape = self._used_frames()
        self.by_frame = config.scoring == "frames" or (
            config.scoring == "auto" and start_ns is None and are_frames(config, files, shape)
        )
        self._may_freeze = not (self.by_frame or self._clock)
        self.clocks = Clocks(lambda edge: edge.child in self.used)

    def segments(self) -> list[LoadedSegment]:
        segments = [self._load(pile) for pile in self._piles()]
        for estimates in self._files.estimates:
            _place(estimates, segments)
        for segment in segments if self.by_frame else ():
            segment.estimates = on_frames(segment.estimates, self._config, segment.graph)
            instances = [name for target in self._config.objects for name in self._config.instances(target)]
            segment.end_ns = max([segment.end_ns, *(int(frame_bounds(segment.graph, name)[-1]) for name in instances)])
        return segments

    def _used_frames(self) -> tuple[set[str], FrameGraph]:
        """The children of the edges that scoring reads, and a graph of all edges that has no samples."""
        config, truth = self._config, Truth(self._config)
        frames = {name for target in config.objects for name in config.instances(target)}
        frames |= {camera.frame for camera in self._cameras.values()}
        for batch in chain([self._files], self._batches):
            for edge in batch.edges:
                if edge.child not in truth.graph.edges:
                    truth.add(edge)
                else:
                    truth.graph.edges[edge.child].parents.note(edge.parent)
            for estimates in batch.estimates:
                frames.update(estimates.rows["frame"][[0, -1]])
        return {edge.child for edge in truth.graph.edges_above(frames)}, truth.graph

    def _streams(self) -> Iterator[tuple[Hashable, Table]]:
        for batch in self._batches:
            yield from (((estimates.estimator, estimates.object), estimates.rows) for estimates in batch.estimates)
            yield from ((e.child, e.rows) for e in batch.edges if e.kind != "static" and e.child in self.used)

    def _prepare_clocks(self) -> None:
        seen: dict[Hashable, bool] = {}
        for key, rows in self._streams():
            seen[key] = seen.get(key) or bool(rows["stamp_ns"].any())
        stamped, clock = {key for key in seen if seen[key]}, self._clock
        self.clocks.stuck = seen.keys() - stamped
        unstepped = (
            (key, take(rows, slice(rows["arrival_ns"].searchsorted(self._first_step_ns))))
            for key, rows in self._streams()
            if key in stamped
        )
        if clock and stamped and self._on_arrival_clock(unstepped):
            self._uses_clock = False  # The bag was logged on the stamps' clock, which is finer than /clock.
        elif clock:
            self._start_ns = int(clock["stamp_ns"][0])
            self.clocks.start_simulated(self._start_ns)

    def _on_arrival_clock(self, streams: Iterable[tuple[Any, Table]]) -> bool:
        """Estimates are keyed by their track, and edges by their child."""
        estimates: list[np.ndarray] = []
        truths: list[np.ndarray] = []
        for key, rows in streams:
            if length(rows):
                every = slice(None, None, max(16, length(rows) // 256) if self._disk else 16)
                delay_ns = rows["arrival_ns"][every] - rows["stamp_ns"][every] + self._offsets_ns.get(key, 0)
                self._release()
                (truths if isinstance(key, str) else estimates).append(delay_ns)
        # Some wrong stamps, or one estimator on another clock, must not hide how late the other poses are.
        believable = [delay_ns[same_clock(delay_ns)] for delay_ns in estimates]
        if any(len(some) > BELIEVABLE_SHARE * len(all_) for some, all_ in zip(believable, estimates)):
            estimates = believable
        return shares_clock(_middle(estimates), _middle(truths))

    def _piles(self) -> Iterator[_Pile]:
        self._prepare_clocks()
        pile = _Pile(self._start_ns, True, self._disk)
        for batch in self._batches.drain():
            for piece in self.clocks.split(batch if self._uses_clock else replace(batch, clock={})):
                if isinstance(piece, Batch):
                    pile.add(piece)
                elif piece.kind == "rewind":
                    pile.rewind(*piece.value)
                elif piece.kind in ("jump", "reset"):
                    yield pile
                    pile = _Pile(piece.arrival_ns, piece.kind == "reset", self._disk)
        yield pile

    def _load(self, pile: _Pile) -> LoadedSegment:
        pile.spill()
        estimates = {key: pile.joined(parts) for key, parts in pile.estimates.items()}
        logged = [
            (child, part)
            for (_, child, kind, _), parts in pile.edges.items()
            for part in (parts if kind != "static" and child in self.used else ())
        ]
        spoken = [(key, _spoken_times(rows, pile)) for key, rows in estimates.items() if not rows["absent"].all()]
        has_latency = pile.start_ns is not None and not self.by_frame and self._on_arrival_clock([*spoken, *logged])
        span_ns = (pile.start_ns or 0, pile.end_ns)
        first_estimate_ns = min((int(rows["arrival_ns"][0]) for _, rows in spoken), default=NEVER)
        to_time: Callable[[Any], Any] = _unchanged
        if not has_latency:
            streams: list[tuple[Any, Table]] = [*logged, *spoken]
            to_time = self._time_by_stamps(streams, streams[0][0]) if streams else _unchanged
            span_ns = self._stamp_span(logged or spoken or [(edge.child, edge.rows) for edge in self._files.edges])
            for _, rows in spoken:
                span_ns = _extended(span_ns, np.sort(rows["stamp_ns"]))
                self._release()
            clocks = [] if self.by_frame else [self._time_by_stamps(logged, child) for child in dict(logged)]
            estimates = {
                key: pile.joined([_by_the_truths_clock(rows, clocks, self._release) or _in_stamp_order(rows, to_time)])
                for key, rows in estimates.items()
            }
            del streams, clocks
        del logged, spoken  # So that each part is freed as its edge takes it in.

        calibrations = dict(self._cameras)
        self._cameras.update(((it.camera, it.kind), it.value) for it in pile.events if isinstance(it.value, Camera))
        events = [event._replace(arrival_ns=int(to_time(event.arrival_ns))) for event in pile.events]
        events.sort(key=lambda event: event.arrival_ns)
        depth = sorted((replace(frame, arrival_ns=ALWAYS) for frame in pile.depth), key=lambda frame: frame.stamp_ns)
        truth = self._truth(pile, to_time, first_estimate_ns)
        return LoadedSegment(
            truth, estimates, *span_ns, has_latency, calibrations, depth, events, pile.begins_run, self.by_frame
        )

    def _truth(self, pile: _Pile, to_time: Callable[[Any], Any], first_estimate_ns: int) -> Truth:
        """The last value of a static edge that was sent before the first estimate holds from the start."""
        truth = Truth(self._config, self._may_freeze, self._disk)
        for edge in self._files.edges:
            truth.preload(edge, [edge.rows])
        for child, (parent, pose) in self._statics.items():
            truth.fix(parent, child, pose)
        by_child: dict[tuple[str, Any, bool], dict[str, list[Table]]] = defaultdict(dict)
        for (parent, child, kind, holds), parts in pile.edges.items():
            if parts:
                by_child[child, kind, holds][parent] = parts
        for (child, kind, holds), by_parent in by_child.items():
            if kind == "static":
                for log_ns, parent, pose in _static_values(by_parent):
                    from_ns = int(to_time(log_ns)) if log_ns > first_estimate_ns else None
                    truth.set_static(parent, child, pose, from_ns, log_ns)
                    if poses.is_valid(pose):
                        self._statics[child] = parent, pose
            else:
                truth.preload_parents(EdgeSamples("", child, kind, {}, holds), by_parent)
        return truth

    def _release(self) -> None:
        if self._disk:
            self._disk.release()

    def _stamp_span(self, streams: list[tuple[Any, Table]]) -> tuple[int, int]:
        ends = []
        for key, rows in streams:
            ends += [
                int(end) - self._offsets_ns.get(key, 0) for end in (rows["stamp_ns"].min(), rows["stamp_ns"].max())
            ]
            self._release()
        return min(ends, default=0), max(ends, default=0)

    def _time_by_stamps(self, streams: list[tuple[Any, Table]], key: Any) -> Callable[[Any], Any]:
        """A function from log times to the newest stamp that one of the streams had by then."""
        log_ns, stamp_ns = (
            np.concatenate([rows[name] for other, rows in streams if other == key])
            for name in ("arrival_ns", "stamp_ns")
        )
        if (log_ns[1:] < log_ns[:-1]).any():  # An edge that changes its parent has a stream for each.
            order = np.argsort(log_ns, kind="stable")
            log_ns, stamp_ns = log_ns[order], stamp_ns[order]
        stamp_ns = np.maximum.accumulate(stamp_ns) - self._offsets_ns.get(key, 0)
        if self._disk:
            log_ns, stamp_ns = self._disk.join([log_ns]), self._disk.join([stamp_ns])
            self._release()
        return lambda at_ns: stamp_ns[np.maximum(log_ns.searchsorted(at_ns, "right") - 1, 0)]


def _static_values(by_parent: dict[str, list[Table]]) -> list[tuple[int, str, np.ndarray]]:
    """The log time, parent and pose of each message about a static edge that differs from the one before."""
    rows = concatenate(
        [part | {"parent": text(parent, length(part))} for parent, parts in by_parent.items() for part in parts]
    )
    rows = take(rows, np.argsort(rows["arrival_ns"], kind="stable"))
    sent, parents = true_poses(rows["pose"]), rows["parent"]
    new = np.append(True, (sent[1:] != sent[:-1]).any(axis=1) | (parents[1:] != parents[:-1]))
    return list(zip(rows["arrival_ns"][new].tolist(), parents[new], sent[new]))


def _middle(parts: list[np.ndarray]) -> int | None:
    values = np.sort(np.concatenate(parts)) if parts else ()
    return int(values[len(values) // 2]) if len(values) else None


def _spoken_times(rows: Table, pile: _Pile) -> Table:
    """The stamps and arrivals of the messages that held a pose."""
    times = {name: rows[name] for name in ("stamp_ns", "arrival_ns")}
    return pile.joined([take(times, ~rows["absent"])]) if rows["absent"].any() else times


def _unchanged(time_ns: Any) -> Any:
    return time_ns


def _by_the_truths_clock(rows: Table, clocks: list[Callable[[Any], Any]], release: Callable[[], None]) -> Table | None:
    """The estimates, each arriving when all the truth had reached the stamp that it had at the estimate's log time.

    A bag that was logged on another clock than its stamps still shows how late they were. This gives None where it
    does not, as for estimates that were added to a bag afterwards.
    """
    if not clocks:
        return None
    arrival_ns, stamp_ns = np.full(length(rows), NEVER), rows["stamp_ns"]
    for clock in clocks:
        np.minimum(arrival_ns, clock(rows["arrival_ns"]), out=arrival_ns)
        release()
    believable = same_clock(arrival_ns - stamp_ns) & ~rows["absent"]
    if not believable.any() or not 0 < np.median((arrival_ns - stamp_ns)[believable]) < LONGEST_SEEN_LATENCY_NS:
        return None
    return rows | {
        "arrival_ns": np.maximum.accumulate(np.where(believable, np.maximum(arrival_ns, stamp_ns), arrival_ns))
    }


def _in_stamp_order(rows: Table, to_time: Callable[[Any], Any] = _unchanged) -> Table:
    unstamped = rows["absent"] & ((rows["stamp_ns"] == 0) | rows.get("untimed", np.False_))
    time_ns = np.where(unstamped, to_time(rows["arrival_ns"]), rows["stamp_ns"])
    rows = {**rows, "arrival_ns": time_ns}
    return take(rows, np.argsort(time_ns, kind="stable")) if (time_ns[1:] < time_ns[:-1]).any() else rows


def _place(estimates: Estimates, segments: list[LoadedSegment]) -> None:
    """A file of estimates goes to the segment that holds most of its stamps, and among files it extends the run."""
    rows = _in_stamp_order({**estimates.rows, "untimed": np.ones(length(estimates.rows), bool)})
    stamp_ns = rows["stamp_ns"]
    segment = max(segments, key=lambda segment: np.diff(stamp_ns.searchsorted([segment.start_ns, segment.end_ns]))[0])
    segment.estimates[estimates.estimator, estimates.object] = rows
    if not segment.has_latency:
        span_ns = segment.start_ns, segment.end_ns
        segment.start_ns, segment.end_ns = _extended(span_ns if any(span_ns) else None, stamp_ns)


def _extended(span_ns: tuple[int, int] | None, stamp_ns: np.ndarray) -> tuple[int, int]:
    """A run's span, extended over sorted stamps. Those that a leap of over a minute parts from it are strays."""
    leaps = np.flatnonzero(np.diff(stamp_ns) > JUMP_AHEAD_NS)
    firsts_ns, lasts_ns = stamp_ns[np.append(0, leaps + 1)], stamp_ns[np.append(leaps, -1)]
    if span_ns is None:
        return int(firsts_ns[0]), int(lasts_ns[-1])
    near = (lasts_ns >= span_ns[0] - JUMP_AHEAD_NS) & (firsts_ns <= span_ns[1] + JUMP_AHEAD_NS)
    return int(firsts_ns[near].min(initial=span_ns[0])), int(lasts_ns[near].max(initial=span_ns[1]))
