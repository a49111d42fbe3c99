"""The table of metrics. Records, tolerances, verdicts, topics, statistics and reports all read it.

To add a built-in metric, add one entry to `BUILT_IN`. Users add theirs with `register_metric`, in `user_metrics.py`.
"""

from __future__ import annotations

from collections.abc import Callable, Container
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np

from pose_eval_ros import metrics as kernels
from pose_eval_ros.evaluation.pose_pairs import PosePairs, distance_and_angle
from pose_eval_ros.geometry import poses
from pose_eval_ros.tables import Table

if TYPE_CHECKING:
    from pose_eval_ros.evaluation.object_geometry import ObjectGeometry
    from pose_eval_ros.geometry.camera import Camera

# mesh, task:   the object's mesh, or its task frame.
# camera_frame: poses in the camera's optical frame.
# camera:       the same, and the camera's intrinsics.
# depth:        a depth image.
# arrival:      the truth at the estimate's arrival, in place of the truth at its timestamp.
Need = Literal["mesh", "task", "camera_frame", "camera", "depth", "arrival"]
# Which poses a metric compares. At the "stamp" stage, they may be in any common frame.
Stage = Literal["stamp", "camera", "arrival", "depth"]


@dataclass(frozen=True)
class Metric:
    """An error of an estimate: zero is perfect, and a tolerance is an upper limit on it."""

    name: str  # Names its column, tolerance key and topic. It ends in the unit.
    unit: str  # "m", "deg", "px", or "" for a plain number.
    label: str
    needs: tuple[Need, ...]
    function: Callable[[PosePairs], np.ndarray] | None  # None if it is computed with the other depth columns.
    default_limit: float | None = None
    default_task_limit: float | None = None  # The default once any limit is set at the task frame.
    curve_end: float | None = None  # If set, the report draws its accuracy curve up to this error.
    lever: float | None = None  # Roughly how much one radian of rotation adds to it, in object diameters.
    compared: bool = False  # Whether comparisons list its median and P95. They always list a user's metric.
    source_hash: str | None = None  # The hash of the code that defines a user's metric.

    @cached_property
    def stage(self) -> Stage:
        if "depth" in self.needs:
            return "depth"
        if "arrival" in self.needs:
            return "arrival"
        return "camera" if "camera" in self.needs or "camera_frame" in self.needs else "stamp"

    @cached_property
    def per_object(self) -> bool:
        """Whether it must be computed separately for each object, because it needs the mesh or the task frame."""
        return "mesh" in self.needs or "task" in self.needs

    @cached_property
    def in_image(self) -> bool:
        """Whether it is measured in an image, and so only at the estimate's timestamp."""
        return "camera" in self.needs or "depth" in self.needs


def _translation_m(pairs: PosePairs) -> np.ndarray:
    return pairs.separation[0]


def _rotation_deg(pairs: PosePairs) -> np.ndarray:
    return pairs.separation[1]


def _rotation_raw_deg(pairs: PosePairs) -> np.ndarray:
    return (pairs.separation if pairs.nearest is pairs.truth else distance_and_angle(pairs.estimate, pairs.truth))[1]


def _roll_deg(pairs: PosePairs) -> np.ndarray:
    return np.degrees(2 * np.arctan2(np.abs(pairs.task_error[:, 5]), np.abs(pairs.task_error[:, 6])))


def _tilt_deg(pairs: PosePairs) -> np.ndarray:
    return np.degrees(2 * np.arctan2(poses.norm(pairs.task_error[:, 3:5]), poses.norm(pairs.task_error[:, 5:])))


# In stored order.
# MSSD and MSPD start from the nearest pose, so that BOP's 315 turns about an axis include the exact one.
# fmt: off
BUILT_IN = (
    Metric("translation_m", "m", "Translation", (), _translation_m, default_limit=0.05, curve_end=0.1, compared=True),
    Metric("rotation_deg", "deg", "Rotation", (), _rotation_deg, default_limit=5.0, curve_end=20.0, compared=True),
    Metric("rotation_raw_deg", "deg", "Rotation, ignoring symmetry", (), _rotation_raw_deg),
    Metric("lateral_m", "m", "Lateral", ("camera_frame",), lambda p: poses.norm(p.offset[:, :2])),
    Metric("depth_m", "m", "Depth", ("camera_frame",), lambda p: np.abs(p.offset[:, 2])),
    Metric("add_m", "m", "ADD", ("mesh",), lambda p: kernels.add(p.T_estimate, p.T_truth, p.model),
           curve_end=0.1, lever=1 / 4, compared=True),
    Metric("adds_m", "m", "ADD-S", ("mesh",), lambda p: kernels.adds(p.T_estimate, p.T_truth, p.model),
           curve_end=0.1, lever=1 / 4, compared=True),
    Metric("mssd_m", "m", "MSSD", ("mesh",), lambda p: kernels.mssd(p.T_estimate, p.T_nearest, p.model),
           curve_end=0.1, lever=1 / 2),
    Metric("proj_px", "px", "2D projection", ("mesh", "camera"),
           lambda p: kernels.projection_error(p.T_estimate, p.T_truth, p.model, p.camera)),
    Metric("mspd_px", "px", "MSPD", ("mesh", "camera"),
           lambda p: kernels.mspd(p.T_estimate, p.T_nearest, p.model, p.camera), curve_end=50.0),
    Metric("vsd", "", "VSD", ("mesh", "depth"), None),
    Metric("consumed_translation_m", "m", "Consumed translation", ("arrival",), _translation_m),
    Metric("consumed_rotation_deg", "deg", "Consumed rotation", ("arrival",), _rotation_deg),
    Metric("approach_m", "m", "Along the approach", ("task",), lambda p: np.abs(p.task_error[:, 2]),
           default_task_limit=0.05),
    Metric("across_m", "m", "Across the approach", ("task",), lambda p: poses.norm(p.task_error[:, :2]),
           default_task_limit=0.05),
    Metric("roll_deg", "deg", "Roll", ("task",), _roll_deg, default_task_limit=5.0),
    Metric("tilt_deg", "deg", "Tilt", ("task",), _tilt_deg, default_task_limit=5.0),
    Metric("across_x_m", "m", "Along the task's x", ("task",), lambda p: np.abs(p.task_error[:, 0])),
    Metric("across_y_m", "m", "Along the task's y", ("task",), lambda p: np.abs(p.task_error[:, 1])),
)
# fmt: on
BUILT_IN_NAMES = tuple(metric.name for metric in BUILT_IN)

# The built-in and user metrics, by name. Change it only through `set_user_metrics`.
METRICS = {metric.name: metric for metric in BUILT_IN}
# The labels of users' metrics in the results that have been read, whose plugins need not be loaded.
STORED_LABELS: dict[str, str] = {}


def user_metrics() -> list[Metric]:
    return [metric for metric in METRICS.values() if metric.source_hash]


def set_user_metrics(metrics: list[Metric]) -> None:
    """Replaces the users' part of the table. It is sorted, so that the order of registration changes no result."""
    for metric in user_metrics():
        del METRICS[metric.name]
    METRICS.update({metric.name: metric for metric in sorted(metrics, key=lambda metric: metric.name)})
    _computable.cache_clear()


def label_of(name: str) -> str | None:
    return METRICS[name].label if name in METRICS else STORED_LABELS.get(name)


def metrics_needing(need: Need) -> list[str]:
    """The names of the metrics that have this need."""
    return [name for name, metric in METRICS.items() if need in metric.needs]


def measure(
    pairs: PosePairs, stage: Stage, per_object: bool | None = None, only: Container[str] | None = None
) -> Table:
    """Computes a column for each metric of a stage whose needs `pairs` meets. A NaN pose gives NaN.

    `per_object` selects the metrics that need the object's mesh or task frame (True), the others (False) or both
    (None). If `only` is given, metrics that it does not name are skipped.
    """
    functions = _computable(stage, per_object, *pairs.has_mesh_task_camera)
    return {name: function(pairs) for name, function in functions if only is None or name in only}


def needs_object(
    stage: Stage, target: ObjectGeometry, camera: Camera | None, only: Container[str] | None = None
) -> bool:
    """Whether `measure` has any metric to compute for this object with `per_object`."""
    functions = _computable(stage, True, bool(target.model), bool(target.task), camera is not None)
    return any(only is None or name in only for name, _ in functions)


@cache
def _computable(
    stage: Stage, per_object: bool | None, mesh: bool, task: bool, camera: bool
) -> list[tuple[str, Callable[[PosePairs], np.ndarray]]]:
    met = {"mesh": mesh, "task": task, "camera": camera}
    return [
        (name, metric.function)
        for name, metric in METRICS.items()
        if metric.function and metric.stage == stage and per_object in (None, metric.per_object)
        if all(met.get(need, True) for need in metric.needs)
    ]
