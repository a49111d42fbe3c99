"""One estimator and one object, over one segment: what waits to be scored, what is remembered, and its timelines."""

import numpy as np

from pose_eval_ros.evaluation.records import Output
from pose_eval_ros.evaluation.target import Target
from pose_eval_ros.evaluation.tracking.context import Context
from pose_eval_ros.evaluation.tracking.holding import MaxAge
from pose_eval_ros.evaluation.tracking.matching import GATHER_NS, INVALID, NO_TRUTH, Matcher
from pose_eval_ros.evaluation.tracking.route import SAME_FRAME, Route
from pose_eval_ros.evaluation.tracking.suspicion import Suspicion
from pose_eval_ros.evaluation.tracking.timeline import Timeline
from pose_eval_ros.evaluation.tracking.waiting import Waiting
from pose_eval_ros.geometry.frame_graph import UNNAMED, Chain
from pose_eval_ros.tables import Table, length, text

MAX_PROBLEMS = 100
ROUTES_KEPT = 8


class Track:
    def __init__(self, context: Context, estimator: str, target: Target, numbers: dict[str, int]) -> None:
        self.estimator, self.target, self.limits = estimator, target, target.tolerance.limits()
        self.first_frame: str | None = None  # The timeline looks the truth up from here.
        self.alignment: np.ndarray | None = None  # Takes the estimates into the truth's frame.
        self.waiting, self.matcher, self.suspicion = Waiting(), Matcher(target), Suspicion(target)
        self.max_age = MaxAge(target.tolerance.max_age_s)
        self.timelines: dict[str, Timeline] = {}  # By instance, once the segment's clock is known.
        self.instance_names = np.array([*target.instances, "", "", ""], object)  # By match.
        if len(target.instances) < 2:
            self.instance_names[[NO_TRUTH, INVALID]] = target.instances[0] if target.instances else target.name
        self._context, self._numbers = context, numbers
        self._routes: dict[tuple[int, str], Route] = {}
        self._held_ns = 0

    def start_timelines(self) -> None:
        names = self.target.instances or (self.target.name,)
        self.timelines = {name: Timeline(self._context, self.max_age.latest_ns) for name in names}
        self._held_ns = self._context.timebase.start_ns

    def route(self, frame: str) -> Route:
        key = (self._context.version, frame)
        if key not in self._routes:
            recent = list(self._routes.items())[-ROUTES_KEPT:]
            self._routes = {old: route for old, route in recent if old[0] == key[0]}
            self._routes[key] = Route.find(self._context, self.target, self.estimator, frame)
        return self._routes[key]

    def may_be_due(self, now_ns: int) -> bool:
        return self.waiting.oldest_ns + GATHER_NS < now_ns

    def hold(self, stamp_ns: np.ndarray, held_ns: np.ndarray, states: np.ndarray, held_by: np.ndarray) -> np.ndarray:
        """Puts scored rows into the robot's hand, and gives when: never before an earlier one."""
        held_ns = np.maximum.accumulate(np.maximum(held_ns, self._held_ns))
        self._held_ns = int(held_ns[-1])
        holds = np.array([held_ns, held_ns + self.max_age.of(stamp_ns, held_ns), states])
        for timeline, held in zip(self.timelines.values(), held_by.T):
            timeline.hold(holds.compress(held, axis=1))
        return held_ns

    def note_unconnected(self, route: Route) -> None:
        unconnected = self._context.unconnected
        for instance, truth in zip(self.target.instances, route.truths):
            if truth is None and len(unconnected) < MAX_PROBLEMS:
                unconnected[route.frame, instance] = self.estimator

    def key_columns(self, count: int) -> Table:
        numbers = {name: np.full(count, number) for name, number in self._numbers.items()}
        return {**numbers, "estimator": text(self.estimator, count), "object": text(self.target.name, count)}

    def write_timelines(self, now_ns: int, output: Output, end_ns: int | None = None) -> None:
        """Writes as far as is settled, or with `end_ns` up to there and for the last time."""
        context = self._context
        settled_ns = context.timebase.earliest_held(min(now_ns - context.wait_ns, self.waiting.oldest_ns))
        for (name, timeline), truth, in_camera in zip(self.timelines.items(), *self._timeline_truths()):
            output.timeline += self._named(
                name, timeline.advance(settled_ns if end_ns is None else end_ns, truth, in_camera)
            )
        if end_ns is not None:
            output.timeline += self.open_spans()

    def open_spans(self) -> list[Table]:
        return [spans for name, line in self.timelines.items() for spans in self._named(name, line.open_span())]

    def _named(self, instance: str, spans: Table) -> list[Table]:
        count = length(spans)
        return [{**self.key_columns(count), "instance": text(instance, count), **spans}] if count else []

    def _timeline_truths(self) -> tuple[list[Chain | None], list[bool]]:
        if not self.target.instances:
            return [SAME_FRAME], [False]
        context, camera = self._context, self._context.camera
        if camera and not camera.frame and self.first_frame is None:
            camera = None  # It is in the estimates' frame, and no estimate has named that yet.
        route = self.route(self.first_frame or UNNAMED)
        truths = [context.graph.chain(camera.frame, name) if camera else None for name in self.target.instances]
        if camera and route.to_camera is SAME_FRAME:
            truths = list(route.truths)
        in_camera = [bool(camera and truth and truth.links) for truth in truths]
        return [seen if usable else own for seen, usable, own in zip(truths, in_camera, route.truths)], in_camera
