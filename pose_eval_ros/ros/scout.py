"""Tells a reliable stream that is held up from a publisher that has fallen silent.

When a reliable subscription misses one message, it keeps back all later ones until that is sent again. Fast DDS
waits three seconds by default, and far longer under load. Live, that would read as a gap in the truth, or as an
estimator that lost its object. So a stream that falls silent gets a best-effort subscription beside its own.
"""

from collections.abc import Callable

from pose_eval_ros.ros.subscription import Received, Subscription, sent_ns

SILENCE_NS = 150_000_000
HELD_UP_NS = 100_000_000  # With the silence, well within the shortest default `max_age_s`.
STEADY_MESSAGES = 100  # After so many with no silence, the second subscription is given up.
LARGEST_MESSAGE_BYTES = 60_000  # What takes several datagrams is often lost by best effort.


class Scout:
    def __init__(self, subscribe: Callable[[], Subscription]) -> None:
        self.subscription: Subscription | None = None
        self._subscribe = subscribe
        self._heard_ns: int | None = None  # When the stream last gave something, if that was small.
        self._steady = 0  # Messages since the last silence.
        self._sent_ns = 0  # Of the newest message, on its publisher's clock.
        self._overtaken_ns: int | None = None  # Since when the scout has had a later one.

    def overtaking(self, taken: list[Received], now_ns: int) -> list[Received]:
        """Call it on each tick, with what the stream gave. Once that is held up, it gives the tick's messages."""
        if taken:
            self._note(taken, now_ns)
        elif self._heard_ns is not None and now_ns - self._heard_ns > SILENCE_NS:
            self.subscription, self._steady = self.subscription or self._subscribe(), 0
        if self.subscription is None:
            return []
        self._sent_ns = max([self._sent_ns, *map(sent_ns, taken)])
        if not (later := [each for each in self.subscription.take() if sent_ns(each) > self._sent_ns]):
            return []
        self._overtaken_ns = self._overtaken_ns or now_ns
        return later if now_ns - self._overtaken_ns > HELD_UP_NS else []

    def rest(self) -> None:
        """Until the stream has given something again."""
        if self.subscription:
            self.subscription.close()
        self.subscription = self._heard_ns = self._overtaken_ns = None

    def _note(self, taken: list[Received], now_ns: int) -> None:
        self._steady += len(taken)
        is_small = len(taken[-1][0]) <= LARGEST_MESSAGE_BYTES
        if self._steady > STEADY_MESSAGES or not is_small:
            self.rest()
        self._heard_ns, self._overtaken_ns = now_ns if is_small else None, None
