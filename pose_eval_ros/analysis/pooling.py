"""Pools the results of many bags. A bag that could not be scored counts as a run that failed throughout."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from pose_eval_ros import tables
from pose_eval_ros.analysis.results import Results
from pose_eval_ros.errors import Finding
from pose_eval_ros.evaluation.records import RunFacts, RunTables
from pose_eval_ros.evaluation.samples import TrackKey
from pose_eval_ros.tables import Columns, Table

MAX_NAMED = 3
LISTED_KEYS = (
    "estimator",
    "object",
    "time_in_tolerance",
    "success_rate",
    "judged_share",
    "counts",
)  # Of each bag's tracks.
RUNS_PER_BAG = 2**32


@dataclass(frozen=True)
class BagResult:
    """One bag of a fleet. `outcome` is its reduced results from `split`, or the reason why it was not scored."""

    name: str
    folder: str
    tags: dict[str, str]
    outcome: Results | str
    reused: bool = False

    def without_tables(self) -> "BagResult":
        return self if isinstance(self.outcome, str) else replace(self, outcome=Results(self.outcome.summary, {}))


def split(number: int, results: Results) -> tuple[Columns, Results]:
    """Splits a bag's results into its records and the small remainder that `join` needs.

    The bag's `number` is encoded in the records' `run` column.
    """
    records = _without_null_columns(results.records)
    if tables.length(records):
        records = tables.with_columns(records, {"run": number * RUNS_PER_BAG + records["run"]})
    summary = {key: results.summary[key] for key in ("findings", "inputs", "runs")}
    summary["tracks"] = [{key: it[key] for key in (*LISTED_KEYS, "max_age_s")} for it in results.summary["tracks"]]
    # Outcomes from a file belong to no run. Drop them, since every bag has them all and they are read again later.
    events = tables.take(results.events, results.events["run"] >= 0) if results.events else {}
    return records, Results(summary, {}, results.timeline, events=events, missed=dict(results.missed))


def _without_null_columns(table: Columns) -> Columns:
    """Drops the float columns that are all NaN. Stored results have such columns, and fresh ones do not."""
    known = [name for name, values in table.items() if values.dtype.kind != "f" or not np.isnan(values).all()]
    return tables.LazyTable(known, partial(tables.pick, table), range(tables.length(table)))


def join(members: Sequence[BagResult], records: Columns) -> tuple[RunTables, RunFacts]:
    """Concatenates the tables and metadata of all bags, and numbers their runs consecutively.

    `records` holds the records that `split` returned, with the bags in any order.
    """
    runs: list[dict[str, Any]] = []
    firsts, timelines, events, missed = [], [], [], []
    for member in members:
        first, tags = runs[-1]["run"] + 1 if runs else 0, {"tags": member.tags} if member.tags else {}
        firsts.append(first)
        if isinstance(member.outcome, str):
            runs.append({"run": first, "name": member.name, "id": f"failed:{member.name}", "failed": True, **tags})
            continue
        own = member.outcome.summary["runs"]
        for run in own:
            name = f"{member.name} {run['run'] + 1}" if len(own) > 1 else member.name
            runs.append(run | {"run": first + run["run"], "name": name, **tags})
        timelines.append(_offset_runs(first, member.outcome.timeline))
        events.append(_offset_runs(first, member.outcome.events))
        missed.append(_offset_runs(first, dict(member.outcome.missed)))
    if tables.length(records):
        bag, own_run = np.divmod(records["run"], RUNS_PER_BAG)
        records = tables.with_columns(records, {"run": np.array(firsts)[bag] + own_run})
    scored = [(member.name, member.outcome) for member in members if isinstance(member.outcome, Results)]
    findings = [*_failures(members), *_merged_findings(scored)]
    facts = RunFacts(findings, _summed_inputs(scored), _largest_ages(scored), runs)
    return RunTables(records, *map(tables.concatenate, (timelines, events, missed))), facts


def _offset_runs(first: int, table: Table) -> Table:
    return table | {"run": table["run"] + first} if tables.length(table) else {}


def with_bag_list(pooled: Results, members: Sequence[BagResult]) -> Results:
    """Adds an entry for each bag to the pooled summary, under `bags`."""
    bags = [
        {"name": member.name, "tags": member.tags}
        | (
            {"status": "failed", "error": member.outcome}
            if isinstance(member.outcome, str)
            else {
                "status": "reused" if member.reused else "scored",
                "folder": member.folder,
                "tracks": [{key: track[key] for key in LISTED_KEYS} for track in member.outcome.summary["tracks"]],
            }
        )
        for member in members
    ]
    return replace(pooled, summary=pooled.summary | {"bags": bags})


def _failures(members: Sequence[BagResult]) -> list[Finding]:
    if not (failed := [member.name for member in members if isinstance(member.outcome, str)]):
        return []
    message = (
        f"{len(failed)} of {len(members)} bags could not be scored: {abbreviated_list(failed)}. In the pooled rates "
        "each counts as a run of average length that failed throughout. The counts and errors are those of the other "
        "bags."
    )
    return [Finding("bag_failed", message, "Mend or remove those bags, and run the same command again.")]


def _merged_findings(scored: Sequence[tuple[str, Results]]) -> list[Finding]:
    """Returns one finding for each code, with the message of the first bag that has it."""
    first: dict[str, dict[str, str]] = {}
    names: dict[str, dict[str, None]] = defaultdict(dict)
    for name, results in scored:
        for finding in results.summary["findings"]:
            first.setdefault(finding["code"], finding)
            names[finding["code"]][name] = None
    return [
        Finding(code, f"In {abbreviated_list(list(names[code]))}: {it['message']}", it["fix"])
        for code, it in first.items()
    ]


def abbreviated_list(names: Sequence[str]) -> str:
    """Joins the first few names, as in "a, b, c and 2 more"."""
    return ", ".join(names[:MAX_NAMED]) + (f" and {len(names) - MAX_NAMED} more" if len(names) > MAX_NAMED else "")


def _summed_inputs(scored: Sequence[tuple[str, Results]]) -> dict[str, dict[str, Any]]:
    sums: dict[str, Counter[str]] = defaultdict(Counter)
    for _, results in scored:
        for topic, counts in results.summary["inputs"].items():
            sums[topic].update({key: count for key, count in counts.items() if isinstance(count, int)})
    return {topic: dict(counts) for topic, counts in sums.items()}


def _largest_ages(scored: Sequence[tuple[str, Results]]) -> dict[TrackKey, float]:
    ages: dict[TrackKey, float] = {}
    for track in (track for _, results in scored for track in results.summary["tracks"]):
        key = track["estimator"], track["object"]
        ages[key] = max(ages.get(key, 0.0), track["max_age_s"] or np.inf)
    return ages
