"""Recent depth images, and the depth columns of the estimates that they belong to."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import Counter
from typing import TYPE_CHECKING

import numpy as np

from pose_eval_ros.errors import Finding
from pose_eval_ros.evaluation.samples import DepthFrame
from pose_eval_ros.evaluation.target import Target
from pose_eval_ros.evaluation.tracking.clocks import JUMP_BACK_NS
from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.camera import Camera
from pose_eval_ros.geometry.edge import ALWAYS
from pose_eval_ros.tables import Table

if TYPE_CHECKING:
    from pose_eval_ros.evaluation.depth.scores import DepthScorer

DEPTH_HISTORY_NS = 3_000_000_000  # How long a live image is kept for its estimate.
SAME_MOMENT_NS = 20_000_000
ALIVE_NS = 1_000_000_000  # Estimates wait for an image only while images keep coming.
# Topics start at different times, and cameras drop a frame now and then.
USUAL_MISSING_COUNT, USUAL_MISSING_SHARE = 5, 0.05
COLUMNS = ("vsd", "depth_support", "visibility", "depth_valid")

# Each `depth_note`, with its cause and its fix.
NOTES = {
    "no_image": ("no depth image has their stamp", "Check that depth is published, and stamped like the colour image."),
    "no_info": ("there is no camera info", "Set camera.info, or camera.depth_info for unaligned depth."),
    "no_path": ("the depth camera's frame is not connected to theirs", "Publish that transform, or add it to frames."),
    "other_camera": ("the depth image's size or frame is not that of the camera info", "Set camera.depth_info."),
    "malformed": ("the depth image could not be decoded", "Publish 16UC1 or 32FC1 depth, raw or compressedDepth."),
    "shed": ("the monitor was overloaded", "Lower the image rate or size. Scoring its bag with --start 0 sheds none."),
}


def depth_findings(notes: Counter[str]) -> list[Finding]:
    """`notes` counts the estimates with each note, and under "" those that were scored on depth."""
    usual = max(USUAL_MISSING_COUNT, USUAL_MISSING_SHARE * notes[""])
    return [
        Finding(f"depth_{note}", f"{notes[note]} estimates have no VSD or depth support: {cause}.", fix)
        for note, (cause, fix) in NOTES.items()
        if notes[note] > (usual if note.startswith("no_") else 0)
    ]


class DepthFrames:
    def __init__(self, wait_ns: int) -> None:
        self.shed = False
        self._wait_ns = wait_ns
        self._frames: list[DepthFrame] = []
        self._scorers: dict[str, tuple[Camera, DepthScorer]] = {}
        self._decoded: tuple[DepthFrame | None, np.ndarray | None] = (None, None)

    def add(self, frames: list[DepthFrame]) -> None:
        for frame in frames:
            if self._frames and frame.stamp_ns < self._frames[-1].stamp_ns - JUMP_BACK_NS:
                self._frames.clear()
            if not self._frames or frame.stamp_ns > self._frames[-1].stamp_ns:
                self._frames.append(frame)

    def forget(self, arrived_before_ns: int) -> None:
        if self._frames and self._frames[0].arrival_ns != ALWAYS:
            del self._frames[: self._arrived_by(arrived_before_ns - DEPTH_HISTORY_NS - 1)]

    def settled(self, stamp_ns: int, arrival_ns: int, now_ns: int) -> bool:
        """Whether an estimate has no reason left to wait for its image."""
        after = bisect_left(self._frames, stamp_ns, key=lambda frame: frame.stamp_ns)
        has_come = after < len(self._frames) and self._frames[after].arrival_ns < now_ns
        return has_come or not self._patience_ns(arrival_ns)

    def score(
        self, target: Target, camera: Camera | None, rows: Table, estimate: np.ndarray, truth: np.ndarray
    ) -> Table:
        """The depth columns, from poses in the depth camera's frame. `rows["wanted"]` picks the rows."""
        columns = {name: np.full(len(estimate), np.nan) for name in COLUMNS}
        notes = np.full(len(estimate), "", object)
        for row in rows["wanted"].nonzero()[0]:
            frame = self._find(int(rows["stamp_ns"][row]), int(rows["arrival_ns"][row]))
            scores = self._score_one(target, camera, frame, estimate[row], truth[row])
            if isinstance(scores, str):
                notes[row] = scores
            else:
                for name in COLUMNS:
                    columns[name][row] = scores[name]
        return {**columns, "depth_note": notes}

    def _score_one(
        self, target: Target, camera: Camera | None, frame: DepthFrame | None, estimate: np.ndarray, truth: np.ndarray
    ) -> dict[str, float] | str:
        if self.shed or frame is None or camera is None:
            return "shed" if self.shed else "no_image" if frame is None else "no_info"
        if not poses.is_valid(estimate):
            return "no_path"
        if self._decoded[0] is not frame:
            self._decoded = (frame, frame.metres())
        if (depth_m := self._decoded[1]) is None:
            return "malformed"
        if depth_m.shape != (camera.height, camera.width) or (frame.frame and camera.frame not in ("", frame.frame)):
            return "other_camera"
        return self._scorer(target, camera).score(depth_m, estimate, truth if poses.is_valid(truth) else None)

    def _scorer(self, target: Target, camera: Camera) -> DepthScorer:
        from pose_eval_ros.evaluation.depth.scores import DepthScorer

        if target.model and (target.name not in self._scorers or self._scorers[target.name][0] != camera):
            self._scorers[target.name] = (camera, DepthScorer(target.model, camera))
        return self._scorers[target.name][1]

    def _arrived_by(self, time_ns: int) -> int:
        return bisect_right(self._frames, time_ns, key=lambda frame: frame.arrival_ns)

    def _patience_ns(self, arrival_ns: int) -> int:
        count = self._arrived_by(arrival_ns)
        return self._wait_ns if count and self._frames[count - 1].arrival_ns > arrival_ns - ALIVE_NS else 0

    def _find(self, stamp_ns: int, arrival_ns: int) -> DepthFrame | None:
        after = bisect_left(self._frames, stamp_ns, key=lambda frame: frame.stamp_ns)
        earliest_ns, latest_ns = arrival_ns - DEPTH_HISTORY_NS, arrival_ns + self._patience_ns(arrival_ns)
        candidates = [
            frame
            for frame in self._frames[max(after - 1, 0) : after + 1]
            if abs(frame.stamp_ns - stamp_ns) <= SAME_MOMENT_NS
            and (frame.arrival_ns == ALWAYS or earliest_ns <= frame.arrival_ns <= latest_ns)
        ]
        return min(candidates, key=lambda frame: abs(frame.stamp_ns - stamp_ns), default=None)
