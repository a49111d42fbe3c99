"""Whether a robot may act on an estimator's newest output."""

import math
from typing import Literal

from pose_eval_ros.evaluation.target import Target
from pose_eval_ros.evaluation.tracking.matching import INVALID, NO_TRUTH, UNMATCHED
from pose_eval_ros.evaluation.tracking.scoring import Scored
from pose_eval_ros.tables import Table

Judgement = tuple[Literal["good", "bad", "unknown"], str]

# A pose that was right at its stamp must also be right when it arrives.
_CONSUMED = {"translation_m": "consumed_translation_m", "rotation_deg": "consumed_rotation_deg"}


def verdict_limits(target: Target) -> dict[str, float]:
    limits = target.tolerance.limits()
    consumed = {_CONSUMED[name]: limit for name, limit in limits.items() if name in _CONSUMED}
    latency = {"latency_s": target.tolerance.max_latency_s} if target.tolerance.max_latency_s else {}
    return limits | {name: limit for name, limit in consumed.items() if name not in limits} | latency


def judge_newest(scored: Scored, absent: bool, target: Target, limits: dict[str, float]) -> Judgement:
    """Good only if the last group of rows passes for every instance in view, and holds nothing else."""
    rows = range(scored.groups.starts[-1], scored.groups.ends[-1])
    matches = scored.matches[rows.start :].tolist()
    if absent:
        return "bad", "the estimator sees no such object"
    if INVALID in matches:
        return "bad", "invalid pose"
    if UNMATCHED in matches:
        return "bad", "an estimate matches no true instance"
    for row in rows:
        if excess := _excess(scored.records, row, limits):
            return "bad", excess
    if not target.instances:
        return _without_truth(scored.records, rows)
    known, in_view = scored.known[-1].tolist(), scored.in_view[-1].tolist()
    for index, name in enumerate(target.instances):
        if known[index] and in_view[index] and index not in matches:
            return "bad", f"no estimate of {name}"
    if NO_TRUTH in matches or not all(known):
        return "unknown", "no truth"
    if not any(in_view):
        return "unknown", "out of view"
    for name in target.tolerance.limits():
        if name not in scored.records or any(math.isnan(scored.records[name][row]) for row in rows):
            return "unknown", f"{name} could not be computed"
    return "good", "within tolerance"


def _excess(records: Table, row: int, limits: dict[str, float]) -> str:
    for name, limit in limits.items():
        if name in records and (value := records[name][row]) >= limit:
            return f"{name} is {value:.3g}, and the limit is {limit:g}"
    return ""


def _without_truth(records: Table, rows: range) -> Judgement:
    if doubts := [doubt for doubt in records["suspect"][rows.start :] if doubt]:
        return "bad", f"suspect: {doubts[0]}"
    if "depth_support" not in records or any(math.isnan(records["depth_support"][row]) for row in rows):
        return "unknown", "no truth, and no depth to check the pose against"
    return "good", "supported by depth; accuracy is not measured"
