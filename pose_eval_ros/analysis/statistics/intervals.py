"""95% intervals for correlated samples. Only whole clusters, such as runs or scenes, count as independent.

Plain percentile intervals are too narrow for ten clusters, and far too narrow for three. Both methods here
estimate a variance over clusters and scale it by Student's t. Both count the most extreme cluster twice, since
failures come in rare bad runs, which a small sample tends to miss. benchmarks/evidence.py measures the coverage.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial

import numpy as np

RESAMPLES = 2000
QUANTILE_STEPS = 400
BURST = 20  # Samples that may well fail together: about a second of them.
Interval = list[float] | None


@cache
def t_quantile(freedom: int) -> float:
    """Returns the 97.5% quantile of Student's t, without importing SciPy.

    With t = √ν tan θ, the density of θ is proportional to cos^(ν−1) θ, which is integrated numerically.
    """
    edges = np.linspace(0, min(np.pi / 2, 10 / np.sqrt(freedom)), 2001)
    mass = np.cumsum(np.cos((edges[1:] + edges[:-1]) / 2) ** (freedom - 1))
    return float(np.sqrt(freedom) * np.tan(np.interp(0.95 * mass[-1], mass, edges[1:])))


def share_interval(hits: np.ndarray, totals: np.ndarray) -> Interval:
    """Returns the 95% interval of Σ hits / Σ totals, from each cluster's sums. None with fewer than two clusters.

    Wilson's interval, at the sample size that the jackknife over clusters implies.
    """
    hits, totals = hits[totals > 0], totals[totals > 0]
    count = len(totals)
    if count < 2:
        return None
    share = min(max(hits.sum() / totals.sum(), 0.0), 1.0)
    left_out = (hits.sum() - hits) / (totals.sum() - totals)
    variance = (count - 1) * left_out.var() + (np.abs(hits - share * totals).max() / totals.sum()) ** 2
    return _wilson(share, variance, count, totals.sum())


def _wilson(share: float, variance: float, clusters: int, samples: float) -> list[float]:
    """Wilson's interval at the sample size that the variance implies. It never leaves 0 to 1."""
    spread = max(share * (1 - share), 0.0)
    # The sample size is never above the total, which also stands in where no failure or no success was seen.
    width = t_quantile(clusters - 1) ** 2 * max(variance / spread if spread > 1e-12 else 0.0, 1 / samples)
    middle, half = share + width / 2, np.sqrt(width * spread + width**2 / 4)
    unseen = unseen_share(clusters, samples)
    low, high = min((middle - half) / (1 + width), 1 - unseen), max((middle + half) / (1 + width), unseen)
    return [float(np.clip(low, 0, share)), float(np.clip(high, share, 1))]  # Rounding must not leave the share out.


def wilson_margin(clusters: int, trials: float) -> float:
    """Returns the upper end of Wilson's interval for an event that never occurred in `trials` independent trials."""
    return 1 / (1 + trials / t_quantile(clusters - 1) ** 2)


def unseen_share(clusters: int, samples: float) -> float:
    """Returns the failure rate that cannot be ruled out even if no failure was seen, given failures come in bursts."""
    return wilson_margin(clusters, max(clusters, samples / BURST))


@dataclass(frozen=True)
class Statistic:
    """A statistic's value, with a function that recomputes it for bootstrap weights on the clusters."""

    value: float  # NaN if there is nothing to measure.
    present: np.ndarray  # (clusters,) whether each has any data.
    reweighted: Callable[[np.ndarray], np.ndarray]  # (resamples, clusters) counts to (resamples,) values.
    samples: float = 0.0  # The sample count of a share. Zero for a quantile.
    resists_extremes: bool = False  # True for a median.
    sums: np.ndarray | None = None  # The hits and the totals of a plain share, by cluster.

    @property
    def is_share(self) -> bool:
        return self.samples > 0

    def per_cluster(self) -> np.ndarray:
        return self.reweighted(np.eye(len(self.present)))


def _divide(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return numerator / np.where(denominator > 0, denominator, np.nan)


def share(hits: np.ndarray, totals: np.ndarray) -> Statistic:
    """Σ hits / Σ totals. Given (clusters, groups) sums, the mean of that over the groups that have data."""
    hits, totals = hits.reshape(len(hits), -1), totals.reshape(len(totals), -1)

    def reweighted(weights: np.ndarray) -> np.ndarray:
        weighted = weights @ totals
        return _divide(np.nansum(_divide(weights @ hits, weighted), axis=1), (weighted > 0).sum(axis=1))

    value = float(reweighted(np.ones((1, len(hits))))[0])
    sums = np.stack([hits[:, 0], totals[:, 0]]) if hits.shape[1] == 1 else None
    return Statistic(value, totals.sum(axis=1) > 0, reweighted, float(totals.sum()), sums=sums)


def quantile_statistics(
    finite: np.ndarray, parts: Iterable[tuple[np.ndarray, np.ndarray]], clusters: int, levels: Sequence[float]
) -> list[Statistic]:
    """Returns quantiles of the `finite` values, and reorders that array.

    `parts` gives the values again, a few at a time, with the cluster of each. Those that are not finite are ignored.
    Resampling uses a histogram, so its cost is independent of N.
    """
    if not len(finite):
        return [share(np.zeros(clusters), np.zeros(clusters)) for _ in levels]
    finite.sort()
    exact, edges = np.split(
        np.quantile(finite, [*levels, *np.linspace(0, 1, QUANTILE_STEPS + 1)], overwrite_input=True), [len(levels)]
    )
    histogram = np.zeros(clusters * QUANTILE_STEPS, np.int64)
    for values, cluster in parts:
        cells = cluster * QUANTILE_STEPS + np.searchsorted(edges[1:-1], values)
        histogram += np.bincount(cells[np.isfinite(values)], minlength=len(histogram))
    below = histogram.reshape(clusters, -1).cumsum(axis=1).astype(float)

    def reweighted(level: float, weights: np.ndarray) -> np.ndarray:
        counts = weights @ below
        step = (counts >= level * counts[:, -1:]).argmax(axis=1)
        return np.where(counts[:, -1] > 0, (edges[step] + edges[step + 1]) / 2, np.nan)

    return [
        Statistic(float(value), below[:, -1] > 0, partial(reweighted, level), resists_extremes=level == 0.5)
        for level, value in zip(levels, exact)
    ]


@lru_cache(16)
def _resamples(count: int) -> np.ndarray:
    """Returns (RESAMPLES, count): how often each cluster is drawn. The seed is fixed, so intervals are repeatable."""
    return np.random.default_rng(count).multinomial(count, np.full(count, 1 / count), RESAMPLES).astype(float)


def _weights(present: np.ndarray) -> np.ndarray:
    weights = np.zeros((RESAMPLES, len(present)))
    weights[:, present] = _resamples(int(present.sum()))
    return weights


@dataclass(frozen=True)
class VarianceEstimate:
    """The estimated variance of a statistic, with its degrees of freedom."""

    variance: float
    freedom: int

    def __add__(self, other: "VarianceEstimate") -> "VarianceEstimate":
        """Adds independent variances, with the Welch-Satterthwaite degrees of freedom."""
        variance = self.variance + other.variance
        if not variance:
            return self
        freedom = variance**2 / (self.variance**2 / self.freedom + other.variance**2 / other.freedom)
        return VarianceEstimate(variance, max(1, round(freedom)))

    @property
    def half_width(self) -> float:
        return t_quantile(self.freedom) * self.variance**0.5


def interval(statistic: Statistic) -> Interval:
    if statistic.sums is not None:
        return share_interval(*statistic.sums)
    if not (spread := bootstrap(statistic)):
        return None
    if statistic.is_share:
        return _wilson(min(statistic.value, 1.0), spread.variance, spread.freedom + 1, statistic.samples)
    return [max(statistic.value - spread.half_width, 0.0), statistic.value + spread.half_width]


def bootstrap(statistic: Statistic, extreme_weight: float = 1.0) -> VarianceEstimate | None:
    """Estimates a statistic's variance by the cluster bootstrap. None with fewer than two clusters."""
    if (count := int(statistic.present.sum())) < 2:
        return None
    weights = _weights(statistic.present)
    return _bootstrap_variance(
        statistic.reweighted(weights), weights, count, 0.0 if statistic.resists_extremes else extreme_weight
    )


def bootstrap_difference(a: Statistic, b: Statistic) -> VarianceEstimate | None:
    """Estimates the variance of b − a. Both get the same draws, so their shared clusters are paired."""
    if not (a.present & b.present).any():
        spread_a, spread_b = bootstrap(a, 0.5), bootstrap(b, 0.5)  # One extreme cluster between them.
        return spread_a + spread_b if spread_a and spread_b else None
    if (count := int(min(a.present.sum(), b.present.sum()))) < 2:
        return None
    weights = _weights(a.present | b.present)
    return _bootstrap_variance(
        b.reweighted(weights) - a.reweighted(weights), weights, count, 0.0 if a.resists_extremes else 1.0
    )


def _bootstrap_variance(
    replicates: np.ndarray, weights: np.ndarray, count: int, extreme_weight: float
) -> VarianceEstimate:
    """Estimates the variance from bootstrap replicates, corrected by count / (count − 1).

    A cluster's influence is the slope of the replicates on its weight. The largest squared influence is added, times
    `extreme_weight`.
    """
    known = np.flatnonzero(np.isfinite(replicates))
    offsets = replicates[known] - replicates[known].mean()
    influences = offsets @ weights[known] / len(known)
    return VarianceEstimate(
        float(offsets.var() * count / (count - 1) + extreme_weight * (influences**2).max()), count - 1
    )
