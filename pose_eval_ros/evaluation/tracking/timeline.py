"""One instance's timeline: at each instant, what the robot had in hand and whether that could be judged."""

from enum import IntEnum

import numpy as np

from pose_eval_ros.evaluation.tracking.context import Context
from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.edge import ALWAYS
from pose_eval_ros.geometry.frame_graph import Chain
from pose_eval_ros.tables import Table, take

VIEW_STEP_NS = 20_000_000  # How often the true origin is checked against the image.

Steps = tuple[np.ndarray, np.ndarray]  # Rising times, and the value from each on.


class State(IntEnum):
    OK = 0
    UNVERIFIED = 1
    LOST = 2
    ERROR = 3
    LATE = 4
    SUSPECT = 5
    # From here on time is not judged, and the name is the reason.
    STARTING = 6
    NO_TRUTH = 7
    OUT_OF_VIEW = 8
    INACTIVE = 9


STATE_NAMES = np.array([state.name.lower() if state < State.STARTING else "unjudged" for state in State], object)
REASONS = np.array([state.name.lower() if state >= State.STARTING else "" for state in State], object)


def _value_at(steps: Steps, time_ns: np.ndarray) -> np.ndarray:
    return steps[1][steps[0].searchsorted(time_ns, "right") - 1]


def _distinct(parts: list[np.ndarray], start_ns: int, end_ns: int) -> np.ndarray:
    """The times within a window, in order and each once."""
    times = np.sort(np.concatenate(parts), kind="stable")
    times = times[times.searchsorted(start_ns) : times.searchsorted(end_ns)]
    return times[np.append(True, times[1:] != times[:-1])] if len(times) > 1 else times


def _spans(bounds_ns: np.ndarray, states: np.ndarray) -> Table:
    spans = {
        "start_ns": bounds_ns[:-1],
        "end_ns": bounds_ns[1:],
        "state": STATE_NAMES[states],
        "reason": REASONS[states],
    }
    return take(spans, bounds_ns[1:] > bounds_ns[:-1])


class Timeline:
    """The state changes only at instants that the data fix, so it does not matter how far each call advances."""

    def __init__(self, context: Context, max_age_ns: int) -> None:
        self._context = context
        start_ns = context.timebase.start_ns
        self.written_ns = start_ns
        self._state, self._since_ns = State.STARTING, start_ns  # The span that is still open.
        self._holds = [np.array([[start_ns], [start_ns + max_age_ns], [State.STARTING]])]
        self._sight = State.OK
        self._version = -1  # Of the context, when the truth was last looked at.

    def hold(self, holds: np.ndarray) -> None:
        """(3, N): when poses came into hand, when they go stale, and the state meanwhile."""
        self._holds.append(holds)

    def advance(self, end_ns: int, truth: Chain | None, in_camera: bool) -> Table:
        """The spans that ended before `end_ns`. With `in_camera`, `truth` starts at the camera and its view counts."""
        if end_ns <= self.written_ns:
            return {}
        hand, sight = self._hand(end_ns), self._see(end_ns, truth, in_camera)
        active_ns, active = map(np.array, zip(*self._context.active))
        instants = _distinct([np.array([self.written_ns]), hand[0], sight[0], active_ns], self.written_ns, end_ns)
        seen = _value_at(sight, instants)
        judged = np.where(seen == State.OK, _value_at(hand, instants), seen)
        judged[~_value_at((active_ns, active), instants)] = State.INACTIVE
        self.written_ns = end_ns
        if (judged == self._state).all():
            return {}
        times, states = np.append(self._since_ns, instants), np.append(self._state, judged)
        changes = np.append(True, states[1:] != states[:-1])
        times, states = times[changes], states[changes]
        self._state, self._since_ns = states[-1], int(times[-1])
        return _spans(times, states[:-1])

    def open_span(self) -> Table:
        return _spans(np.array([self._since_ns, self.written_ns]), np.array([self._state]))

    def _hand(self, end_ns: int) -> Steps:
        holds = np.concatenate(self._holds, axis=1)
        count = holds[0].searchsorted(end_ns)
        self._holds = [holds[:, count - 1 :]]
        held_ns, stale_ns, states = holds[:, :count]
        stale_ns = np.minimum(stale_ns, np.append(held_ns[1:], end_ns))
        times = np.column_stack([held_ns, stale_ns]).ravel()
        return times, np.column_stack([states, np.full(count, State.LOST)]).ravel()

    def _see(self, end_ns: int, truth: Chain | None, in_camera: bool) -> Steps:
        """OK while the truth is known and in view."""
        if truth is None:
            return np.array([ALWAYS]), np.array([State.NO_TRUTH])
        context, timebase = self._context, self._context.timebase

        def deadline(time_ns: np.ndarray) -> np.ndarray:
            return timebase.arrival_at(time_ns) + context.wait_ns

        step_ns = VIEW_STEP_NS if in_camera else None
        coverages = [edge.coverage(self.written_ns, end_ns, deadline, step_ns) for edge in truth.moving]
        first = [self.written_ns] if self._version != context.version else []
        times = _distinct([np.array(first, np.int64), *(times for times, _ in coverages)], self.written_ns, end_ns)
        known = np.ones(len(times), bool)
        for coverage in coverages:
            known &= _value_at(coverage, times)
        states = np.where(known, State.OK, State.NO_TRUTH)
        if in_camera and context.camera and known.any():
            pose = truth.at(times, timebase.arrival_at(times), context.wait_ns)
            states[known & poses.is_valid(pose) & ~context.camera.sees(pose[:, :3])] = State.OUT_OF_VIEW
        states = np.append(self._sight, states)
        self._version, self._sight = context.version, states[-1]
        return np.append(ALWAYS, times), states
