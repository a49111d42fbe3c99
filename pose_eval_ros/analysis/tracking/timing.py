"""How old and how frequent a track's estimates are: latency, lag seen in the motion, and rate."""

from typing import Any

import numpy as np

from pose_eval_ros.analysis.distributions import describe, ratio
from pose_eval_ros.analysis.tracking.samples import is_active_for
from pose_eval_ros.analysis.tracking.series import PoseSeries
from pose_eval_ros.analysis.tracking.track_results import SegmentKey, TrackResults
from pose_eval_ros.tables import column

LONGEST_LAG_S = 2.0
LAG_STEP_S = 0.05
MAX_PAIRS = 800
MIN_PAIRS = 10
PAIR_SPAN_S = (0.3, 3.0)
MIN_CONTRAST = 0.5  # Of the log cost. The best lag must leave 40% less of the squared misfit than a typical one.
_GOLDEN = (5**0.5 - 1) / 2


def timing(track: TrackResults, series: PoseSeries) -> dict[str, Any]:
    latency, lag_s = describe(column(track.records, "latency_s")), stamp_lag_s(series)
    median_latency_s = latency and latency["median"]
    stamps_ns = {key: _answered_stamps(track, rows) for key, rows in track.segments.items()}
    periods = sum(len(stamps) - 1 for stamps in stamps_ns.values() if len(stamps))
    span_s = sum(int(stamps[-1] - stamps[0]) for stamps in stamps_ns.values() if len(stamps)) / 1e9
    frames = np.sum([(0, 0), *(_frames_answered(track, key, stamps) for key, stamps in stamps_ns.items())], axis=0)
    return {
        "latency_s": latency,
        "stamp_lag_s": lag_s,
        "effective_lag_s": None if lag_s is None else lag_s + (median_latency_s or 0.0),
        "output_rate_hz": ratio(periods, span_s),
        "frames_answered": ratio(*frames),
    }


def stamp_lag_s(series: PoseSeries) -> float | None:
    """Estimates from the motion how much older the estimates are than their stamps. None if it is inconclusive.

    Displacements between pairs of estimates are compared, so that a bias or a slow drift does not read as lag.
    """
    if not len(series):
        return None
    max_lag_s = min(LONGEST_LAG_S, np.diff(series.time_s[series.bounds]).max() / 4)
    pairs = _moving_pairs(series, max_lag_s)
    if pairs.shape[1] < MIN_PAIRS or max_lag_s < 2 * LAG_STEP_S:
        return None
    estimated = np.diff(series.scaled_estimate(pairs), axis=0)

    def misfits(lags_s: np.ndarray, every: int = 1) -> np.ndarray:
        """(lags, pairs, 2): the squared misfit of the shift and of the turn."""
        start, end = series.scaled_truth_before(pairs[:, None, ::every], lags_s[:, None])
        return np.add.reduceat((estimated[:, ::every] - (end - start)) ** 2, [0, 3], axis=-1)

    lags_s = LAG_STEP_S * np.arange(-(count := int(max_lag_s / LAG_STEP_S)), count + 1)
    costs = _cost(misfits(lags_s, every=pairs.shape[1] // 200 + 1), 1e-4)
    lag_s = _nearest_deep_minimum(lags_s, costs)
    if np.median(costs) - costs.min() < MIN_CONTRAST or abs(lag_s) == lags_s[-1]:
        return None
    for step_s in LAG_STEP_S / 2.0 ** np.arange(1, 9):
        tried = misfits(lags_s := lag_s + step_s * np.array([0, -1, 1]))
        lag_s = lags_s[_cost(tried, np.quantile(tried[0], 0.2, axis=0) + 1e-12).argmin()]
    return float(lag_s)


def _cost(misfits: np.ndarray, noise: np.ndarray | float) -> np.ndarray:
    """A Cauchy loss. It ignores outliers, and weighs shift against turn by how well each fits."""
    return np.log(misfits + noise).sum(axis=2).mean(axis=1)


def _nearest_deep_minimum(lags_s: np.ndarray, costs: np.ndarray) -> float:
    """Returns the shortest of the lags that fit about equally well, since periodic motion also fits a period later."""
    padded = np.pad(costs, 1, mode="edge")
    rivals = (costs <= padded[:-2]) & (costs <= padded[2:])
    # The true minimum lies between grid points, so one is as good as another if it beats that one's neighbours.
    best = costs.argmin()
    rivals &= costs <= max(padded[best], padded[best + 2])
    return float(lags_s[rivals][np.abs(lags_s[rivals]).argmin()])


def _moving_pairs(series: PoseSeries, max_lag_s: float) -> np.ndarray:
    """Returns (2, pairs): rows between which the object moves, at least `max_lag_s` from their stream's ends."""
    time_s = series.time_s
    first = np.unique(np.linspace(0, len(series) - 1, 8 * MAX_PAIRS).astype(int))
    shortest_s, longest_s = np.minimum(PAIR_SPAN_S, [max_lag_s / 2, 1.5 * max_lag_s])
    spans_s = shortest_s + (longest_s - shortest_s) * (np.arange(len(first)) * _GOLDEN % 1)
    second = np.minimum(time_s.searchsorted(time_s[first] + spans_s), len(series) - 1)
    start_s, end_s = time_s[series.bounds[series.stream[first]]].T
    pairs = np.array([first, second])[:, (time_s[first] >= start_s + max_lag_s) & (time_s[second] <= end_s - max_lag_s)]
    motion = np.linalg.norm(np.diff(series.scaled_truth(pairs), axis=0)[0], axis=1)
    pairs = pairs[:, motion > 0.1 * np.percentile(motion, 99)] if len(motion) else pairs
    return pairs[:, :: pairs.shape[1] // MAX_PAIRS + 1]


def _answered_stamps(track: TrackResults, rows: np.ndarray) -> np.ndarray:
    return distinct(track.records["stamp_ns"][rows[~track.has_status("invalid", rows)]])


def distinct(times_ns: np.ndarray) -> np.ndarray:
    """As `np.unique`, but much quicker for times that are almost in order."""
    ordered = np.sort(times_ns, kind="stable")
    return ordered[np.append(True, ordered[1:] != ordered[:-1])[: len(ordered)]]


def _frames_answered(track: TrackResults, key: SegmentKey, stamps_ns: np.ndarray) -> tuple[int, int]:
    """Returns how many camera frames have an estimate within half a frame period, and the number of frames."""
    frames = track.events_of(key, "camera_frame")
    own = frames["estimator"] == track.estimator if len(track.config.all_cameras()) > 1 else slice(None)
    frames_ns = distinct(frames["time_ns"][own])
    if len(frames_ns) < 2 or track.on_request:  # A latched camera info says nothing of frames.
        return 0, 0
    half_ns = int(np.median(np.diff(frames_ns))) // 2
    changes, name = track.events_of(key, "active"), track.target.name
    active = np.append(True, is_active_for(changes, track.config, name, track.target.instances or [name]))
    frames_ns = frames_ns[active[changes["time_ns"].searchsorted(frames_ns, "right")]]
    answered = stamps_ns.searchsorted(frames_ns + half_ns, "right") > stamps_ns.searchsorted(frames_ns - half_ns)
    return int(answered.sum()), len(frames_ns)
