"""Requirements on a summary, which turn a command into a release gate."""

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
MISSING = object()


@dataclass(frozen=True)
class Requirement:
    text: str
    path: str
    sign: str
    limit: float

    def holds(self, value: float) -> bool:
        return bool(OPERATORS[self.sign](value, self.limit))


@dataclass(frozen=True)
class Check:
    """One requirement, applied to one track, dataset or comparison."""

    requirement: str
    subject: str
    passed: bool
    detail: str


def parse(text: str) -> Requirement:
    match = re.fullmatch(r"([^<>=!]+)(>=|<=|==|!=|>|<)([^<>=!]+)", text)
    try:
        if match and match[1].strip() and math.isfinite(limit := float(match[3])):
            return Requirement(text.strip(), match[1].strip(), match[2], limit)
    except ValueError:
        pass
    raise InputError(
        f"--require {text!r} is not a summary path, a comparison and a plain number. Write it as in "
        "'time_in_tolerance>=0.95' or 'errors.translation_m.p95<0.01', in quotes, or the shell takes the > or <."
    )


def check(summary: dict[str, Any], requirements: Sequence[str]) -> list[Check]:
    """Each requirement on every track, or else on the summary itself. What is null or absent fails."""
    checks = []
    for requirement in map(parse, requirements):
        subjects = [(f"{track['estimator']} / {track['object']}", track) for track in summary.get("tracks", [])]
        in_tracks = any(look_up(track, requirement.path) is not MISSING for _, track in subjects)
        if "tracks" in summary and not subjects:
            checks.append(Check(requirement.text, "results", False, "there are no tracks"))
        elif in_tracks or (subjects and look_up(summary, requirement.path) is MISSING):
            checks += [check_value(requirement, name, track) for name, track in subjects]
        else:
            checks.append(check_value(requirement, "results", summary))
    return checks


def check_value(requirement: Requirement, subject: str, content: dict[str, Any]) -> Check:
    value = look_up(content, requirement.path)
    value = len(value) if isinstance(value, list) else value
    if isinstance(value, int | float):
        return Check(requirement.text, subject, requirement.holds(value), f"{requirement.path} is {value:.9g}")
    if value is None:
        return Check(requirement.text, subject, False, f"{requirement.path} is null: it could not be measured")
    near = difflib.get_close_matches(requirement.path, list(_paths(content)), 1)
    hint = f"; did you mean {near[0]}?" if near else ""
    return Check(requirement.text, subject, False, f"the summary has no number at {requirement.path}{hint}")


def look_up(content: Any, path: str) -> Any:
    """The value at a dotted path. Keys may hold dots themselves, and a number picks from a list."""
    if content is None or not path:
        return content
    entries = content.items() if isinstance(content, dict) else enumerate(content) if isinstance(content, list) else ()
    for key, item in entries:
        if f"{path}.".startswith(f"{key}.") and (value := look_up(item, path[len(str(key)) + 1 :])) is not MISSING:
            return value
    return MISSING


def _paths(content: dict[str, Any]) -> Iterator[str]:
    for key, item in content.items():
        if isinstance(item, dict):
            yield from (f"{key}.{path}" for path in _paths(item))
        elif not isinstance(item, str):
            yield key
