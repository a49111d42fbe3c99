"""Turns the changes of `active`, the gripper's closings and the outcomes into the moments at which to judge."""

from collections.abc import Iterator
from typing import NamedTuple

from pose_eval_ros.evaluation.config import Config
from pose_eval_ros.evaluation.samples import Event

# An outcome that arrives this soon after an attempt began is of the attempt before: topics may overtake each other.
OUTCOME_LAG_NS = 50_000_000


class Moment(NamedTuple):
    """An instant at which the robot acts on a pose."""

    time_ns: int
    target: str  # The name that `active` gave, or "" if it gave none.
    is_closing: bool = False
    is_further: bool = False  # The fingers have not opened since the last attempt's closing.
    is_idle: bool = False  # `active` says that no attempt is under way.
    follows_empty_closing: bool = False  # It ends a span whose only closings were at no object.


class AttemptSchedule:
    """Follows the robot through its attempts. It takes events in the order of their times on the timeline.

    With a gripper, each closing is a moment. A span of `active` without a closing is judged at its end, or if there is
    no gripper at an outcome that comes first.
    """

    def __init__(self, config: Config) -> None:
        self._has_gripper = config.gripper is not None
        self._active: bool | str = not config.active
        self._since_ns = 0
        self.awaits_moment = False  # A span of `active` is under way, and has not been judged.
        self.has_outcome = False  # One has come since the last attempt.
        self._has_closed = False  # Within this span.
        self._is_gripping = False  # The gripper has not opened since the closing of an attempt.

    def moments(self, time_ns: int, event: Event) -> Iterator[Moment]:
        """The moment that an event brings, if any."""
        if event.kind == "closing":
            self._is_gripping &= not event.value.after_opening
            self._has_closed |= not self._is_gripping
            if self._active or not self._is_gripping:
                yield Moment(time_ns, self._target, True, is_further=self._is_gripping, is_idle=not self._active)
        elif event.kind == "outcome" and time_ns >= self._since_ns + OUTCOME_LAG_NS:
            self.has_outcome = True
            yield from self.unfinished(time_ns)
        elif event.kind == "active":
            if self.awaits_moment and time_ns > self._since_ns:
                yield Moment(time_ns, self._target, follows_empty_closing=self._has_closed)
            self._has_closed = False
            self._active, self.awaits_moment, self._since_ns = event.value, bool(event.value), time_ns

    def unfinished(self, time_ns: int) -> Iterator[Moment]:
        """Ends the attempt under way early. With a gripper there is no such moment, since it has yet to close."""
        if self.awaits_moment and not self._has_gripper and time_ns > self._since_ns:
            yield Moment(time_ns, self._target)

    def note_attempt(self, moment: Moment) -> None:
        """Call it if a moment was an attempt. A closing near no object is none."""
        self.awaits_moment = self.has_outcome = False
        self._is_gripping |= moment.is_closing

    @property
    def _target(self) -> str:
        return self._active if isinstance(self._active, str) else ""
