"""The difference between two methods in one metric: its interval, its verdict, and how many more runs are needed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pose_eval_ros.analysis.statistics.intervals import (
    Interval,
    Statistic,
    VarianceEstimate,
    bootstrap_difference,
    interval,
    unseen_share,
    wilson_margin,
)
from pose_eval_ros.analysis.statistics.measures import lower_is_better

ROUNDING = 1e-12
SAME_WITHIN = 0.01  # Equal values are `same` if a difference of one point, or 1% of an error, is ruled out.
FEW_CLUSTERS = 5
WIDEST_FROM_FEW = 0.2  # With few clusters, a wider interval is withheld if it spans zero and a limit.
POWER_QUANTILE = 0.84  # The normal quantile for 80% statistical power.
RUN_COUNTS = np.unique(np.geomspace(3, 1000, 120).round().astype(int)).tolist()


@dataclass(frozen=True)
class Uncertainty:
    """The quantities that determine the width of a difference's confidence interval."""

    between_clusters: VarianceEstimate
    between_repeats: Sequence[VarianceEstimate]
    clusters: int
    samples: float  # The smaller of the two methods' sample counts. Zero for a quantile.
    rarer_share: float  # The share of the rarer outcome (failure or success), in the method with more of it.

    @property
    def spread(self) -> VarianceEstimate:
        return sum(self.between_repeats, self.between_clusters)

    def half_width(self) -> float:
        """Half the interval's width. For a rate it has a floor, since a few identical runs have zero variance."""
        if not self.samples:
            return self.spread.half_width
        unseen = unseen_share(self.clusters, self.samples) - self.rarer_share
        return max(self.spread.half_width, unseen, 2 * wilson_margin(self.clusters, self.samples))

    def with_runs(self, total: int, present: int) -> "Uncertainty":
        """Predicts the uncertainty with `total` runs in place of `present`, if they vary as the current ones do."""
        spread = VarianceEstimate(self.between_clusters.variance * self.clusters / total, total - 1)
        return replace(self, between_clusters=spread, clusters=total, samples=self.samples * total / present)


def difference(
    metric: str,
    a: Statistic,
    b: Statistic,
    repeats: Sequence[list[float]] = (),
    single_run: bool = False,
    bias: tuple[float, float] = (0.0, 0.0),
) -> dict[str, Any]:
    """Computes b − a with its 95% interval and verdict, as a row of the comparison.

    `repeats` holds the values of each method that ran more than once, as with several seeds. With `single_run`, the
    clusters are blocks of one run. `bias` bounds how far the difference may be too high, and too low, because the
    methods were not measured alike. The interval is widened by it for the verdict.
    """
    delta = b.value - a.value
    uncertainty = _uncertainty(a, b, repeats) if np.isfinite(delta) else None
    ci95, more_runs, deviation = None, None, 0.0
    if uncertainty:
        # Blocks of two different recordings cannot tell the methods apart from the recordings.
        if not single_run or (a.present & b.present).any():
            ci95 = _clipped_interval(delta, uncertainty, a, upper_limit(metric))
        if ci95 is None or ci95[0] <= 0 <= ci95[1]:
            more_runs = _more_runs(delta, uncertainty, 1 if single_run else uncertainty.clusters)
        deviation = (uncertainty.between_clusters.variance * (uncertainty.between_clusters.freedom + 1)) ** 0.5
    return {
        "metric": metric,
        "a": a.value,
        "b": b.value,
        "delta": delta,
        "ci95": ci95,
        "too_few_runs": bool(np.isfinite(delta)) and ci95 is None,
        "more_runs": more_runs,
        "clusters": int((a.present | b.present).sum()),
        "relative": delta / a.value if a.value else None,
        "effect_size": delta / deviation if deviation > ROUNDING else None,
        "verdict": _verdict(metric, a, delta, [ci95[0] - bias[0], ci95[1] + bias[1]]) if ci95 else "unclear",
    }


def upper_limit(metric: str) -> float:
    """The largest value that a metric can have. The least is zero."""
    return 180.0 if "_deg." in metric else np.inf if metric.startswith(("errors.", "latency_s.")) else 1.0


def is_saturated(rate: float) -> bool:
    """Whether a rate is at 0 or 100%, where it cannot tell methods apart."""
    return min(rate, 1 - rate) < ROUNDING


def _uncertainty(a: Statistic, b: Statistic, repeats: Sequence[list[float]]) -> Uncertainty | None:
    if not (spread := bootstrap_difference(a, b)):
        return None
    return Uncertainty(
        spread,
        [VarianceEstimate(float(np.var(it, ddof=1)) / len(it), len(it) - 1) for it in repeats if np.isfinite(it).all()],
        clusters=int(min(a.present.sum(), b.present.sum())),
        samples=min(a.samples, b.samples),
        rarer_share=min(max(a.value, b.value), 1 - min(a.value, b.value)),
    )


def _clipped_interval(delta: float, uncertainty: Uncertainty, baseline: Statistic, limit: float) -> Interval:
    """Returns the interval, clipped to changes that keep the metric in [0, `limit`]. None if data are too few.

    The clipping uses the baseline's interval, since its true value is unknown. Using its measured value would miss the
    true difference half the time whenever the candidate is at a limit.
    """
    low, high = delta - uncertainty.half_width(), delta + uncertainty.half_width()
    passed = baseline.value + low < 0, baseline.value + high > limit
    if not any(passed):
        return [low, high]
    is_wide = high - low > WIDEST_FROM_FEW * (1 if baseline.is_share else baseline.value)
    if low <= 0 <= high and (all(passed) or (is_wide and uncertainty.clusters < FEW_CLUSTERS)):
        return None
    least, most = interval(baseline) or (baseline.value, baseline.value)
    # Clocks that disagree can make a latency negative, so the measured difference itself is never cut off.
    return [max(low, min(-min(most, limit), delta)), min(high, max(limit - least, delta))]


def _more_runs(delta: float, uncertainty: Uncertainty, present: int) -> int | None:
    """How many more runs would probably give a verdict, if the true difference is the measured one."""
    for total in (count for count in RUN_COUNTS if count > present):
        then = uncertainty.with_runs(total, present)
        if abs(delta) > then.half_width() + POWER_QUANTILE * then.spread.variance**0.5 + ROUNDING:
            return total - present
    return None


def _verdict(metric: str, baseline: Statistic, delta: float, bounds: list[float]) -> str:
    low, high = bounds
    if abs(delta) < ROUNDING:
        margin = SAME_WITHIN * (1 if baseline.is_share else abs(baseline.value)) + ROUNDING
        could_differ = not (baseline.is_share and is_saturated(baseline.value))
        return "same" if could_differ and max(-low, high) <= margin else "unclear"
    if low <= 0 <= high:
        return "unclear"
    return "better" if (delta < 0) == lower_is_better(metric) else "worse"
