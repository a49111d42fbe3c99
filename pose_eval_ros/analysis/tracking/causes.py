"""Why an episode happened. Each cause is one entry of `CAUSES`, at the end, which the summary and the report read.

Each test looks at all `error` episodes at once, through a few probes of each.
Sizes are in tolerances: a severity of 1 is the limit, and so is a distance of 1 between places.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from pose_eval_ros.analysis.tracking.series import USUAL_SCALE_M, PoseSeries
from pose_eval_ros.analysis.tracking.steadiness import turn_deg
from pose_eval_ros.evaluation.metrics import metrics_needing
from pose_eval_ros.tables import by_blocks

HISTORY_S = 2.0
OPENING_S = 1.0
PROBES = 9
HISTORY_PROBES = 61
FLIP_DEG = 50.0
TRUTH_FLIP_DEG = 12.0
TRUTH_FLIP_DEG_PER_S = 100.0
LAG_STEP_S = 0.1
SLOW_HISTORY_S = (2.0, 8.0, 32.0, 128.0)  # Two seconds of a slow drift are lost in the noise.
EPISODES_AT_ONCE = 2048


def error_causes(series: PoseSeries, first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """The first cause that fits each episode, given the rows of its first and last failing estimate."""
    history = _History(series)
    causes = np.full(len(first), "unknown", object)
    tests = {name: cause.test for name, cause in CAUSES.items() if cause.test}
    for start in range(0, len(first), EPISODES_AT_ONCE):
        undecided = np.arange(start, min(start + EPISODES_AT_ONCE, len(first)))
        for cause, test in tests.items():
            fits = test(_Episodes(series, history, history.onset(first[undecided]), last[undecided]))
            causes[undecided[fits]] = cause
            if not len(undecided := undecided[~fits]):
                break
    return causes


class _History:
    """What is known of every row of a series, in forms that answer for any window at once."""

    def __init__(self, series: PoseSeries) -> None:
        limits = {
            name: limit
            for name, limit in series.track.target.tolerance.limits().items()
            if name in series.track.records
        }
        self.severity = np.zeros(len(series))
        for name, limit in limits.items():
            np.fmax(self.severity, series.column(name) / limit, out=self.severity)
        self.severity = np.minimum(self.severity, 1e3)  # So that a wild pose does not swamp the running sums.
        self.follows = np.append(False, series.continues & (np.diff(series.time_s) <= _reach_s(series)))
        self.steps = np.diff(self.severity, prepend=0.0) * self.follows

        ok = series.column("ok")
        self.failing = np.flatnonzero(~ok)
        self._onsets = np.flatnonzero(~ok & ~(self.follows & ~np.roll(ok, 1)))
        moved = by_blocks(partial(_moved, series), len(series) - 1)
        self._fresh = np.flatnonzero(np.append(True, moved) | ~self.follows)
        self._severity_sums = np.append(0.0, np.cumsum(self.severity))
        quiet = self.follows & ok & np.roll(ok, 1)
        self._noise_sums = np.append(0.0, np.cumsum(np.abs(self.steps) * quiet)), np.append(0, np.cumsum(quiet))

    def onset(self, rows: np.ndarray) -> np.ndarray:
        """Where the failing began. An episode that follows a gap in the truth thereby keeps its cause."""
        return _latest(self._onsets, rows)

    def first_repeat(self, rows: np.ndarray) -> np.ndarray:
        return _latest(self._fresh, rows)

    def level(self, first: np.ndarray, last: np.ndarray) -> np.ndarray:
        return (self._severity_sums[last + 1] - self._severity_sums[first]) / (last + 1 - first)

    def noise(self, first: np.ndarray, last: np.ndarray) -> np.ndarray:
        """The mean step of the severity between estimates in tolerance."""
        sizes, counts = self._noise_sums
        return (sizes[last + 1] - sizes[first]) / np.maximum(counts[last + 1] - counts[first], 1)


def _moved(series: PoseSeries, rows: slice) -> np.ndarray:
    """Whether the estimate after each differs from it."""
    estimate = series.estimate(slice(rows.start, rows.stop + 1))
    return (estimate[1:] != estimate[:-1]).any(axis=1)


def _latest(marked: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return marked[marked.searchsorted(rows, "right") - 1]


def _reach_s(series: PoseSeries) -> float:
    """How far back an estimate still tells how the next came about."""
    return float(np.fmax(HISTORY_S, 1.5 * series.period_s))


@dataclass(frozen=True)
class _Episodes:
    series: PoseSeries
    history: _History
    first: np.ndarray
    last: np.ndarray

    def take(self, which: np.ndarray) -> "_Episodes":
        return _Episodes(self.series, self.history, self.first[which], self.last[which])

    def row_before(self, seconds: float) -> np.ndarray:
        """The earliest row of the stream within so long of the start."""
        return self.series.time_s.searchsorted(self.series.time_s[self.first] - seconds)

    def failing_until(self, last: np.ndarray) -> np.ndarray:
        """(episodes, PROBES) rows, spread evenly over the failing ones."""
        failing = self.history.failing
        return failing[_spread(failing.searchsorted(self.first), failing.searchsorted(last, "right") - 1)]

    @cached_property
    def opening(self) -> np.ndarray:
        time_s = self.series.time_s
        return self.failing_until(np.minimum(self.last, time_s.searchsorted(time_s[self.first] + OPENING_S) - 1))

    @cached_property
    def lead_in(self) -> np.ndarray:
        """The last row at which the error had come only a third of the way from its recent low to the limit."""
        rows = _spread(self.row_before(HISTORY_S), self.first, HISTORY_PROBES)[:, ::-1]
        severity = self.history.severity[rows]
        low = severity.min(axis=1, keepdims=True)
        return rows[np.arange(len(rows)), (severity <= low + np.maximum(1 - low, 0) / 3).argmax(axis=1)]

    @cached_property
    def noise(self) -> np.ndarray:
        return self.history.noise(self.row_before(HISTORY_S), self.first)

    @cached_property
    def scatter(self) -> np.ndarray:
        """How far noise alone puts two estimates apart. Second differences leave out a steady growth."""
        earliest = self.row_before(HISTORY_S)
        rows = np.maximum(_spread(earliest, self.first)[:, 1:, None] - np.arange(1, 4), earliest[:, None, None])
        errors = self.series.estimated_places(rows) - self.series.true_places(rows)
        return np.median(_size(np.diff(errors, 2, axis=2))[..., 0], axis=1) / np.sqrt(3)


def _spread(first: np.ndarray, last: np.ndarray, count: int = PROBES) -> np.ndarray:
    return first[:, None] + np.rint((last - first)[:, None] * np.linspace(0, 1, count)).astype(int)


def _size(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("...i,...i", vectors, vectors))


def _most(votes: np.ndarray, share: float = 0.5) -> np.ndarray:
    return votes.mean(axis=1) > share


def _truth_flip(episodes: _Episodes) -> np.ndarray:
    """It is the truth that turns at once, and at the end turns back, as that of an ambiguous marker does."""
    series, first, last = episodes.series, episodes.first, episodes.last
    after = np.minimum(last + 1, len(series) - 1)
    fits = episodes.history.follows[first] & episodes.history.follows[after]
    # Two steps at each end, since an interpolated truth may be caught halfway.
    for outside, inside in (first - 1, np.minimum(first + 1, last)), (after, np.maximum(last - 1, first)):
        true_deg, own_deg = (turn_deg(pose(outside), pose(inside)) for pose in (series.truth, series.estimate))
        seconds = np.abs(series.time_s[outside] - series.time_s[inside])
        fits &= (true_deg > np.maximum(TRUTH_FLIP_DEG, TRUTH_FLIP_DEG_PER_S * seconds)) & (true_deg > 3 * own_deg)
    return fits


def _frozen(episodes: _Episodes) -> np.ndarray:
    """The estimate stands while the truth moves: since it was last right, or since it leapt to where it is."""
    series, probes = episodes.series, episodes.failing_until(episodes.last)
    true_places = series.true_places(probes)

    def wander_since(anchor: np.ndarray, least_motion: float) -> np.ndarray:
        """How far the estimates stray from the anchor's. Infinite unless that counts as standing."""
        motion = np.sqrt(np.mean(_size(true_places - series.true_places(anchor[:, None])) ** 2, axis=1))
        own = np.quantile(_own_motion(series, anchor[:, None], probes), 0.75, axis=1)
        stands = (motion > least_motion) & (own < np.minimum(0.25 * motion + 1.5 * episodes.scatter, 0.5 * motion))
        return np.where(stands, own, np.inf)

    first_repeat = episodes.history.first_repeat(episodes.first)
    wander = np.minimum(wander_since(episodes.lead_in, 0.25), wander_since(first_repeat, 0.5))
    fits = np.isfinite(wander)
    # A lagging estimate also stands for a moment wherever the truth did. Then the closer explanation wins.
    if fits.any() and (brief := fits & (wander_since(episodes.row_before(1.0), 0.25) > 2 * episodes.scatter)).any():
        fits[brief] = np.median(_lag_misses(episodes.take(brief))[0], axis=1) >= 0.85 * wander[brief]
    return fits & ~(_swap(episodes) & _jump(episodes))


def _own_motion(series: PoseSeries, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """As sent or as aligned, whichever is less: either may step between symmetric poses."""
    as_sent = series.places(series.estimate(end)) - series.places(series.estimate(start))
    return np.minimum(_size(as_sent), _size(series.estimated_places(end) - series.estimated_places(start)))


def _flip(episodes: _Episodes) -> np.ndarray:
    """It is in the right place and turned far, from the start. A turn about the centre moves the origin."""
    series, track, rows = episodes.series, episodes.series.track, episodes.opening
    near_m = max(series.scales[0], track.diameter_m / 2 if track.diameter_m else USUAL_SCALE_M)
    return _most((series.column("rotation_deg", rows) > FLIP_DEG) & (series.column("translation_m", rows) < near_m))


def _swap(episodes: _Episodes) -> np.ndarray:
    return _most(episodes.series.column("sits_on", episodes.failing_until(episodes.last)) != "")


def _lag(episodes: _Episodes) -> np.ndarray:
    """One lag explains most of the error, from when that began to build up."""
    unexplained, error = _lag_misses(episodes)
    allowed = np.minimum(0.3 * error + episodes.scatter[:, None], 0.55 * error)
    return _most(unexplained < allowed, 0.6) | _fails_by_latency_alone(episodes)


def _lag_misses(episodes: _Episodes) -> tuple[np.ndarray, np.ndarray]:
    """How far the probes are from the truth at the best lag, and at none."""
    series = episodes.series
    began = np.where(_jump(episodes), episodes.first, np.minimum(episodes.lead_in + 1, episodes.first))
    probes = _spread(began, episodes.last)
    estimates = series.estimated_places(probes)
    lagged = series.true_places_before(probes, _best_lag_s(series, probes, estimates)[:, None])
    return _size(estimates - lagged), _size(estimates - series.true_places(probes))


def _best_lag_s(series: PoseSeries, probes: np.ndarray, estimates: np.ndarray) -> np.ndarray:
    """The lag that fits three of the probes best. The true path is taken as straight between the lags tried."""
    some = slice(1, None, PROBES // 3)
    lags_s = np.arange(0, HISTORY_S + LAG_STEP_S / 2, LAG_STEP_S)
    misses = estimates[:, None, some] - series.true_places_before(probes[:, None, some], lags_s[:, None])
    misses = misses.reshape(len(probes), len(lags_s), -1)
    starts, moves = misses[:, :-1], misses[:, :-1] - misses[:, 1:]
    along = np.clip(np.einsum("...i,...i", starts, moves) / (_size(moves) ** 2 + 1e-12), 0, 1)
    best = _size(starts - along[..., None] * moves).argmin(axis=1)
    return lags_s[best] + LAG_STEP_S * along[np.arange(len(best)), best]


def _fails_by_latency_alone(episodes: _Episodes) -> np.ndarray:
    """It was right for its stamp, and only a consumed error is over its limit."""
    track, rows = episodes.series.track, episodes.opening
    over = {True: np.zeros(rows.shape, bool), False: np.zeros(rows.shape, bool)}
    for name, limit in track.target.tolerance.limits().items():
        if name in track.records:
            over[name in metrics_needing("arrival")] |= episodes.series.column(name, rows) >= limit
    return _most(over[True] & ~over[False])


def _drift(episodes: _Episodes) -> np.ndarray:
    """It left with no step, and the error is clearly above where it was some time before."""
    history, first = episodes.history, episodes.first
    starts = [episodes.row_before(seconds) for seconds in SLOW_HISTORY_S]
    earlier = np.min([history.level(start, start + (first - start) // 4) for start in starts], axis=0)
    now = history.level(np.maximum(first - 3, starts[0]), episodes.last)
    return history.follows[first] & ~_jump(episodes) & (now - earlier > np.maximum(0.1, 2 * episodes.noise))


def _jump(episodes: _Episodes) -> np.ndarray:
    """It left in one step, which is large or far beyond the noise, and is not just one more of its kind."""
    steps, first = episodes.history.steps, episodes.first
    step, previous = steps[first], steps[np.maximum(first - 1, 0)]
    return (step > np.clip(6 * episodes.noise, 0.1, 0.5)) & (step > 2 * previous)


@dataclass(frozen=True)
class Cause:
    label: str
    meaning: str
    test: Callable[[_Episodes], np.ndarray] | None = None  # Which `error` episodes it fits.


# By name. The tests are tried in this order. A cause with no test follows from the records' statuses or the events.
CAUSES = {
    "truth_flip": Cause("Truth flip", "The reference flipped, and not the estimator", _truth_flip),
    "frozen": Cause("Frozen", "The estimate stood while the object moved", _frozen),
    "flip": Cause("Flip", "The right place, with a large turn", _flip),
    "swap": Cause("Swap", "It sat on another object", _swap),
    "lag": Cause("Lag", "An earlier truth explains it", _lag),
    "drift": Cause("Drift", "It crept out of tolerance", _drift),
    "jump": Cause("Jump", "It left the tolerance in one step", _jump),
    "unknown": Cause("Error", "Out of tolerance, and no cause fits"),
    "unmatched": Cause("Unmatched", "A wrong extra pose that the robot could not tell from the right one"),
    "unplaced": Cause("Unplaced", "Its frame is not connected to the truth, or its timestamp is outside the run"),
    "transport": Cause("Transport", "The estimator's messages were lost on the way to the monitor"),
}
