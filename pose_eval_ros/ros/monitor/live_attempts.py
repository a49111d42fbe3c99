"""Counts each track's attempts since the last reset, for the dashboard."""

from collections import defaultdict
from typing import Any

from pose_eval_ros.evaluation.config import Config
from pose_eval_ros.evaluation.samples import TrackKey
from pose_eval_ros.report.dashboard import AttemptTally
from pose_eval_ros.tables import Table, column


class LiveAttempts:
    """The evaluator reports the attempts that have a target. One without has the state with which it ended."""

    def __init__(self, config: Config) -> None:
        self._tallies: dict[tuple[int, TrackKey], AttemptTally] = defaultdict(AttemptTally)  # By run and track.
        self._before_last: dict[tuple[int, TrackKey], tuple[int, AttemptTally]] = {}  # With the last attempt's time.
        instances = [instance for name in config.objects for instance in config.instances(name)]
        self._reads_timeline = bool(config.active) and not config.tells_of_grasps and len(instances) == 1
        self._ends_ns: dict[TrackKey, set[int]] = {track: set() for track in config.tracks()}

    def tally(self, run: int, track: TrackKey) -> AttemptTally:
        return self._tallies.get((run, track), AttemptTally())

    def add_events(self, events: Table) -> None:
        if "target" in events:
            self._reads_timeline = False
        if "state" in events:  # An attempt comes in a table of its own.
            row = {name: values[0] for name, values in events.items()}
            errors = (float(column(events, name)[0]) for name in ("translation_m", "rotation_deg"))
            self._take_back(int(row["run"]), int(row["replaces_ns"]))
            self._count(row, int(row["time_ns"]), row["state"], *errors)
        elif self._reads_timeline:
            ended_ns = events["time_ns"][(events["kind"] == "active") & ~events["value"]].tolist()
            for ends_ns in self._ends_ns.values():
                ends_ns.update(ended_ns)

    def add_span(self, span: dict[str, Any]) -> None:
        """Takes a span of the timeline that has closed."""
        if self._reads_timeline and span["end_ns"] in (ends_ns := self._ends_ns[span["estimator"], span["object"]]):
            ends_ns.remove(span["end_ns"])
            state = "lost" if span["reason"] in ("starting", "out_of_view") else span["state"]
            errors = (span.get(name, float("nan")) for name in ("translation_m", "rotation_deg"))
            self._count(span, span["end_ns"], state, *errors)

    def _take_back(self, run: int, time_ns: int) -> None:
        """Uncounts the attempt at a time, since a later closing has turned out to be the grasp."""
        for key, (counted_ns, before) in list(self._before_last.items()):
            if key[0] == run and counted_ns == time_ns:
                self._tallies[key] = before
                del self._before_last[key]

    def _count(self, row: dict[str, Any], time_ns: int, state: str, *errors: float) -> None:
        key = int(row["run"]), (row["estimator"], row["object"])
        self._before_last[key] = time_ns, self._tallies[key]
        good, total = self._tallies[key].good + (state == "ok"), self._tallies[key].total + 1
        self._tallies[key] = AttemptTally(good, total, time_ns, row["instance"], state, *errors)
