"""A track: one estimator and one object, over one segment."""

from typing import NamedTuple

import numpy as np

from pose_eval_ros.evaluation.records import Output, PoseOrigin
from pose_eval_ros.evaluation.target import Target
from pose_eval_ros.evaluation.tracking.alignment import Alignment
from pose_eval_ros.evaluation.tracking.attempts.charging import ChargedTime
from pose_eval_ros.evaluation.tracking.attempts.commitments import Commitments
from pose_eval_ros.evaluation.tracking.deferred import deferrable_metrics
from pose_eval_ros.evaluation.tracking.frame_by_frame import frame_bounds
from pose_eval_ros.evaluation.tracking.frames.chains import ChainFinder, HeldFrames, InstanceChains
from pose_eval_ros.evaluation.tracking.held_poses import HeldPoses, MaxAge, OutputPeriods
from pose_eval_ros.evaluation.tracking.judge import Judge, State, limits_now
from pose_eval_ros.evaluation.tracking.matching import Matcher, MatchingProblem
from pose_eval_ros.evaluation.tracking.missed import describe_misses
from pose_eval_ros.evaluation.tracking.neighbours import Neighbours
from pose_eval_ros.evaluation.tracking.pending import PendingEstimates, RepeatFilter, startup_backlog
from pose_eval_ros.evaluation.tracking.plausibility import PlausibilityCheck
from pose_eval_ros.evaluation.tracking.segment_state import SegmentState
from pose_eval_ros.evaluation.tracking.time.window import WHOLE
from pose_eval_ros.evaluation.tracking.timeline import CHECK_STEP_NS, FrameTimeline, Timeline
from pose_eval_ros.tables import Table, length, take, text

LEAD_IN_NS = 60_000_000_000  # Poses this long before --start are scored too, since the robot may still hold one.
MAX_UNCONNECTED = 100


class ScoredEstimates(NamedTuple):
    """Estimates after scoring, a row each. Messages that did not list the object are still among them."""

    sent: Table  # As they were received.
    records: Table  # The columns of their records, but for those that name the track.
    held: Table  # The columns that the `Judge` needs while the robot holds the pose.
    instance: np.ndarray  # The index of the instance that each is matched to or taken for, or -1.
    taken: np.ndarray  # (rows, instances): whether it replaces the pose that the robot holds of each instance.
    recorded: np.ndarray | None  # Which rows get a record. None stands for all.


class TrackedInstance(NamedTuple):
    """One true instance of a track's object. An object with no ground truth has one, under its own name."""

    name: str
    held: HeldPoses
    timeline: Timeline
    charged: ChargedTime


class Track:
    """Owns the queue of estimates, the matcher, the held poses and the timelines. Only its methods change them."""

    def __init__(self, state: SegmentState, estimator: str, target: Target) -> None:
        self.estimator, self.target, self.limits = estimator, target, target.tolerance.limits()
        self.camera = state.camera_of(estimator)
        self.deferred_metrics = deferrable_metrics(target) if state.defers_errors else frozenset()
        self.chains = ChainFinder(state, estimator, target)
        self.main_frame: str | None = None  # The frame of its first pose. Offline, of its first connected one.
        self.has_been_connected = False  # Whether a pose has come in a frame that is connected to the ground truth.
        self.unconnected: dict[tuple[str, str], None] = {}  # Each frame and instance that had no path between them.
        self.judge = Judge(target, {})
        self.instances: list[TrackedInstance] = []  # Empty until `start_timelines`.
        self.pending, self.repeats = PendingEstimates(), RepeatFilter(len(target.instances))
        self.settings = state.config.estimators[estimator]
        max_age_s = target.tolerance.max_age_s or (np.inf if self.settings.on_request else None)
        self.max_age, self.periods = MaxAge(max_age_s), OutputPeriods(len(target.instances))
        self.commitments = Commitments(state, self.chains)
        self._state = state
        self._matcher, self._plausibility, self._alignment = Matcher(target), PlausibilityCheck(target), Alignment()
        names = target.instances or (target.name,)
        self._instance_names = np.array([*names, "" if target.instances else target.name], object)  # -1 is the last.
        self._last_held_ns = 0

    def note_first_pose(self, rows: Table) -> None:
        if self.main_frame is None and not rows["absent"].all():
            self.main_frame = rows["frame"][rows["absent"].argmin()]

    def choose_main_frame(self, all_rows: Table) -> None:
        """With all the estimates known, prefers the first frame that is connected to the ground truth."""
        self.note_first_pose(all_rows)
        if (first := self.main_frame) is None:
            return
        connected = self.chains.for_frame(first).is_connected
        for frame in [first] if connected else dict.fromkeys(all_rows["frame"][~all_rows["absent"]]):
            if self.chains.for_frame(frame).is_connected:
                self.main_frame, self.has_been_connected = frame, True
                break

    def fit_alignment(self, all_rows: Table) -> None:
        if self.target.instances:
            rows = take(all_rows, self._state.window.contains(all_rows["stamp_ns"]))
            self._alignment.fit(self.estimator, self.chains.for_frame(self.main_frame or ""), rows)

    def start_timelines(self) -> None:
        """Call it once the segment's timebase is known."""
        state, target = self._state, self.target
        self._last_held_ns = state.timebase.start_ns
        start_ns = max(state.timebase.start_ns, state.window.first_ns)
        if target.instances:
            self.judge = Judge(target, limits_now(target.tolerance, state.timebase.has_latency))
        for name in target.instances or (target.name,):
            timeline = (
                FrameTimeline(state, self.judge, self.camera, start_ns, frame_bounds(state.graph, name))
                if state.by_frame and target.instances
                else Timeline(state, self.judge, self.camera, start_ns)
            )
            held = HeldPoses(state.timebase.start_ns, self.max_age.latest_ns)
            charged = ChargedTime(state.events, state.config.target_names(target.name, name), self.settings.on_request)
            self.instances.append(TrackedInstance(name, held, timeline, charged))

    def receive(self, rows: Table) -> None:
        """Queues new estimates, without repeats and without those that can change nothing within the window."""
        rows, state = self.repeats.new_rows(rows), self._state
        if state.window != WHOLE and length(rows):
            lead_in_ns = LEAD_IN_NS if state.config.align == "none" else 0  # An alignment uses the window's own poses.
            window = state.window._replace(first_ns=state.window.first_ns - lead_in_ns)
            rows = take(rows, window.contains(state.timebase.time_of(rows)))
        if length(rows):
            self.pending.append(rows)
            if self.settings.committed:
                self.commitments.note_estimates(rows)

    def next_estimates(self) -> Table:
        """The oldest queued estimates that share a frame. They stay queued until `accept`."""
        rows = self.pending.oldest_in_one_frame()
        if self.instances[0].held.origin is None and len(self.instances) == 1 and self._state.timebase.has_latency:
            return rows | {"backlog": startup_backlog(rows)}
        return rows

    def align(self, estimate: np.ndarray, truth: np.ndarray) -> np.ndarray:
        return self._alignment.apply(estimate, truth)

    def match(self, problem: MatchingProblem, own_groups: slice) -> None:
        self._matcher.solve(problem, own_groups)

    def check_plausibility(self, records: Table) -> np.ndarray:
        return self._plausibility.doubts(records)

    def accept(self, scored: ScoredEstimates) -> list[Table]:
        """Takes scored estimates off the queue, makes them the held poses, and returns their records."""
        count, frame = len(scored.instance), scored.sent["frame"][0]
        chains = self.chains.for_frame(frame)
        self.pending.drop(count)
        records = self._key_columns(count) | scored.records
        records["instance"], records["frame"] = self._instance_names[scored.instance], text(chains.frame, count)
        records["held_ns"] = self._hold(
            scored, records, HeldFrames(frame, chains.fixed) if chains.is_connected else None
        )
        if scored.recorded is not None and not length(records := take(records, scored.recorded)):
            return []
        for instance, chain in zip(self.target.instances, chains.truths):
            if chain is None and len(self.unconnected) < MAX_UNCONNECTED:
                self.unconnected[chains.frame, instance] = None
        return [records]

    def settled_until(self, now_ns: int, final: bool) -> int:
        """How far no later input can change the timelines. If `final`, that is up to now."""
        state = self._state
        if final:
            end_ns = state.timebase.now(now_ns)
        else:
            settled_ns = state.timebase.earliest_held(min(now_ns - state.wait_ns, self.pending.oldest_ns))
            end_ns = (settled_ns - 1) // CHECK_STEP_NS * CHECK_STEP_NS
        return min(end_ns, state.window.last_ns, state.end_ns)

    def extend_timelines(self, end_ns: int, output: Output, neighbours: Neighbours, is_last: bool = False) -> None:
        """Writes the timelines up to a time that is settled. With `is_last`, they end there."""
        actions_ns = self._state.events.action_times_ns(end_ns if is_last else None)
        for index, (name, held_poses, timeline, charged) in enumerate(self.instances):
            while timeline.written_ns < end_ns:
                frames, held, stop_ns = held_poses.during(timeline.written_ns, end_ns)
                chains = self.instance_chains(index, frames)
                stop_ns = timeline.next_stop(stop_ns, chains)
                spans, missed_ns = timeline.advance(stop_ns, held, chains, actions_ns, charged)
                output.timeline += self._with_keys(name, spans)
                if len(missed_ns) and self.target.instances and not self.settings.on_request:
                    output.missed += self._with_keys(name, self._misses(index, chains, missed_ns, neighbours))

    def settle_request(self, index: int, state: int, is_missed: bool, output: Output, neighbours: Neighbours) -> None:
        """For an estimator that answers on request, charges an attempt that got no new answer, with that state."""
        name, held_poses, timeline, _ = self.instances[index]
        if self.settings.on_request:
            timeline.settle_wait(State.LOST if is_missed else state)
            if is_missed:
                chains = self.instance_chains(index, held_poses.last_before(timeline.written_ns)[0])
                missed = self._misses(index, chains, np.array([timeline.written_ns - 1]), neighbours)
                output.missed += self._with_keys(name, missed)

    def note_attempt(self, time_ns: int, targets: list[int]) -> None:
        """Uses up the poses that an attempt was made with. `targets` are the indices of its instances in this track."""
        for index, instance in enumerate(self.instances):
            instance.charged.note_attempt(time_ns, is_target=index in targets)
        if (commitment := self.commitments.newest) and (targets or not commitment.is_own):
            self.commitments.newest = None

    def open_spans(self) -> list[Table]:
        return [spans for each in self.instances for spans in self._with_keys(each.name, each.timeline.open_span())]

    def instance_chains(self, index: int, frames: HeldFrames | None) -> InstanceChains:
        return self.chains.to_instance(index, frames, self.main_frame)

    def _hold(self, scored: ScoredEstimates, records: Table, frames: HeldFrames | None) -> np.ndarray:
        """Adds estimates to the held poses, and returns when each took effect: never before an earlier one."""
        sent = scored.sent
        held_ns = np.maximum.accumulate(np.maximum(scored.held["held_ns"], self._last_held_ns))
        self._last_held_ns = int(held_ns[-1])
        self.periods.add(take(sent, ~sent["repeat"]) if "repeat" in sent else sent)
        ages_ns, live_ages_ns = self.max_age.update(sent["stamp_ns"], held_ns)
        held = scored.held | {"held_ns": held_ns, "expires_ns": held_ns + ages_ns}
        self.has_been_connected = self.has_been_connected or bool(frames and not sent["absent"].all())
        for instance, taken in zip(self.instances, scored.taken.T):
            if len(rows := taken.nonzero()[0]):
                last = int(rows[-1])
                stamp_ns, arrival_ns = int(sent["stamp_ns"][last]), int(sent["arrival_ns"][last])
                expires_ns = arrival_ns + int(live_ages_ns[last])
                origin = PoseOrigin(instance.name, sent, records, last, stamp_ns, arrival_ns, expires_ns)
                instance.held.add(held if len(rows) == len(taken) else take(held, rows), frames, origin)
        return held_ns

    def _misses(self, index: int, chains: InstanceChains, time_ns: np.ndarray, neighbours: Neighbours) -> Table:
        state, earlier_ns = self._state, self.instances[index].timeline.times_before(time_ns)
        columns, truth = describe_misses(state, self.target, self.camera, chains, time_ns, earlier_ns)
        query = {"stamp_ns": time_ns, "query_time_ns": state.timebase.arrival_at(time_ns), "truth": truth}
        query["slot"] = np.full(len(time_ns), neighbours.first_slot(self.estimator, self.target.name) + index)
        return {"time_ns": time_ns, **columns, **neighbours.clutter(chains.of_track.frame, query)}

    def _key_columns(self, count: int) -> Table:
        position = self._state.position
        return {
            "run": np.full(count, position.run),
            "segment": np.full(count, position.segment),
            "estimator": text(self.estimator, count),
            "object": text(self.target.name, count),
        }

    def _with_keys(self, instance: str, rows: Table) -> list[Table]:
        count = length(rows)
        return [{**self._key_columns(count), "instance": text(instance, count), **rows}] if count else []
