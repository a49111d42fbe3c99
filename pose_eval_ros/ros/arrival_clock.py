"""The clock for arrival times. It equals the system clock at start-up, and is monotonic from then on."""

import time

STEP_NS = 2_000_000  # Slewing moves both clocks alike, so any larger difference is a step or a suspend.


class ArrivalClock:
    def __init__(self) -> None:
        self._epoch_ns = time.time_ns() - time.monotonic_ns()
        self.lead_ns = 0  # How far the system clock is ahead of this one.

    def now_ns(self) -> int:
        return time.monotonic_ns() + self._epoch_ns

    def stepped(self) -> bool:
        """Whether the system clock has stepped since the last call. Updates `lead_ns`."""
        before, system, after = self.now_ns(), time.time_ns(), self.now_ns()
        lead_ns = system - (before + after) // 2
        if after - before > STEP_NS // 2 or abs(lead_ns - self.lead_ns) < STEP_NS:
            return False  # The first case is a reading that the scheduler interrupted.
        self.lead_ns = lead_ns
        return True
