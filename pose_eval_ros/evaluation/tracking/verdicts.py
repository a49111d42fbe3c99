"""Whether a robot may act on an estimator's newest output."""

import math
from typing import Literal

from pose_eval_ros.evaluation.tracking.matching import INVALID, NO_TRUTH, UNMATCHED
from pose_eval_ros.evaluation.tracking.scoring import Scored
from pose_eval_ros.evaluation.tracking.track import Track
from pose_eval_ros.tables import Table

Judgement = tuple[Literal["good", "bad", "unknown"], str]

# A pose that was right at its stamp must also be right when it arrives.
_CONSUMED = {"translation_m": "consumed_translation_m", "rotation_deg": "consumed_rotation_deg"}


def judge(scored: Scored, group: slice, absent: bool, track: Track) -> Judgement:
    """Good only if a group of rows passes for every instance in view, and holds nothing else."""
    records, rows, matches = scored.records, range(group.start, group.stop), scored.matches[group].tolist()
    if absent:
        return "bad", "the estimator sees no such object"
    if INVALID in matches:
        return "bad", "invalid pose"
    if UNMATCHED in matches:
        return "bad", "an estimate matches no true instance"
    if excess := _excess(records, rows, _limits(track)):
        return "bad", excess
    if not track.target.instances:
        return _without_truth(records, rows)
    known, in_view = scored.known[group.start].tolist(), scored.in_view[group.start].tolist()
    for index, name in enumerate(track.target.instances):
        if known[index] and in_view[index] and index not in matches:
            return "bad", f"no estimate of {name}"
    if NO_TRUTH in matches or not all(known):
        return "unknown", "no truth"
    if not any(in_view):
        return "unknown", "out of view"
    for name in track.limits:
        if _has_null(records, name, rows):
            return "unknown", f"{name} could not be computed"
    return "good", "within tolerance"


def _limits(track: Track) -> dict[str, float]:
    limits = dict(track.limits)
    for name, consumed in _CONSUMED.items():
        if name in limits:
            limits.setdefault(consumed, limits[name])
    if latency_s := track.target.tolerance.max_latency_s:
        limits["latency_s"] = latency_s
    return limits


def _excess(records: Table, rows: range, limits: dict[str, float]) -> str:
    for row in rows:
        for name, limit in limits.items():
            if name in records and (value := records[name][row]) >= limit:
                return f"{name} is {value:.3g}, and the limit is {limit:g}"
    return ""


def _has_null(records: Table, name: str, rows: range) -> bool:
    return name not in records or any(math.isnan(records[name][row]) for row in rows)


def _without_truth(records: Table, rows: range) -> Judgement:
    if doubt := next(filter(None, records["suspect"][rows]), ""):
        return "bad", f"suspect: {doubt}"
    if _has_null(records, "depth_support", rows):
        return "unknown", "no truth, and no depth to check the pose against"
    return "good", "supported by depth; accuracy is not measured"
