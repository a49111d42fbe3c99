"""Trials from the records and the timeline of tracking results."""

from typing import Any

import numpy as np

from pose_eval_ros import tables
from pose_eval_ros.analysis.results import Results
from pose_eval_ros.analysis.statistics.slices import AXES
from pose_eval_ros.analysis.statistics.trials import BLOCKS, Trials, Unit
from pose_eval_ros.evaluation.records import ERROR_COLUMNS, FAILING_STATES
from pose_eval_ros.geometry import poses
from pose_eval_ros.tables import Table

CATASTROPHIC_DEG = 45.0
CATASTROPHIC_M = 0.1  # Half the diameter, where there is a mesh.
LONGEST_STEP_S = 0.5  # Estimates further apart say nothing of the speed.


def tracking_trials(results: Results) -> list[Trials]:
    """One for each track of the summary, in its order."""
    runs = results.protocol["runs"]
    tags = results.config.tags if results.config else {}
    units = [Unit(run["id"], run["name"], tags | run.get("tags", {}), "failed" in run) for run in runs]
    unit_of_run = np.zeros(max((run["run"] for run in runs), default=0) + 1, np.int64)
    unit_of_run[[run["run"] for run in runs]] = np.arange(len(runs))
    clock = RunClock(results.timeline)
    records = dict(tables.groups(results.records, "estimator", "object"))
    spans = dict(tables.groups(results.timeline, "estimator", "object"))
    found = []
    for track in results.summary["tracks"]:
        key = track["estimator"], track["object"]
        rules = results.protocol["rules"]["objects"][track["object"]]
        samples, losses = _samples(records[key], rules, clock) if key in records and has_truth(rules) else ({}, {})
        time = _time(spans[key], clock) if key in spans and has_truth(rules) else {}
        samples, time = (rows if tables.length(rows) else {} for rows in (samples, time))
        for rows in filter(None, (samples, time)):
            rows["unit"] = unit_of_run[rows.pop("run")]
        found.append(Trials(*key, units, samples, time, losses=losses))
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

    def _places(self, rows: Table) -> np.ndarray:
        return self._keys.searchsorted(rows["run"] << 32 | rows["segment"]).clip(max=len(self._keys) - 1)

    def seconds(self, rows: Table, name: str) -> np.ndarray:
        return (rows[name] - self._origins[self._places(rows)]) / 1e9

    def in_blocks(self, rows: Table, name: str) -> np.ndarray:
        """The same time, on a scale on which each run lasts from 0 to BLOCKS."""
        return self.seconds(rows, name) * BLOCKS / np.maximum(self._lengths[self._places(rows)], 1e-9)


def _time(spans: Table, clock: RunClock) -> Table:
    """The judged spans, cut at the borders of the blocks."""
    failing = np.isin(spans["state"], FAILING_STATES)
    judged = (failing | (spans["state"] == "ok")) & (spans["end_ns"] > spans["start_ns"])
    spans, failing = tables.take(spans, judged), failing[judged]
    start, end = clock.in_blocks(spans, "start_ns")[:, None], clock.in_blocks(spans, "end_ns")[:, None]
    borders = np.array([-np.inf, *range(1, BLOCKS), np.inf])
    shares = np.diff(np.clip((borders - start) / np.maximum(end - start, 1e-15), 0, 1), axis=1)
    span, block = shares.nonzero()
    judged_s = shares[span, block] * (spans["end_ns"] - spans["start_ns"])[span] / 1e9
    time = {"run": spans["run"][span], "block": block, "state": spans["state"][span], "judged_s": judged_s}
    return time | {"good_s": judged_s * ~failing[span]}


def _samples(records: Table, rules: dict[str, Any], clock: RunClock) -> tuple[Table, dict[str, float]]:
    """The estimates that the success rate counts, and how many failed in each way."""
    ok, status = records["ok"], records["status"]
    scored, invalid, unmatched = ok.copy(), np.zeros_like(ok), np.zeros_like(ok)
    for marks, name in ((scored, "scored"), (invalid, "invalid"), (unmatched, "unmatched")):
        marks[~ok] = status[~ok] == name
    invalid &= records["in_view"]
    limit_m = rules["diameter_m"] / 2 if rules["diameter_m"] else CATASTROPHIC_M
    near = tables.column(records, "translation_m") < limit_m
    near &= tables.column(records, "rotation_deg") < CATASTROPHIC_DEG
    samples = {
        "run": records["run"],
        "block": clock.in_blocks(records, "held_ns").clip(0, BLOCKS - 1).astype(np.int64),
        "credit": ok.astype(float),
        "catastrophic": ~ok & ~(scored & near),
        **_speeds(records),
    }
    for name in (*ERROR_COLUMNS, *AXES, "score", "depth_support", "latency_s"):
        if name in records and not np.isnan(records[name]).all():
            is_miss = name in ERROR_COLUMNS and not scored.all()
            samples[name] = np.where(scored, records[name], np.inf) if is_miss else records[name]
    if "depth_support" in samples:  # Where depth was looked at and gave no answer, the pose is trusted least.
        looked_at = (scored | unmatched) & (records.get("depth_note", "") == "")
        samples["depth_support"] = np.where(looked_at, np.fmax(samples["depth_support"], -np.inf), np.nan)
    ranked = _outranks_a_right_pose(records, ~ok & (scored | unmatched))
    losses = {
        "missed": invalid,
        "wrongly_ranked": ranked,
        "wrongly_posed": scored & ~ok & ~ranked,
        "extra": unmatched & ~ranked,
    }
    counted = scored | invalid | unmatched
    samples = samples if counted.all() else tables.take(samples, counted)
    return samples, {reason: float(marks.sum()) for reason, marks in losses.items()}


def _outranks_a_right_pose(records: Table, wrong: np.ndarray) -> np.ndarray:
    """Wrong candidates that have no lower a score than a right one of the same stamp."""
    new_stamp = np.diff(records["stamp_ns"], prepend=-1) != 0
    if "score" not in records or new_stamp.all():
        return np.zeros_like(wrong)
    lowest_right = np.fmin.reduceat(np.where(records["ok"], records["score"], np.nan), np.flatnonzero(new_stamp))
    return wrong & (records["score"] >= lowest_right[new_stamp.cumsum() - 1])


def _speeds(records: Table) -> Table:
    """How fast the true object moved in the estimate's frame, since the estimate before."""
    speed, turn = np.full((2, tables.length(records)), np.nan)
    if "truth" not in records:
        return {}
    instances = [rows for (name,), rows in tables.group_rows(records, "instance") if name]
    for rows in instances if len(instances) > 1 else [np.flatnonzero(poses.is_valid(records["truth"]))]:
        truth, step_s = records["truth"][rows], np.diff(records["stamp_ns"][rows]) / 1e9
        same_clock = (np.diff(records["run"][rows]) == 0) & (np.diff(records["segment"][rows]) == 0)
        step_s[~(same_clock & (step_s > 0) & (step_s <= LONGEST_STEP_S))] = np.nan
        cosine = np.abs(np.einsum("ij,ij->i", truth[1:, 3:], truth[:-1, 3:]))
        speed[rows[1:]] = poses.norm(np.diff(truth[:, :3], axis=0)) / step_s
        turn[rows[1:]] = np.degrees(2 * np.arccos(np.minimum(cosine, 1))) / step_s
    return {"speed_m_per_s": speed, "turn_rate_deg_per_s": turn}
