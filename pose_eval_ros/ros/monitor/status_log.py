"""Writes findings and changes of state to the ROS logger, which sends them to `/rosout` and to the node's log file."""

import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

from pose_eval_ros.evaluation.records import FAILING_STATES
from pose_eval_ros.report.dashboard import TrackRow, state_line
from pose_eval_ros.report.wording import counted, printable

if TYPE_CHECKING:
    from pose_eval_ros.ros.monitor.diagnostics import Status

# rclpy holds the GIL while it logs, so on a stalled terminal no thread would run. `Screen` writes the console instead.
NO_CONSOLE_LOG = ["--ros-args", "--disable-stdout-logs", "--"]
QUIET_NS = 2_000_000_000  # Between two lines on one subject.
MAX_LINES_PER_UPDATE = 8  # The others wait for the next update.
MAX_FINDINGS = 10_000
_NUMBER = re.compile(r"(?<![\w'/])\d[\d,.]*")


class _Entry(NamedTuple):
    subject: Hashable
    state: Hashable  # A line is due when this changes. None is the usual state, in which a subject starts unannounced.
    line: str
    is_warning: bool


@dataclass
class _Subject:
    state: Hashable = None
    changes: int = 0  # Since its last line.
    quiet_until_ns: int = 0


class StatusLog:
    """Logs each finding once, and the state of each track, input and the monitor itself when it changes."""

    def __init__(self, logger: Any) -> None:
        self._logger = logger
        self._subjects: dict[Hashable, _Subject] = {}
        self._findings: set[tuple[str, str]] = set()

    def update(self, status: "Status", now_ns: int) -> None:
        entries = list(_entries(status))
        for entry in entries:
            subject = self._subjects.setdefault(entry.subject, _Subject())
            subject.changes += entry.state != subject.state
            subject.state = entry.state
        for _ in islice(self._write_due(status, entries, now_ns), MAX_LINES_PER_UPDATE):
            pass

    def write(self, line: str, is_warning: bool = False) -> None:
        """Nothing is logged as an error, since ROS would then wait for the log file to be written."""
        line = printable(line.replace("\n", " "))
        if is_warning:
            self._logger.warning(line)
        else:
            self._logger.info(line)

    def _write_due(self, status: "Status", entries: list[_Entry], now_ns: int) -> Iterator[None]:
        """Yields after each line. Subjects that have waited longest come first."""
        for finding in status.findings:
            key = finding.code, _without_numbers(finding.message)
            if key not in self._findings and len(self._findings) < MAX_FINDINGS:
                self._findings.add(key)
                self.write(f"{finding.code}: {finding.message} {finding.fix}", is_warning=True)
                yield
        for entry in sorted(entries, key=lambda entry: self._subjects[entry.subject].quiet_until_ns):
            subject = self._subjects[entry.subject]
            if subject.changes and now_ns >= subject.quiet_until_ns:
                flapping = f" ({subject.changes} changes since the last line)" if subject.changes > 1 else ""
                self.write(entry.line + flapping, entry.is_warning)
                subject.changes, subject.quiet_until_ns = 0, now_ns + QUIET_NS
                yield


def _entries(status: "Status") -> Iterator[_Entry]:
    problems = " ".join(status.problems)
    yield _Entry(
        "monitor", _without_numbers(problems) or None, problems or "The monitor has recovered.", bool(problems)
    )
    if status.rviz_hint:
        yield _Entry("rviz", status.rviz_hint, status.rviz_hint, False)
    for row in (each.row for each in status.inputs):
        line = f"{row.topic}: {row.problem or 'no problems'}"
        yield _Entry(("input", row.topic), _without_numbers(row.problem) or None, line, bool(row.problem))
    yield from map(_track_entry, status.tracks)


def _track_entry(row: TrackRow) -> _Entry:
    """The count of failures is part of the state, so that one that is over by the next update is logged too."""
    line = state_line(row) + (f", {counted(row.failures, 'failure')} so far" if row.failures else "")
    state = row.state, row.reason if row.state == "unjudged" else "", row.failures
    is_warning = row.state in FAILING_STATES or row.reason == "no_truth"
    return _Entry(("track", row.estimator, row.object), state, line, is_warning)


def _without_numbers(text: str) -> str:
    """So that a count that grows does not make a message new."""
    return _NUMBER.sub("", text)
