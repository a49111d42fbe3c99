"""Counts messages lost in transport, from the gaps in their publishers' sequence numbers.

DDS's own `message_lost` event misses what overflows the subscriber's queue. rclpy does not say which
publisher sent a message, so each number is taken to continue the publisher whose last number is nearest below.
"""

from collections.abc import Callable, Sequence

MAX_PUBLISHERS = 256


class LossCounter:
    def __init__(self, publisher_ids: Callable[[], set[bytes]]) -> None:
        self._publisher_ids = publisher_ids
        self._known: set[bytes] = set()
        self._unheard = 0  # Publishers that were discovered, and whose first number has not come.
        self._last: list[int] = []  # Of each publisher, the longest silent first.

    def count(self, numbers: Sequence[int | None]) -> int:
        """How many messages are missing among and before these. Some middleware gives no numbers."""
        lost, present = 0, None
        for number in numbers:
            if not number:
                continue
            if self._last and self._last[-1] == number - 1:
                self._last[-1] = number
                continue
            if number - 1 in self._last:
                self._last.remove(number - 1)
            else:
                present = self._publisher_ids() if present is None else present
                lost += self._gap_before(number, present)
            self._last.append(number)
        del self._last[:-MAX_PUBLISHERS]
        return lost

    def _gap_before(self, number: int, present: set[bytes]) -> int:
        self._unheard = min(self._unheard + len(present - self._known), len(present))
        self._known = present
        lower = [last for last in self._last if last < number]
        if self._unheard or not lower:  # What a publisher sent before it was heard is no loss.
            self._unheard = max(self._unheard - 1, 0)
            if len(present) == 1:
                self._last.clear()
            return 0
        self._last.remove(max(lower))
        return number - max(lower) - 1
