"""One estimator and one object, over one segment: what waits to be scored, the poses in hand, and their timelines."""

from typing import NamedTuple

import numpy as np

from pose_eval_ros.evaluation.records import Output
from pose_eval_ros.evaluation.target import Target
from pose_eval_ros.evaluation.tracking.context import Context
from pose_eval_ros.evaluation.tracking.frame_by_frame import frame_bounds
from pose_eval_ros.evaluation.tracking.holding import SHORTEST_MAX_AGE_NS, Hand, HeldIn, MaxAge, OutputPeriods
from pose_eval_ros.evaluation.tracking.judge import Judge, limits_now
from pose_eval_ros.evaluation.tracking.matching import GATHER_NS, Matcher
from pose_eval_ros.evaluation.tracking.missed import describe_misses
from pose_eval_ros.evaluation.tracking.neighbours import Neighbours
from pose_eval_ros.evaluation.tracking.repeats import RepeatFilter
from pose_eval_ros.evaluation.tracking.route import SAME_FRAME, Route
from pose_eval_ros.evaluation.tracking.suspicion import Suspicion
from pose_eval_ros.evaluation.tracking.timeline import (
    CHECK_STEP_NS,
    MISS_STEP_NS,
    FrameTimeline,
    Timeline,
    TruthChains,
)
from pose_eval_ros.evaluation.tracking.waiting import Waiting
from pose_eval_ros.geometry.frame_graph import UNNAMED
from pose_eval_ros.tables import Table, length, take, text

MAX_PROBLEMS = 100
ROUTES_KEPT = 8


class NewestPose(NamedTuple):
    """Where the newest pose in a hand came from, for the live verdict."""

    sent: Table
    records: Table
    row: int  # In both tables.
    expires_ns: int  # On the arrival clock.


class Track:
    def __init__(self, context: Context, estimator: str, target: Target, numbers: dict[str, int]) -> None:
        self.estimator, self.target, self.limits = estimator, target, target.tolerance.limits()
        self.camera = context.camera_of(estimator)
        self.first_frame: str | None = None  # The frame of its first pose.
        self.has_been_connected = False  # Whether one of its poses came in a frame that is connected to the truth.
        self.alignment: np.ndarray | None = None  # Takes the estimates into the truth's frame.
        self.waiting, self.matcher, self.suspicion = Waiting(), Matcher(target), Suspicion(target)
        self.repeats, self.periods = RepeatFilter(len(target.instances)), OutputPeriods(len(target.instances))
        self.max_age = MaxAge(target.tolerance.max_age_s)
        self.names = target.instances or (target.name,)  # An object with no truth has one timeline, under its name.
        # Once the segment's clock is known, each name has a hand and a timeline.
        self.judge = Judge(target, {})
        self.hands: list[Hand] = []
        self.timelines: list[Timeline] = []
        self.newest: list[NewestPose | None] = [None] * len(self.names)
        self._context, self._numbers = context, numbers
        self._routes: dict[tuple[int, str, str | None], Route] = {}
        self._held_ns = 0

    def start_timelines(self) -> None:
        context, target = self._context, self.target
        self._held_ns = context.timebase.start_ns
        start_ns = max(self._held_ns, context.window.first_ns)
        if target.instances:
            self.judge = Judge(target, limits_now(target.tolerance, context.timebase.has_latency))
        self.hands = [Hand(self._held_ns, self.max_age.latest_ns) for _ in self.names]
        self.timelines = [
            FrameTimeline(context, self.judge, self.camera, start_ns, frame_bounds(context.graph, name))
            if context.by_frame and target.instances
            else Timeline(context, self.judge, self.camera, start_ns)
            for name in self.names
        ]

    def route(self, frame: str, fixed: str | None = None) -> Route:
        """How poses in this frame are scored now. `fixed` replaces the fixed frame that they would get now."""
        key = (self._context.version, frame, fixed)
        if key not in self._routes:
            recent = list(self._routes.items())[-ROUTES_KEPT:]
            self._routes = {old: route for old, route in recent if old[0] == key[0]}
            self._routes[key] = Route.find(self._context, self.target, self.estimator, frame, fixed)
        return self._routes[key]

    def may_be_due(self, now_ns: int) -> bool:
        return self.waiting.oldest_ns + GATHER_NS < now_ns

    def hold(self, route: Route, sent: Table, records: Table, held: Table, taken: np.ndarray) -> np.ndarray:
        """Puts scored poses into the hands that take them, and returns when each took effect: never before another."""
        held_ns = np.maximum.accumulate(np.maximum(held["held_ns"], self._held_ns))
        self._held_ns = int(held_ns[-1])
        self.periods.add(take(sent, ~sent["repeat"]) if "repeat" in sent else sent)
        ages_ns, unproven = self.max_age.of(sent["stamp_ns"], held_ns)
        held = held | {"held_ns": held_ns, "expires_ns": held_ns + ages_ns}
        held_in = HeldIn(sent["frame"][0], route.fixed) if route.is_connected else None
        self.has_been_connected = self.has_been_connected or bool(held_in and not sent["absent"].all())
        for index, (hand, own) in enumerate(zip(self.hands, taken.T)):
            if len(rows := own.nonzero()[0]):
                hand.add(held if len(rows) == len(own) else take(held, rows), held_in)
                last = int(rows[-1])
                age_ns = SHORTEST_MAX_AGE_NS if last < unproven else int(ages_ns[last])
                self.newest[index] = NewestPose(sent, records, last, int(sent["arrival_ns"][last]) + age_ns)
        return held_ns

    def note_unconnected(self, route: Route) -> None:
        unconnected = self._context.unconnected
        for instance, truth in zip(self.target.instances, route.truths):
            if truth is None and len(unconnected) < MAX_PROBLEMS:
                unconnected[route.frame, instance] = self.estimator

    def key_columns(self, count: int) -> Table:
        numbers = {name: np.full(count, number) for name, number in self._numbers.items()}
        return {**numbers, "estimator": text(self.estimator, count), "object": text(self.target.name, count)}

    def write_timelines(self, now_ns: int, output: Output, neighbours: Neighbours, end_ns: int | None = None) -> None:
        """Writes as far as is settled, or with `end_ns` up to there and for the last time."""
        context, closes = self._context, end_ns is not None
        if end_ns is None:
            settled_ns = context.timebase.earliest_held(min(now_ns - context.wait_ns, self.waiting.oldest_ns))
            end_ns = (settled_ns - 1) // CHECK_STEP_NS * CHECK_STEP_NS
        end_ns = min(end_ns, context.window.last_ns, context.end_ns)
        acts_ns = context.acts_ns(end_ns if closes or end_ns in (context.window.last_ns, context.end_ns) else None)
        for index, (name, hand, timeline) in enumerate(zip(self.names, self.hands, self.timelines)):
            while timeline.written_ns < end_ns:
                held_in, held, stop_ns = hand.during(timeline.written_ns, end_ns)
                route, chains = self.truth_chains(index, held_in)
                spans, missed_ns = timeline.advance(timeline.stretch_end(stop_ns, chains), held, chains, acts_ns)
                output.timeline += self._named(name, spans)
                if len(missed_ns) and self.target.instances:
                    output.missed += self._named(name, self._misses(index, route, chains, missed_ns, neighbours))
        if closes:
            output.timeline += self.open_spans()

    def open_spans(self) -> list[Table]:
        return [
            spans for name, line in zip(self.names, self.timelines) for spans in self._named(name, line.open_span())
        ]

    def truth_chains(self, index: int, held_in: HeldIn | None) -> tuple[Route, TruthChains]:
        """The ways to an instance from a held pose's frames. Before the first pose, any connected frame serves."""
        route = self.route(*held_in) if held_in else self.route(self.first_frame or UNNAMED)
        has_frame = bool(held_in) or (self.first_frame is not None and route.is_connected)
        if not self.target.instances:
            return route, TruthChains(SAME_FRAME, None, None)
        route, context, name = route if has_frame else self.route(UNNAMED), self._context, self.names[index]
        if context.graph.root(name) in context.announced:
            return route, TruthChains(None, None, None)
        camera, in_camera = self.camera, None
        if camera.frame and not (has_frame and route.to_camera is SAME_FRAME):
            in_camera = context.graph.chain(camera.frame, name)
        elif has_frame and camera.has_view:  # A camera with no frame is in that of the estimates.
            in_camera = route.truths[index]
        in_frame = route.truths[index] if has_frame or context.by_frame else None
        return route, TruthChains(
            route.fixed_truths[index], in_frame, in_camera if in_camera and in_camera.links else None
        )

    def _misses(
        self, index: int, route: Route, chains: TruthChains, time_ns: np.ndarray, neighbours: Neighbours
    ) -> Table:
        context, earlier_ns = self._context, time_ns - MISS_STEP_NS
        if isinstance(timeline := self.timelines[index], FrameTimeline):
            earlier_ns = timeline.frames_before(time_ns)
        columns, truth = describe_misses(context, self.target, self.camera, route, chains, time_ns, earlier_ns)
        slots = np.full(len(time_ns), neighbours.first_slot(self.estimator, self.target.name) + index)
        rows = {"stamp_ns": time_ns, "asked_ns": context.timebase.arrival_at(time_ns), "truth": truth, "slot": slots}
        return {"time_ns": time_ns, **columns, **neighbours.clutter(route.frame, rows)}

    def _named(self, instance: str, rows: Table) -> list[Table]:
        count = length(rows)
        return [{**self.key_columns(count), "instance": text(instance, count), **rows}] if count else []
