"""Requirements on a summary, which turn a command into a release gate. What is null or absent fails."""

import difflib
import math
import operator
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pose_eval_ros.errors import InputError

OPERATORS = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
}
FORM = re.compile(r"(?P<path>[^<>=!]+)(?P<sign>[<>=!]=|>|<)(?P<baseline>\s*baseline\s*(?=[-+]|$))?(?P<limit>[^<>=!]*)")
MISSING = object()


@dataclass(frozen=True)
class Requirement:
    text: str
    path: str
    sign: str
    limit: float
    above_baseline: bool  # The limit is added to the baseline's value.


@dataclass(frozen=True)
class Check:
    """One requirement, applied to one track, results file or pair of methods."""

    requirement: str
    subject: str
    passed: bool
    detail: str


def parse(text: str, has_baseline: bool = False) -> Requirement:
    match = FORM.fullmatch(text.strip())
    if not match or not math.isfinite(limit := _limit(match["limit"], optional=bool(match["baseline"]))):
        raise InputError(
            f"--require {text!r} is not a summary path, a comparison and a plain number. Write it as in "
            "'time_in_tolerance>=0.95' or 'errors.translation_m.p95<0.01', in quotes, or the shell takes the > or <."
        )
    if match["baseline"] and not has_baseline:
        raise InputError(f"--require {text!r} needs a baseline. Give it to: pose-eval compare BASELINE CANDIDATE")
    return Requirement(text.strip(), match["path"].strip(), match["sign"], limit, bool(match["baseline"]))


def _limit(text: str, optional: bool) -> float:
    """NaN unless it is a number, whose sign may stand apart as in `baseline + 0.01`."""
    try:
        return 0.0 if optional and not text else float(re.sub(r"^\s*([-+])\s*", r"\1", text))
    except ValueError:
        return math.nan


def check(summary: dict[str, Any], requirements: Sequence[str]) -> list[Check]:
    """Each requirement on every track or BOP results file. A path that only the whole summary has is checked there."""
    if "tracks" in summary:
        subjects = [(f"{track['estimator']} / {track['object']}", track) for track in summary["tracks"]]
    elif "datasets" not in summary:
        subjects = [("results", summary)]
    else:
        subjects = [(f"{entry['results']} on {entry['name']}", entry) for entry in summary["datasets"]]
    checks = []
    for requirement in map(parse, requirements):
        in_subjects = any(look_up(content, requirement.path) is not MISSING for _, content in subjects)
        if not subjects:
            checks.append(Check(requirement.text, "results", False, "there are no tracks"))
        elif in_subjects or look_up(summary, requirement.path) is MISSING:
            checks += [_check(requirement, name, content) for name, content in subjects]
        else:
            checks.append(_check(requirement, "results", summary))
    return checks


def check_comparison(summary: dict[str, Any], requirements: Sequence[str]) -> list[Check]:
    """Each requirement on every candidate. A metric means its value there, and has `.delta`, `.low` and `.high`."""
    checks = []
    for pair in summary["pairs"] if requirements else ():
        names = pair["baseline"], pair["candidate"]
        subject, candidate, baseline = f"{names[1]} against {names[0]}", {}, {}
        for row in (row for row in summary["differences"] if (row["baseline"], row["candidate"]) == names):
            metric, (low, high) = row["metric"], row["ci95"] or (None, None)
            baseline[metric], candidate[metric] = row["a"], row["b"]
            candidate |= {f"{metric}.delta": row["delta"], f"{metric}.low": low, f"{metric}.high": high}
        for requirement in (parse(text, has_baseline=True) for text in requirements):
            known = look_up(candidate, requirement.path) is not MISSING or look_up(summary, requirement.path) is MISSING
            checks.append(_check(requirement, subject, candidate if known else summary, baseline))
        if absent := _left_out(summary, pair):
            checks.append(Check("nothing is left out", subject, False, f"not scored for both: {', '.join(absent)}"))
        if uneven := pair["unevenly_repeated"]:
            checks.append(Check("runs weigh alike", subject, False, f"repeated unevenly: {', '.join(uneven)}"))
    return checks


def _left_out(summary: dict[str, Any], pair: dict[str, Any]) -> list[str]:
    """A candidate must not pass by leaving out its hardest objects or runs, nor because the baseline lacks some."""
    sides = [method for method in summary["methods"] if method["name"] in (pair["baseline"], pair["candidate"])]
    unshared = pair["only_baseline"] + pair["only_candidate"] if pair["pairing"] == "partly paired" else []
    failed = [run for side in sides for run in side["failed_runs"]]
    return list(dict.fromkeys([*pair["objects_left_out"], *failed, *unshared]))


def _check(requirement: Requirement, subject: str, content: dict[str, Any], baseline: Any = None) -> Check:
    path, value = requirement.path, look_up(content, requirement.path)
    value = len(value) if isinstance(value, list) else value
    origin = baseline.get(path) if requirement.above_baseline else 0
    if value is None:
        passed, detail = False, f"{path} is null: it could not be measured"
    elif not isinstance(value, int | float):
        near = difflib.get_close_matches(path, list(_paths(content)), 1)
        passed, detail = False, f"there is no number at {path}" + (f"; did you mean {near[0]}?" if near else "")
    elif origin is None:
        passed, detail = False, f"the baseline has no {path}"
    else:
        passed = OPERATORS[requirement.sign](value, origin + requirement.limit)
        detail = f"{path} is {value:.7g}" + (
            f", and the baseline's is {origin:.7g}" if requirement.above_baseline else ""
        )
    return Check(requirement.text, subject, passed, detail)


def look_up(content: Any, path: str) -> Any:
    """The value at a dotted path. Keys may hold dots themselves, and a number picks from a list."""
    if content is None or not path:
        return content
    entries = content.items() if isinstance(content, dict) else enumerate(content) if isinstance(content, list) else ()
    for key, item in sorted(entries, key=lambda entry: -len(str(entry[0]))):
        if f"{path}.".startswith(f"{key}.") and (value := look_up(item, path[len(str(key)) + 1 :])) is not MISSING:
            return value
    return MISSING


def _paths(content: dict[str, Any]) -> Iterator[str]:
    for key, item in content.items():
        if isinstance(item, dict):
            yield from (f"{key}.{path}" for path in _paths(item))
        elif not isinstance(item, str):
            yield key
