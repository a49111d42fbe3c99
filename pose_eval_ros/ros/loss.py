"""Counts messages lost in transport, from the gaps in their publishers' sequence numbers.

DDS's own `message_lost` event misses what overflows the subscriber's queue. rclpy does not say which
publisher sent a message, so each number is taken to continue the publisher whose last number is nearest below.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

MAX_PUBLISHERS = 256


@dataclass(slots=True)
class _Sender:
    first: int
    first_ns: int
    last: int
    last_ns: int

    def could_reach(self, number: int, sent_ns: int) -> bool:
        """At up to twice its rate so far."""
        span_ns = self.last_ns - self.first_ns
        return span_ns > 0 and (number - self.last) * span_ns <= 2 * (self.last - self.first) * (sent_ns - self.last_ns)


class LossCounter:
    def __init__(self, publisher_ids: Callable[[], set[bytes]]) -> None:
        self._publisher_ids = publisher_ids
        self._known: set[bytes] = set()
        self._unheard = 0  # Publishers that were discovered, and whose first number has not come. Some never send.
        self._senders: list[_Sender] = []  # The longest silent first.

    def count(self, messages: Iterable[tuple[int | None, int]]) -> int:
        """How many are missing among and before these, from each one's number, if it has one, and when it was sent."""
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

    def _sender_after_gap(self, number: int, sent_ns: int, present: set[bytes]) -> _Sender:
        joined, self._known = present - self._known, present
        self._unheard = min(self._unheard + len(joined), len(present))
        lower = max((each for each in self._senders if each.last < number), key=lambda each: each.last, default=None)
        if lower and (not self._unheard or (not joined and lower.could_reach(number, sent_ns))):
            return lower
        self._unheard = max(self._unheard - 1, 0)
        if len(present) == 1:
            self._senders.clear()
        return _Sender(number, sent_ns, number, sent_ns)  # What it sent before it was heard is no loss.
