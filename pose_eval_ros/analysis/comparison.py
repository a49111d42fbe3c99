"""Compares methods, overall and by slice. Every difference is the candidate's value minus the baseline's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pose_eval_ros.analysis.comparability import describe_pair, is_uneven, pair_findings, require_one_protocol
from pose_eval_ros.analysis.results import FORMAT, to_json_types
from pose_eval_ros.analysis.statistics.differences import difference
from pose_eval_ros.analysis.statistics.intervals import Statistic, interval, share
from pose_eval_ros.analysis.statistics.measures import ATTEMPTS, quantiles, scores
from pose_eval_ros.analysis.statistics.methods import ComparisonInput, Method, methods, pairings
from pose_eval_ros.analysis.statistics.misses import gains_from_misses
from pose_eval_ros.analysis.statistics.slices import slice_sums
from pose_eval_ros.analysis.statistics.trials import Clusters, SamplingUnit, Trials, used_units
from pose_eval_ros.errors import Finding, InputError


@dataclass(frozen=True, repr=False)
class Comparison:
    summary: dict[str, Any]
    methods: list[Method]
    protocol: dict[str, Any]


def compare_sides(sides: Sequence[ComparisonInput]) -> Comparison:
    """Compares the methods in the given results. The first method is the baseline."""
    require_one_protocol([(side.name, results) for side in sides for results in side.results])
    rules = sides[0].results[0].protocol
    task = rules["rules"]["task"]
    by_side = [methods(side) for side in sides]
    all_methods = [method for side in by_side for method in side]
    if len(all_methods) < 2:
        raise InputError(f"{sides[0].name} holds one method, so there is nothing to compare. Give a second folder.")
    summary: dict[str, Any] = {
        "format": FORMAT,
        "protocol_id": rules["id"],
        "task": task,
        "findings": [finding for side in sides for finding in _inherited_findings(side)],
        "methods": _mark_pareto_front(to_json_types([_method_summary(method, task) for method in all_methods])),
        "pairs": [],
        "differences": [],
        "slices": [],
    }
    for baseline, candidate in pairings(by_side):
        for key, rows in _compare_pair(baseline, candidate, task).items():
            summary[key] += rows
    protocols = [results.protocol for side in sides for results in side.results]
    runs = {run["id"]: run for one in protocols for run in one["runs"]}
    fitted = {child: name for one in protocols for child, name in one.get("fitted_to", {}).items()}
    return Comparison(to_json_types(summary), all_methods, rules | {"runs": list(runs.values()), "fitted_to": fitted})


def _inherited_findings(side: ComparisonInput) -> list[Finding]:
    findings = (finding for results in side.results for finding in results.summary["findings"])
    return list(dict.fromkeys(Finding(it["code"], f"{side.name}: {it['message']}", it["fix"]) for it in findings))


def _measures(parts: Sequence[Trials], clusters: Clusters, task: str) -> dict[str, Statistic]:
    return scores(parts, clusters, task) | quantiles(parts, clusters)


def _by_repeat(method: Method, objects: set[str], task: str) -> dict[str, list[float]]:
    """Each metric's value in each repeat of the method. Empty if it ran once."""
    repeats = [[part for part in parts if part.object in objects] for parts in method.repeats()]
    found = [_measures(parts, Clusters(parts), task) for parts in repeats]
    return {
        name: [one[name].value for one in found]
        for name in (found[0] if found else ())
        if all(name in one for one in found)
    }


def _method_summary(method: Method, task: str) -> dict[str, Any]:
    """Summarises one method: its headline score, its latency, and its spread over repeats."""
    parts = method.parts
    clusters = Clusters(parts)
    found = scores(parts, clusters, task) | quantiles(parts, clusters, ["latency_s"])
    metric, headline = next(iter(found.items()))
    values = _by_repeat(method, method.objects, task).get(metric)
    return {
        "name": method.name,
        "metric": metric,
        "value": headline.value,
        "ci95": interval(headline),
        "latency_p95_s": found["latency_s.p95"].value if "latency_s.p95" in found else None,
        "repeats": {"values": values, "mean": np.mean(values), "std": np.std(values, ddof=1)} if values else None,
        "failed_runs": [unit.name for unit in used_units(parts).values() if unit.failed],
    }


def _mark_pareto_front(entries: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Marks the Pareto front: the methods that no other dominates in accuracy and latency."""
    points = [(it["value"], it["latency_p95_s"]) for it in entries]
    known = [point for point in points if None not in point]
    for entry, own in zip(entries, points):
        rivals = (point for point in known if point != own and point[0] >= own[0] and point[1] <= own[1])
        entry["pareto"] = not any(rivals) if own in known and len(known) > 1 else None
    return entries


def _compare_pair(baseline: Method, candidate: Method, task: str) -> dict[str, list[Any]]:
    if not (objects := baseline.objects & candidate.objects):
        raise InputError(f"{baseline.name} and {candidate.name} have no object in common, so nothing can be compared.")
    a, b = ([part for part in method.parts if part.object in objects] for method in (baseline, candidate))
    clusters, units_a, units_b = Clusters(a, b), used_units(a), used_units(b)
    pair = describe_pair(baseline, candidate, objects, (units_a, units_b))
    pair["clusters"] = clusters.described(task)
    labels = {key: pair[key] for key in ("baseline", "candidate")}
    labels |= {"paired": pair["pairing"] == "paired", "unit": pair["clusters"]["unit"]}
    measures_a, measures_b = _measures(a, clusters, task), _measures(b, clusters, task)
    if ATTEMPTS in measures_a and ATTEMPTS in measures_b:
        totals = (clusters.sums(side, "attempts", lambda rows: rows["credit"])[1].sum(axis=1) for side in (a, b))
        pair["same_attempts"] = pair["pairing"] == "paired" and np.array_equal(*totals)
    seeds = [_by_repeat(method, objects, task) for method in (baseline, candidate)]

    def row(name: str) -> dict[str, Any]:
        old, new, repeats = measures_a[name], measures_b[name], [it[name] for it in seeds if name in it]
        gains = gains_from_misses(name, a, b) if name.startswith("errors.") else None
        bias = _bias_bounds(pair, old.is_share, gains or (0.0, 0.0))
        if name == ATTEMPTS and pair["same_attempts"]:  # Then it does not matter which time each was charged for.
            bias = (0.0, 0.0)
        if name == ATTEMPTS and any(own["unheard_s"] for own in pair.get("attempts", [])):
            bias = (np.inf, np.inf)  # Any number of grasps may be missing.
        found = difference(name, old, new, repeats, clusters.in_blocks, bias)
        return found | ({"b_with_misses": new.value + gains[1]} if gains else {}) | labels

    differences = [row(name) for name in measures_a if name in measures_b]
    shared = units_a.keys() & units_b.keys()
    pair["units"] = [] if clusters.in_blocks else _by_unit(units_b, shared, clusters, measures_a, measures_b)
    slices = [it | labels for it in _slice_differences(a, b, clusters, task, _bias_bounds(pair, is_share=True))]
    return {"pairs": [pair], "differences": differences, "slices": slices, "findings": pair_findings(pair)}


def _bias_bounds(pair: dict[str, Any], is_share: bool, gains: tuple[float, float] = (0.0, 0.0)) -> tuple[float, float]:
    """Bounds how far a difference may be too high, and too low, because of unshared data and missed samples."""
    unshared = 0.0 if not is_uneven(pair) else pair["unshared"] if is_share else np.inf
    return unshared + gains[0], unshared + gains[1]


def _by_unit(
    units: dict[str, SamplingUnit], shared: set[str], clusters: Clusters, *sides: dict[str, Statistic]
) -> list[dict[str, Any]]:
    """Returns both methods' scores in each shared run or scene. Empty if clusters had to be merged."""
    if clusters.count < clusters.independent:
        return []
    metric = next(name for name, statistic in sides[0].items() if statistic.sums is not None)
    a, b = (side[metric].per_cluster() for side in sides)
    rows = [(unit.name, clusters.numbers[key]) for key, unit in units.items() if key in shared]
    return [
        {"name": name, "metric": metric, "a": a[at], "b": b[at], "delta": b[at] - a[at]}
        for name, at in rows
        if np.isfinite(b[at] - a[at])
    ]


def _slice_differences(
    a: Sequence[Trials], b: Sequence[Trials], clusters: Clusters, task: str, bias: tuple[float, float]
) -> Iterator[dict[str, Any]]:
    metric = "success_rate" if task == "tracking" else "recall"
    baseline = {(part.axis, part.name): part for part in slice_sums(a, clusters)}
    for new in slice_sums(b, clusters):
        if old := baseline.get((new.axis, new.name)):
            where = {"axis": new.axis, "slice": new.name, "counts": [int(old.totals.sum()), int(new.totals.sum())]}
            rates = share(old.hits, old.totals), share(new.hits, new.totals)
            yield where | difference(metric, *rates, single_run=clusters.in_blocks, bias=bias)
