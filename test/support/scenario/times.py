"""Converts between seconds since a scenario's start and ROS timestamps."""

import numpy as np

EPOCH_S = 1_700_000_000  # When every scenario starts.
EPOCH_NS = EPOCH_S * 10**9


def ns(time_s):
    return EPOCH_NS + np.rint(np.asarray(time_s) * 1e9).astype(np.int64)


def seconds(time_ns):
    return (np.asarray(time_ns) - EPOCH_NS) / 1e9


def ticks(start_s, end_s, rate_hz):
    """Evenly spaced times, without the end."""
    return start_s + np.arange(round((end_s - start_s) * rate_hz)) / rate_hz
