"""Finds the moments at which a gripper starts to close, from the positions of its joint as they arrive."""

from collections import defaultdict, deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pose_eval_ros.errors import Finding, listing
from pose_eval_ros.evaluation.config import Gripper
from pose_eval_ros.evaluation.samples import Closing, Event
from pose_eval_ros.io.messages.decoder import JointRows

# These three are shares of the travel from open to closed.
CLEAR_MOTION = 0.08  # This much is always a closing or an opening.
LEAST_MOTION = 0.03  # For a quiet joint this much is a closing, as on an object that is nearly as wide as the gripper.
NOISE = 0.02
JITTERS_PER_MOTION = 20  # About eleven standard deviations of white noise.
JITTER_SAMPLES = 50
HEARD_PERIOD_NS = 500_000_000
STALL_NS = 300_000_000  # A closing is over once the fingers have stood for this long.
SAME_CLOSING_NS = 500_000_000  # Two publishers that report a closing within this time mean the same one.
MAX_NAMES = 1000


class _Sample(NamedTuple):
    closure: float  # 0 is open and 1 is closed.
    stamp_ns: int
    arrival_ns: int


class GripperClosings:
    """Turns JointState messages into `closing` events, and `joint_heard` events that show when it was published.

    Several nodes may publish the joint, and one may only ever send a default value. So messages that list the joints
    differently are followed apart.
    """

    def __init__(self, gripper: Gripper) -> None:
        self._gripper = gripper
        self._publishers: dict[tuple[int, int], _ClosingDetector] = defaultdict(_ClosingDetector)
        self._last: tuple[tuple[int, int], int] | None = None  # The publisher and the arrival of the last closing.
        self._joints: set[str] = set()
        self._heard_period = -1

    def events(self, rows: JointRows) -> Iterator[Event]:
        gripper = self._gripper
        if len(self._joints) < MAX_NAMES:
            self._joints.update(rows.names)
        is_joint = np.array([name == gripper.joint for name in rows.names], bool)
        own = np.flatnonzero(is_joint[rows.name] & np.isfinite(rows.position))
        first, end = (rows.message.searchsorted(rows.message[own], side) for side in ("left", "right"))
        closure = (rows.position[own] - gripper.open) / (gripper.closed - gripper.open)
        samples = map(_Sample, closure.tolist(), rows.stamp_ns[own].tolist(), rows.arrival_ns[own].tolist())
        for publisher, sample in zip(zip((own - first).tolist(), (end - first).tolist()), samples):
            if (period := sample.arrival_ns // HEARD_PERIOD_NS) != self._heard_period:
                self._heard_period = period
                yield Event(sample.arrival_ns, "joint_heard")
            if closing := self._publishers[publisher].add(sample):
                last, self._last = self._last, (publisher, sample.arrival_ns)
                if not last or last[0] == publisher or sample.arrival_ns - last[1] > SAME_CLOSING_NS:
                    yield Event(sample.arrival_ns, "closing", closing)

    def findings(self) -> list[Finding]:
        if self._publishers or not self._joints:
            return []
        message = (
            f"{self._gripper.source} gives no position of the joint '{self._gripper.joint}', so no grasp is seen. "
            f"Joints seen there: {listing(self._joints - {''})}."
        )
        return [Finding("joint_missing", message, "Name one of those as gripper.joint.")]


class _ClosingDetector:
    """Follows one publisher's positions. It needs no particular start or end, so it allows for any grasp's width."""

    def __init__(self) -> None:
        self._recent: deque[_Sample] = deque(maxlen=3)
        self._jitter = CLEAR_MOTION / JITTERS_PER_MOTION  # The mean distance of a position from the median of three.
        self._before = -np.inf  # The closure from which the fingers first closed since they last opened.
        self._is_closing = False
        self._has_opened = True  # Since the last closing.
        self._widest, self._narrowest = np.inf, -np.inf  # The closure since the last closing ended, and since it began.
        self._start = _Sample(0, 0, 0)  # The last sample at which the fingers had not begun to close.
        self._opening = self._start  # The last sample at which they had clearly opened further.
        self._progress = self._start  # While closing, the last sample at which they had clearly closed further.

    def add(self, newest: _Sample) -> Closing | None:
        """Returns a closing as soon as it is clear. A median of three positions keeps a stray one from being one."""
        self._recent.append(newest)
        if len(self._recent) < 3:
            return None
        closure = sorted(each.closure for each in self._recent)[1]
        sample = _Sample(closure, *self._recent[1][1:])
        self._narrowest = max(self._narrowest, closure)
        self._jitter += (abs(self._recent[1].closure - closure) - self._jitter) / JITTER_SAMPLES
        least = min(max(LEAST_MOTION, JITTERS_PER_MOTION * self._jitter), CLEAR_MOTION)
        is_back = closure < min(self._before + NOISE, self._narrowest - NOISE)
        self._has_opened |= is_back or closure < self._narrowest - CLEAR_MOTION
        if self._is_closing:
            if closure > self._progress.closure + NOISE:
                self._progress = sample
            if not self._has_opened and sample.arrival_ns - self._progress.arrival_ns < STALL_NS:
                return None
            self._is_closing, self._widest, self._opening = False, closure, sample
        self._widest = min(self._widest, closure)
        if closure <= self._widest + NOISE:
            self._start = sample
        if closure < self._opening.closure - NOISE:
            self._opening = sample
        # Fingers may rebound after opening, so a short motion counts only from a standstill.
        stood_open = self._has_opened and self._start.arrival_ns - self._opening.arrival_ns > STALL_NS
        if closure <= self._widest + (least if stood_open else CLEAR_MOTION):
            return None
        if self._has_opened:
            self._before = self._widest
        start, after_opening = self._start, self._has_opened
        self._is_closing, self._has_opened, self._narrowest, self._progress = True, False, closure, sample
        since_start_ns = newest.stamp_ns - start.stamp_ns if start.stamp_ns else newest.arrival_ns - start.arrival_ns
        return Closing(start.stamp_ns, max(since_start_ns, 0), after_opening)
