"""A segment's events: attempts, their outcomes, camera frames and messages lost in transport."""

import numpy as np

from pose_eval_ros.evaluation.config import Config
from pose_eval_ros.evaluation.samples import Event
from pose_eval_ros.evaluation.tracking.time.timebase import Timebase
from pose_eval_ros.evaluation.tracking.time.window import Window
from pose_eval_ros.geometry.edge import ALWAYS
from pose_eval_ros.tables import Table


class EventLog:
    """Writes the events table, and remembers when the robot was active and when it acted, for the timelines."""

    def __init__(self, config: Config, run: int, segment: int) -> None:
        self._config, self._run, self._segment = config, run, segment
        self._unwritten: list[Event] = []  # They wait until the timebase is known.
        self._active = [(ALWAYS, not config.active)]  # Each value holds from its time on.
        self._outcomes_ns: list[int] = []

    @property
    def is_active(self) -> bool:
        return self._active[-1][1]

    def add(self, events: list[Event]) -> None:
        self._unwritten += events

    def write(self, timebase: Timebase, window: Window) -> list[Table]:
        """Puts the new events on the timeline's clock, and returns their table if there are any."""
        if not self._unwritten:
            return []
        rows = []
        for event in sorted(self._unwritten, key=lambda event: event.arrival_ns):
            time_ns = event.value if event.kind == "camera_frame" else timebase.now(event.arrival_ns)
            if event.kind == "active":
                if event.value == self.is_active:
                    continue
                self._active.append((time_ns, event.value))
            elif not window.first_ns <= time_ns <= window.last_ns:
                continue
            elif event.kind == "outcome":
                self._outcomes_ns.append(time_ns)
            rows += [(time_ns, event.kind, event.value is not False, name) for name in self._estimators_of(event)]
        self._unwritten = []
        times_ns, kinds, values, estimators = zip(*rows) if rows else ((), (), (), ())
        table = {
            "run": np.full(len(rows), self._run),
            "segment": np.full(len(rows), self._segment),
            "time_ns": np.array(times_ns, np.int64),
            "kind": np.array(kinds, object),
            "value": np.array(values, bool),
            "estimator": np.array(estimators, object),
        }
        return [table]

    def active_steps(self) -> tuple[np.ndarray, np.ndarray]:
        """The times at which `active` changed, and its value from each on."""
        times_ns, values = zip(*self._active)
        return np.array(times_ns), np.array(values)

    def action_times_ns(self, end_ns: int | None) -> np.ndarray:
        """When the robot acted: at each outcome and at the end of each attempt. One under way ends at `end_ns`."""
        times_ns = {*self._outcomes_ns, *(time_ns for time_ns, active in self._active[1:] if not active)}
        if self._config.active and end_ns is not None:
            times_ns.add(end_ns)
        return np.array(sorted(times_ns), np.int64)

    def forget(self, before_ns: int) -> None:
        self._outcomes_ns = [time_ns for time_ns in self._outcomes_ns if time_ns >= before_ns]
        while len(self._active) > 1 and self._active[1][0] < before_ns:
            self._active[:2] = [(ALWAYS, self._active[1][1])]

    def _estimators_of(self, event: Event) -> list[str]:
        """The estimators that an event concerns. An empty name stands for all."""
        if event.kind == "camera_frame" and len(self._config.all_cameras()) > 1:
            return self._config.estimators_on(event.camera)
        return [event.value if event.kind == "transport_loss" else ""]
