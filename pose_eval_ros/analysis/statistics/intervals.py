"""95% intervals for correlated samples. Only whole clusters, such as runs or scenes, count as independent.

Plain percentile intervals are too narrow for ten clusters, and far too narrow for three. Both methods here
estimate a variance over clusters and scale it by Student's t. benchmarks/coverage.py measures what they cover.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

RESAMPLES = 2000
QUANTILE_STEPS = 400
Interval = list[float] | None


@cache
def t_quantile(freedom: int) -> float:
    """The 97.5% point of Student's t. With t = √ν tan θ its density is cos^(ν−1) θ, which spares loading SciPy."""
    edges = np.linspace(0, min(np.pi / 2, 10 / np.sqrt(freedom)), 2001)
    mass = np.cumsum(np.cos((edges[1:] + edges[:-1]) / 2) ** (freedom - 1))
    return float(np.sqrt(freedom) * np.tan(np.interp(0.95 * mass[-1], mass, edges[1:])))


def share_interval(hits: np.ndarray, totals: np.ndarray) -> Interval:
    """For Σ hits / Σ totals, given each cluster's sums. None with fewer than two clusters.

    Wilson's interval, at the sample size that the jackknife over clusters implies. The most extreme cluster
    counts twice in the variance: failures come in rare bad runs, which a small sample tends to miss.
    """
    hits, totals = hits[totals > 0], totals[totals > 0]
    count = len(totals)
    if count < 2:
        return None
    share = min(max(hits.sum() / totals.sum(), 0.0), 1.0)
    left_out = (hits.sum() - hits) / (totals.sum() - totals)
    variance = (count - 1) * left_out.var() + (np.abs(hits - share * totals).max() / totals.sum()) ** 2
    spread = share * (1 - share)
    # The sample size is never above the total, which also stands in where no failure or no success was seen.
    width = t_quantile(count - 1) ** 2 * max(variance / spread if spread > 1e-12 else 0.0, 1 / totals.sum())
    middle, half = share + width / 2, np.sqrt(width * spread + width**2 / 4)
    return [max(0.0, float((middle - half) / (1 + width))), min(1.0, float((middle + half) / (1 + width)))]


@dataclass(frozen=True)
class Statistic:
    """A number, and how to get it again from reweighted clusters."""

    value: float  # NaN if there is nothing to measure.
    present: np.ndarray  # (clusters,) whether each has any data.
    reweighted: Callable[[np.ndarray], np.ndarray]  # (resamples, clusters) counts to (resamples,) values.
    is_share: bool = False
    sums: np.ndarray | None = None  # The hits and the totals of a plain share, by cluster.


def _divide(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return above / np.where(below > 0, below, np.nan)


def share(hits: np.ndarray, totals: np.ndarray) -> Statistic:
    """Σ hits / Σ totals. Given (clusters, groups) sums, the mean of that over the groups that have data."""
    hits, totals = hits.reshape(len(hits), -1), totals.reshape(len(totals), -1)

    def reweighted(weights: np.ndarray) -> np.ndarray:
        weighted = weights @ totals
        return _divide(np.nansum(_divide(weights @ hits, weighted), axis=1), (weighted > 0).sum(axis=1))

    value = float(reweighted(np.ones((1, len(hits))))[0])
    sums = np.stack([hits[:, 0], totals[:, 0]]) if hits.shape[1] == 1 else None
    return Statistic(value, totals.any(axis=1), reweighted, is_share=True, sums=sums)


def quantile(values: np.ndarray, cluster: np.ndarray, clusters: int, level: float) -> Statistic:
    """A quantile of the finite values. Resamples read it from a fine histogram, so their cost has no N in it."""
    values, cluster = values[np.isfinite(values)], cluster[np.isfinite(values)]
    if not len(values):
        return share(np.zeros(clusters), np.zeros(clusters))
    edges = np.quantile(np.sort(values), np.linspace(0, 1, QUANTILE_STEPS + 1))
    cells = cluster * QUANTILE_STEPS + np.searchsorted(edges[1:-1], values)
    below = np.bincount(cells, minlength=clusters * QUANTILE_STEPS).reshape(clusters, -1).cumsum(axis=1).astype(float)

    def reweighted(weights: np.ndarray) -> np.ndarray:
        counts = weights @ below
        step = (counts >= level * counts[:, -1:]).argmax(axis=1)
        return np.where(counts[:, -1] > 0, (edges[step] + edges[step + 1]) / 2, np.nan)

    return Statistic(float(np.quantile(values, level)), below[:, -1] > 0, reweighted)


@cache
def _resamples(count: int) -> np.ndarray:
    """How often each cluster is drawn. The seed is fixed, so the same results give the same intervals."""
    return np.random.default_rng(count).multinomial(count, np.full(count, 1 / count), RESAMPLES).astype(float)


def _weights(present: np.ndarray) -> np.ndarray:
    weights = np.zeros((RESAMPLES, len(present)))
    weights[:, present] = _resamples(int(present.sum()))
    return weights


@dataclass(frozen=True)
class Spread:
    """How uncertain a number is."""

    variance: float
    freedom: int

    def __add__(self, other: "Spread") -> "Spread":
        """Two independent sources, with the degrees of freedom of Welch and Satterthwaite."""
        variance = self.variance + other.variance
        if not variance:
            return self
        freedom = variance**2 / (self.variance**2 / self.freedom + other.variance**2 / other.freedom)
        return Spread(variance, max(1, round(freedom)))

    def around(self, value: float, lowest: float, highest: float) -> list[float]:
        half = t_quantile(self.freedom) * self.variance**0.5
        return [max(value - half, lowest), min(value + half, highest)]


def interval(statistic: Statistic) -> Interval:
    if statistic.sums is not None:
        return share_interval(*statistic.sums)
    spread = bootstrap(statistic)
    return spread.around(statistic.value, 0.0, 1.0 if statistic.is_share else np.inf) if spread else None


def bootstrap(statistic: Statistic) -> Spread | None:
    """The cluster bootstrap of one statistic. None with fewer than two clusters."""
    count = int(statistic.present.sum())
    return _spread(statistic.reweighted(_weights(statistic.present)), count) if count > 1 else None


def bootstrap_difference(a: Statistic, b: Statistic) -> Spread | None:
    """That of b − a. Both get the same draws, so the clusters that they share are paired."""
    if not (a.present & b.present).any():
        spread_a, spread_b = bootstrap(a), bootstrap(b)
        return spread_a + spread_b if spread_a and spread_b else None
    count = int(min(a.present.sum(), b.present.sum()))
    weights = _weights(a.present | b.present)
    return _spread(b.reweighted(weights) - a.reweighted(weights), count) if count > 1 else None


def _spread(replicates: np.ndarray, count: int) -> Spread:
    """The bootstrap's variance is too small by (count − 1) / count."""
    return Spread(float(np.nanvar(replicates)) * count / (count - 1), count - 1)
