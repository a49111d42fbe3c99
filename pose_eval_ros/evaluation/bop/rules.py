"""The inputs of BOP scoring: the dataset, the settings and the official thresholds."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pose_eval_ros.errors import InputError
from pose_eval_ros.geometry.camera import Camera
from pose_eval_ros.geometry.model import ObjectModel
from pose_eval_ros.tables import Table

TASKS = ("localization", "detection", "pose-only")
ERRORS = ("vsd", "mssd", "mspd", "vsd18")
MIN_VISIBILITY = 0.1

FRACTIONS = np.arange(0.05, 0.51, 0.05)  # Built as the toolkit builds them, to the last bit.
THRESHOLDS = {
    "mssd": FRACTIONS,  # Of the diameter.
    "mspd": np.arange(5.0, 51, 5),  # Pixels of an image 640 wide.
    "vsd": FRACTIONS,  # For each τ, which is one of FRACTIONS of the diameter.
    "vsd18": np.array([0.3]),  # For τ = 20 mm.
    "mssd_mm": np.arange(2.0, 21, 2),
}


@dataclass(frozen=True)
class Rules:
    task: str
    errors: tuple[str, ...]
    top_k: int = 1  # Rows kept for each target instance. Over 1 only in the pose-only task.
    vsd_delta_m: float = 0.015
    max_rows: int = 100  # Rows kept for each image, in detection.

    def __post_init__(self) -> None:
        allowed = ("mssd", "mspd") if self.task == "detection" else ERRORS
        if self.task not in TASKS:
            raise InputError(f"There is no task {self.task!r}. Choose from {', '.join(TASKS)}.")
        if not self.errors or set(self.errors) - set(allowed):
            raise InputError(
                f"--errors is {','.join(self.errors)!r}. For {self.task}, choose from {','.join(allowed)}."
            )
        if self.top_k != 1 and self.task != "pose-only":
            raise InputError("--top-k lets an oracle choose, which no official score does. Add --task pose-only.")
        if self.top_k < 1 or self.max_rows < 1 or not 0 < self.vsd_delta_m < np.inf:
            raise InputError("--top-k, --max-rows and --vsd-delta-mm must be positive.")

    @property
    def needs_depth(self) -> bool:
        return "vsd" in self.errors or "vsd18" in self.errors

    @property
    def label(self) -> str:
        return {
            "localization": "BOP 6D localization: average recall, with the objects in each image known.",
            "detection": "BOP 6D detection: average precision, with nothing known about an image.",
            "pose-only": f"Pose only: average recall if an oracle picks from the top {self.top_k} rows for each "
            "target. It is an upper bound, and not comparable with BOP scores.",
        }[self.task]


@dataclass(frozen=True)
class Dataset:
    """The images to score, and their ground truth. Lengths are in metres."""

    name: str
    models: dict[int, ObjectModel]
    images: list[tuple[int, int]]  # Scene and image ids, in the order that breaks ties in detection.
    cameras: list[Camera]  # One for each image.
    # `view` (an index into `images`), `index` within the image, `object`, `pose` (N, 4, 4), `visibility`,
    # `depth_valid`, and `wanted`: how many instances of that object the image's target asks for.
    instances: Table
    depth: Callable[[int], tuple[np.ndarray, float]]  # The depth image of a view, and its unit in metres.
