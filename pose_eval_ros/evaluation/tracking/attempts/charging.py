"""Which of an instance's time counts for or against its estimator."""

import numpy as np

from pose_eval_ros.evaluation.tracking.events import EventLog
from pose_eval_ros.evaluation.tracking.judge import State
from pose_eval_ros.geometry.edge import ALWAYS
from pose_eval_ros.tables import Table


class ChargedTime:
    """Time is charged while `active` is true or names the instance.

    An estimator that answers on request is charged only from an answer until the robot's next attempt. While it works
    on a request, its time is `starting`.
    """

    def __init__(self, events: EventLog, names: frozenset[str], on_request: bool) -> None:
        """`names` are those by which `active` can name the instance."""
        self.names = names
        self._last_attempt_ns = self._last_own_attempt_ns = ALWAYS  # On any instance, and on this one.
        self._events, self._on_request = events, on_request

    @property
    def is_active(self) -> bool:
        """Whether `active` last said true, or named the instance."""
        return self._events.active is True or self._events.active in self.names

    def active_steps(self) -> tuple[np.ndarray, np.ndarray]:
        return self._events.active_steps(self.names)

    def excuse(self, states: np.ndarray, times: np.ndarray, steps: tuple[np.ndarray, np.ndarray], held: Table) -> None:
        """Overwrites the states at the times that are not charged. No attempt may lie between these times."""
        step = steps[0].searchsorted(times, "right") - 1
        if self._on_request:
            asked_ns, row = steps[0][step], held["held_ns"].searchsorted(times, "right") - 1
            is_new = held["held_ns"][row] >= np.maximum(asked_ns, self._last_attempt_ns)
            unanswered = ~is_new | (held["state"][row] == State.STARTING)
            was_asked = (asked_ns > ALWAYS) & (asked_ns >= self._last_attempt_ns)
            states[unanswered] = np.where(was_asked, State.STARTING, State.INACTIVE)[unanswered]
        states[~steps[1][step]] = State.INACTIVE

    def note_attempt(self, time_ns: int, is_target: bool) -> None:
        self._last_attempt_ns = time_ns
        if is_target:
            self._last_own_attempt_ns = time_ns

    def is_answered(self, held_ns: int, is_closing: bool) -> bool:
        """Whether a pose that came at `held_ns` can serve an attempt now.

        An answer to a request serves one attempt. If the gripper closes, the robot did act on it, so one look may serve
        a grasp of each instance. Otherwise each attempt is a request, and needs an answer since the last attempt.
        """
        return not self._on_request or held_ns >= (self._last_own_attempt_ns if is_closing else self._last_attempt_ns)
