"""A comparison in words, for the terminal and the report alike."""

from typing import Any

from pose_eval_ros.report import wording

HEADINGS = ("Metric", "Baseline", "Candidate", "Difference", "95% interval", "Verdict")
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
    candidate, baseline = pair["candidate"], pair["baseline"]
    return {
        "better": f"{candidate} is better than {baseline}",
        "worse": f"{candidate} is worse than {baseline}",
        "same": f"{candidate} scores the same as {baseline}",
        "unclear": f"These data cannot tell {candidate} from {baseline}",
    }[headline["verdict"]]


def basis(pair: dict[str, Any]) -> str:
    clusters = pair["clusters"]
    return (
        f"{pair['pairing'].capitalize()}, over {clusters['count']} {clusters['unit']}. {clusters['note'] or ''}".strip()
    )


def losing_slices(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Where the candidate scores lower: the clear cases first, then by the samples lost."""
    losing = [row for row in rows if row["delta"] < -1e-12]
    return sorted(losing, key=lambda row: (row["verdict"] != "worse", row["delta"] * row["counts"][1]))


def standing_headings(methods: list[dict[str, Any]]) -> list[str]:
    return ["Method", wording.metric_title(methods[0]["metric"]), "Spread over repeats", "Latency P95", "Pareto front"]


def standing_cells(method: dict[str, Any]) -> list[str]:
    repeats = method["repeats"]
    return [
        method["name"],
        wording.percent(method["value"]),
        f"SD {repeats['std'] * 100:.1f} points over {len(repeats['values'])}" if repeats else wording.NOTHING,
        wording.quantity(method["latency_p95_s"], "latency_s"),
        {True: "yes", False: "no", None: wording.NOTHING}[method["pareto"]],
    ]
