"""Results whose runs were judged under different configs. No score pools them: a track has an entry for each config."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from typing import Any

import numpy as np

from pose_eval_ros import tables
from pose_eval_ros.analysis.protocol import differences, make_protocol
from pose_eval_ros.analysis.results import Results
from pose_eval_ros.errors import Finding
from pose_eval_ros.tables import Columns

MAX_CHANGES_SHOWN = 6


def was_reloaded(protocol: Mapping[str, Any]) -> bool:
    return "sequence" in protocol["rules"]


def entry_key(track: Mapping[str, Any]) -> tuple[Any, ...]:
    """What tells one entry of a summary's `tracks` from the others."""
    return track["estimator"], track["object"], *track.get("runs", ())


def tracks_by_config(summary: Mapping[str, Any]) -> list[list[dict[str, Any]]]:
    """The entries of a summary's `tracks`, in one list for each config."""
    return [list(tracks) for _, tracks in groupby(summary["tracks"], lambda track: track.get("runs"))]


def runs_suffix(track: Mapping[str, Any]) -> str:
    """What follows a track's name, as in " (runs 2 to 4)". Empty if it covers all runs."""
    return f" ({runs_text(track['runs'])})" if "runs" in track else ""


def runs_text(runs: Sequence[int]) -> str:
    """Runs count from 1 here, as in their names."""
    return f"run {runs[0] + 1}" if len(runs) == 1 else f"runs {runs[0] + 1} to {runs[-1] + 1}"


def rows_in_runs(table: Columns, runs: Iterable[int]) -> Any:
    if not tables.length(table) or not len(rows := np.flatnonzero(np.isin(table["run"], list(runs)))):
        return {}
    return tables.take(table, rows)


def join_configs(parts: Sequence[Results]) -> Results:
    """Joins the results of consecutive runs, each part under one config. The config of the whole is the last."""
    last, numbers = parts[-1], [[run["run"] for run in part.protocol["runs"]] for part in parts]
    runs = [
        run | {"protocol_id": part.protocol["id"], "tolerance": _tolerances(part)}
        for part in parts
        for run in part.protocol["runs"]
    ]
    sequence = [{"runs": own, "rules": part.protocol["rules"]} for own, part in zip(numbers, parts)]
    fitted = {child: name for part in parts for child, name in part.protocol["fitted_to"].items()}
    summary = last.summary | {
        "findings": [*map(_change_finding, pairwise(sequence)), *_findings(parts, numbers)],
        "tracks": [track | {"runs": own} for own, part in zip(numbers, parts) for track in part.summary["tracks"]],
        "runs": runs,
        "estimators": {},
    }
    del summary["protocol_id"]
    return Results(
        summary,
        tables.chain([part.records for part in parts]),
        tables.concatenate([part.timeline for part in parts]),
        tables.concatenate([part.episodes for part in parts]),
        # Outcomes from a file belong to no run, and every part has them.
        tables.concatenate([*(rows_in_runs(it.events, own) for own, it in zip(numbers, parts[:-1])), last.events]),
        make_protocol(last.protocol["rules"] | {"sequence": sequence}, runs) | {"fitted_to": fitted},
        last.config,
        tables.chain([part.missed for part in parts]),
    )


def split_by_config(results: Results) -> list[Results]:
    """The tracks, tables and rules of each config's runs, in the order of the summary's tracks."""
    if not was_reloaded(results.protocol):
        return [results]
    parts = []
    for step in results.protocol["rules"]["sequence"]:
        runs = [run for run in results.protocol["runs"] if run["run"] in step["runs"]]
        tracks = [track for track in results.summary["tracks"] if track["runs"] == step["runs"]]
        names = ("records", "timeline", "episodes", "missed")
        own = {name: rows_in_runs(getattr(results, name), step["runs"]) for name in names}
        parts.append(replace(results, summary={"tracks": tracks}, protocol=make_protocol(step["rules"], runs), **own))
    return parts


def _tolerances(results: Results) -> dict[str, Any]:
    return {track["object"]: track["tolerance"] for track in results.summary["tracks"]}


def _findings(parts: Sequence[Results], numbers: list[list[int]]) -> list[dict[str, str]]:
    """Each finding once. Unless all parts have it, it says which runs it is about."""
    where: dict[Finding, list[str]] = {}
    for own, part in zip(numbers, parts):
        for finding in part.summary["findings"]:
            if finding["code"] != "outcomes_outside":  # They may lie in another part.
                where.setdefault(Finding(**finding), []).append(runs_text(own))
    return [
        vars(it if len(runs) == len(parts) else replace(it, message=f"In {', '.join(runs)}: {it.message}"))
        for it, runs in where.items()
    ]


def _change_finding(steps: tuple[dict[str, Any], dict[str, Any]]) -> Finding:
    before, after = steps
    changes = list(differences(after["rules"], before["rules"]))
    if len(changes) > MAX_CHANGES_SHOWN:
        changes[MAX_CHANGES_SHOWN:] = [f"and {len(changes) - MAX_CHANGES_SHOWN} more"]
    message = f"The config was reloaded for {runs_text(after['runs'])}, which is reported apart."
    message += f" New against old: {'; '.join(changes)}." if changes else " Its scoring rules stayed the same."
    fix = "To judge all runs alike, score the bag with a config that it did not record. Adding a tag is enough."
    return Finding("config_reloaded", message, fix)
