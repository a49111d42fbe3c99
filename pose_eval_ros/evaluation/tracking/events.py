"""A segment's events: what the robot did, camera frames and messages lost in transport."""

from bisect import insort
from collections.abc import Collection, Iterator

import numpy as np

from pose_eval_ros.evaluation.config import Config
from pose_eval_ros.evaluation.samples import Event
from pose_eval_ros.evaluation.tracking.attempts.schedule import OUTCOME_LAG_NS
from pose_eval_ros.evaluation.tracking.time.timebase import Timebase
from pose_eval_ros.evaluation.tracking.time.window import Window
from pose_eval_ros.geometry.edge import ALWAYS
from pose_eval_ros.geometry.units import nanoseconds
from pose_eval_ros.tables import Table

ACTIONS = ("committed", "closing", "outcome", "active")  # Those at the same instant are taken in this order.


class EventLog:
    """Writes the events table, and remembers when the robot was active and when it acted, for the timelines."""

    def __init__(self, config: Config, run: int, segment: int) -> None:
        self._config, self._run, self._segment = config, run, segment
        self._unwritten: list[Event] = []  # They wait until the timebase is known.
        self._active: list[tuple[int, bool | str]] = [(ALWAYS, not config.active)]  # Each holds from its time on.
        self._outcomes_ns: list[int] = []
        self._has_outcome = self._is_republished = False  # Both are of the span of `active` that is under way.
        self._actions: list[tuple[int, Event]] = []  # By their time on the timeline. They wait for the `AttemptLog`.
        # Otherwise an attempt is only a span of time, and the timeline says all that there is to say of it.
        self.has_targets = config.tells_of_grasps

    @property
    def active(self) -> bool | str:
        """What `active` last said: a bool, or the name of the target."""
        return self._active[-1][1]

    def add(self, events: list[Event]) -> None:
        self._unwritten += events

    def write(self, timebase: Timebase, window: Window) -> list[Table]:
        """Puts the new events on the timeline's clock, and returns their table if there are any."""
        if not self._unwritten:
            return []
        rows: list[tuple[int, str, bool, str]] = []
        targets = {}  # By row.
        for event in sorted(self._unwritten, key=lambda event: (event.arrival_ns, _names_target(event))):
            time_ns = self._time_of(event, timebase)
            if event.kind == "active":
                # The same name after an outcome is a retry, unless the stack publishes it all the time.
                is_retry = _names_target(event) and self._has_outcome and not self._is_republished
                self._is_republished = event.value == self.active and not is_retry
                if self._is_republished:
                    continue
                self._has_outcome = False
                self._active.append((time_ns, event.value))
                if isinstance(event.value, str):
                    self.has_targets, targets[len(rows)] = True, event.value
            if self.has_targets and event.kind in ACTIONS:
                insort(self._actions, (time_ns, event), key=lambda it: (it[0], ACTIONS.index(it[1].kind)))
            is_outside = event.kind != "active" and not window.first_ns <= time_ns <= window.last_ns
            if is_outside or event.kind in ("committed", "closing"):
                continue
            if event.kind == "outcome":
                self._outcomes_ns.append(time_ns)
                self._has_outcome |= time_ns >= self._active[-1][0] + OUTCOME_LAG_NS
            rows += [(time_ns, event.kind, event.value is not False, name) for name in self._estimators_of(event)]
        self._unwritten = []
        named = {"target": np.array([targets.get(row, "") for row in range(len(rows))], object)} if targets else {}
        return [self.table(rows) | named]

    def table(self, rows: list[tuple[int, str, bool, str]]) -> Table:
        """Rows of the events table, from the time, kind, value and estimator of each."""
        times_ns, kinds, values, estimators = zip(*rows) if rows else ((), (), (), ())
        return {
            "run": np.full(len(rows), self._run),
            "segment": np.full(len(rows), self._segment),
            "time_ns": np.array(times_ns, np.int64),
            "kind": np.array(kinds, object),
            "value": np.array(values, bool),
            "estimator": np.array(estimators, object),
        }

    def take_actions(self, until_ns: int) -> Iterator[tuple[int, Event]]:
        """Removes and yields the robot's actions up to a time, each with its time on the timeline."""
        while self._actions and self._actions[0][0] <= until_ns:
            yield self._actions.pop(0)

    def active_steps(self, names: Collection[str]) -> tuple[np.ndarray, np.ndarray]:
        """The times at which `active` changed, and from each on whether it was true or one of these names."""
        times_ns, values = zip(*self._active)
        return np.array(times_ns), np.array([value is True or value in names for value in values])

    def action_times_ns(self, end_ns: int | None) -> np.ndarray:
        """When the robot acted: at each outcome and at the end of each attempt. One under way ends at `end_ns`."""
        times_ns = {*self._outcomes_ns, *(time_ns for time_ns, active in self._active[1:] if not active)}
        if self._config.active and end_ns is not None:
            times_ns.add(end_ns)
        return np.array(sorted(times_ns), np.int64)

    def forget(self, before_ns: int) -> None:
        self._outcomes_ns = [time_ns for time_ns in self._outcomes_ns if time_ns >= before_ns]
        while len(self._active) > 1 and self._active[1][0] < before_ns:
            del self._active[0]

    def _time_of(self, event: Event, timebase: Timebase) -> int:
        """A closing is dated back to its start, but never into time that the timelines may have passed."""
        if event.kind == "camera_frame":
            return event.value
        now_ns = timebase.now(event.arrival_ns)
        if event.kind != "closing":
            return now_ns
        earliest_ns = timebase.earliest_held(event.arrival_ns - nanoseconds(self._config.wait_s))
        if earliest_ns <= event.value.start_stamp_ns <= now_ns:
            return event.value.start_stamp_ns
        return max(now_ns - event.value.since_start_ns, earliest_ns)

    def _estimators_of(self, event: Event) -> list[str]:
        """The estimators that an event concerns. An empty name stands for all."""
        if event.kind == "camera_frame" and len(self._config.all_cameras()) > 1:
            return self._config.estimators_on(event.camera)
        return [event.value if event.kind == "transport_loss" else ""]


def _names_target(event: Event) -> bool:
    return event.kind == "active" and isinstance(event.value, str)
