"""One track over time: its states, with its errors and latency below them on the same axis."""

from typing import Any

import numpy as np

from pose_eval_ros import tables
from pose_eval_ros.analysis.statistics.tracking_trials import RunClock
from pose_eval_ros.evaluation.records import FAILING_STATES
from pose_eval_ros.report import wording
from pose_eval_ros.report.html import figures
from pose_eval_ros.report.html.figures import SERIES, STATE_COLOURS, Figure, axis, literal, numbers, rule
from pose_eval_ros.report.html.thinning import extremes, merged
from pose_eval_ros.tables import Table

ALWAYS_SHOWN = ("translation_m", "rotation_deg")
RARE = 0.15
MOST_STRIPS = 8
MOST_RUN_RULES = 40
MOST_LABELS = 14
STRIP_PX, PLOT_PX, GAP_PX = 30, 120, 22
LOGARITHMIC_ABOVE = 10  # Times the median.


class Axis:
    """Seconds along the page, with the runs laid end to end."""

    def __init__(self, timeline: Table) -> None:
        self.clock = RunClock(timeline)
        lengths = np.zeros(max(self.clock.length_s, default=0) + 1)
        lengths[list(self.clock.length_s)] = list(self.clock.length_s.values())
        self.starts_s, self.length_s = np.cumsum(lengths) - lengths, max(float(lengths.sum()), 1e-3)

    def seconds(self, rows: Table, name: str) -> np.ndarray:
        return self.clock.seconds(rows, name) + self.starts_s[rows["run"].clip(max=len(self.starts_s) - 1)]


def time_chart(
    along: Axis, records: Table, spans: Table, episodes: Table, limits: dict[str, float], buckets: int
) -> Figure:
    """`limits` has the limit of each column that has one. Each series keeps two points in each of `buckets`."""
    wanted = dict.fromkeys((*ALWAYS_SHOWN, *limits, "depth_support", "latency_s"))
    columns = [name for name in wanted if np.isfinite(tables.column(records, name)).any()]
    traces, instances = _strips(along, spans, buckets)
    heights = [STRIP_PX * max(len(instances), 1), *[PLOT_PX if len(columns) > 3 else PLOT_PX * 4 // 3] * len(columns)]
    total = sum(heights) + GAP_PX * len(columns)
    tops = [1 - (sum(heights[:index]) + GAP_PX * index) / total for index in range(len(heights))]
    domains = [[max(top - height / total, 0), top] for top, height in zip(tops, heights)]
    names: dict[str, Any] = {
        "tickvals": list(range(len(instances))),
        "ticktext": [literal(name[:16]) for name in instances],
    }
    layout: dict[str, Any] = {
        "yaxis": axis(domain=domains[0], range=[len(instances) - 0.5, -0.5], showgrid=False, fixedrange=True, **names)
    }
    shapes = (
        [rule("x", start_s) for start_s in along.starts_s[1:].tolist()] if len(along.starts_s) <= MOST_RUN_RULES else []
    )
    time_s = along.seconds(records, "held_ns") if columns else np.zeros(0)
    for number, name in enumerate(columns, 2):
        factor = wording.unit(name)[1]
        values = records[name] * factor
        rows = extremes(time_s, values, buckets)
        typical = np.median(np.abs(values[rows]))
        logarithmic = typical > 1e-6 and values[rows].min() >= 0 and values[rows].max() > LOGARITHMIC_ABOVE * typical
        scale = {"type": "log", "dtick": 1, "tickformat": ",~g"} if logarithmic else {"rangemode": "tozero"}
        layout[f"yaxis{number}"] = axis(wording.titled(name), domain=domains[number - 1], fixedrange=True, **scale)
        shown = np.maximum(values[rows], typical / 100) if logarithmic else values[rows]
        traces.append(_series(time_s[rows], shown, name, f"y{number}", len(instances) < 2, along.length_s / buckets))
        shapes += [rule("y", limits[name] * factor, on=f"y{number}")] if name in limits else []
    title = "Seconds" if len(along.starts_s) == 1 else "Seconds, with the runs end to end"
    layout["xaxis"] = axis(
        title, range=[0, along.length_s], anchor=f"y{len(heights)}" if columns else "y", hoverformat=".2f"
    )
    legend = {
        "orientation": "h",
        "x": 1,
        "xanchor": "right",
        "y": 1 + 24 / total,
        "yanchor": "bottom",
        "itemclick": False,
    }
    layout |= {"shapes": shapes, "annotations": _labels(along, episodes), "barmode": "overlay", "legend": legend}
    return figures.figure(traces, total + 100, showlegend=True, margin={"l": 70, "r": 16, "t": 56, "b": 44}, **layout)


def _strips(along: Axis, spans: Table, buckets: int) -> tuple[list[dict[str, Any]], list[str]]:
    """A bar for each span. Failures are drawn last, and rare ones outlined, so that the shortest still shows."""
    if not tables.length(spans):
        return [], []
    start_s, end_s = along.seconds(spans, "start_ns"), along.seconds(spans, "end_ns")
    instances = list(dict.fromkeys(spans["instance"]))
    apart = len(instances) <= MOST_STRIPS
    strip = np.array([instances.index(name) if apart else 0 for name in spans["instance"]])
    traces = []
    for state, colour in STATE_COLOURS.items():
        bars, in_state = [], spans["state"] == state
        for row in np.unique(strip[in_state]):
            own = in_state & (strip == row)
            begins, ends = merged(start_s[own], end_s[own], along.length_s / buckets * (strip.max() + 1) / 2)
            bars.append({"base": begins, "x": ends - begins, "y": np.full(len(begins), row)})
        if joined := tables.concatenate(bars):
            rare = state in FAILING_STATES and joined["x"].sum() < RARE * along.length_s * (strip.max() + 1)
            outline = {"color": colour, "width": int(rare)}
            traces.append(
                {name: np.round(values, 3).tolist() for name, values in joined.items()}
                | {
                    "type": "bar",
                    "orientation": "h",
                    "width": 0.84,
                    "name": "not judged" if state == "unjudged" else state,
                }
                | {"marker": {"color": colour, "line": outline}, "hovertemplate": "from %{base:.2f} s"}
            )
    return traces, instances if apart else [f"all {len(instances)}"]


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


def _labels(along: Axis, episodes: Table) -> list[dict[str, Any]]:
    """The causes of the longest episodes, as far as they fit side by side."""
    if not tables.length(episodes):
        return []
    start_s, end_s = along.seconds(episodes, "start_ns"), along.seconds(episodes, "end_ns")
    labels: list[dict[str, Any]] = []
    for row in np.argsort(start_s - end_s)[: 20 * MOST_LABELS]:
        middle = float(start_s[row] + end_s[row]) / 2
        if all(abs(middle - label["x"]) > along.length_s / (1.5 * MOST_LABELS) for label in labels):
            text = literal(episodes["cause"][row].replace("unknown", "") or episodes["kind"][row])
            place = {"x": middle, "y": 1, "yref": "paper", "yanchor": "bottom", "showarrow": False}
            labels.append({"text": text, **place, "font": {"color": figures.INK, "size": 11}})
    return labels
