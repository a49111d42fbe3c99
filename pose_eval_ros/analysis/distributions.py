"""Basic statistics as the summary stores them: plain floats, with None where a value cannot be computed."""

import math

import numpy as np


def number(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def ratio(part: float, whole: float) -> float | None:
    return number(part / whole) if whole else None


def rms(values: np.ndarray) -> float | None:
    with np.errstate(over="ignore"):
        return number(np.sqrt(np.mean(values * values))) if len(values) else None


def describe(values: np.ndarray) -> dict[str, float | None] | None:
    """The statistics of the values that are not null. Percentiles interpolate linearly, as NumPy's do."""
    ordered = np.sort(values[~np.isnan(values)])
    if not len(ordered):
        return None
    places = np.array([0.5, 0.9, 0.95]) * (len(ordered) - 1)
    below, above = ordered[np.floor(places).astype(int)], ordered[np.ceil(places).astype(int)]
    with np.errstate(over="ignore", invalid="ignore"):
        median, p90, p95 = map(number, below + (above - below) * (places % 1))
        mean = number(ordered.mean())
    return {"mean": mean, "median": median, "rmse": rms(ordered), "p90": p90, "p95": p95, "max": number(ordered[-1])}
