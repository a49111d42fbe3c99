"""A comparison in words, for the terminal and the report alike."""

from typing import Any

from pose_eval_ros.report import wording

HEADINGS = ("Metric", "Baseline", "Candidate", "Difference", "95% interval", "Verdict")
HOW_TO_READ = (
    "A difference is the candidate's value minus the baseline's, in percentage points for a rate. "
    "Errors are those of scored estimates only, so a method can lower them by missing more."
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
    interval = " to ".join(change(end, metric) for end in row["ci95"]) if row["ci95"] else wording.NOTHING
    name = f"{wording.label(row['axis'])}: {row['slice']}" if "axis" in row else wording.metric_title(metric)
    return [name, *values, change(row["delta"], metric), interval, row["verdict"]]


def verdict(pair: dict[str, Any], headline: dict[str, Any]) -> str:
    candidate, baseline, delta = pair["candidate"], pair["baseline"], headline["delta"]
    if delta is None:
        return f"{candidate} and {baseline} have no score to compare"
    if headline["verdict"] in ("better", "worse"):
        return f"{candidate} is {headline['verdict']} than {baseline}"
    if abs(delta) < 1e-12:
        return f"{candidate} scores the same as {baseline}"
    side, data = "higher" if delta > 0 else "lower", f"{pair['clusters']['count']} {pair['clusters']['unit']}"
    return f"{candidate} scores {side} than {baseline}, but {data} cannot rule out chance"


def basis(pair: dict[str, Any]) -> str:
    clusters, deltas = pair["clusters"], [unit["delta"] for unit in pair["units"]]
    ahead, behind = sum(delta > 1e-12 for delta in deltas), sum(delta < -1e-12 for delta in deltas)
    record = f"It is ahead in {ahead} and behind in {behind}." if deltas else clusters["note"] or ""
    return f"{pair['pairing'].capitalize()}, over {clusters['count']} {clusters['unit']}. {record}".strip()


def is_telling(row: dict[str, Any]) -> bool:
    """Whether a slice has data enough for an interval that rules anything out."""
    return bool(row["ci95"]) and row["ci95"][1] - row["ci95"][0] < 1 and row["slice"] != "unknown"


def losing_slices(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Where the candidate scores lower: the clear cases first, then by the samples lost."""
    losing = [row for row in rows if row["delta"] < -1e-12 and (is_telling(row) or row["axis"] == "object")]
    return sorted(losing, key=lambda row: (row["verdict"] != "worse", row["delta"] * row["counts"][1]))


def unit_rows(pair: dict[str, Any]) -> list[list[str]]:
    """Under the first four HEADINGS, with the candidate's worst first."""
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
