"""Scores BOP results files against their datasets."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pose_eval_ros.analysis.gate import validate
from pose_eval_ros.analysis.protocol import make_protocol, symmetry_rules
from pose_eval_ros.analysis.results import Results
from pose_eval_ros.errors import Finding, InputError
from pose_eval_ros.evaluation.bop.plausibility import check_estimates
from pose_eval_ros.evaluation.bop.records import make_records
from pose_eval_ros.evaluation.bop.rules import THRESHOLDS, Dataset, Rules
from pose_eval_ros.evaluation.bop.scores import counts, summarise
from pose_eval_ros.evaluation.bop.truth_checks import check_truth
from pose_eval_ros.evaluation.bop.workers import Workers
from pose_eval_ros.io.bop.dataset import read_dataset
from pose_eval_ros.io.bop.estimates import image_numbers, read_estimates
from pose_eval_ros.io.bop.splits import ScoringJob, plan_jobs
from pose_eval_ros.io.outputs.guard import guard_files, protect
from pose_eval_ros.io.results import claim
from pose_eval_ros.progress import progress
from pose_eval_ros.tables import Table, concatenate, length, text

Paths = str | Path | Sequence[str | Path]


@dataclass(frozen=True)
class _ScoredFile:
    """One results file, scored."""

    job: ScoringJob
    dataset: Dataset
    rules: Rules
    records: Table
    time_per_image_s: float
    findings: list[Finding]


@guard_files()
def bop(
    results: Paths,
    dataset: Paths,
    *,
    task: str = "localization",
    errors: str | Sequence[str] | None = None,
    top_k: int = 1,
    classic: bool = False,
    evidence: bool = False,
    split: str | None = None,
    sensor: str | None = None,
    targets: str | Path | None = None,
    vsd_delta_m: float | None = None,
    max_rows: int | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    require: Sequence[str] = (),
) -> Results:
    """Computes BOP's scores for one or more results files, each with its dataset folder. See docs/bop.md.

    `classic` adds the classic scores to the summary, and all errors and slice columns to the records. `evidence` also
    adds intervals, averages and slices to the summary. `out` implies both.
    """
    validate(require)
    evidence = evidence or bool(out)
    jobs = plan_jobs(_as_paths(results), _as_paths(dataset), task, split, sensor, Path(targets) if targets else None)
    protect(*_as_paths(results), *_as_paths(dataset), targets)
    one_method = len({job.root.resolve() for job in jobs}) == len(jobs)
    if out:
        if not one_method:
            raise InputError("A results folder holds one file for each dataset. Score these apart, and compare them.")
        claim(Path(out), overwrite)
    given: dict[str, Any] = {"vsd_delta_m": vsd_delta_m, "max_rows": max_rows}
    given = {name: value for name, value in given.items() if value is not None}
    every_estimate = [read_estimates(job.results) for job in jobs]  # A malformed row is reported before any long work.
    runs = []
    for number, (job, estimates) in enumerate(zip(jobs, every_estimate)):
        rules = Rules(task, _errors(errors, task), top_k, **job.official.rules | given)
        with progress(f"Reading {job.root}", 1) as advance:
            truth, assumed = read_dataset(job.root, rules, Workers(advance), job.split, job.sensor, job.targets)
        findings = job.findings + assumed + check_truth(truth, rules)
        findings += check_estimates(job.results, estimates, truth, job.alternatives)
        records = _score(number, job.results, estimates, truth, rules, classic or evidence)
        runs.append(_ScoredFile(job, truth, rules, records, _time_per_image(estimates), findings))
    scored = _conclude(runs, one_method)
    if evidence:
        from pose_eval_ros.analysis.evidence import with_evidence

        scored = with_evidence(scored)
    if out:
        from pose_eval_ros.workflows.publish import save

        save(scored, Path(out), require=require)
    return scored


def needs_evidence(requirements: Sequence[str]) -> bool:
    """Whether a requirement needs more than the official scores and counts. `evidence` doubles the run time."""
    official = r"\s*((objects\.\d+\.)?(oracle_)?a[rp]\w*|counts\.\w+|time_per_image_s|findings)\s*[<>=!]"
    return not all(re.match(official, text) for text in requirements)


def _conclude(runs: list[_ScoredFile], one_method: bool) -> Results:
    rules, records = runs[0].rules, concatenate([run.records for run in runs])
    entries = [
        {
            "name": run.dataset.name,
            "results": run.job.results.name,
            "split": run.job.split,
            "sensor": run.job.sensor,
            "targets_file": run.job.targets.name if run.job.targets else None,
            **summarise(run.records, rules.task),
            "time_per_image_s": run.time_per_image_s,
        }
        for run in runs
    ]
    summary = {
        "task": rules.task,
        "label": rules.label,
        "errors": rules.errors,
        **_overall(entries, one_method),
        "counts": counts(records),
        "datasets": entries,
        "findings": [finding for run in runs for finding in run.findings],
    }
    # By number, so that results still compare where a dataset's folder has another name.
    by_name = sorted(runs, key=lambda run: run.dataset.name)
    described = {number: _describe(run.dataset, run.rules) for number, run in enumerate(by_name, 1)}
    protocol = make_protocol(
        {"task": f"bop_{rules.task}", "datasets": described},
        [{"run": number, "name": run.dataset.name, "id": _truth_id(run.dataset)} for number, run in enumerate(runs)],
    )
    return Results(summary, records, protocol=protocol)


def _as_paths(paths: Paths) -> list[Path]:
    return [Path(path) for path in ([paths] if isinstance(paths, str | Path) else paths)]


def _errors(errors: str | Sequence[str] | None, task: str) -> tuple[str, ...]:
    if errors is None:
        errors = "mssd,mspd" if task == "detection" else "vsd,mssd,mspd"
    names = errors.split(",") if isinstance(errors, str) else errors
    return tuple(sorted({name.strip().lower() for name in names}, reverse=True))


def _score(run: int, path: Path, estimates: Table, dataset: Dataset, rules: Rules, detailed: bool) -> Table:
    passes = len(rules.errors) + detailed * (1 + ("vsd" in rules.errors))
    with progress(f"Scoring {path.name}", passes) as advance, np.errstate(all="ignore"):
        records = make_records(estimates, dataset, rules, Workers(advance), detailed)
    return {"run": np.full(length(records), run), "estimator": text(path.stem, length(records))} | records


def _time_per_image(estimates: Table) -> float:
    times = estimates["time_s"]
    if not len(times) or np.isnan(times).any():
        return np.nan
    return float(times[np.unique(image_numbers(estimates), return_index=True)[1]].mean())


def _overall(entries: list[dict[str, Any]], one_method: bool) -> dict[str, Any]:
    """The mean of each score over the datasets. Each is None if a dataset has several results files."""

    def mean(values: list[Any]) -> Any:
        if isinstance(values[0], dict):
            return {name: mean([value[name] for value in values]) for name in values[0]}
        return np.mean(values) if one_method else None

    names = [name for name, value in entries[0].items() if isinstance(value, float) or name == "classic"]
    overall = {name: mean([entry[name] for entry in entries]) for name in names}
    return overall | ({f"{names[0]}_c": overall[names[0]]} if len(entries) > 1 else {})


def _describe(dataset: Dataset, rules: Rules) -> dict[str, Any]:
    objects = {
        number: {"mesh": model.content_hash, "diameter_m": model.diameter_m, "symmetry": symmetry_rules(model.symmetry)}
        for number, model in dataset.models.items()
    }
    return asdict(rules) | {
        "thresholds": {name: THRESHOLDS[name].round(9) for name in rules.errors},
        "objects": objects,
    }


def _truth_id(dataset: Dataset) -> str:
    arrays = [
        np.array(dataset.images),
        *(dataset.instances[name] for name in ("view", "object", "wanted", "pose", "visibility")),
    ]
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:16]
