"""Trials from the records and the timeline of tracking results."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from pose_eval_ros import tables
from pose_eval_ros.analysis.results import Results
from pose_eval_ros.analysis.statistics.slices import AXES
from pose_eval_ros.analysis.statistics.trials import BLOCKS, Trials, Unit
from pose_eval_ros.analysis.tracking.steadiness import turn_deg
from pose_eval_ros.evaluation.records import ERROR_COLUMNS, FAILING_STATES
from pose_eval_ros.geometry import poses
from pose_eval_ros.tables import Columns, LazyTable, Table

CATASTROPHIC_DEG = 45.0
CATASTROPHIC_M = 0.1  # Half the diameter, where there is a mesh.
LONGEST_STEP_S = 0.5  # Estimates further apart say nothing of the speed.


def tracking_trials(results: Results) -> list[Trials]:
    """One for each track of the summary, in its order."""
    runs = results.protocol["runs"]
    tags = results.config.tags if results.config else {}
    units = [Unit(run["id"], run["name"], tags | run.get("tags", {}), "failed" in run) for run in runs]
    clock = RunClock(results.timeline)
    unit_of_run = np.zeros(max((run["run"] for run in runs), default=0) + 1, np.int64)
    unit_of_run[[run["run"] for run in runs]] = np.arange(len(runs))
    records = dict(tables.groups(results.records, "estimator", "object"))
    spans = dict(tables.groups(results.timeline, "estimator", "object"))
    found = []
    for track in results.summary["tracks"]:
        key = track["estimator"], track["object"]
        rules = results.protocol["rules"]["objects"][track["object"]]
        trials = Trials(*key, units, {})
        if key in records and has_truth(rules):
            estimates = _Estimates(records.pop(key), rules["diameter_m"])
            trials = replace(trials, samples=estimates.samples(clock, unit_of_run), losses=estimates.losses())
        if key in spans and has_truth(rules):
            trials = replace(trials, time=_time(spans[key], clock, unit_of_run))
        found.append(trials)
    return found


def has_truth(object_rules: dict[str, Any]) -> bool:
    return isinstance(object_rules["truth"], list) and bool(object_rules["truth"])


class RunClock:
    """Seconds since the start of a run, with its segments laid end to end."""

    def __init__(self, timeline: Table) -> None:
        origins: dict[int, int] = {}
        self.length_s: dict[int, float] = {}
        for (run, segment), rows in sorted(tables.group_rows(timeline, "run", "segment"), key=lambda group: group[0]):
            start_ns, end_ns = int(timeline["start_ns"][rows].min()), int(timeline["end_ns"][rows].max())
            before_s = self.length_s.get(run, 0.0)
            origins[run << 32 | segment] = start_ns - round(before_s * 1e9)
            self.length_s[run] = before_s + (end_ns - start_ns) / 1e9
        self._keys, self._origins = np.array([*origins] or [0]), np.array([*origins.values()] or [0])
        self._lengths = np.array([self.length_s[key >> 32] for key in origins] or [0.0])

    def _places(self, rows: Columns) -> np.ndarray:
        return self._keys.searchsorted(rows["run"] << 32 | rows["segment"]).clip(max=len(self._keys) - 1)

    def seconds(self, rows: Columns, name: str) -> np.ndarray:
        return (rows[name] - self._origins[self._places(rows)]) / 1e9

    def in_blocks(self, rows: Columns, name: str) -> np.ndarray:
        """The same time, on a scale on which each run lasts from 0 to BLOCKS."""
        return self.seconds(rows, name) * BLOCKS / np.maximum(self._lengths[self._places(rows)], 1e-9)


def _time(spans: Table, clock: RunClock, unit_of_run: np.ndarray) -> Table:
    """The judged spans, cut at the borders of the blocks."""
    lengths_ns, good = spans["end_ns"] - spans["start_ns"], spans["state"] == "ok"
    judged = np.flatnonzero((good | np.isin(spans["state"], FAILING_STATES)) & (lengths_ns > 0))
    start, end = clock.in_blocks(spans, "start_ns")[judged], clock.in_blocks(spans, "end_ns")[judged]
    parts = []
    for block, borders in enumerate(pairwise([-np.inf, *range(1, BLOCKS), np.inf])):
        before, after = (np.clip((border - start) / np.maximum(end - start, 1e-15), 0, 1) for border in borders)
        rows = judged[after > before]
        judged_s = (after - before)[after > before] * lengths_ns[rows] / 1e9
        places = {"unit": unit_of_run[spans["run"][rows]], "block": np.full(len(rows), block, np.int8)}
        parts.append(places | {"state": spans["state"][rows], "judged_s": judged_s, "good_s": judged_s * good[rows]})
    return tables.concatenate(parts) if len(judged) else {}


class _Estimates:
    """One track's records, marked by how each fared. All but the marks is worked out when it is asked for."""

    def __init__(self, records: Columns, diameter_m: float | None) -> None:
        self._records, self._ok = records, records["ok"]
        self._catastrophic_m = diameter_m / 2 if diameter_m else CATASTROPHIC_M
        self._scored, self._invalid, self._unmatched = self._ok.copy(), np.zeros_like(self._ok), np.zeros_like(self._ok)
        status = tables.pick(records, "status", ~self._ok)
        for marks, name in ((self._scored, "scored"), (self._invalid, "invalid"), (self._unmatched, "unmatched")):
            marks[~self._ok] = status == name
        self._invalid &= records["in_view"]

    def samples(self, clock: RunClock, unit_of_run: np.ndarray) -> Columns:
        """The estimates that the success rate counts."""
        records, counted = self._records, self._scored | self._invalid | self._unmatched
        if not counted.any():
            return {}

        def block_of(rows: slice) -> np.ndarray:
            return clock.in_blocks(tables.take(records, rows), "held_ns").clip(0, BLOCKS - 1).astype(np.int8)

        block = tables.by_blocks(block_of, len(counted))
        columns: dict[str, Callable[[], np.ndarray]] = {
            "unit": lambda: unit_of_run[records["run"]],
            "block": lambda: block,
            "credit": lambda: self._ok.astype(float),
            "catastrophic": self._catastrophic,
        }
        if "truth" in records:
            columns["speed_m_per_s"] = partial(_rates, records, _shifts_m)
            columns["turn_rate_deg_per_s"] = partial(_rates, records, _turns_deg)
        for name in (*ERROR_COLUMNS, *AXES, "score", "depth_support", "latency_s"):
            if name in records and not np.isnan(records[name]).all():
                columns[name] = partial(self._measured, name)
        kept, count = slice(None) if counted.all() else counted, int(counted.sum())
        return LazyTable(columns, lambda name, rows: columns[name]()[kept][rows], range(count))

    def losses(self) -> dict[str, float]:
        """How many failed in each way."""
        ranked = _outranks_a_right_pose(self._records, ~self._ok & (self._scored | self._unmatched))
        losses = {
            "missed": self._invalid,
            "wrongly_ranked": ranked,
            "wrongly_posed": self._scored & ~self._ok & ~ranked,
            "extra": self._unmatched & ~ranked,
        }
        return {reason: float(marks.sum()) for reason, marks in losses.items()}

    def _catastrophic(self) -> np.ndarray:
        near = tables.column(self._records, "translation_m") < self._catastrophic_m
        near &= tables.column(self._records, "rotation_deg") < CATASTROPHIC_DEG
        return ~self._ok & ~(self._scored & near)

    def _measured(self, name: str) -> np.ndarray:
        values = self._records[name]
        if name == "depth_support":  # Where depth was looked at and gave no answer, the pose is trusted least.
            looked_at = (self._scored | self._unmatched) & (self._records.get("depth_note", "") == "")
            return np.where(looked_at, np.fmax(values, -np.inf), np.nan)
        return np.where(self._scored, values, np.inf) if name in ERROR_COLUMNS else values


def _outranks_a_right_pose(records: Columns, wrong: np.ndarray) -> np.ndarray:
    """Wrong candidates that have no lower a score than a right one of the same stamp."""
    new_stamp = np.diff(records["stamp_ns"], prepend=-1) != 0
    if "score" not in records or new_stamp.all():
        return np.zeros_like(wrong)
    lowest_right = np.fmin.reduceat(np.where(records["ok"], records["score"], np.nan), np.flatnonzero(new_stamp))
    return wrong & (records["score"] >= lowest_right[new_stamp.cumsum() - 1])


def _rates(records: Columns, distances: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """How fast the true object moved in the estimate's frame, since the estimate before."""
    count = tables.length(records)
    instances = [rows for (name,), rows in tables.group_rows(records, "instance") if name]
    if len(instances) < 2:
        known = tables.by_blocks(lambda rows: poses.is_valid(tables.pick(records, "truth", rows)), count)
        instances = [np.flatnonzero(known)]
    rates = np.full(count, np.nan)
    for own in instances:
        for block in tables.blocks(len(own)):
            rows = own[block.start : block.stop + 1]
            run, segment, step_ns = (np.diff(tables.pick(records, it, rows)) for it in ("run", "segment", "stamp_ns"))
            follows = (run == 0) & (segment == 0) & (step_ns > 0) & (step_ns <= LONGEST_STEP_S * 1e9)
            rates[rows[1:]] = distances(tables.pick(records, "truth", rows)) / np.where(follows, step_ns / 1e9, np.nan)
    return rates


def _shifts_m(path: np.ndarray) -> np.ndarray:
    return poses.norm(np.diff(path[:, :3], axis=0))


def _turns_deg(path: np.ndarray) -> np.ndarray:
    return turn_deg(path[:-1], path[1:])
