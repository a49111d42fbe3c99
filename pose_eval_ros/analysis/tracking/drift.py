"""Drift: the rate at which the error grows, in spite of noise, outliers and resets."""

import numpy as np

from pose_eval_ros.analysis.distributions import number
from pose_eval_ros.analysis.tracking.series import PoseSeries
from pose_eval_ros.tables import by_blocks

BLOCK_S = 0.5
MIN_BLOCKS = 8
MAX_PAIRS = 4096
STANDARD_ERRORS = 3.0
ROUNDING = 1e-9


def drift(series: PoseSeries, errors: np.ndarray) -> dict[str, float | None]:
    """Returns the growth rates of the translation and rotation errors. Negative if they shrink, None with few data."""
    if len(series) < 3 or np.isnan(series.period_s):
        return {"translation_m_per_s": None, "rotation_deg_per_s": None}
    time_s, shift_m, stream = _block_errors(series, errors.T[:3], _block_size(series, "translation_m"))
    shift_rate = _growth_rate(time_s, shift_m, stream)
    time_s, sine, stream = _block_errors(series, errors.T[3:6], _block_size(series, "rotation_deg"))
    turn_rate = _growth_rate(time_s, np.degrees(2 * np.arcsin(np.minimum(sine, 1))), stream)
    return {"translation_m_per_s": number(shift_rate), "rotation_deg_per_s": number(turn_rate)}


def _block_errors(series: PoseSeries, vectors: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the time, error magnitude and stream of each block of `size` rows, from (3, N) error vectors.

    Noise makes a vector longer on average, so this measures the median vector and subtracts the remaining noise bias.
    """
    starts = np.concatenate([np.arange(first, last + 2 - size, size) for first, last in series.bounds])

    def middles(some: slice) -> np.ndarray:
        return np.sort(vectors[:, starts[some, None] + np.arange(size)])[..., size // 2].T

    medians = by_blocks(middles, len(starts)).T
    some = np.arange(1, len(series), len(series) // MAX_PAIRS + 1)
    variance = np.mean([_robust_std(steps) ** 2 / 2 for steps in vectors[:, some] - vectors[:, some - 1]])
    excess = 2 * variance * (np.pi / 2) / (size + np.pi / 2 - 1)
    levels = np.sqrt(np.maximum((medians * medians).sum(axis=0) - excess, 0))
    return series.time_s[starts + size // 2], levels, series.stream[starts]


def _block_size(series: PoseSeries, column: str) -> int:
    """Returns an odd block size, small enough for several blocks in the longest stream and between tracker resets."""
    steps = np.diff(series.column(column))[series.continues]
    far = 6 * _robust_std(steps[:: len(steps) // MAX_PAIRS + 1]) + 2 * abs(np.median(steps[:MAX_PAIRS])) + ROUNDING
    falls, rises = np.count_nonzero(steps < -far), np.count_nonzero(steps > far)
    resets = falls if falls > 2 * rises else 0  # An outlier is a rise and a fall.
    unbroken = min(np.diff(series.bounds).max() + 1, len(series) / (resets + 1))
    return int(min(BLOCK_S / series.period_s, unbroken / MIN_BLOCKS)) | 1


def _robust_std(values: np.ndarray) -> float:
    """The standard deviation that the median absolute deviation implies."""
    return 1.4826 * float(np.median(np.abs(values - np.median(values))))


def _growth_rate(time_s: np.ndarray, level: np.ndarray, stream: np.ndarray) -> float:
    """The typical slope between blocks some way apart.

    A longer baseline is more precise, until too many pairs span a reset. So it is doubled for as long as its
    slope agrees with those of all shorter baselines (Lepski's rule), and the most precise of those is taken.
    """
    rate, least_margin, low, high = np.nan, np.inf, -np.inf, np.inf
    for apart in 2 ** np.arange(max(int(np.log2(np.bincount(stream).max() / 2)), 0) + 1):
        first = np.flatnonzero((stream[apart:] == stream[:-apart]) & (time_s[apart:] > time_s[:-apart]))
        if not len(first):
            break
        first = first[:: len(first) // MAX_PAIRS + 1 | 1]
        slopes = (level[first + apart] - level[first]) / (time_s[first + apart] - time_s[first])
        centre, standard_error = _densest(slopes)
        margin = STANDARD_ERRORS * standard_error
        if not low - margin <= centre <= high + margin:
            break
        low, high = max(low, centre - margin), min(high, centre + margin)
        if margin < least_margin:
            rate, least_margin = centre, margin
    return rate


def _densest(values: np.ndarray) -> tuple[float, float]:
    """Returns the mean of the densest cluster of values and its standard error, starting from the shortest half."""
    ordered, half = np.sort(values), len(values) // 2
    widths = ordered[half:] - ordered[: len(ordered) - half]
    start = widths.argmin()
    cluster, deviation = ordered[start : start + half + 1], widths[start] / 1.349
    for _ in range(8):
        cluster = ordered[np.abs(ordered - cluster.mean()) <= 3 * deviation + ROUNDING]
        deviation = cluster.std()
    return float(cluster.mean()), float(max(deviation, _robust_std(values)) / np.sqrt(len(cluster)) + ROUNDING)
