"""Drift: the rate at which the error grows, in spite of noise, outliers and resets."""

import numpy as np

from pose_eval_ros.analysis.distributions import number
from pose_eval_ros.analysis.tracking.series import Series
from pose_eval_ros.geometry import poses

BLOCK_S = 0.5
FEWEST_BLOCKS = 8
MOST_PAIRS = 4096
STANDARD_ERRORS = 2.5


def drift(series: Series) -> dict[str, float | None]:
    """Negative where the error shrinks. Null with too few estimates to tell."""
    if len(series) < 3 or np.isnan(series.period_s):
        return {"translation_m_per_s": None, "rotation_deg_per_s": None}
    rows = _blocks(series)
    time_s, stream = series.time_s[rows[:, rows.shape[1] // 2]], series.stream[rows[:, 0]]
    # The size of a noisy vector is too large on average, so the noise is taken out of the vectors first.
    errors = series.error.T
    shift = np.array([_middle(errors[axis][rows]) for axis in range(3)])
    signs = np.copysign(1, errors[6])
    sine = np.array([_middle((errors[axis] * signs)[rows]) for axis in range(3, 6)])
    turn_deg = np.degrees(2 * np.arcsin(np.minimum(poses.norm(sine.T), 1)))
    return {
        "translation_m_per_s": number(_growth(time_s, poses.norm(shift.T), stream)),
        "rotation_deg_per_s": number(_growth(time_s, turn_deg, stream)),
    }


def _blocks(series: Series) -> np.ndarray:
    """(blocks, an odd count) of successive rows of one stream."""
    longest = int(np.diff(series.bounds).max()) + 1
    size = int(min(BLOCK_S / series.period_s, longest / FEWEST_BLOCKS)) | 1
    starts = np.concatenate([np.arange(first, last + 2 - size, size) for first, last in series.bounds])
    return starts[:, None] + np.arange(size)


def _middle(values: np.ndarray) -> np.ndarray:
    return np.sort(values, axis=1)[:, values.shape[1] // 2]


def _growth(time_s: np.ndarray, level: np.ndarray, stream: np.ndarray) -> float:
    """The typical slope between blocks some way apart.

    A longer baseline is more precise, until too many pairs span a reset. So it is doubled for as long as its
    slope agrees with those of all shorter baselines (Lepski's rule).
    """
    rate, low, high = np.nan, -np.inf, np.inf
    for apart in 2 ** np.arange(max(int(np.log2(np.bincount(stream).max() / 2)), 0) + 1):
        first = np.flatnonzero((stream[apart:] == stream[:-apart]) & (time_s[apart:] > time_s[:-apart]))
        if not len(first):
            break
        first = first[:: len(first) // MOST_PAIRS + 1 | 1]
        slopes = (level[first + apart] - level[first]) / (time_s[first + apart] - time_s[first])
        centre, standard_error = _densest(slopes)
        margin = STANDARD_ERRORS * standard_error
        if not low - margin <= centre <= high + margin:
            break
        rate, low, high = centre, max(low, centre - margin), min(high, centre + margin)
    return rate


def _densest(values: np.ndarray) -> tuple[float, float]:
    """The mean of the main cluster and its standard error. The cluster is found as the shortest half (Rousseeuw)."""
    ordered, half = np.sort(values), len(values) // 2
    widths = ordered[half:] - ordered[: len(ordered) - half]
    start = widths.argmin()
    deviation, centre = widths[start] / 1.349, ordered[start + half // 2]
    for _ in range(3):
        cluster = ordered[
            ordered.searchsorted(centre - 3 * deviation) : ordered.searchsorted(centre + 3 * deviation, "right")
        ]
        centre = np.clip(cluster.mean(), cluster[0], cluster[-1])
    return float(centre), float(deviation / np.sqrt(len(cluster)))
