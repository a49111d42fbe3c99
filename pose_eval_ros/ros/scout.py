"""Tells a reliable stream that is held up from a publisher that has fallen silent.

When a reliable subscription misses one message, it keeps back all later ones until that is sent again. Fast DDS
waits three seconds by default, and far longer under load. Live, that would read as a gap in the truth, or as an
estimator that lost its object. So a stream that falls silent gets a best-effort subscription beside its own.
"""

from collections.abc import Callable

from pose_eval_ros.ros.subscription import Received, Subscription

SILENCE_NS = 150_000_000
HELD_UP_NS = 100_000_000  # With the silence, well within the shortest default `max_age_s`.
STEADY_MESSAGES = 100  # After so many with no silence, the second subscription is given up.
LARGEST_MESSAGE_BYTES = 60_000  # What takes several datagrams is often lost by best effort.


class Scout:
    def __init__(self, subscribe: Callable[[], Subscription]) -> None:
        self.subscription: Subscription | None = None
        self._subscribe = subscribe
        self._heard_ns: int | None = None  # When the stream last gave something, if that was small.
        self._sent_ns = 0  # Of its newest message, on its publisher's clock.
        self._steady = 0
        self._ahead: list[Received] = []  # What only the scout has.
        self._ahead_since_ns = 0

    def follow(self, taken: list[Received], now_ns: int) -> list[Received]:
        """Takes what the stream gave. If that is held up, gives the messages that went past it."""
        if taken:
            self._steady, self._ahead = self._steady + len(taken), []
            is_small = len(taken[-1][0]) <= LARGEST_MESSAGE_BYTES
            if self._steady > STEADY_MESSAGES or not is_small:
                self.rest()
            self._heard_ns = now_ns if is_small else None
        elif self._heard_ns is not None and now_ns - self._heard_ns > SILENCE_NS:
            self.subscription, self._steady = self.subscription or self._subscribe(), 0
        if self.subscription is None:
            return []
        self._sent_ns = max([self._sent_ns, *(info["source_timestamp"] for _, info in taken)])
        if not self._ahead:
            self._ahead_since_ns = now_ns
        self._ahead += [each for each in self.subscription.take() if each[1]["source_timestamp"] > self._sent_ns]
        return self._ahead if now_ns - self._ahead_since_ns > HELD_UP_NS else []

    def rest(self) -> None:
        """Until the stream has given something again."""
        if self.subscription:
            self.subscription.close()
        self.subscription, self._heard_ns, self._ahead = None, None, []
