"""Cuts long series down to what a screen can show, without losing a spike."""

import numpy as np


def extremes(time_s: np.ndarray, values: np.ndarray, buckets: int) -> np.ndarray:
    """The rows of the highest and the lowest finite value in each of some equal spans of time, in order of time."""
    rows = np.flatnonzero(np.isfinite(values))
    rows = rows[np.argsort(time_s[rows], kind="stable")]
    if len(rows) <= 2 * buckets:
        return rows
    time_s, values = time_s[rows], values[rows]
    bucket = ((time_s - time_s[0]) * (buckets / max(time_s[-1] - time_s[0], 1e-9))).astype(np.int64)
    begins = np.diff(bucket, prepend=-1) > 0
    group, kept = begins.cumsum() - 1, []
    for extreme in (np.minimum, np.maximum):
        at = np.flatnonzero(values == extreme.reduceat(values, np.flatnonzero(begins))[group])
        kept.append(at[np.diff(group[at], prepend=-1) > 0])
    return rows[np.union1d(*kept)]


def merged(start_s: np.ndarray, end_s: np.ndarray, gap_s: float) -> tuple[np.ndarray, np.ndarray]:
    """Spans, joined across gaps too short to see. No span is dropped, however short."""
    order = np.argsort(start_s, kind="stable")
    start_s, reach_s = start_s[order], np.maximum.accumulate(end_s[order])
    begins = np.append(True, start_s[1:] - reach_s[:-1] > gap_s)
    return start_s[begins], reach_s[np.append(begins[1:], True)]
