"""The ground truth at an attempt's moment, when the gripper may just have hidden the markers."""

from typing import NamedTuple

import numpy as np

from pose_eval_ros.evaluation.config import Object
from pose_eval_ros.evaluation.tracking.segment_state import SegmentState
from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.chain import Chain

MAX_AGE_NS = 3_000_000_000
STEP_NS = 20_000_000
REST_STEPS = 50  # The object must have been at rest for the second before it was hidden,
LEAST_REST_STEPS = 25  # and must have been seen for half of that.
REST_M, REST_DEG = 0.002, 1.0
REST_STDS = 6  # With noisy ground truth, rest is within this many of its standard deviations.


class RecentTruth(NamedTuple):
    pose: np.ndarray  # (1, 7), in the fixed frame. NaN if it is unknown.
    age_s: float


UNKNOWN = RecentTruth(np.full((1, 7), np.nan), np.nan)


def recent_truth(state: SegmentState, chain: Chain | None, time_ns: int, settings: Object) -> RecentTruth:
    """The true pose at a time, or else the last one, if that is recent and the object was at rest."""
    if chain is None or not chain.links:
        return UNKNOWN
    times_ns = time_ns - STEP_NS * np.arange(MAX_AGE_NS // STEP_NS + REST_STEPS + 1)
    history = chain.at(times_ns, state.timebase.arrival_at(times_ns), state.wait_ns)  # The newest first.
    known = poses.is_valid(history)
    last = int(known.argmax())
    if not known[last] or last * STEP_NS > MAX_AGE_NS:
        return UNKNOWN
    before = slice(last, last + REST_STEPS + 1)
    if last and not _is_at_rest(history[before][known[before]], settings):
        return UNKNOWN
    return RecentTruth(history[last : last + 1], last * STEP_NS / 1e9)


def _is_at_rest(history: np.ndarray, settings: Object) -> bool:
    return len(history) >= LEAST_REST_STEPS and is_same_place(history[0], history, settings)


def is_same_place(pose: np.ndarray, others: np.ndarray, settings: Object) -> bool:
    """Whether (N, 7) true poses all differ from one by no more than those of an object at rest do."""
    moved_m, turned = poses.separation(pose, others)
    most_m = max(REST_M, REST_STDS * (settings.truth_std_m or 0))
    most_deg = max(REST_DEG, REST_STDS * (settings.truth_std_deg or 0))
    return bool(moved_m.max() < most_m and np.degrees(turned.max()) < most_deg)
