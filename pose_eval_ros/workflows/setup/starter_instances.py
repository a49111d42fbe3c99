"""Guesses which tracked bodies are identical objects, which an estimator reports under one class or with none."""

import re
from collections.abc import Mapping
from itertools import combinations

import numpy as np

from pose_eval_ros.analysis.calibration.pairing import even_rows
from pose_eval_ros.geometry import poses
from pose_eval_ros.workflows.setup.survey import Stream

SAMPLE_COUNT = 30
MOST_BODIES = 60  # Every pair is tried.
MAX_MISMATCH_M = 0.05  # A body's origin is among its markers, and not where the estimator has it.
_NUMBERING = re.compile(r"[_\- ]?\d+$|[_\- ][A-Za-z]$|(?<=[a-z])[A-Z]$")


def unnumbered(name: str) -> str:
    """The name that `cup_1`, `cup2` and `cupB` share."""
    return _NUMBERING.sub("", name)


def identical_bodies(estimate: Stream, names: Mapping[Stream, str]) -> list[Stream]:
    """The bodies, among those in `names`, that a list of detections is of. Empty unless there are several.

    They are the numbered bodies that the class or topic names, or else those that lie as far apart as the detections.
    """
    families: dict[str, list[Stream]] = {}
    for body, name in names.items():
        families.setdefault(unnumbered(name).lower() or name, []).append(body)
    words = f"{estimate.topic.name} {estimate.body.name}".lower()
    for family, bodies in families.items():
        is_named = not family.isdigit() and re.search(rf"(?<![a-z]){re.escape(family)}s?(?![a-z])", words)
        if is_named and (len(bodies) > 1 or estimate.body.name):
            return bodies if len(bodies) > 1 else []
    spaced = _spaced_alike(estimate, list(names)[:MOST_BODIES])
    return [body for bodies in families.values() if set(bodies) & set(spaced) for body in bodies]


def _spaced_alike(estimate: Stream, bodies: list[Stream]) -> list[Stream]:
    """The bodies whose distances from each other are also those between the detections. No frame need be known."""
    slots = np.array(list(estimate.spacings_m), np.int64)
    if not len(slots) or len(bodies) < 2:
        return []
    slots = slots[even_rows(len(slots), SAMPLE_COUNT)]
    mismatch_m = {frozenset(pair): _mismatch_m(estimate, slots, *pair) for pair in combinations(bodies, 2)}

    def worst_m(group: list[Stream]) -> float:
        return max(mismatch_m[frozenset(pair)] for pair in combinations(group, 2))

    def grown(group: list[Stream]) -> list[Stream]:
        while len(group) < min(estimate.most_at_once, len(bodies)):
            added = min(
                (body for body in bodies if body not in group),
                key=lambda body: max(mismatch_m[frozenset((body, member))] for member in group),
            )
            if worst_m([*group, added]) >= MAX_MISMATCH_M:
                break
            group = [*group, added]
        return group

    pairs = sorted(map(list, combinations(bodies, 2)), key=worst_m)[:MOST_BODIES]
    return max((grown(pair) for pair in pairs if worst_m(pair) < MAX_MISMATCH_M), key=len, default=[])


def _mismatch_m(estimate: Stream, slots: np.ndarray, first: Stream, second: Stream) -> float:
    """How far two bodies' distance is from that of any two detections. A low quantile, since detectors miss."""
    slots = slots[np.isin(slots, first.slots) & np.isin(slots, second.slots)]
    a, b = (body.sampled_poses[body.slots.searchsorted(slots), :3] for body in (first, second))
    gaps_m = [np.abs(estimate.spacings_m[slot] - true_m).min() for slot, true_m in zip(slots, poses.norm(a - b))]
    return float(np.quantile(gaps_m, 0.25)) if gaps_m else np.inf
