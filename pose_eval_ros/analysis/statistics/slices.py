"""Scores under each circumstance. The bins are fixed in advance, so that none is picked for what it shows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from pose_eval_ros import tables
from pose_eval_ros.analysis.statistics.intervals import share_interval
from pose_eval_ros.analysis.statistics.trials import Clusters, Trials, joined

# Each column's inner bin edges, and how its values read: the factor and the unit.
AXES: dict[str, tuple[tuple[float, ...], float, str]] = {
    "visibility": ((0.1, 0.3, 0.5, 0.7, 0.9), 100, "%"),
    "range_m": ((0.25, 0.5, 0.75, 1, 1.25, 1.5, 2, 3), 1, " m"),
    "size_px": ((32, 64, 96, 128, 192, 256, 384), 1, " px"),
    "azimuth_deg": ((-135, -90, -45, 0, 45, 90, 135), 1, "°"),
    "elevation_deg": ((-60, -30, 0, 30, 60), 1, "°"),
    "speed_m_per_s": ((0.02, 0.05, 0.1, 0.25, 0.5, 1), 100, " cm/s"),
    "turn_rate_deg_per_s": ((5, 15, 45, 90, 180), 1, "°/s"),
    "clutter": ((1, 2, 4, 8), 1, ""),
    "depth_valid": ((0.5, 0.8, 0.95), 100, "%"),
}
UNKNOWN = "unknown"


@dataclass(frozen=True)
class Slice:
    """One bin of one axis, with the credit and the count of its samples in each cluster."""

    axis: str
    name: str
    hits: np.ndarray
    totals: np.ndarray


def slice_sums(parts: Sequence[Trials], clusters: Clusters) -> Iterator[Slice]:
    """Every bin that has samples. Those of an axis add up to the whole, since unknown values have a bin too."""
    cluster, credit = clusters.of_all(parts), joined(parts, "credit")
    for axis, names, codes in _axes(parts):
        cells, size = codes * clusters.count + cluster, len(names) * clusters.count
        hits, totals = (np.bincount(cells, weights, size).reshape(len(names), -1) for weights in (credit, None))
        yield from (Slice(axis, *row) for row in zip(names, hits, totals) if row[2].any())


def slices(parts: Sequence[Trials], clusters: Clusters) -> dict[str, dict[str, dict[str, Any]]]:
    found: dict[str, dict[str, dict[str, Any]]] = {}
    for part in slice_sums(parts, clusters):
        found.setdefault(part.axis, {})[part.name] = {
            "count": int(part.totals.sum()),
            "value": part.hits.sum() / part.totals.sum(),
            "ci95": share_interval(part.hits, part.totals),
        }
    return found


def _axes(parts: Sequence[Trials]) -> Iterator[tuple[str, list[str], np.ndarray]]:
    """Each axis, with the names of its bins and each sample's bin."""
    parts = [part for part in parts if part.samples]
    objects = list(dict.fromkeys(part.object for part in parts))
    if len(objects) > 1:
        sizes = [tables.length(part.samples) for part in parts]
        yield "object", objects, np.repeat([objects.index(part.object) for part in parts], sizes)
    for axis, (edges, factor, unit) in AXES.items():
        if (
            any(axis in part.samples for part in parts)
            and not (unknown := np.isnan(values := joined(parts, axis))).all()
        ):
            codes = np.searchsorted(edges, values, side="right") + unknown
            yield axis, [*_bin_names(axis, [edge * factor for edge in edges], unit), UNKNOWN], codes
    for tag in sorted({tag for part in parts for unit in part.units for tag in unit.tags}):
        values_of = [[unit.tags.get(tag, UNKNOWN) for unit in part.units] for part in parts]
        numbers = {name: number for number, name in enumerate(sorted({name for names in values_of for name in names}))}
        by_unit = [np.array([numbers[name] for name in names]) for names in values_of]
        yield (
            f"tag:{tag}",
            list(numbers),
            np.concatenate([at[part.samples["unit"]] for at, part in zip(by_unit, parts)]),
        )


def _bin_names(axis: str, edges: list[float], unit: str) -> list[str]:
    if axis == "clutter":
        return ["0", "1", "2 to 3", "4 to 7", "8 or more"]
    between = [f"{low:g} to {high:g}{unit}" for low, high in pairwise(edges)]
    return [f"under {edges[0]:g}{unit}", *between, f"{edges[-1]:g}{unit} or more"]
