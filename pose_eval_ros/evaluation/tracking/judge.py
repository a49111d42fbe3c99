"""The one rule behind records, the timeline, attempts and the live verdict.

If the robot acted now on the pose that it holds, would it be within tolerance? The pose must pass at its own stamp
(`judge_at_stamp`) and against the present ground truth (`Judge`). This is the streaming accuracy of Li, Wang and
Ramanan (ECCV 2020).
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from pose_eval_ros.evaluation.config import Tolerance
from pose_eval_ros.evaluation.metrics import METRICS, measure, metrics_needing
from pose_eval_ros.evaluation.pose_pairs import PosePairs, distance_and_angle
from pose_eval_ros.evaluation.target import Target
from pose_eval_ros.evaluation.tracking.adds_bounds import adds_now, reproducible_adds_now
from pose_eval_ros.evaluation.tracking.camera_state import CameraState
from pose_eval_ros.geometry import poses
from pose_eval_ros.tables import Columns, Table, column, length, take

ALWAYS_MEASURED = ("translation_m", "rotation_deg", "rotation_raw_deg")
CONSUMED_COLUMNS = {"consumed_translation_m": "translation_m", "consumed_rotation_deg": "rotation_deg"}


class State:
    """The states of a held pose. They are plain integers, since enum members are slow in NumPy expressions."""

    OK = 0
    UNVERIFIED = 1
    LOST = 2
    ERROR = 3
    STALE = 4
    LATE = 5
    SUSPECT = 6
    # From here on time is not judged, and the name is the reason.
    STARTING = 7
    NO_TRUTH = 8
    UNCHECKED = 9
    OUT_OF_VIEW = 10
    INACTIVE = 11


WORDS = [name.lower() for name in vars(State) if name.isupper()]  # By state.
STATE_NAMES = np.array([word if state < State.STARTING else "unjudged" for state, word in enumerate(WORDS)], object)
REASONS = np.array([word if state >= State.STARTING else "" for state, word in enumerate(WORDS)], object)

# A pose that did not fail at its stamp can still go stale.
_MAY_GO_STALE = np.isin(range(len(WORDS)), (State.OK, State.UNCHECKED, State.NO_TRUTH))
_HOLDS_NOTHING = np.isin(range(len(WORDS)), (State.LOST, State.STARTING))


def check_limits(errors: Columns, limits: Mapping[str, float | np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """For each row, whether an error reaches its limit, and whether a limited error could not be computed."""
    fails, unknown = np.zeros((2, length(errors)), bool)
    for name, limit in limits.items():
        fails |= (values := column(errors, name)) >= limit
        unknown |= np.isnan(values)
    return fails, unknown


class StampJudgement(NamedTuple):
    """Estimates judged against the ground truth at their stamps, a row each."""

    ok: np.ndarray  # Matched to an instance, and within every limit.
    unchecked: np.ndarray  # Matched and within the limits that could be computed, but another could not be.
    wrong: np.ndarray  # It reaches a limit, matched or not. For an object with no ground truth: it is suspect.
    state: np.ndarray


def judge_at_stamp(
    records: Table, matched: np.ndarray, limits: Mapping[str, float | np.ndarray], max_latency_s: float | np.ndarray
) -> StampJudgement:
    fails, unknown = check_limits(records, limits)
    unknown |= np.isnan(column(records, "latency_s")) & (max_latency_s < np.inf)
    ok, unchecked = matched & ~fails & ~unknown, matched & ~fails & unknown
    states = states_at_stamp(records | {"ok": ok, "unchecked": unchecked}, max_latency_s)
    return StampJudgement(ok, unchecked, records["suspect"] != "" if "suspect" in records else fails, states)


def states_at_stamp(records: Table, max_latency_s: float | np.ndarray) -> np.ndarray:
    """The state of each finished record's pose at its stamp."""
    status = records["status"]
    if "suspect" in records:
        states = np.where(records["suspect"] == "", State.UNVERIFIED, State.SUSPECT)
    else:
        states = np.where(records["ok"], State.OK, State.ERROR)
        states[records["unchecked"]] = State.UNCHECKED
        states[status == "no_truth"] = State.NO_TRUTH
    if "latency_s" in records and (late := records["latency_s"] > max_latency_s).any():
        states[late & ((states <= State.UNVERIFIED) | (states == State.UNCHECKED))] = State.LATE
    states[status == "invalid"] = State.LOST
    return states


def holds_nothing(states: np.ndarray) -> np.ndarray:
    return _HOLDS_NOTHING[states]


def states_without_pose(states: np.ndarray, camera: CameraState, T_camera_object: np.ndarray) -> np.ndarray:
    """Excuses an estimator's silence while the true object is out of view, or while nothing tells whether it is."""
    unseen = np.where(poses.is_valid(T_camera_object), State.OUT_OF_VIEW, State.NO_TRUTH)
    return np.where(camera.sees(T_camera_object[:, :3]), states, unseen)


def limits_now(tolerance: Tolerance, has_latency: bool) -> dict[str, float]:
    """The limits that a held pose must keep against the present truth.

    A consumed limit says by how much an action may miss, so it replaces its counterpart. An error in the image cannot
    be measured now. Where only such errors limit the position or the rotation, the object must not have moved since.
    """
    given = tolerance.limits()
    in_image = [name for name in given if METRICS[name].in_image]
    limits = {name: limit for name, limit in given.items() if name not in in_image and METRICS[name].stage != "arrival"}
    if has_latency:
        limits |= {name: given[consumed] for consumed, name in CONSUMED_COLUMNS.items() if consumed in given}
    if in_image:
        others = [METRICS[name] for name in limits]
        if not any(metric.unit == "deg" or "mesh" in metric.needs for metric in others):
            limits["turned_deg"] = Tolerance.model_fields["rotation_deg"].default
        if not any(metric.unit == "m" for metric in others):
            limits["moved_m"] = Tolerance.model_fields["translation_m"].default
    return limits


class Judge:
    """Judges held poses of one object against its present truth. All poses are in the fixed frame.

    A table of held poses has `state` at the stamp, `expires_ns` and `pose`. As the limits need them, it also has
    `truth` and `adds_m` at the stamp, and `camera`, the camera's pose then.
    """

    def __init__(self, target: Target, limits: dict[str, float]) -> None:
        self.limits, self._target = limits, target
        limited = [METRICS[name] for name in limits if name in METRICS]
        self.needs_camera = any(metric.stage == "camera" for metric in limited)
        self.needs_stamp_truth = bool(limits.keys() & {"adds_m", "moved_m", "turned_deg"})
        self.columns = ["state", "pose", *["camera"] * self.needs_camera, *["truth", "adds_m"] * self.needs_stamp_truth]
        own_shape = not target.symmetry.trivial or any(metric.per_object for metric in limited)
        self.batching_key = target.name if own_shape else tuple(limits.items())  # Equal keys judge alike.

    def states(self, held: Table, time_ns: np.ndarray | int, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each pose's state at a time, and its severity: the largest of its errors, each as a share of its limit.

        The severity is NaN where the state does not depend on it.
        """
        states = np.where(time_ns < held["expires_ns"], held["state"], State.LOST)
        states[~(known := poses.is_valid(truth))] = State.NO_TRUTH
        undecided = _MAY_GO_STALE[states] & known
        if undecided.all():
            severity = self._severity(held, truth)
        else:
            severity = np.full(len(states), np.nan)
            if len(rows := undecided.nonzero()[0]):
                severity[rows] = self._severity(take(held, rows), truth[rows])
        if not (severity < 1).all():
            states[severity >= 1] = State.STALE
            states[undecided & np.isnan(severity)] = State.NO_TRUTH
        return states, severity

    def errors(self, held: Table, truth: np.ndarray) -> Table:
        """The limited errors against the present truth, with the translation, the rotation and those of the task."""
        return self._errors(
            held, truth, {*self.limits, *ALWAYS_MEASURED, *metrics_needing("task"), *metrics_needing("camera_frame")}
        )

    def reproducible_severity(self, held: Table, truth: np.ndarray) -> np.ndarray:
        """With a limit on ADD-S, the severity from `states` may rest on any upper bound. This one never varies."""
        return self._severity(held, truth, reproducible=True)

    def _severity(self, held: Table, truth: np.ndarray, reproducible: bool = False) -> np.ndarray:
        errors = self._errors(held, truth, {"translation_m", *self.limits} - {"adds_m"})
        if "adds_m" in self.limits:
            adds = reproducible_adds_now if reproducible else adds_now
            errors["adds_m"] = adds(self._target, held, truth, self.limits["adds_m"])
        severity = 0 * errors["translation_m"]  # NaN where either pose is unknown.
        for name, limit in self.limits.items():
            severity = np.maximum(severity, errors[name] / limit)
        return severity

    def _errors(self, held: Table, truth: np.ndarray, wanted: set[str]) -> Table:
        pose, symmetry = held["pose"], self._target.symmetry
        pairs = PosePairs(pose, truth, symmetry.nearest(truth, pose), self._target)
        errors = measure(pairs, "stamp", only=wanted)
        if self.needs_camera:
            seen, seen_truth = poses.between(held["camera"], pose), poses.between(held["camera"], truth)
            seen_nearest = seen_truth if symmetry.trivial else poses.between(held["camera"], pairs.nearest)
            errors |= measure(pairs.with_poses(seen, seen_truth, seen_nearest), "camera", only=wanted)
        if "moved_m" in wanted or "turned_deg" in wanted:
            moved = distance_and_angle(held["truth"], symmetry.nearest(truth, held["truth"]))
            errors["moved_m"], errors["turned_deg"] = moved
        return errors
