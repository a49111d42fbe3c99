"""A stretch of input on one unbroken clock.

Whatever changes the rules (a new edge, a new camera, the choice of timebase) is applied at its arrival time,
after all that could be decided before it. Between such changes every decision depends on arrival times in the
data alone. So the cut of the input into batches never shows in a result.
"""

import hashlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pose_eval_ros.evaluation.config import Config
from pose_eval_ros.evaluation.records import Output
from pose_eval_ros.evaluation.samples import Batch, Event
from pose_eval_ros.evaluation.sources import parse_source
from pose_eval_ros.evaluation.target import Target
from pose_eval_ros.evaluation.tracking.camera_state import CameraState
from pose_eval_ros.evaluation.tracking.context import Context
from pose_eval_ros.evaluation.tracking.deciding import Decider
from pose_eval_ros.evaluation.tracking.neighbours import Neighbours
from pose_eval_ros.evaluation.tracking.timebase import StampTimebase, Timebase
from pose_eval_ros.evaluation.tracking.timebase_choice import Stamps, TimebaseChoice
from pose_eval_ros.evaluation.tracking.track import Track
from pose_eval_ros.evaluation.tracking.truth import Truth
from pose_eval_ros.evaluation.tracking.window import WHOLE, Window
from pose_eval_ros.geometry.camera import Camera
from pose_eval_ros.geometry.edge import ALWAYS, HISTORY_NS, NEVER, Edge
from pose_eval_ros.geometry.units import nanoseconds
from pose_eval_ros.tables import Table, length, take

# Writing the timelines more often would cost more and change nothing.
TIMELINE_PERIOD_NS, CROWDED_TIMELINE_PERIOD_NS = 200_000_000, 800_000_000
CROWD_TRACKS = 10
LEAD_IN_NS = 60_000_000_000  # Poses this long before a window are scored too, since one may still be in hand.
FORGET_PERIOD_NS = 5_000_000_000
STATE_EVENTS = ("camera", "depth_camera", "shed_depth")


class Place(NamedTuple):
    """Where a segment stands in a recording, and which part of the recording is wanted."""

    run: int = 0
    segment: int = 0
    elapsed_ns: int = 0  # The length of the segments before it.
    earlier_end_ns: int = ALWAYS
    window: Window = WHOLE


class Segment:
    def __init__(self, config: Config, targets: dict[str, Target], truth: Truth, start_ns: int, place: Place) -> None:
        self.truth, self.place = truth, place
        numbers = self.numbers = {"run": place.run, "segment": place.segment}
        wait_ns = nanoseconds(config.wait_s)
        cameras = {name: CameraState(name, settings, wait_ns) for name, settings in config.all_cameras().items()}
        self.context = Context(config, targets, truth.graph, wait_ns, cameras, Timebase(0))
        self.context.earlier_end_ns = place.earlier_end_ns
        if config.active:
            self.context.active = [(ALWAYS, False)]
        self.tracks = {key: Track(self.context, key[0], targets[key[1]], numbers) for key in config.tracks()}
        self._decider = Decider(self.context, self.tracks.values())
        self._neighbours_of_misses = Neighbours(self.context)
        self.has_timebase = False
        self.estimates = 0
        self.extent_ns = start_ns, start_ns  # Of its timelines, once it is closed.
        self._start_ns = self._written_ns = self._forgot_ns = start_ns
        sources = [parse_source(frame.source) for frame in config.frames if frame.source]
        from_tf = any(name not in truth.graph.edges for target in targets.values() for name in target.instances)
        self.choice = TimebaseChoice(start_ns, wait_ns, from_tf or any(source.kind != "file" for source in sources))
        self._early_events: list[Event] = []  # They wait for the timebase.
        self._used: tuple[int, dict[str, Edge]] = (-1, {})

    def inherit(self, last: "Segment") -> None:
        """Takes over what is announced once and holds until it changes."""
        for name, earlier in last.context.cameras.items():
            camera = self.context.cameras[name]
            camera.calibrations, camera.depth.shed = dict(earlier.calibrations), earlier.depth.shed
        if self.context.config.active and last.context.active[-1][1]:
            self._early_events.append(Event(self._start_ns, "active", True))

    def set_timebase(self, timebase: Timebase) -> None:
        self.context.timebase, self.has_timebase = timebase, True
        self.context.window = self.place.window.in_segment(timebase.start_ns, self.place.elapsed_ns)
        self.context.version += 1
        for track in self.tracks.values():
            track.start_timelines()

    def push(self, batch: Batch, output: Output) -> None:
        while (change_ns := min(self._changes(batch), default=None)) is not None:
            before, batch = batch.cut(change_ns)
            self._take(before, output)
            self.advance(change_ns, output, write=True)
            now, batch = batch.cut(change_ns + 1)
            self._apply(now, change_ns)
            self._take(now, output)
        self._take(batch, output)
        self.advance(batch.until_ns, output)

    def advance(self, now_ns: int, output: Output, write: bool = False) -> None:
        if not self.has_timebase:
            self._forget(now_ns)
            return
        period_ns = CROWDED_TIMELINE_PERIOD_NS if len(self.tracks) > CROWD_TRACKS else TIMELINE_PERIOD_NS
        write |= now_ns - self._written_ns >= period_ns
        self._decider.decide(now_ns, output)
        if write:
            for track in self.tracks.values():
                track.write_timelines(now_ns, output, self._neighbours_of_misses)
            self._written_ns = now_ns
            self._forget(now_ns)

    def is_stub(self, end_ns: int) -> bool:
        """Whether it would end with nothing to show, as when truth jumps just before /clock does."""
        return not self.estimates and (not self.has_timebase or end_ns - self._start_ns < self.context.wait_ns)

    def close(self, end_ns: int, output: Output) -> None:
        """Decides what still waits with the truth that there is, and ends the timelines."""
        if not self.has_timebase:
            self.set_timebase(self.choice.without_more())
            self._take(Batch(end_ns), output)
        self._decider.decide(NEVER, output)
        last_ns = self.context.timebase.now(end_ns)
        for track in self.tracks.values():
            track.write_timelines(end_ns, output, self._neighbours_of_misses, last_ns)
        self.extent_ns = self.context.timebase.start_ns, last_ns

    def used_edges(self) -> dict[str, Edge]:
        """The edges, by child, above the true frames and the frames that estimates come in."""
        if self._used[0] != self.context.version:
            frames = [name for target in self.context.targets.values() for name in target.instances]
            frames += [track.first_frame for track in self.tracks.values() if track.first_frame]
            self._used = (self.context.version, {edge.child: edge for edge in self.truth.graph.edges_above(frames)})
        return self._used[1]

    def fingerprint(self) -> bytes:
        """Stands for the truth that this segment saw, whichever estimators ran."""
        instances = sorted(name for target in self.context.targets.values() for name in target.instances)
        edges = self.truth.graph.edges_above(instances)
        parts = [edge.fingerprint() for edge in edges]
        if all(edge.kind == "static" for edge in edges):  # Only the time tells two recordings of a fixture apart.
            parts.append(str(self.context.timebase.start_ns // 10**9).encode())
        return hashlib.sha256(b"".join(parts)).digest()

    def _changes(self, batch: Batch) -> Iterator[int]:
        """The arrival times of the first changes in a batch."""
        for samples in batch.edges:
            if (change_ns := self.truth.next_change(samples)) is not None:
                yield change_ns
        for estimates in batch.estimates:
            rows = estimates.rows
            if self.tracks[estimates.estimator, estimates.object].first_frame is None and not rows["absent"].all():
                yield int(rows["arrival_ns"][rows["absent"].argmin()])
        for event in batch.events:
            if event.kind in STATE_EVENTS and event.value != self._state(event):
                yield event.arrival_ns
        if not self.has_timebase:
            yield from self.choice.moments(self._stamps(batch), batch.until_ns)

    def _state(self, event: Event) -> Camera | bool | None:
        """The present value of what an event sets."""
        if event.kind == "shed_depth":
            return any(camera.depth.shed for camera in self.context.cameras.values())
        return self.context.cameras[event.camera].calibrations.get(event.kind)

    def _apply(self, now: Batch, now_ns: int) -> None:
        """Makes the changes among input that all arrived at one instant."""
        self.context.version += 1
        has_begun = self.has_timebase and any(track.first_frame is not None for track in self.tracks.values())
        static_from_ns = self.context.timebase.now(now_ns) if has_begun else None
        self.truth.change(now.edges, static_from_ns)
        for estimates in now.estimates:
            track, present = self.tracks[estimates.estimator, estimates.object], ~estimates.rows["absent"]
            if track.first_frame is None and present.any():
                track.first_frame = estimates.rows["frame"][present.argmax()]
        for event in now.events:
            if event.kind == "shed_depth":
                for camera in self.context.cameras.values():
                    camera.depth.shed = event.value
            elif event.kind in STATE_EVENTS:
                self.context.cameras[event.camera].calibrations[event.kind] = event.value
        if not self.has_timebase and (timebase := self.choice.consider(self._stamps(now), now_ns)):
            self.set_timebase(timebase)

    def _stamps(self, batch: Batch) -> Iterator[Stamps]:
        """The stamps that tell the estimates' time, stream by stream."""
        used = self.used_edges() if self.has_timebase or not self.choice.awaits_clock else {}
        streams = [(False, estimates.rows, 0) for estimates in batch.estimates]
        streams += [
            (True, e.rows, used[e.child].offset_ns) for e in batch.edges if e.kind != "static" and e.child in used
        ]
        for is_truth, rows, offset_ns in streams:
            telling = (rows["stamp_ns"] != 0) & ~(rows.get("untimed", np.False_) & rows.get("absent", np.False_))
            yield Stamps(is_truth, rows["stamp_ns"][telling] - offset_ns, rows["arrival_ns"][telling])

    def _take(self, batch: Batch, output: Output) -> None:
        timebase = self.context.timebase
        self.truth.append(batch.edges)
        self.context.add_depth(batch.depth)
        if isinstance(timebase, StampTimebase) and (streams := list(self._stamps(batch))):
            timebase.observe(*([own[1:] for own in streams if own.is_truth == side] for side in (True, False)))
        for estimates in batch.estimates:
            track = self.tracks[estimates.estimator, estimates.object]
            if length(rows := self._near_window(track.repeats.new_rows(estimates.rows))):
                track.waiting.append(rows)
            self.estimates += len(estimates.rows["stamp_ns"])
        self._early_events += [event for event in batch.events if event.kind not in STATE_EVENTS]
        if self.has_timebase and self._early_events:
            output.events.append(self._note(self._early_events))
            self._early_events = []

    def _near_window(self, rows: Table) -> Table:
        """Leaves out the estimates that can change nothing within the window."""
        context = self.context
        if context.window == WHOLE or not length(rows):
            return rows
        # An alignment is fitted to the window's own estimates.
        first_ns = context.window.first_ns - LEAD_IN_NS * (context.config.align == "none")
        return take(rows, context.window._replace(first_ns=first_ns).contains(context.timebase.time_of(rows)))

    def _note(self, events: list[Event]) -> Table:
        context, rows = self.context, []
        for event in sorted(events, key=lambda event: event.arrival_ns):
            time_ns = event.value if event.kind == "camera_frame" else context.timebase.now(event.arrival_ns)
            if event.kind == "active":
                if event.value == context.active[-1][1]:
                    continue
                context.active.append((time_ns, event.value))
            elif not context.window.first_ns <= time_ns <= context.window.last_ns:
                continue
            elif event.kind == "outcome":
                context.outcomes_ns.append(time_ns)
            rows += [(time_ns, event.kind, event.value is not False, name) for name in self._estimators_of(event)]
        time_ns, kinds, values, estimators = zip(*rows) if rows else ((), (), (), ())
        return {
            **{name: np.full(len(rows), number) for name, number in self.numbers.items()},
            "time_ns": np.array(time_ns, np.int64),
            "kind": np.array(kinds, object),
            "value": np.array(values, bool),
            "estimator": np.array(estimators, object),
        }

    def _estimators_of(self, event: Event) -> list[str]:
        """The estimators that an event concerns. An empty name stands for all."""
        if event.kind == "camera_frame" and len(self.context.cameras) > 1:
            return self.context.config.estimators_on(event.camera)
        return [event.value if event.kind == "transport_loss" else ""]

    def _forget(self, now_ns: int) -> None:
        context = self.context
        settled_ns = now_ns - 3 * context.wait_ns - 2 * 10**9  # Nothing that arrived earlier still waits.
        for camera in context.cameras.values():
            camera.depth.forget(now_ns - context.wait_ns - 10**9)
        if now_ns - self._forgot_ns < FORGET_PERIOD_NS:
            return
        self._forgot_ns = now_ns
        for edge in self.truth.graph.edges.values():
            edge.forget(settled_ns - HISTORY_NS)
        if isinstance(context.timebase, StampTimebase):
            context.timebase.forget(settled_ns - HISTORY_NS)
        timelines = (line for track in self.tracks.values() for line in track.timelines)
        written_ns = min((line.written_ns for line in timelines), default=ALWAYS)
        context.outcomes_ns = [time_ns for time_ns in context.outcomes_ns if time_ns >= written_ns]
        while len(context.active) > 1 and context.active[1][0] < written_ns:
            context.active[:2] = [(ALWAYS, context.active[1][1])]
