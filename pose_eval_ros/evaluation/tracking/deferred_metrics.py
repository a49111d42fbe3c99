"""The job that computes a batch's deferred metrics."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pose_eval_ros.evaluation.metrics import measure
from pose_eval_ros.evaluation.pose_pairs import PosePairs
from pose_eval_ros.evaluation.target import Target
from pose_eval_ros.evaluation.tracking.adds_bounds import adds_or_bound, mesh_error
from pose_eval_ros.evaluation.tracking.batch import TrackBatch
from pose_eval_ros.evaluation.tracking.deferred import METRICS_JOB, job_columns
from pose_eval_ros.geometry.camera import Camera
from pose_eval_ros.tables import Table

PoseTriple = Sequence[np.ndarray]  # The estimates, the truth, and its nearest symmetric poses.


@dataclass(frozen=True)
class _MetricsJob:
    names: frozenset[str]
    targets: list[Target]  # Of each row.
    camera: Camera | None
    in_frame: PoseTriple
    in_camera: PoseTriple
    known_adds_m: np.ndarray | None  # With a limit on ADD-S: its value where the verdict needed it, and else NaN.

    def __call__(self, rows: np.ndarray) -> Table:
        target = self.targets[rows[0]]
        in_frame, in_camera = (
            PosePairs(estimate[rows], truth[rows], nearest[rows], target, self.camera)
            for estimate, truth, nearest in (self.in_frame, self.in_camera)
        )
        if self.known_adds_m is None:
            columns = measure(in_frame, "stamp", only=self.names)
        else:
            unknown = np.isnan(adds_m := self.known_adds_m[rows])
            adds_m[unknown] = mesh_error("adds_m", target, in_frame.estimate[unknown], in_frame.truth[unknown])
            columns = measure(in_frame, "stamp", only=self.names - {"adds_m"}) | {"adds_m": adds_m}
        return columns | measure(in_camera, "camera", only=self.names)


def defer_metrics(batch: TrackBatch, in_frame: PoseTriple, in_camera: PoseTriple, measured: Table) -> Table:
    """The columns that carry the job. With a limit on ADD-S, also an `adds_m` that is exact enough to decide it."""
    columns, known_adds_m = {}, None
    if "adds_m" in batch.tracks[0].limits:
        (estimate, truth, _), add_m = in_frame, measured["add_m"]
        parts = [
            adds_or_bound(track.target, estimate[own], truth[own], add_m[own], track.limits["adds_m"])
            for track, own in batch
        ]
        columns["adds_m"], is_bound = map(np.concatenate, zip(*parts))
        known_adds_m = np.where(is_bound, np.nan, columns["adds_m"])
    job = _MetricsJob(batch.deferred_metrics, batch.row_targets, batch.camera.info, in_frame, in_camera, known_adds_m)
    return columns | job_columns(METRICS_JOB, job, len(job.targets))
