"""Estimates when messages arrived from when they were sent, for middleware that does not say.

Cyclone DDS gives no receive time on Humble, and the time of the take on Jazzy. It does give the send time.
"""

from collections import deque

MESSAGES_REMEMBERED = 200
MIN_SHARE_IN_WINDOW = 0.9


class SendTimeArrivals:
    """One topic's arrival times: each send time, plus how far the publisher's clock is behind.

    A message arrived between the last two takes. While nearly all send times lie there too, the clocks agree.
    Otherwise the smallest recent delay from send to take stands for their difference.
    """

    def __init__(self) -> None:
        self._delays_ns: deque[int] = deque(maxlen=MESSAGES_REMEMBERED)
        self._in_window: deque[bool] = deque(maxlen=MESSAGES_REMEMBERED)

    def estimate(self, sent_ns: list[int], previous_take_ns: int, take_ns: int) -> list[int]:
        """A send time of 0 is unknown. Such a message arrives at the take."""
        for time_ns in filter(None, sent_ns):
            self._delays_ns.append(take_ns - time_ns)
            self._in_window.append(previous_take_ns <= time_ns <= take_ns)
        agree = sum(self._in_window) >= MIN_SHARE_IN_WINDOW * len(self._in_window)
        behind_ns = 0 if agree else min(self._delays_ns)
        return [min(max(time_ns + behind_ns, previous_take_ns), take_ns) if time_ns else take_ns for time_ns in sent_ns]
