"""One instance's timeline: at each instant, the state of the pose that the robot holds."""

import numpy as np

from pose_eval_ros.evaluation.tracking.attempts.charging import ChargedTime
from pose_eval_ros.evaluation.tracking.camera_state import CameraState
from pose_eval_ros.evaluation.tracking.frames.chains import InstanceChains
from pose_eval_ros.evaluation.tracking.judge import (
    REASONS,
    STATE_NAMES,
    Judge,
    State,
    holds_nothing,
    states_without_pose,
)
from pose_eval_ros.evaluation.tracking.segment_state import SegmentState
from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.chain import Chain
from pose_eval_ros.geometry.edge import NEVER
from pose_eval_ros.tables import Table, concatenate, length, rows_of, take

CHECK_STEP_NS = 20_000_000  # The held pose is compared with the truth at every multiple of this.
MISS_STEP_NS = 5 * CHECK_STEP_NS  # How often the true object is described while it is lost.
LONGEST_ADVANCE_NS = 6000 * CHECK_STEP_NS  # What is judged at once stays in the processor's cache.

Steps = tuple[np.ndarray, np.ndarray]  # Rising times, and the value from each on.


class Timeline:
    """Judges an instance's held pose over time, and joins equal states into spans.

    The state changes only at instants that the data fix, so it does not matter how far each call advances.
    """

    def __init__(self, segment: SegmentState, judge: Judge, camera: CameraState, start_ns: int) -> None:
        self.written_ns = start_ns
        self._segment, self._judge, self._camera = segment, judge, camera
        self._state, self._since_ns = State.NO_TRUTH, start_ns  # The span that is still open.
        self._errors: Table = {}  # The errors at the robot's actions, kept until the spans that they end are written.

    def next_stop(self, end_ns: int, chains: InstanceChains) -> int:
        """How far to advance in one call. Time without ground truth is skipped whole, however long it is."""
        if end_ns - self.written_ns <= LONGEST_ADVANCE_NS:
            return end_ns
        return min(end_ns, (self._unknown_until(chains.in_fixed) // LONGEST_ADVANCE_NS + 1) * LONGEST_ADVANCE_NS)

    def advance(
        self, end_ns: int, held: Table, chains: InstanceChains, actions_ns: np.ndarray, charged: ChargedTime
    ) -> tuple[Table, np.ndarray]:
        """Advances to `end_ns`. Returns the spans that ended, and the instants at which to describe a missed object.

        The robot acts at `actions_ns`. A judged span ends there, with the errors of the held pose.
        """
        active = charged.active_steps()
        times, states = self._states(end_ns, held, chains, [active[0], actions_ns])
        if len(unheld := holds_nothing(states).nonzero()[0]) and chains.in_camera:
            seen = self._at(chains.in_camera, times[unheld])
            states[unheld] = states_without_pose(states[unheld], self._camera, seen)
        charged.excuse(states, times, active, held)
        before = np.append(self._state, states)[:-1]
        begins = states != before
        if len(actions_ns):
            begins |= np.isin(times, actions_ns) & (before < State.STARTING)
            self._note_errors(actions_ns[(actions_ns > self.written_ns) & (actions_ns <= end_ns)], held, chains)
        missed_ns = times[(states == State.LOST) & self._is_miss_sample(times, begins, held)]
        self.written_ns = end_ns
        if not begins.any():
            return {}, missed_ns
        times, states = np.append(self._since_ns, times[begins]), np.append(self._state, states[begins])
        self._state, self._since_ns = int(states[-1]), int(times[-1])
        spans = self._spans(times, states[:-1])
        self._errors = take(self._errors, self._errors["end_ns"] > self._since_ns) if self._errors else {}
        return spans, missed_ns

    def times_before(self, time_ns: np.ndarray) -> np.ndarray:
        """The earlier times since which a missed object's speed is measured."""
        return time_ns - MISS_STEP_NS

    def settle_wait(self, state: int) -> None:
        """If the open span is a wait for an answer that never came, gives it the state of the attempt that ends it."""
        if self._state == State.STARTING:
            self._state = state

    def open_span(self) -> Table:
        return self._spans(np.array([self._since_ns, self.written_ns]), np.array([self._state]))

    def _states(self, end_ns: int, held: Table, chains: InstanceChains, other_changes_ns: list[np.ndarray]) -> Steps:
        """Judges the held pose at both ends of each step. Where they differ, the crossing is interpolated linearly."""
        start_ns, chain = self.written_ns, chains.in_fixed
        if chain is None:
            times = _distinct([np.array([start_ns]), *other_changes_ns], start_ns, end_ns)
            return times, np.full(len(times), State.NO_TRUTH)
        coverages = [source.coverage(start_ns, end_ns, self._deadline) for source in chain.sources]
        expires_ns = held["expires_ns"][held["expires_ns"] < np.append(held["held_ns"][1:], NEVER)]
        instants = [
            np.array([start_ns]),
            held["held_ns"],
            expires_ns,
            *other_changes_ns,
            *(times for times, _ in coverages),
        ]
        if chain.links:  # Otherwise the object has no truth, and there is nothing to check.
            first_ns = start_ns if end_ns - start_ns <= LONGEST_ADVANCE_NS else self._unknown_until(chain)
            instants.append(np.arange(-(-first_ns // CHECK_STEP_NS) * CHECK_STEP_NS, end_ns, CHECK_STEP_NS))
        times = _distinct(instants, start_ns, end_ns)
        bounds = np.append(times, end_ns)
        truth = self._at(chain, bounds)
        held_row = held["held_ns"].searchsorted(times, "right") - 1

        # Each step is judged at its start. That also serves as the end of the step before, if that has the same pose.
        count, known = len(times), np.ones(len(times), bool)
        for coverage in coverages:
            known &= _value_at(coverage, times)
        goes_on = (held_row[1:] == held_row[:-1]) & known[1:] & (times[1:] < held["expires_ns"][held_row[1:]])
        last_steps = (known & ~np.append(goes_on, False)).nonzero()[0]
        steps = np.append(np.arange(count), last_steps)
        truth = rows_of(truth, np.append(np.arange(count), last_steps + 1))
        truth[:count][~known] = np.nan
        rows = held_row[steps]
        judged = {name: rows_of(values, rows) for name, values in held.items()}
        states, severity = self._judge.states(judged, times[steps], truth)
        ends = np.arange(1, count + 1)
        ends[last_steps] = count + np.arange(len(last_steps))

        opening, closing = severity[:count], severity.take(ends, mode="clip")
        crosses = (((opening < 1) & (closing >= 1)) | ((opening >= 1) & (closing < 1))) & (np.diff(bounds) > 1)
        if not len(at := crosses.nonzero()[0]):
            return times, states[:count]
        if "adds_m" in self._judge.limits:
            passing = np.where(opening[at] < 1, at, ends[at])
            severity[passing] = self._judge.reproducible_severity(take(judged, passing), truth[passing])
        lengths_ns, opening, closing = bounds[at + 1] - bounds[at], severity[at], severity[ends[at]]
        share = np.nan_to_num((1 - opening) / (closing - opening), nan=1.0)
        crossings_ns = bounds[at] + np.clip((share * lengths_ns).astype(np.int64), 1, lengths_ns - 1)
        return np.insert(times, at + 1, crossings_ns), np.insert(states[:count], at + 1, states[ends[at]])

    def _is_miss_sample(self, times: np.ndarray, begins: np.ndarray, held: Table) -> np.ndarray:
        """At which instants a lost object is described. Every lost span has at least one."""
        return begins | (times % MISS_STEP_NS == 0)

    def _note_errors(self, actions_ns: np.ndarray, held: Table, chains: InstanceChains) -> None:
        if len(actions_ns) and chains.in_fixed and chains.in_fixed.links:
            held_row = take(held, held["held_ns"].searchsorted(actions_ns) - 1)
            errors = self._judge.errors(held_row, self._at(chains.in_fixed, actions_ns))
            self._errors = concatenate([self._errors, {"end_ns": actions_ns, **errors}])

    def _spans(self, bounds_ns: np.ndarray, states: np.ndarray) -> Table:
        spans = {"start_ns": bounds_ns[:-1], "end_ns": bounds_ns[1:]}
        spans |= {"state": STATE_NAMES[states], "reason": REASONS[states]}
        if length(self._errors):
            rows = self._errors["end_ns"].searchsorted(spans["end_ns"]).clip(max=length(self._errors) - 1)
            acted = (
                (self._errors["end_ns"][rows] == spans["end_ns"]) & (states < State.STARTING) & (states != State.LOST)
            )
            errors = {name: values for name, values in self._errors.items() if name != "end_ns"}
            spans |= {name: np.where(acted, values[rows], np.nan) for name, values in errors.items()}
        return take(spans, bounds_ns[1:] > bounds_ns[:-1])

    def _unknown_until(self, chain: Chain | None) -> int:
        if chain is None or not chain.links:
            return NEVER
        return chain.unknown_until(self.written_ns)

    def _at(self, chain: Chain, time_ns: np.ndarray) -> np.ndarray:
        return chain.at(time_ns, self._segment.timebase.arrival_at(time_ns), self._segment.wait_ns)

    def _deadline(self, time_ns: np.ndarray) -> np.ndarray:
        return self._segment.timebase.arrival_at(time_ns) + self._segment.wait_ns


class FrameTimeline(Timeline):
    """Frame by frame: each true frame is judged by its own estimate, and that state lasts until the next frame."""

    def __init__(
        self, segment: SegmentState, judge: Judge, camera: CameraState, start_ns: int, frames_ns: np.ndarray
    ) -> None:
        """The last of `frames_ns` is where the last frame ends."""
        super().__init__(segment, judge, camera, start_ns)
        self._frames_ns = frames_ns

    def next_stop(self, end_ns: int, chains: InstanceChains) -> int:
        return end_ns

    def times_before(self, time_ns: np.ndarray) -> np.ndarray:
        return self._frames_ns[np.maximum(self._frames_ns.searchsorted(time_ns) - 1, 0)]

    def _states(self, end_ns: int, held: Table, chains: InstanceChains, other_changes_ns: list[np.ndarray]) -> Steps:
        times = self._frames_ns[slice(*self._frames_ns.searchsorted([self.written_ns, end_ns]))]
        held_row = held["held_ns"].searchsorted(times, "right") - 1
        answered = (held["held_ns"][held_row] == times) & (held["state"][held_row] != State.STARTING)
        states = np.where(answered, held["state"][held_row], State.LOST)
        states[~poses.is_valid(self._at(chains.in_frame, times)) if chains.in_frame else ...] = State.NO_TRUTH
        return times, states

    def _is_miss_sample(self, times: np.ndarray, begins: np.ndarray, held: Table) -> np.ndarray:
        """Every frame that has no estimate. One with an invalid pose has a record already."""
        return ~np.isin(times, held["held_ns"][held["state"] == State.LOST])


def _value_at(steps: Steps, time_ns: np.ndarray) -> np.ndarray:
    return steps[1][steps[0].searchsorted(time_ns, "right") - 1]


def _distinct(parts: list[np.ndarray], start_ns: int, end_ns: int) -> np.ndarray:
    """The times within a window, in order and each once."""
    times = np.sort(np.concatenate(parts), kind="stable")
    times = times[times.searchsorted(start_ns) : times.searchsorted(end_ns)]
    return times[np.append(True, times[1:] != times[:-1])] if len(times) > 1 else times
