"""Finds out, from the first messages of a live segment, whether its stamps are on the clock of their arrivals."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from pose_eval_ros.evaluation.tracking.clocks import PROMPT_NS, estimate_on_clock, truth_on_clock
from pose_eval_ros.evaluation.tracking.timebase import StampTimebase, Timebase

DOUBT_NS = 500_000_000  # How long stamps must stay off the arrival clock. The first may just be a backlog.
PATIENCE_NS = 20_000_000_000  # With no more to go by for this long, the choice is made anyway.


class Stamps(NamedTuple):
    is_truth: bool
    stamp_ns: np.ndarray
    arrival_ns: np.ndarray


class TimebaseChoice:
    """Running on stamps gives up latency, so one prompt message rules it out, and only the truth can call for it."""

    def __init__(self, start_ns: int, wait_ns: int, streams_truth: bool) -> None:
        """Without `streams_truth`, the estimates are all that there is to go by."""
        self.awaits_clock = False  # Simulated time is asked for, and has not begun.
        self._start_ns, self._wait_ns, self._streams_truth = start_ns, wait_ns, streams_truth
        self._doubt: tuple[int, int] | None = None  # The arrival and the stamp of the first that was off the clock.

    def moments(self, streams: Iterable[Stamps], until_ns: int) -> Iterator[int]:
        """Arrival times at which there is something to `consider`. The earliest is the next."""
        for stream in streams:
            on_clock, off_clock = self._sides(stream)
            if self._doubt:
                off_clock &= stream.arrival_ns >= self._doubt[0] + DOUBT_NS
            yield from stream.arrival_ns[on_clock | off_clock][:1].tolist()
        if until_ns > self._start_ns + PATIENCE_NS and not self.awaits_clock:
            yield self._start_ns + PATIENCE_NS

    def consider(self, streams: Iterable[Stamps], now_ns: int) -> Timebase | None:
        """The choice, if these stamps, which all arrived now, settle it."""
        off_ns: list[int] = []
        for stream in streams:
            on_clock, off_clock = self._sides(stream)
            if on_clock.any():
                return Timebase(self._start_ns)
            off_ns += stream.stamp_ns[off_clock].tolist()
        if off_ns:
            self._doubt = self._doubt or (now_ns, min(off_ns))
            if now_ns >= self._doubt[0] + DOUBT_NS:
                return self.without_more()
        return self.without_more() if now_ns >= self._start_ns + PATIENCE_NS and not self.awaits_clock else None

    def without_more(self) -> Timebase:
        return StampTimebase(self._doubt[1], self._wait_ns) if self._doubt else Timebase(self._start_ns)

    def _sides(self, stream: Stamps) -> tuple[np.ndarray, np.ndarray]:
        """Which stamps speak for the arrival clock, and which against."""
        delay_ns = stream.arrival_ns - stream.stamp_ns
        on_clock = truth_on_clock(delay_ns) if stream.is_truth else estimate_on_clock(delay_ns)
        if self._streams_truth and not stream.is_truth:  # A slow estimator and a clock that is behind look alike.
            return on_clock & (delay_ns <= PROMPT_NS), np.zeros(len(delay_ns), bool)
        return on_clock, ~on_clock
