"""What is wrong with each input topic right now. A silent topic is told apart from one that nobody publishes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pose_eval_ros.inputs.intake import InputCounts
from pose_eval_ros.report.dashboard import InputRow
from pose_eval_ros.ros.cadence import Rates

if TYPE_CHECKING:
    from pose_eval_ros.ros.tap import Tap

OK, WARN, ERROR = range(3)  # As in DiagnosticStatus.
PATIENCE_NS = 3_000_000_000  # For discovery, and for a stream's next message.
RECENT_NS = 5_000_000_000  # How long a bad or lost message keeps the level up.


@dataclass(frozen=True)
class Expectation:
    needed: bool  # Scoring suffers without it.
    steady: bool  # Its silence is a fault of the input. An estimator's is the estimator's, and latched topics rest.


@dataclass(frozen=True)
class Input:
    row: InputRow
    level: int
    counts: InputCounts
    publishers: int
    reliable: bool


class InputHealth:
    def __init__(self, taps: Mapping[str, "Tap"], expected: Mapping[str, Expectation], start_ns: int) -> None:
        self._taps, self._expected, self._start_ns = taps, expected, start_ns
        self._rates = Rates()
        self._grew: dict[tuple[str, str], tuple[int, int]] = {}  # Each count's value, and when it last grew.

    def inputs(self, counts: Mapping[str, InputCounts], now_ns: int) -> list[Input]:
        """Optional topics that were never published are left out."""
        self._rates.note(now_ns, {name: tap.received for name, tap in self._taps.items()})
        inputs = []
        for name, tap in self._taps.items():
            if self._expected[name].needed or tap.received or tap.problem:
                level, problem = self._judge(tap, counts[name], now_ns)
                row = InputRow(name, self._rates.hz(name), problem)
                inputs.append(Input(row, level, counts[name], tap.publishers, tap.reliable))
        return inputs

    def _judge(self, tap: "Tap", counts: InputCounts, now_ns: int) -> tuple[int, str]:
        expected = self._expected[tap.name]
        severity = ERROR if expected.needed else WARN
        quiet_ns, sound_ns, whole_ns = (
            now_ns - self._last_growth(tap.name, kind, getattr(counts, kind), now_ns)
            for kind in ("messages", "malformed", "lost")
        )
        if tap.problem:
            return severity, tap.problem
        if counts.malformed and sound_ns < RECENT_NS:
            return severity, f"{counts.malformed} of {counts.messages} messages were unreadable: {counts.last_problem}"
        if counts.lost and whole_ns < RECENT_NS:
            return WARN, f"{counts.lost} messages were lost in transport. Lighten the network's or the CPU's load."
        if not expected.needed or quiet_ns < PATIENCE_NS:
            return OK, ""
        if not tap.publishers:
            return ERROR, "no publisher. Check the topic's name, ROS_DOMAIN_ID, and that its node is running."
        if not counts.messages:
            return ERROR if expected.steady else WARN, "a publisher, but no messages yet. Is its node active?"
        return (
            (ERROR, f"no messages for {quiet_ns / 1e9:.0f} s, although it has a publisher")
            if expected.steady
            else (OK, "")
        )

    def _last_growth(self, name: str, kind: str, count: int, now_ns: int) -> int:
        if count > self._grew.setdefault((name, kind), (0, self._start_ns))[0]:
            self._grew[name, kind] = count, now_ns
        return self._grew[name, kind][1]
