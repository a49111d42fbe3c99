"""Scores BOP results files against their datasets."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pose_eval_ros.analysis.protocol import make_protocol, symmetry_rules
from pose_eval_ros.analysis.results import Results
from pose_eval_ros.errors import Finding, InputError
from pose_eval_ros.evaluation.bop.records import make_records
from pose_eval_ros.evaluation.bop.rules import THRESHOLDS, Dataset, Rules
from pose_eval_ros.evaluation.bop.scores import counts, summarise
from pose_eval_ros.evaluation.bop.workers import Workers
from pose_eval_ros.io.bop.dataset import read_dataset
from pose_eval_ros.io.bop.estimates import image_numbers, read_estimates
from pose_eval_ros.io.bop.layout import dataset_name, is_dataset
from pose_eval_ros.io.results import claim
from pose_eval_ros.report.progress import progress
from pose_eval_ros.tables import Table, concatenate, length, text

Paths = str | Path | Sequence[str | Path]

# The only two settings in which BOP's rules single out a dataset. Both can be given explicitly.
_OFFICIAL_EXCEPTIONS: dict[str, dict[str, Any]] = {"itodd": {"vsd_delta_m": 0.005}, "xyzibd": {"max_rows": 200}}


@dataclass(frozen=True)
class _Run:
    """One results file, scored."""

    path: Path
    dataset: Dataset
    rules: Rules
    records: Table
    time_per_image_s: float
    findings: list[Finding]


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
) -> Results:
    """BOP's scores for one or more results files, each with its dataset folder. See docs/bop.md.

    `classic` adds the classic scores, and to the records every error and what the slices need. `evidence` adds those,
    and intervals, averages and slices to the summary. `out` implies both.
    """
    evidence = evidence or bool(out)
    jobs = _pair_up(_listed(results), _listed(dataset))
    one_method = len({root.resolve() for _, root in jobs}) == len(jobs)
    if out:
        if not one_method:
            raise InputError("A results folder holds one file for each dataset. Score these apart, and compare them.")
        claim(Path(out), overwrite)
    given: dict[str, Any] = {"vsd_delta_m": vsd_delta_m, "max_rows": max_rows}
    given = {name: value for name, value in given.items() if value is not None}
    every_estimate = [read_estimates(path) for path, _ in jobs]  # A malformed row is reported before any long work.
    runs = []
    for number, ((path, root), estimates) in enumerate(zip(jobs, every_estimate)):
        rules = Rules(task, _errors(errors, task), top_k, **_official_settings(path, root) | given)
        with progress(f"Reading {root}", 1) as advance:
            truth, findings = read_dataset(
                root, rules, Workers(advance), split, sensor, Path(targets) if targets else None
            )
        findings += _check_fit(path, estimates, truth)
        records = _score(number, path, estimates, truth, rules, classic or evidence)
        runs.append(_Run(path, truth, rules, records, _time_per_image(estimates), findings))
    scored = _conclude(runs, one_method)
    if evidence:
        from pose_eval_ros.analysis.evidence import with_evidence

        scored = with_evidence(scored)
    if out:
        from pose_eval_ros.workflows.publish import save

        save(scored, Path(out))
    return scored


def needs_evidence(requirements: Sequence[str]) -> bool:
    """Whether a gate reads more than the official scores and counts, which take half as long without it."""
    official = r"\s*((objects\.\d+\.)?(oracle_)?a[rp]\w*|counts\.\w+|time_per_image_s|findings)\s*[<>=!]"
    return not all(re.match(official, text) for text in requirements)


def _conclude(runs: list[_Run], one_method: bool) -> Results:
    rules, records = runs[0].rules, concatenate([run.records for run in runs])
    entries = [
        {
            "name": run.dataset.name,
            "results": run.path.name,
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


def _listed(paths: Paths) -> list[Path]:
    return [Path(path) for path in ([paths] if isinstance(paths, str | Path) else paths)]


def _errors(errors: str | Sequence[str] | None, task: str) -> tuple[str, ...]:
    if errors is None:
        errors = "mssd,mspd" if task == "detection" else "vsd,mssd,mspd"
    names = errors.split(",") if isinstance(errors, str) else errors
    return tuple(sorted({name.strip().lower() for name in names}, reverse=True))


def _pair_up(files: list[Path], roots: list[Path]) -> list[tuple[Path, Path]]:
    if not files or len(roots) not in (1, len(files)):
        raise InputError(
            f"There are {len(files)} results files and {len(roots)} datasets. Give one --dataset for each."
        )
    return [(path, _dataset_for(path, root)) for path, root in zip(files, roots * len(files))]


def _dataset_for(path: Path, root: Path) -> Path:
    """A file's name matters only where `root` is a folder of datasets, as BOP's own is."""
    within = [] if is_dataset(root) else [folder for folder in sorted(root.glob("*")) if is_dataset(folder)]
    named = [folder for folder in within if _mentions(path.stem, folder.name)]
    if within and len(named) != 1:
        raise InputError(
            f"{root} holds the datasets {', '.join(folder.name for folder in within)}, and the name {path.name} does "
            "not single one out. Give its own folder with --dataset."
        )
    return named[0] if named else root


def _mentions(text: str, name: str) -> bool:
    return bool(re.search(rf"(^|[\W_]){re.escape(name)}($|[\W_])", text, re.IGNORECASE))


def _official_settings(path: Path, root: Path) -> dict[str, Any]:
    """By the folder's name; or by the file's, if that has the form METHOD_DATASET-SPLIT from which BOP takes it."""
    for name, settings in _OFFICIAL_EXCEPTIONS.items():
        if _mentions(dataset_name(root), name) or f"_{name}-" in path.name:
            return settings
    return {}


def _check_fit(path: Path, estimates: Table, dataset: Dataset) -> list[Finding]:
    """Refuses translations in metres, and notes results that seem to be for other images."""
    ranges = np.linalg.norm(estimates["pose"][:, :3, 3], axis=1)
    ranges = ranges[(ranges > 0) & (ranges < np.inf)]
    true_range = np.median(np.linalg.norm(dataset.instances["pose"][:, :3, 3], axis=1))
    findings = []
    if len(ranges) and not 0.2 < np.median(ranges) / true_range < 5:
        lengths = f"{np.median(ranges) * 1000:.4g}, and the truth's is {true_range * 1000:.0f} mm"
        message = f"In {path} the median length of t is {lengths}."
        if np.median(ranges) < true_range / 100:
            raise InputError(f"{message} It seems to be in metres. Multiply t by 1000.")
        findings.append(Finding("units", message, "Check that t is in millimetres."))
    if set(dataset.images).isdisjoint(zip(estimates["scene"].tolist(), estimates["image"].tolist())):
        message = f"Of the {length(estimates):,} rows in {path.name}, none is for an image that {dataset.name} scores."
        findings.append(Finding("no_estimates", message, "Check the file, --dataset and --split."))
    return findings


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
    """The mean over the datasets. Several files for one dataset have none."""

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
