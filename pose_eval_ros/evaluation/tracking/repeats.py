"""Drops a pose that an estimator sent again, bit for bit and with the same stamp."""

from collections import deque

import numpy as np

from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.edge import ALWAYS
from pose_eval_ros.tables import Table, take

ROWS_REMEMBERED = 256  # A copy that comes more rows than this after the last one counts as new.


class RepeatFilter:
    """Filters one track's estimates, in order of arrival. How they are batched changes nothing."""

    def __init__(self, instances: int) -> None:
        self.dropped = 0
        self._instances = instances
        self._recent: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=ROWS_REMEMBERED)  # Stamps and poses.
        self._newest_ns = ALWAYS

    def new_rows(self, rows: Table) -> Table:
        stamp_ns, newest_ns = rows["stamp_ns"], self._newest_ns
        self._recent.append((stamp_ns, rows["pose"]))
        if stamp_ns[0] > newest_ns and (len(stamp_ns) == 1 or (stamp_ns[1:] > stamp_ns[:-1]).all()):
            self._newest_ns = int(stamp_ns[-1])
            self._forget_most()
            return rows
        self._newest_ns = max(newest_ns, int(stamp_ns.max()))
        stamps_ns, pose = (np.concatenate(parts) for parts in zip(*self._recent))
        self._recent.clear()
        self._recent.append((stamps_ns, pose))
        self._forget_most()
        repeated = _repeats(np.column_stack([stamps_ns, pose.view(np.int64)]))[-len(stamp_ns) :] & ~rows["absent"]
        if self._instances > 1 and repeated.any():  # The invalid poses of two instances look alike.
            repeated &= poses.is_valid(poses.normalise(rows["pose"]))
        self.dropped += int(np.count_nonzero(repeated))
        return take(rows, ~repeated) if repeated.any() else rows

    def _forget_most(self) -> None:
        stamp_ns, pose = self._recent[-1]
        if len(stamp_ns) > ROWS_REMEMBERED:
            self._recent.clear()
            self._recent.append((stamp_ns[-ROWS_REMEMBERED:].copy(), pose[-ROWS_REMEMBERED:].copy()))


def _repeats(bits: np.ndarray) -> np.ndarray:
    """Whether each row equals one shortly before it."""
    # Equal rows have equal sums, so a stable sort by the sum puts each straight after the one that it repeats.
    order = np.argsort((bits * (2 * np.arange(bits.shape[1]) ** 7 + 1)).sum(axis=1), kind="stable")
    earlier, later = order[:-1], order[1:]
    near = (later > earlier) & (later - earlier <= ROWS_REMEMBERED)
    earlier, later = earlier[near], later[near]
    repeats = np.zeros(len(bits), bool)
    repeats[later] = (bits[earlier] == bits[later]).all(axis=1)
    return repeats
