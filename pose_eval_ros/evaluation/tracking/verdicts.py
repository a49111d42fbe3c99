"""Whether a robot may act on an estimator's newest output."""

import math
from typing import Literal, NamedTuple

from pose_eval_ros.evaluation.records import TASK_COLUMNS
from pose_eval_ros.evaluation.target import Target
from pose_eval_ros.evaluation.tracking import measures
from pose_eval_ros.evaluation.tracking.matching import GATHER_NS, INVALID, NO_TRUTH, UNMATCHED
from pose_eval_ros.evaluation.tracking.scoring import Scored

Judgement = tuple[Literal["good", "bad", "unknown"], str]

INSTANCES_APART_NS = 100_000_000  # An object's instances may come in messages of their own.
# A pose that was right at its stamp must also be right when it arrives. Records have these two errors for that.
_CONSUMED = {"translation_m": "consumed_translation_m", "rotation_deg": "consumed_rotation_deg"}
_ALSO_AT_ARRIVAL = ("add_m", "adds_m", "mssd_m", *TASK_COLUMNS)


class _Judged(NamedTuple):
    arrival_ns: int
    match: int
    judgement: Judgement


class Referee:
    """One track's. Its newest output is all that came within GATHER_NS, and each instance's last pose."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._memory_ns = INSTANCES_APART_NS if len(target.instances) > 1 else GATHER_NS
        self._recent: list[_Judged] = []
        self._at_stamp = limits = target.tolerance.limits() if target.instances else {}
        self._consumed = {late: limits.get(late, limits[name]) for name, late in _CONSUMED.items() if name in limits}
        self._at_arrival = {name: limits[name] for name in _ALSO_AT_ARRIVAL if name in limits}
        self._latency = {"latency_s": limit_s} if (limit_s := target.tolerance.max_latency_s) else {}

    def judge(self, scored: Scored, lane: slice) -> Judgement:
        """Good only if the newest output passes for every instance in view, and holds nothing else."""
        arrivals_ns = scored.records["arrival_ns"]
        newest_ns = int(arrivals_ns[lane.stop - 1])
        first = lane.start + int(arrivals_ns[lane].searchsorted(newest_ns - self._memory_ns))
        self._recent = [each for each in self._recent if each.arrival_ns >= newest_ns - self._memory_ns]
        self._recent += [
            _Judged(int(arrivals_ns[row]), int(scored.matches[row]), self._judge_row(scored, row))
            for row in range(first, lane.stop)
        ]
        last_of = {each.match: each for each in self._recent if each.match >= 0}
        output = [*(each for each in self._recent if each.arrival_ns >= newest_ns - GATHER_NS), *last_of.values()]
        judgements = [each.judgement for each in output]

        known, in_view = scored.known[lane.stop - 1].tolist(), scored.in_view[lane.stop - 1].tolist()
        for index, name in enumerate(self._target.instances):
            if not known[index]:
                judgements.append(("unknown", "no truth"))
            elif in_view[index] and index not in last_of:
                judgements.append(("bad", f"no estimate of {name}"))
        if in_view and not any(in_view):
            judgements.append(("unknown", "out of view"))
        return min(judgements, key=lambda judgement: ("bad", "unknown", "good").index(judgement[0]))

    def _judge_row(self, scored: Scored, row: int) -> Judgement:
        records, match = scored.records, scored.matches[row]
        if scored.absent[row]:
            return "bad", "the estimator sees no such object"
        if match == INVALID:
            return "bad", "invalid pose"
        if match == UNMATCHED:
            return "bad", "an estimate matches no true instance"
        checks = self._checks(scored, row)
        for name, value, limit in checks:
            if value >= limit:
                return "bad", f"{name} is {value:.3g}, and the limit is {limit:g}"
        if not self._target.instances:
            if doubt := records["suspect"][row]:
                return "bad", f"suspect: {doubt}"
            if "depth_support" not in records or math.isnan(records["depth_support"][row]):
                return "unknown", "no truth, and no depth to check the pose against"
        elif match == NO_TRUTH:
            return "unknown", "no truth"
        if null := next((name for name, value, _ in checks if math.isnan(value)), None):
            timed = "latency_s" in records and not math.isnan(records["latency_s"][row])
            unknown_age = not timed and null not in self._at_stamp
            return "unknown", "its stamp does not tell its age" if unknown_age else f"{null} could not be computed"
        return "good", "within tolerance" if self._target.instances else "supported by depth; accuracy is not measured"

    def _checks(self, scored: Scored, row: int) -> list[tuple[str, float, float]]:
        """Each limit's name, the row's value and the limit."""
        records = scored.records
        # A pose that was stamped zero has been scored at its arrival already.
        delayed = records["stamp_ns"][row] != records["arrival_ns"][row]
        limits = self._at_stamp | (self._consumed if delayed else {}) | self._latency
        checks = [(name, records[name][row] if name in records else math.nan, limit) for name, limit in limits.items()]
        if self._at_arrival and delayed:
            errors = {}
            if scored.at_arrival:
                errors = measures.target_errors(self._target, *(pose[row : row + 1] for pose in scored.at_arrival))
            checks += [
                (f"{name} at arrival", errors[name][0] if name in errors else math.nan, limit)
                for name, limit in self._at_arrival.items()
            ]
        return checks
