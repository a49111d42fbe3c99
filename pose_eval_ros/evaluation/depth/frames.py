"""Buffers recent depth images, and computes each estimate's depth columns from the image at its stamp."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from pose_eval_ros.errors import Finding
from pose_eval_ros.evaluation.config import ONLY_CAMERA, camera_key
from pose_eval_ros.evaluation.depth.jobs import DepthJob
from pose_eval_ros.evaluation.samples import DepthFrame
from pose_eval_ros.evaluation.target import Target
from pose_eval_ros.evaluation.tracking.time.clocks import JUMP_BACK_NS
from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.camera import Camera
from pose_eval_ros.geometry.edge import ALWAYS, NEVER
from pose_eval_ros.tables import Table

DEPTH_HISTORY_NS = 3_000_000_000  # How long a live image is kept for its estimate.
STAMP_TOLERANCE_NS = 20_000_000
ALIVE_NS = 1_000_000_000  # Estimates wait for an image only while images keep coming.
# Topics start at different times, and cameras drop a frame now and then.
USUAL_MISSING_COUNT, USUAL_MISSING_SHARE = 5, 0.05
KEPT_DECODED = 4  # Covers the images of one tick, which estimators with other settings ask for again.

# Each `depth_note`, with its cause and its fix. {key} is the camera's place in the config.
NOTES = {
    "no_image": ("no depth image has their stamp", "Check that depth is published, and stamped like the colour image."),
    "no_info": ("there is no camera info", "Set {key}.info, or {key}.depth_info for unaligned depth."),
    "no_path": ("the depth camera's frame is not connected to theirs", "Publish that transform, or add it to frames."),
    "other_camera": ("the depth image's size or frame is not that of the camera info", "Set {key}.depth_info."),
    "malformed": ("the depth image could not be decoded", "Publish 16UC1 or 32FC1 depth, raw or compressedDepth."),
    "shed": (
        "the monitor or its disk was overloaded",
        "Lower the image rate or size. Scoring its bag with --all-truth uses every image that was recorded.",
    ),
}


def depth_findings(notes: Counter[str], camera: str = ONLY_CAMERA) -> list[Finding]:
    """Returns a finding for each reason why unusually many estimates have no depth columns.

    `notes` counts one camera's estimates by `depth_note`. The key "" counts those that were scored on depth.
    """
    usual = max(USUAL_MISSING_COUNT, USUAL_MISSING_SHARE * notes[""])
    which, key = "estimates" if camera == ONLY_CAMERA else f"estimates on the camera {camera}", camera_key(camera)
    return [
        Finding(f"depth_{note}", f"{notes[note]} {which} have no VSD or depth support: {cause}.", fix.format(key=key))
        for note, (cause, fix) in NOTES.items()
        if notes[note] > (usual if note.startswith("no_") else 0)
    ]


class DepthFrames:
    """One camera's recent depth images, in stamp order. While `shed` is set, no estimate is scored on depth."""

    def __init__(self, wait_ns: int) -> None:
        self.shed = False
        self._wait_ns = wait_ns
        self._frames: list[DepthFrame] = []
        self._decode = lru_cache(KEPT_DECODED)(lambda frame: frame.metres())

    def set_shed(self, shed: bool) -> None:
        """Shedding forgets the images, so that no estimate waits for the next if the monitor drops them too."""
        if shed and not self.shed:
            self._frames.clear()
        self.shed = shed

    def add(self, frames: list[DepthFrame]) -> None:
        for frame in frames:
            if self._frames and frame.stamp_ns < self._frames[-1].stamp_ns - JUMP_BACK_NS:
                self._frames.clear()
            if not self._frames or frame.stamp_ns > self._frames[-1].stamp_ns:
                self._frames.append(frame)

    def forget(self, arrived_before_ns: int) -> None:
        if self._frames and self._frames[0].arrival_ns != ALWAYS:
            del self._frames[: self._count_arrived_by(arrived_before_ns - DEPTH_HISTORY_NS - 1)]

    def settled(self, stamp_ns: int, arrival_ns: int, now_ns: int) -> bool:
        """Whether an estimate can stop waiting for its depth image, because it has arrived or none is expected."""
        after = bisect_left(self._frames, stamp_ns, key=lambda frame: frame.stamp_ns)
        has_come = after < len(self._frames) and self._frames[after].arrival_ns < now_ns
        return has_come or not self._max_wait_ns(arrival_ns)

    def job(self, targets: Sequence[Target], rows: Table, estimate: np.ndarray, truth: np.ndarray) -> DepthJob:
        """A job that scores the rows where `rows["wanted"]` is true, once `find_images` has given it their images.

        `targets` has each row's object. `estimate` and `truth` are (N, 7) poses in the depth camera's frame. A row with
        no estimate still gets the columns that describe the true object.
        """
        notes, waiting = np.full(len(estimate), "", object), rows["wanted"].nonzero()[0].tolist()
        return DepthJob(targets, rows, estimate, truth, self._decode, notes, waiting)

    def find_images(self, job: DepthJob, camera: Camera | None, now_ns: int = NEVER) -> None:
        """Gives an image or a note to each waiting row whose image has come or is overdue. By default all are."""
        waiting, job.waiting = job.waiting, []
        has_pose = poses.is_valid(job.estimate) | poses.is_valid(job.truth) if waiting else []
        for row in waiting:
            stamp_ns, arrival_ns = int(job.rows["stamp_ns"][row]), int(job.rows["arrival_ns"][row])
            if not (arrival_ns < now_ns - self._wait_ns or self.settled(stamp_ns, arrival_ns, now_ns)):
                job.waiting.append(row)
            elif self.shed:
                job.notes[row] = "shed"
            elif (frame := self._find(stamp_ns, arrival_ns)) is None:
                job.notes[row] = "no_image"
            elif camera is None:
                job.notes[row] = "no_info"
            elif not has_pose[row]:
                job.notes[row] = "no_path"
            else:
                job.images[row] = frame, camera

    def _count_arrived_by(self, time_ns: int) -> int:
        return bisect_right(self._frames, time_ns, key=lambda frame: frame.arrival_ns)

    def _max_wait_ns(self, arrival_ns: int) -> int:
        """How long an estimate that arrived at this time waits for its image. Zero if images have stopped."""
        count = self._count_arrived_by(arrival_ns)
        return self._wait_ns if count and self._frames[count - 1].arrival_ns > arrival_ns - ALIVE_NS else 0

    def _find(self, stamp_ns: int, arrival_ns: int) -> DepthFrame | None:
        after = bisect_left(self._frames, stamp_ns, key=lambda frame: frame.stamp_ns)
        earliest_ns, latest_ns = arrival_ns - DEPTH_HISTORY_NS, arrival_ns + self._max_wait_ns(arrival_ns)
        candidates = [
            frame
            for frame in self._frames[max(after - 1, 0) : after + 1]
            if abs(frame.stamp_ns - stamp_ns) <= STAMP_TOLERANCE_NS
            and (frame.arrival_ns == ALWAYS or earliest_ns <= frame.arrival_ns <= latest_ns)
        ]
        return min(candidates, key=lambda frame: abs(frame.stamp_ns - stamp_ns), default=None)
