"""Periodic timers and rate measurement, on a clock that the caller supplies."""

import math
from collections import deque
from collections.abc import Hashable, Mapping

RATE_WINDOW_NS = 2_000_000_000


class PeriodicTimer:
    """A polled timer: `due` returns True once per period."""

    def __init__(self, period_ns: int) -> None:
        self._period_ns, self._due_ns = period_ns, 0

    def due(self, now_ns: int) -> bool:
        if now_ns < self._due_ns:
            return False
        self._due_ns = max(self._due_ns + self._period_ns, now_ns + self._period_ns // 2)
        return True


class RateMeter:
    """Measures how fast each of several counters grew over the last `RATE_WINDOW_NS`."""

    def __init__(self) -> None:
        self._history: deque[tuple[int, Mapping[Hashable, int]]] = deque()

    def note(self, now_ns: int, counts: Mapping) -> None:
        self._history.append((now_ns, dict(counts)))
        while len(self._history) > 2 and self._history[1][0] <= now_ns - RATE_WINDOW_NS:
            self._history.popleft()

    def hz(self, key: Hashable) -> float:
        (first_ns, first), (last_ns, last) = self._history[0], self._history[-1]
        return (last.get(key, 0) - first.get(key, 0)) * 1e9 / (last_ns - first_ns) if last_ns > first_ns else math.nan
