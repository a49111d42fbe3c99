"""The estimates of one track that wait for their truth, in order of arrival."""

from collections import deque
from itertools import pairwise

import numpy as np

from pose_eval_ros.geometry.edge import NEVER
from pose_eval_ros.geometry.frame_graph import UNNAMED
from pose_eval_ros.tables import Table, concatenate, length, take


class Waiting:
    """They are kept in runs that share a frame, since a run is scored through one route."""

    def __init__(self) -> None:
        self.oldest_ns = NEVER  # The first one's arrival.
        self._runs: deque[list[Table]] = deque()
        self._frame = UNNAMED  # Of the newest.

    def append(self, rows: Table) -> None:
        frames = self._frames(rows)
        rows = {**rows, "frame": frames}
        changes = ((frames[1:] != frames[:-1]).nonzero()[0] + 1).tolist() if len(frames) > 1 else []
        for start, end in pairwise([0, *changes, len(frames)]):
            if not self._runs or frames[start] != self._frame:
                self._runs.append([])
            self._runs[-1].append(take(rows, slice(start, end)) if changes else rows)
            self._frame = frames[start]
        if self.oldest_ns == NEVER:
            self.oldest_ns = int(rows["arrival_ns"][0])

    def first_run(self) -> Table:
        if len(parts := self._runs[0]) > 1:
            parts[:] = [concatenate(parts)]
        return parts[0]

    def poses(self) -> Table:
        """All that waits, without the messages that did not list the object."""
        rows = concatenate([part for run in self._runs for part in run])
        return take(rows, ~rows["absent"]) if rows else {}

    def pop(self, count: int) -> Table:
        """Removes and returns the first rows of the first run."""
        if count < length(rows := self.first_run()):
            rows, self._runs[0] = take(rows, slice(count)), [take(rows, slice(count, None))]
        else:
            self._runs.popleft()
        self.oldest_ns = int(self._runs[0][0]["arrival_ns"][0]) if self._runs else NEVER
        return rows

    def _frames(self, rows: Table) -> np.ndarray:
        """A message that does not list the object names no frame. It joins the run before it."""
        if not (absent := rows["absent"]).any():
            return rows["frame"]
        last_present = np.maximum.accumulate(np.where(absent, -1, np.arange(len(absent))))
        return np.concatenate([rows["frame"], np.array([self._frame], object)])[last_present]
