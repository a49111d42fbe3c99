"""The queue in which a track's estimates wait for their ground truth, and the filter for repeats in front of it."""

from collections import deque
from itertools import pairwise

import numpy as np

from pose_eval_ros.evaluation.tracking.matching import SAME_OUTPUT_NS
from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.edge import ALWAYS, NEVER
from pose_eval_ros.geometry.frame_graph import UNNAMED
from pose_eval_ros.tables import Table, concatenate, length, take

ROWS_REMEMBERED = 256  # A copy that comes more rows than this after its original counts as a new estimate.


class PendingEstimates:
    """Estimates in order of arrival. They are kept in runs of one frame, since each frame has its own transforms."""

    def __init__(self) -> None:
        self.oldest_ns = NEVER  # The arrival of the first in the queue.
        self._runs: deque[list[Table]] = deque()
        self._newest_frame = UNNAMED

    def append(self, rows: Table) -> None:
        frames = self._frames(rows)
        rows = {**rows, "frame": frames}
        changes = ((frames[1:] != frames[:-1]).nonzero()[0] + 1).tolist() if len(frames) > 1 else []
        for start, end in pairwise([0, *changes, len(frames)]):
            if not self._runs or frames[start] != self._newest_frame:
                self._runs.append([])
            self._runs[-1].append(take(rows, slice(start, end)) if changes else rows)
            self._newest_frame = frames[start]
        if self.oldest_ns == NEVER:
            self.oldest_ns = int(rows["arrival_ns"][0])

    def oldest_in_one_frame(self) -> Table:
        if len(parts := self._runs[0]) > 1:
            parts[:] = [concatenate(parts)]
        return parts[0]

    def poses(self) -> Table:
        """The whole queue, without the messages that did not list the object."""
        rows = concatenate([part for run in self._runs for part in run])
        return take(rows, ~rows["absent"]) if rows else {}

    def drop(self, count: int) -> None:
        """Removes the first rows of `oldest_in_one_frame`."""
        if count < length(rows := self.oldest_in_one_frame()):
            self._runs[0] = [take(rows, slice(count, None))]
        else:
            self._runs.popleft()
        self.oldest_ns = int(self._runs[0][0]["arrival_ns"][0]) if self._runs else NEVER

    def _frames(self, rows: Table) -> np.ndarray:
        """A message that does not list the object names no frame, so it gets that of the message before."""
        if not (absent := rows["absent"]).any():
            return rows["frame"]
        last_present = np.maximum.accumulate(np.where(absent, -1, np.arange(len(absent))))
        return np.concatenate([rows["frame"], np.array([self._newest_frame], object)])[last_present]


def startup_backlog(rows: Table) -> np.ndarray:
    """Marks those of a track's first poses that arrived in one burst with a newer one.

    The middleware keeps messages back while a subscription connects. That delay is the monitor's, not the estimator's.
    """
    in_burst = (np.diff(rows["arrival_ns"]) <= SAME_OUTPUT_NS) & (np.diff(rows["stamp_ns"]) > SAME_OUTPUT_NS)
    return np.arange(length(rows)) < np.append(in_burst & ~rows["absent"][1:], False).argmin()


class RepeatFilter:
    """Finds the poses that an estimator sent again, bit for bit and with the same stamp. Each counts as one sample.

    A repeat of the latest output is dropped. A repeat of an earlier one stays, marked `repeat`: it gets no record, but
    it is what the estimator last said.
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
            self._trim()
            return rows
        self._newest_ns = max(newest_ns, int(stamp_ns.max()))
        stamps_ns, pose = (np.concatenate(parts) for parts in zip(*self._recent))
        self._recent.clear()
        self._recent.append((stamps_ns, pose))
        self._trim()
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

    def _trim(self) -> None:
        stamp_ns, pose = self._recent[-1]
        if len(stamp_ns) > ROWS_REMEMBERED:
            self._recent.clear()
            self._recent.append((stamp_ns[-ROWS_REMEMBERED:].copy(), pose[-ROWS_REMEMBERED:].copy()))


def _originals(bits: np.ndarray) -> np.ndarray:
    """For each row, the index of the last equal row shortly before it, or -1."""
    # Equal rows have equal sums, so a stable sort by the sum puts each straight after the one that it repeats.
    order = np.argsort((bits * (2 * np.arange(bits.shape[1]) ** 7 + 1)).sum(axis=1), kind="stable")
    earlier, later = order[:-1], order[1:]
    near = (later > earlier) & (later - earlier <= ROWS_REMEMBERED)
    earlier, later = earlier[near], later[near]
    originals = np.full(len(bits), -1)
    originals[later] = np.where((bits[earlier] == bits[later]).all(axis=1), earlier, -1)
    return originals
