"""A comparison in words, for the terminal and the report alike."""

from typing import Any

from pose_eval_ros.analysis.comparability import is_uneven
from pose_eval_ros.analysis.statistics.differences import is_saturated, upper_limit
from pose_eval_ros.report import wording

HEADINGS = ("Metric", "Baseline", "Candidate", "Difference", "95% interval", "Verdict")
HOW_TO_READ = (
    "A difference is the candidate's value minus the baseline's, in percentage points for a rate. "
    "Errors are those of scored estimates, and are not called better where missing more could explain it."
)
SLICES_CAUTION = "Among many slices, one in forty looks worse by chance. Confirm a surprise on fresh runs."


def of_pair(rows: list[dict[str, Any]], pair: dict[str, Any]) -> list[dict[str, Any]]:
    return [row for row in rows if (row["baseline"], row["candidate"]) == (pair["baseline"], pair["candidate"])]


def _column(metric: str) -> str | None:
    """The record column of a quantile. None for a share."""
    return metric.split(".")[-2] if metric.startswith(("errors.", "latency_s.")) else None


def is_quantile(metric: str) -> bool:
    return _column(metric) is not None


def change(value: float | None, metric: str) -> str:
    """A difference, in the metric's unit or in percentage points."""
    if column := _column(metric):
        return wording.scaled(value, column, signed=True)
    return wording.NOTHING if value is None else f"{value * 100:+.1f}".replace("-", "−")


def cells(row: dict[str, Any]) -> list[str]:
    metric, column = row["metric"], _column(row["metric"])
    values = [wording.scaled(row[side], column) if column else wording.percent(row[side]) for side in "ab"]
    name = f"{wording.label(row['axis'])}: {row['slice']}" if "axis" in row else wording.metric_title(metric)
    return [name, *values, change(row["delta"], metric), _interval(row), row["verdict"]]


def _interval(row: dict[str, Any]) -> str:
    """Formats the interval. An end is left open if it would take the baseline's value outside the metric's range."""
    if not row["ci95"]:
        return f"too few {_whole_unit(row['unit'])}s" if row["too_few_runs"] else wording.NOTHING
    low, high = (change(end, row["metric"]) for end in row["ci95"])
    if row["a"] + row["ci95"][0] < -1e-12:
        return f"{high} or less"
    return f"{low} or more" if row["a"] + row["ci95"][1] > upper_limit(row["metric"]) + 1e-12 else f"{low} to {high}"


def _whole_unit(clusters: str) -> str:
    return "run" if clusters in ("runs", "time blocks") else "scene"


def verdict(pair: dict[str, Any], headline: dict[str, Any]) -> str:
    candidate, baseline, delta = pair["candidate"], pair["baseline"], headline["delta"]
    if delta is None:
        return f"{candidate} and {baseline} have no score to compare"
    if headline["verdict"] in ("better", "worse"):
        return f"{candidate} is {headline['verdict']} than {baseline}"
    if headline["verdict"] == "same":
        return f"{candidate} scores the same as {baseline}"
    data = f"{pair['clusters']['count']} {pair['clusters']['unit']}"
    if abs(delta) < 1e-12:
        both = f"{candidate} and {baseline} both score {wording.percent(headline['a'])}"
        if is_saturated(headline["a"]):
            return f"{both}, so this score cannot tell them apart"
        return f"{both}, but {data} cannot rule out a difference"
    scores = f"{candidate} scores {'higher' if delta > 0 else 'lower'} than {baseline}"
    if is_uneven(pair):
        return f"{scores}, but they were not judged on the same data"
    if headline["too_few_runs"]:
        return f"{scores}, but there are too few {_whole_unit(headline['unit'])}s for an interval"
    return f"{scores}, but {data} cannot rule out chance"


def _next_step(pair: dict[str, Any], headline: dict[str, Any]) -> str:
    """How much more data an unclear verdict needs. "" where more would not help."""
    if headline["verdict"] != "unclear" or abs(headline["delta"] or 0) < 1e-12 or is_uneven(pair):
        return ""
    unit = _whole_unit(headline["unit"])
    if more := headline["more_runs"]:
        return f"About {wording.counted(more, f'more {unit}')} would probably decide it."
    if not headline["ci95"] and headline["effect_size"] is None:
        return f"It takes at least three {unit}s a side to say how many would decide it."
    return f"More {unit}s alone would probably not decide it."


def basis(pair: dict[str, Any], headline: dict[str, Any] | None = None) -> str:
    """Describes the data that the comparison rests on and, given `headline`, how much more would decide it."""
    clusters, deltas = pair["clusters"], [unit["delta"] for unit in pair["units"]]
    ahead, behind = sum(delta > 1e-12 for delta in deltas), sum(delta < -1e-12 for delta in deltas)
    record = f"It is ahead in {ahead} and behind in {behind}." if deltas else clusters["note"] or ""
    pairing = f"{pair['pairing'].capitalize()}, over {clusters['count']} {clusters['unit']}."
    notes = zip((pair["baseline"], pair["candidate"]), map(wording.judged_note, pair.get("judged_share", ())))
    judged = [f"The time of {name}: {note}." for name, note in notes if note]
    return " ".join(filter(None, [*judged, pairing, record, _next_step(pair, headline) if headline else ""]))


def is_telling(row: dict[str, Any]) -> bool:
    """Whether a slice has enough data for an informative interval."""
    return bool(row["ci95"]) and row["ci95"][1] - row["ci95"][0] < 1 and row["slice"] != "unknown"


def losing_slices(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Returns the slices where the candidate scores lower: the significant ones first, then by samples lost."""
    losing = [row for row in rows if row["delta"] < -1e-12 and (is_telling(row) or row["axis"] == "object")]
    return sorted(losing, key=lambda row: (row["verdict"] != "worse", row["delta"] * row["counts"][1]))


def unit_rows(pair: dict[str, Any]) -> list[list[str]]:
    """Returns a row for each run or scene, under the first four HEADINGS, with the candidate's worst first."""
    units = sorted(pair["units"], key=lambda unit: unit["delta"])
    return [
        [it["name"], wording.percent(it["a"]), wording.percent(it["b"]), change(it["delta"], it["metric"])]
        for it in units
    ]


def has_standings(methods: list[dict[str, Any]]) -> bool:
    """Whether a table of the methods would add anything to their differences."""
    return len(methods) > 2 or any(method["repeats"] or method["pareto"] for method in methods)


def standing_headings(methods: list[dict[str, Any]]) -> list[str]:
    return ["Method", wording.metric_title(methods[0]["metric"]), "Spread over repeats", "Latency P95", "Pareto front"]


def standing_cells(method: dict[str, Any]) -> list[str]:
    repeats, latency_s = method["repeats"], method["latency_p95_s"]
    return [
        method["name"],
        wording.percent(method["value"]),
        f"SD {repeats['std'] * 100:.1f} points over {len(repeats['values'])}" if repeats else wording.NOTHING,
        wording.seconds(latency_s) if latency_s and latency_s >= 1 else wording.quantity(latency_s, "latency_s"),
        {True: "yes", False: "no", None: wording.NOTHING}[method["pareto"]],
    ]
