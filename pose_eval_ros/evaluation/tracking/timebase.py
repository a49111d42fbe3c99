"""The clock that a segment's timeline runs on: arrival times where they can be trusted, and stamps otherwise."""

import numpy as np

from pose_eval_ros.geometry.edge import ALWAYS, NEVER


class Timebase:
    """Arrival is on the stamps' clock, so the timeline is what the robot had in hand."""

    def __init__(self, start_ns: int, has_latency: bool = True) -> None:
        self.start_ns, self.has_latency = start_ns, has_latency

    def now(self, arrival_ns: int) -> int:
        """The timeline's time when the arrival clock reads this."""
        return arrival_ns

    def held(self, stamp_ns: np.ndarray, arrival_ns: np.ndarray) -> np.ndarray:
        """When estimates come into hand."""
        return arrival_ns

    def earliest_held(self, arrival_ns: int) -> int:
        """No estimate that arrives from then on comes into hand before this."""
        return arrival_ns

    def arrival_at(self, time_ns: np.ndarray) -> np.ndarray:
        """When moments of the timeline passed, on the arrival clock."""
        return time_ns


class StampTimebase(Timebase):
    """Live input stamped on another clock, as from a bag played with no /clock. The newest stamp tells the time."""

    def __init__(self, start_ns: int, wait_ns: int) -> None:
        super().__init__(start_ns, has_latency=False)
        self._wait_ns = wait_ns
        self._arrival_ns, self._newest_ns = np.array([ALWAYS]), np.array([start_ns])

    def observe(self, stamp_ns: np.ndarray, arrival_ns: np.ndarray) -> None:
        order = np.argsort(arrival_ns, kind="stable")
        newest_ns = np.maximum.accumulate(np.append(self._newest_ns[-1], stamp_ns[order]))
        rises = newest_ns[1:] > newest_ns[:-1]
        self._arrival_ns = np.append(self._arrival_ns, arrival_ns[order][rises])
        self._newest_ns = np.append(self._newest_ns, newest_ns[1:][rises])

    def forget(self, arrived_before_ns: int) -> None:
        count = self._arrival_ns.searchsorted(arrived_before_ns) - 1
        self._arrival_ns, self._newest_ns = np.append(ALWAYS, self._arrival_ns[count + 1 :]), self._newest_ns[count:]

    def now(self, arrival_ns: int) -> int:
        return int(self._newest_ns[self._arrival_ns.searchsorted(arrival_ns) - 1])

    def held(self, stamp_ns: np.ndarray, arrival_ns: np.ndarray) -> np.ndarray:
        """At their stamp, unless they come so late that the timeline has been written past it."""
        return np.maximum(stamp_ns, self._newest_ns[self._arrival_ns.searchsorted(arrival_ns - self._wait_ns) - 1])

    def earliest_held(self, arrival_ns: int) -> int:
        return self.now(arrival_ns - self._wait_ns)

    def arrival_at(self, time_ns: np.ndarray) -> np.ndarray:
        return np.append(self._arrival_ns, NEVER)[self._newest_ns.searchsorted(time_ns, "right")]
