"""Counts messages lost in transport, from the gaps in their publishers' sequence numbers.

DDS's own `message_lost` event misses what overflows the subscriber's queue. rclpy does not say which
publisher sent a message, so each number is taken to continue the publisher whose last number is nearest below.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

MAX_PUBLISHERS = 256


@dataclass(slots=True)
class _PublisherSequence:
    """The first and the latest sequence number from one publisher, with their send times."""

    first: int
    first_ns: int
    last: int
    last_ns: int

    def could_reach(self, number: int, sent_ns: int) -> bool:
        """Whether this publisher could have reached `number` by `sent_ns`, at up to twice its rate so far."""
        span_ns = self.last_ns - self.first_ns
        return span_ns > 0 and (number - self.last) * span_ns <= 2 * (self.last - self.first) * (sent_ns - self.last_ns)


class LossCounter:
    def __init__(self, publisher_ids: Callable[[], set[bytes]]) -> None:
        self._publisher_ids = publisher_ids
        self._known: set[bytes] = set()
        self._silent_publishers = 0  # Discovered, but with no message received yet. Some never send.
        self._senders: list[_PublisherSequence] = []  # Ordered by latest message, oldest first.

    def count(self, messages: Iterable[tuple[int | None, int]]) -> int:
        """Takes each message's (sequence number or None, send time), and returns how many were newly lost."""
        lost, present, senders = 0, None, self._senders
        for number, sent_ns in messages:
            if not number:
                continue
            if not (senders and senders[-1].last == number - 1):
                sender = next((sender for sender in senders if sender.last == number - 1), None)
                if sender is None:
                    present = self._publisher_ids() if present is None else present
                    sender = self._sender_after_gap(number, sent_ns, present)
                lost += max(number - sender.last - 1, 0)
                senders[:] = [*(other for other in senders[-MAX_PUBLISHERS:] if other is not sender), sender]
            senders[-1].last, senders[-1].last_ns = number, sent_ns
        return lost

    def _sender_after_gap(self, number: int, sent_ns: int, present: set[bytes]) -> _PublisherSequence:
        joined, self._known = present - self._known, present
        self._silent_publishers = min(self._silent_publishers + len(joined), len(present))
        lower = max((each for each in self._senders if each.last < number), key=lambda each: each.last, default=None)
        if lower and (not self._silent_publishers or (not joined and lower.could_reach(number, sent_ns))):
            return lower
        self._silent_publishers = max(self._silent_publishers - 1, 0)
        if len(present) == 1:
            self._senders.clear()
        return _PublisherSequence(number, sent_ns, number, sent_ns)  # Messages sent before its first are not losses.
