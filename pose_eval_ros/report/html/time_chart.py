"""One track over time: its states, with its errors and latency below them on the same axis."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pose_eval_ros import tables
from pose_eval_ros.analysis.statistics.tracking_trials import RunClock
from pose_eval_ros.report import wording
from pose_eval_ros.report.html import figures
from pose_eval_ros.report.html.downsampling import extremes
from pose_eval_ros.report.html.figures import SERIES, Figure, axis, literal, numbers, rule
from pose_eval_ros.report.html.state_strips import state_strips
from pose_eval_ros.tables import Columns, Table

ALWAYS_SHOWN = ("translation_m", "rotation_deg")
MAX_RUN_RULES = 40
MAX_LABELS = 14
BUCKETS_A_BAR = 5
STRIP_PX, PLOT_PX, GAP_PX = 30, 120, 22
LOGARITHMIC_ABOVE = 10  # Times the median.


class TimeAxis:
    """The report's time axis in seconds, with the runs laid end to end."""

    def __init__(self, timeline: Table) -> None:
        self.clock = RunClock(timeline)
        lengths = np.zeros(max(self.clock.length_s, default=0) + 1)
        lengths[list(self.clock.length_s)] = list(self.clock.length_s.values())
        self.starts_s, self.length_s = np.cumsum(lengths) - lengths, max(float(lengths.sum()), 1e-3)

    def seconds(self, rows: Columns, name: str) -> np.ndarray:
        def of_block(block: slice) -> np.ndarray:
            own = {key: tables.pick(rows, key, block) for key in ("run", "segment", name)}
            return self.clock.seconds(own, name) + self.starts_s[own["run"].clip(max=len(self.starts_s) - 1)]

        return tables.by_blocks(of_block, tables.length(rows))


def time_chart(
    time_axis: TimeAxis, records: Columns, spans: Table, episodes: Table, limits: dict[str, float], buckets: int
) -> Figure:
    """Builds one track's chart. `limits` is by column. Each series keeps two points in each of `buckets` time spans."""
    placed = {f"{end}_s": time_axis.seconds(spans, f"{end}_ns") for end in ("start", "end") if tables.length(spans)}
    traces, instances = state_strips(spans | placed, time_axis.length_s, buckets // BUCKETS_A_BAR)
    series = _downsampled(time_axis, records, (*ALWAYS_SHOWN, *limits, "depth_support", "latency_s"), buckets)
    plot_px = PLOT_PX if len(series) > 3 else PLOT_PX * 4 // 3
    domains, height_px = _stacked([STRIP_PX * max(len(instances), 1), *[plot_px] * len(series)])

    ticks: dict[str, Any] = {
        "tickvals": list(range(len(instances))),
        "ticktext": [literal(it[:16]) for it in instances],
    }
    axes = {
        "yaxis": axis(domain=domains[0], range=[len(instances) - 0.5, -0.5], showgrid=False, fixedrange=True, **ticks)
    }
    shapes = [rule("x", at_s) for at_s in time_axis.starts_s[1:].tolist() if len(time_axis.starts_s) <= MAX_RUN_RULES]
    for number, (name, (time_s, values)) in enumerate(series.items(), 2):
        values, scale = _choose_scale(values)
        axes[f"yaxis{number}"] = axis(wording.titled(name), domain=domains[number - 1], fixedrange=True, **scale)
        traces.append(_series(time_s, values, name, f"y{number}", len(instances) < 2, time_axis.length_s / buckets))
        if name in limits:
            shapes.append(rule("y", limits[name] * wording.unit(name)[1], on=f"y{number}"))
    title = "Seconds" if len(time_axis.starts_s) == 1 else "Seconds, with the runs end to end"
    axes["xaxis"] = axis(
        title, range=[0, time_axis.length_s], anchor=f"y{len(domains)}" if series else "y", hoverformat=".2f"
    )
    above = {"x": 1, "xanchor": "right", "y": 1 + 24 / height_px, "yanchor": "bottom"}
    return figures.figure(
        traces,
        height_px + 100,
        showlegend=True,
        legend={"orientation": "h", "itemclick": False, **above},
        margin={"l": 70, "r": 16, "t": 56, "b": 44},
        barmode="overlay",
        shapes=shapes,
        annotations=_labels(time_axis, episodes),
        **axes,
    )


def _downsampled(
    time_axis: TimeAxis, records: Columns, names: Sequence[str], buckets: int
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Returns the downsampled times and values, in display units, of each named column that has values."""
    if not tables.length(records):
        return {}
    time_s, series = time_axis.seconds(records, "held_ns"), {}
    for name in dict.fromkeys(names):
        values = tables.column(records, name)
        if len(rows := extremes(time_s, values, buckets)):
            series[name] = time_s[rows], values[rows] * wording.unit(name)[1]
    return series


def _stacked(heights_px: list[int]) -> tuple[list[list[float]], int]:
    """Returns the vertical domain of each stacked plot, from the top down, and their total height in pixels."""
    whole_px, domains, top = sum(heights_px) + GAP_PX * (len(heights_px) - 1), [], 1.0
    for height_px in heights_px:
        domains.append([max(top - height_px / whole_px, 0), top])
        top -= (height_px + GAP_PX) / whole_px
    return domains, whole_px


def _choose_scale(values: np.ndarray) -> tuple[np.ndarray, dict[str, Any]]:
    """Picks a logarithmic axis if spikes would flatten the rest, and then raises values near zero into its range."""
    typical = np.median(np.abs(values))
    if typical > 1e-6 and values.min() >= 0 and values.max() > LOGARITHMIC_ABOVE * typical:
        return np.maximum(values, typical / 100), {"type": "log", "dtick": 1, "tickformat": ",~g"}
    return values, {"rangemode": "tozero"}


def _series(
    time_s: np.ndarray, values: np.ndarray, name: str, on: str, joined: bool, bucket_s: float
) -> dict[str, Any]:
    """Points, joined by a line that breaks where the estimator was silent."""
    steps = np.diff(time_s)
    breaks = np.flatnonzero(steps > max(5 * np.median(steps), 2.5 * bucket_s)) + 1 if len(steps) else np.zeros(0, int)
    time_s, values = np.insert(time_s, breaks, time_s[breaks]), np.insert(values, breaks, np.nan)
    return {
        "x": np.round(time_s, 3).tolist(),
        "y": numbers(values),
        "yaxis": on,
        "name": wording.titled(name),
        "showlegend": False,
        "mode": "lines+markers" if joined else "markers",
        "line": {"color": SERIES[0], "width": 1},
        "marker": {"color": SERIES[0], "size": 2.5},
    }


def _labels(time_axis: TimeAxis, episodes: Table) -> list[dict[str, Any]]:
    """The causes of the longest episodes, as far as they fit side by side."""
    if not tables.length(episodes):
        return []
    start_s, end_s = time_axis.seconds(episodes, "start_ns"), time_axis.seconds(episodes, "end_ns")
    labels: list[dict[str, Any]] = []
    for row in np.argsort(start_s - end_s)[: 20 * MAX_LABELS]:
        middle = float(start_s[row] + end_s[row]) / 2
        if all(abs(middle - label["x"]) > time_axis.length_s / (1.5 * MAX_LABELS) for label in labels):
            text = literal(episodes["cause"][row].replace("unknown", "") or episodes["kind"][row])
            place = {"x": middle, "y": 1, "yref": "paper", "yanchor": "bottom", "showarrow": False}
            labels.append({"text": text, **place, "font": {"color": figures.INK, "size": 11}})
    return labels
