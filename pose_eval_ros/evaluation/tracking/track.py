"""One estimator and one object, over one segment. Estimates wait here, in order, until their truth is settled."""

from itertools import pairwise

import numpy as np

from pose_eval_ros.evaluation.records import Output, Verdict
from pose_eval_ros.evaluation.target import Target
from pose_eval_ros.evaluation.tracking.context import Context
from pose_eval_ros.evaluation.tracking.holding import MaxAge, row_states, rows_held
from pose_eval_ros.evaluation.tracking.matching import GATHER_NS, Groups
from pose_eval_ros.evaluation.tracking.route import SAME_FRAME, Route
from pose_eval_ros.evaluation.tracking.scoring import Scorer
from pose_eval_ros.evaluation.tracking.timeline import Timeline
from pose_eval_ros.evaluation.tracking.verdicts import judge_newest, verdict_limits
from pose_eval_ros.geometry.edge import NEVER
from pose_eval_ros.geometry.frame_graph import UNNAMED, Chain
from pose_eval_ros.tables import Table, concatenate, length, take, text

MAX_PROBLEMS = 100


class Track:
    def __init__(self, context: Context, estimator: str, target: Target, numbers: dict[str, int]) -> None:
        self.estimator, self.target = estimator, target
        self.first_frame: str | None = None  # The timeline looks the truth up from here.
        self.scorer = Scorer(context, target)
        self.max_age = MaxAge(target.tolerance.max_age_s)
        self.timelines: dict[str, Timeline] = {}  # By instance, once the segment's clock is known.
        self._context, self._numbers = context, numbers
        self._limits = verdict_limits(target)
        self._waiting: list[Table] = []
        self._routes: dict[tuple[int, str], Route] = {}
        self._held_ns = 0

    def start_timelines(self) -> None:
        names = self.target.instances or (self.target.name,)
        self.timelines = {name: Timeline(self._context, self.max_age.latest_ns) for name in names}
        self._held_ns = self._context.timebase.start_ns

    def append(self, rows: Table) -> None:
        self._waiting.append(rows)

    def route(self, frame: str) -> Route:
        key = (self._context.version, frame)
        if key not in self._routes:
            self._routes = {old: route for old, route in list(self._routes.items())[-8:] if old[0] == key[0]}
            self._routes[key] = Route.find(self._context, self.target, self.estimator, frame)
        return self._routes[key]

    def decide(self, now_ns: int, output: Output) -> None:
        """Scores every waiting estimate that no later input can change."""
        if not self._waiting or self._waiting[0]["arrival_ns"][0] + GATHER_NS >= now_ns:
            return
        rows = concatenate(self._waiting)
        frames = rows["frame"]
        bounds = [0, *((frames[1:] != frames[:-1]).nonzero()[0] + 1).tolist(), len(frames)]
        done = 0
        for start, end in pairwise(bounds):
            part, route = take(rows, slice(start, end)), self.route(frames[start])
            if count := self._settled_rows(part, route, now_ns):
                self._score(part if count == end - start else take(part, slice(count)), route, output)
            if (done := start + count) < end:
                break
        self._waiting = [take(rows, slice(done, None))] if done < len(frames) else []

    def write_timelines(self, now_ns: int, output: Output, end_ns: int | None = None) -> None:
        """Writes as far as is settled, or with `end_ns` up to there and for the last time."""
        context = self._context
        oldest_ns = int(self._waiting[0]["arrival_ns"][0]) if self._waiting else NEVER
        settled_ns = context.timebase.earliest_held(min(now_ns - context.wait_ns, oldest_ns))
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
        return [{**self._keys(count), "instance": text(instance, count), **spans}] if count else []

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

    def _settled_rows(self, rows: Table, route: Route, now_ns: int) -> int:
        """How many of the first rows can be decided. A group is decided whole."""
        context, groups = self._context, Groups.of(rows)
        stamp_ns, first_ns = rows["stamp_ns"][groups.starts], rows["arrival_ns"][groups.starts]
        last_stamp_ns, last_arrival_ns = route.settled_until(now_ns)
        settled = (stamp_ns <= last_stamp_ns) & (first_ns <= last_arrival_ns)
        overdue = first_ns < now_ns - context.wait_ns
        if self.scorer.uses_depth:
            for group in (settled & ~overdue).nonzero()[0]:
                settled[group] = context.depth.settled(int(stamp_ns[group]), int(first_ns[group]), now_ns)
        ready = (settled | overdue) & (rows["arrival_ns"][groups.ends - 1] < now_ns - GATHER_NS)
        return int(groups.ends[-1] if ready.all() else groups.starts[ready.argmin()])

    def _score(self, rows: Table, route: Route, output: Output) -> None:
        scored = self.scorer.score(rows, route)
        held_ns = self._context.timebase.held(rows["stamp_ns"], rows["arrival_ns"])
        held_ns = np.maximum.accumulate(np.maximum(held_ns, self._held_ns))
        self._held_ns = int(held_ns[-1])
        max_age_ns, states = self.max_age.of(rows["stamp_ns"], held_ns), row_states(scored, self.target)
        for timeline, held in zip(self.timelines.values(), rows_held(scored, self.target)):
            timeline.hold(held_ns[held], (held_ns + max_age_ns)[held], states[held])

        absent = rows["absent"]
        records = {**self._keys(len(absent)), "held_ns": held_ns, **scored.records}
        if not absent.all():
            output.records.append(take(records, ~absent) if absent.any() else records)
            self._note_unconnected(route)
        state, reason = judge_newest(scored, bool(absent[scored.groups.starts[-1] :].all()), self.target, self._limits)
        stamp_ns, stale_ns = int(rows["stamp_ns"][-1]), int(rows["arrival_ns"][-1]) + int(max_age_ns[-1])
        output.verdicts.append(Verdict(self.estimator, self.target.name, state, reason, stamp_ns, stale_ns))

    def _note_unconnected(self, route: Route) -> None:
        unconnected = self._context.unconnected
        for instance, truth in zip(self.target.instances, route.truths):
            if truth is None and len(unconnected) < MAX_PROBLEMS:
                unconnected[route.frame, instance] = self.estimator

    def _keys(self, count: int) -> Table:
        numbers = {name: np.full(count, number) for name, number in self._numbers.items()}
        return {**numbers, "estimator": text(self.estimator, count), "object": text(self.target.name, count)}
