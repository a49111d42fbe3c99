"""The slow half of depth scoring: decoding the images that were found for some poses, and rendering the object."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from pose_eval_ros.evaluation.depth import COLUMNS
from pose_eval_ros.evaluation.samples import DepthFrame
from pose_eval_ros.evaluation.target import Target
from pose_eval_ros.geometry.camera import Camera
from pose_eval_ros.tables import Table

DECODING_NOTES = ("malformed", "other_camera")  # The notes that are known only once the job has run.


@dataclass
class DepthJob:
    """Poses with their depth images, a row each. Once no row is waiting, it may run at any time and in any thread."""

    targets: Sequence[Target]
    rows: Table  # `stamp_ns`, `arrival_ns`, and `wanted` for the rows to score.
    estimate: np.ndarray  # (N, 7), in the depth camera's frame, as is `truth`.
    truth: np.ndarray
    decode: Callable[[DepthFrame], np.ndarray | None]
    notes: np.ndarray  # Why a wanted row has no image.
    waiting: list[int]  # The wanted rows that have neither an image nor a note yet.
    images: dict[int, tuple[DepthFrame, Camera]] = field(default_factory=dict)  # By row.
    only: tuple[str, ...] = (*COLUMNS, "depth_note")  # The columns to return.

    def __call__(self, rows: np.ndarray) -> Table:
        """The depth columns and the `depth_note` of these rows."""
        columns = {name: np.full(len(rows), np.nan) for name in COLUMNS}
        notes = self.notes[rows]
        scorable = [(place, row) for place, row in enumerate(rows.tolist()) if row in self.images]
        for place, row in sorted(scorable, key=lambda it: self.images[it[1]][0].stamp_ns):  # Decodes each image once.
            if isinstance(scores := self._score(row), str):
                notes[place] = scores
            else:
                for name, value in scores.items():
                    columns[name][place] = value
        return {name: notes if name == "depth_note" else columns[name] for name in self.only}

    def _score(self, row: int) -> dict[str, float] | str:
        """Returns one row's depth columns, or the note that says why there are none."""
        from pose_eval_ros.evaluation.depth.scores import DepthScorer

        (frame, camera), model = self.images[row], self.targets[row].model
        if (depth_m := self.decode(frame)) is None:
            return "malformed"
        if depth_m.shape != (camera.height, camera.width) or (frame.frame and camera.frame not in ("", frame.frame)):
            return "other_camera"
        return DepthScorer(model, camera).score(depth_m, self.estimate[row], self.truth[row]) if model else {}
