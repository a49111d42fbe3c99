"""Holds records back until their depth images have come, where the estimates were judged without waiting for them."""

from collections import deque

import numpy as np

from pose_eval_ros.evaluation.depth.jobs import DepthJob
from pose_eval_ros.evaluation.tracking.deferred import DEPTH_JOB, JOB_ROW, METRICS_JOB
from pose_eval_ros.evaluation.tracking.segment_state import SegmentState
from pose_eval_ros.tables import Table, take


class RecordsAwaitingDepth:
    """A queue of batches for each camera, so that each track's records stay in order."""

    def __init__(self, state: SegmentState) -> None:
        self._state = state
        self._queues: dict[str, deque[tuple[DepthJob, list[Table]]]] = {name: deque() for name in state.cameras}

    def hold(self, camera: str, measured: Table, records: list[Table]) -> list[Table]:
        """Takes a batch's `records` if its `measured` columns have a depth job, and otherwise returns them."""
        if DEPTH_JOB not in measured:
            return records
        self._queues[camera].append((measured[DEPTH_JOB][0], records))
        return []

    def release(self, now_ns: int) -> list[Table]:
        """The records whose images have come or are overdue, with their depth columns or a job that is ready to run."""
        released = []
        for name, queue in self._queues.items():
            camera = self._state.cameras[name]
            for job, _ in queue:
                camera.depth.find_images(job, camera.depth_info, now_ns)
            while queue and not queue[0][0].waiting:
                job, records = queue.popleft()
                is_deferred = self._state.defers_errors and bool(job.images)
                columns = {"depth_note": job.notes} if is_deferred else job(np.arange(len(job.notes)))
                camera.depth_notes.update(columns["depth_note"][job.rows["wanted"]].tolist())
                for table in records:
                    released.append(
                        (table if is_deferred else _without_depth_job(table)) | take(columns, table[JOB_ROW])
                    )
        return released


def _without_depth_job(table: Table) -> Table:
    done = (DEPTH_JOB,) if METRICS_JOB in table else (DEPTH_JOB, JOB_ROW)
    return {name: values for name, values in table.items() if name not in done}
