"""Is the new method better, and where is it worse? Every difference is the candidate's value minus the baseline's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pose_eval_ros.analysis import protocol
from pose_eval_ros.analysis.pooling import some
from pose_eval_ros.analysis.results import FORMAT, Results, plain
from pose_eval_ros.analysis.statistics.intervals import Spread, Statistic, bootstrap_difference, interval, share
from pose_eval_ros.analysis.statistics.measures import lower_is_better, quantiles, scores
from pose_eval_ros.analysis.statistics.methods import Method, Side, methods, pairings
from pose_eval_ros.analysis.statistics.slices import slice_sums
from pose_eval_ros.analysis.statistics.trials import Clusters, Trials, Unit, used_units
from pose_eval_ros.errors import Finding, InputError

MOST_RULES_SHOWN = 12


@dataclass(frozen=True, repr=False)
class Comparison:
    summary: dict[str, Any]
    methods: list[Method]
    protocol: dict[str, Any]


def compare_sides(sides: Sequence[Side]) -> Comparison:
    """The first method is the baseline."""
    require_one_protocol([(side.name, results) for side in sides for results in side.results])
    rules = sides[0].results[0].protocol
    task = rules["rules"]["task"]
    by_side = [methods(side) for side in sides]
    everyone = [method for side in by_side for method in side]
    if len(everyone) < 2:
        raise InputError(f"{sides[0].name} holds one method, so there is nothing to compare. Give a second folder.")
    summary: dict[str, Any] = {
        "format": FORMAT,
        "protocol_id": rules["id"],
        "task": task,
        "findings": [finding for side in sides for finding in _inherited_findings(side)],
        "methods": _with_front(plain([_standing(method, task) for method in everyone])),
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
    return Comparison(plain(summary), everyone, rules | {"runs": list(runs.values()), "fitted_to": fitted})


def require_one_protocol(named: Sequence[tuple[str, Results]]) -> None:
    (first_name, first), *others = named
    for name, results in others:
        if results.protocol["id"] != first.protocol["id"]:
            lines = list(protocol.differences(first.protocol["rules"], results.protocol["rules"]))
            if len(lines) > MOST_RULES_SHOWN:
                lines[MOST_RULES_SHOWN:] = [f"and {len(lines) - MOST_RULES_SHOWN} more"]
            raise InputError(
                f"{first_name} and {name} were scored under different protocols, so their numbers do not compare:\n  "
                + "\n  ".join(lines)
                + "\nScore both again with the same settings."
            )


def _inherited_findings(side: Side) -> list[Finding]:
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


def _standing(method: Method, task: str) -> dict[str, Any]:
    """A method on its own: its headline, its latency, and its spread over repeats."""
    parts = method.parts
    clusters = Clusters(parts)
    found = scores(parts, clusters, task) | quantiles(parts, clusters, ["latency_s"])
    metric, headline = next(iter(found.items()))
    values = _by_repeat(method, {part.object for part in parts}, task).get(metric)
    return {
        "name": method.name,
        "metric": metric,
        "value": headline.value,
        "ci95": interval(headline),
        "latency_p95_s": found["latency_s.p95"].value if "latency_s.p95" in found else None,
        "repeats": {"values": values, "mean": np.mean(values), "std": np.std(values, ddof=1)} if values else None,
        "failed_runs": [unit.name for unit in used_units(parts).values() if unit.failed],
    }


def _with_front(standings: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Marks the Pareto front: the methods that no other matches in accuracy and latency while beating it in one."""
    points = [(it["value"], it["latency_p95_s"]) for it in standings]
    known = [point for point in points if None not in point]
    for standing, own in zip(standings, points):
        rivals = (point for point in known if point != own and point[0] >= own[0] and point[1] <= own[1])
        standing["pareto"] = not any(rivals) if own in known and len(known) > 1 else None
    return standings


def _compare_pair(baseline: Method, candidate: Method, task: str) -> dict[str, list[Any]]:
    names = {"baseline": baseline.name, "candidate": candidate.name}
    objects_a, objects_b = ({part.object for part in method.parts} for method in (baseline, candidate))
    if not (objects := objects_a & objects_b):
        raise InputError(f"{baseline.name} and {candidate.name} have no object in common, so nothing can be compared.")
    a, b = ([part for part in method.parts if part.object in objects] for method in (baseline, candidate))
    clusters, units_a, units_b = Clusters(a, b), used_units(a), used_units(b)
    shared = units_a.keys() & units_b.keys()
    pairing = "paired" if units_a.keys() == units_b.keys() else "partly paired" if shared else "unpaired"
    pair: dict[str, Any] = names | {
        "pairing": pairing,
        "clusters": clusters.described(task),
        "paired_units": len(shared),
        "only_baseline": [unit.name for key, unit in units_a.items() if key not in shared],
        "only_candidate": [unit.name for key, unit in units_b.items() if key not in shared],
        "unevenly_repeated": [units_a[key].name for key in _unevenly_repeated(baseline, candidate) if key in units_a],
        "objects_left_out": sorted(objects_a ^ objects_b),
    }
    labels = names | {"paired": pairing == "paired", "unit": pair["clusters"]["unit"]}
    measures_a, measures_b = _measures(a, clusters, task), _measures(b, clusters, task)
    seeds = [_by_repeat(method, objects, task) for method in (baseline, candidate)]
    differences = [
        difference(name, measures_a[name], measures_b[name], [it[name] for it in seeds if name in it]) | labels
        for name in measures_a
        if name in measures_b
    ]
    pair["units"] = [] if clusters.in_blocks else _by_unit(units_b, shared, clusters, measures_a, measures_b)
    slices = [row | labels for row in _slice_differences(a, b, clusters, task)]
    return {"pairs": [pair], "differences": differences, "slices": slices, "findings": _pair_findings(pair)}


def _unevenly_repeated(baseline: Method, candidate: Method) -> list[str]:
    """The shared units that weigh more on the candidate's side than others do, for being repeated more."""
    a, b = baseline.passes(), candidate.passes()
    ratios = {key: b[key] / a[key] for key in a if key in b}
    least = min(ratios.values(), default=1.0)
    return [key for key, ratio in ratios.items() if ratio > least]


def _by_unit(
    units: dict[str, Unit], shared: set[str], clusters: Clusters, *sides: dict[str, Statistic]
) -> list[dict[str, Any]]:
    """Both sides' score in each run or scene that they share, unless there are too many to have a cluster each."""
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


def difference(metric: str, a: Statistic, b: Statistic, repeats: Sequence[list[float]] = ()) -> dict[str, Any]:
    delta, count = b.value - a.value, int((a.present | b.present).sum())
    between_clusters = spread = bootstrap_difference(a, b) if np.isfinite(delta) else None
    for values in repeats:
        if spread and np.isfinite(values).all():
            spread += Spread(float(np.var(values, ddof=1)) / len(values), len(values) - 1)
    limit = 1.0 if a.is_share else 180.0 if "_deg." in metric else np.inf
    ci95 = spread.around(delta, -limit, limit) if spread else None
    deviation = (between_clusters.variance * (between_clusters.freedom + 1)) ** 0.5 if between_clusters else 0.0
    return {
        "metric": metric,
        "a": a.value,
        "b": b.value,
        "delta": delta,
        "ci95": ci95,
        "clusters": count,
        "relative": delta / a.value if a.value else None,
        "effect_size": delta / deviation if deviation > 1e-12 else None,
        "verdict": _verdict(metric, delta, ci95),
    }


def _verdict(metric: str, delta: float, ci95: list[float] | None) -> str:
    if abs(delta) < 1e-12 and (ci95 is None or ci95[1] - ci95[0] < 1e-12):
        return "same"
    if ci95 is None or ci95[0] <= 0 <= ci95[1]:
        return "unclear"
    return "better" if (delta < 0) == lower_is_better(metric) else "worse"


def _slice_differences(
    a: Sequence[Trials], b: Sequence[Trials], clusters: Clusters, task: str
) -> Iterator[dict[str, Any]]:
    metric = "success_rate" if task == "tracking" else "recall"
    baseline = {(part.axis, part.name): part for part in slice_sums(a, clusters)}
    for new in slice_sums(b, clusters):
        if old := baseline.get((new.axis, new.name)):
            where = {"axis": new.axis, "slice": new.name, "counts": [int(old.totals.sum()), int(new.totals.sum())]}
            yield where | difference(metric, share(old.hits, old.totals), share(new.hits, new.totals))


def _pair_findings(pair: dict[str, Any]) -> list[Finding]:
    both, findings = f"{pair['baseline']} and {pair['candidate']}", []
    if pair["pairing"] != "paired":
        alone = len(pair["only_baseline"]) + len(pair["only_candidate"])
        message = (
            f"{both} have the same truth in {pair['paired_units']} runs. The other {alone} are compared unpaired, "
            "so a difference may come from the runs and not from the methods."
        )
        findings.append(Finding("unpaired", message, "Run both methods on the same recordings."))
    if uneven := pair["unevenly_repeated"]:
        message = f"{both} repeat their runs unevenly, so {some(uneven)} weigh more in {pair['candidate']}'s scores."
        findings.append(Finding("uneven_repeats", message, "Repeat every run of a method equally often."))
    if pair["objects_left_out"]:
        message = f"Only one of {both} was scored on {', '.join(pair['objects_left_out'])}, which is left out."
        findings.append(Finding("objects_differ", message, "Score both methods on the same objects."))
    return findings
