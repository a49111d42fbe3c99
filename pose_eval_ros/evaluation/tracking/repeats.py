"""Finds the poses that an estimator sent again, bit for bit and with the same stamp. Each counts as one sample."""

from collections import deque

import numpy as np

from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.edge import ALWAYS
from pose_eval_ros.tables import Table, take

ROWS_REMEMBERED = 256  # A copy that comes more rows than this after the last one counts as new.


class RepeatFilter:
    """Drops a repeat of one track's last output. How the estimates are batched changes nothing.

    A repeat of an earlier output stays, marked `repeat`: it gets no record, but it is what the estimator last said.
    """

    def __init__(self, instances: int) -> None:
        self.count = 0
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
        new = slice(len(stamps_ns) - len(stamp_ns), None)
        original = _originals(np.column_stack([stamps_ns, pose.view(np.int64)]))[new]
        repeat = (original >= 0) & ~rows["absent"]
        if self._instances > 1 and repeat.any():  # The invalid poses of two instances look alike.
            repeat &= poses.is_valid(poses.normalise(rows["pose"]))
        if not repeat.any():
            return rows
        self.count += int(np.count_nonzero(repeat))
        output = np.append(0, np.cumsum(stamps_ns[1:] != stamps_ns[:-1]))
        return take(rows | {"repeat": repeat}, ~repeat | (output[original] != output[new]))

    def _forget_most(self) -> None:
        stamp_ns, pose = self._recent[-1]
        if len(stamp_ns) > ROWS_REMEMBERED:
            self._recent.clear()
            self._recent.append((stamp_ns[-ROWS_REMEMBERED:].copy(), pose[-ROWS_REMEMBERED:].copy()))


def _originals(bits: np.ndarray) -> np.ndarray:
    """For each row, the last one shortly before it that is equal, or -1."""
    # Equal rows have equal sums, so a stable sort by the sum puts each straight after the one that it repeats.
    order = np.argsort((bits * (2 * np.arange(bits.shape[1]) ** 7 + 1)).sum(axis=1), kind="stable")
    earlier, later = order[:-1], order[1:]
    near = (later > earlier) & (later - earlier <= ROWS_REMEMBERED)
    earlier, later = earlier[near], later[near]
    originals = np.full(len(bits), -1)
    originals[later] = np.where((bits[earlier] == bits[later]).all(axis=1), earlier, -1)
    return originals
