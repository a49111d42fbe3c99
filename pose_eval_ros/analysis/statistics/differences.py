"""The difference between two methods in one metric: its interval, its verdict, and the runs that would decide it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pose_eval_ros.analysis.statistics.intervals import (
    Interval,
    Spread,
    Statistic,
    bootstrap_difference,
    interval,
    unseen_share,
    wilson_margin,
)
from pose_eval_ros.analysis.statistics.measures import lower_is_better

ROUNDING = 1e-12
SAME_WITHIN = 0.01  # Equal values are `same` if a difference of one point, or 1% of an error, is ruled out.
FEW_CLUSTERS = 5
WIDEST_FROM_FEW = 0.2  # From fewer clusters, a wider interval that spans zero and passes a limit is not given.
POWER_QUANTILE = 0.84  # Standard errors to spare, for four chances in five of a verdict.
RUN_COUNTS = np.unique(np.geomspace(3, 1000, 120).round().astype(int)).tolist()


@dataclass(frozen=True)
class Uncertainty:
    """All that the width of a difference's interval depends on."""

    between_clusters: Spread
    between_repeats: Sequence[Spread]
    clusters: int
    samples: float  # Of the side that has fewer. Zero for a quantile.
    rarer_share: float  # Of failures or of successes, whichever are rarer, on the side that has more of them.

    @property
    def spread(self) -> Spread:
        return sum(self.between_repeats, self.between_clusters)

    def half_width(self) -> float:
        """Runs that agree exactly have no variance, but a few of them still leave a rate uncertain."""
        if not self.samples:
            return self.spread.half_width
        unseen = unseen_share(self.clusters, self.samples) - self.rarer_share
        return max(self.spread.half_width, unseen, 2 * wilson_margin(self.clusters, self.samples))

    def with_runs(self, total: int, present: int) -> "Uncertainty":
        """What `total` runs would give in place of `present`, if they varied as today's clusters do."""
        spread = Spread(self.between_clusters.variance * self.clusters / total, total - 1)
        return replace(self, between_clusters=spread, clusters=total, samples=self.samples * total / present)


def difference(
    metric: str,
    a: Statistic,
    b: Statistic,
    repeats: Sequence[list[float]] = (),
    single_run: bool = False,
    bias: tuple[float, float] = (0.0, 0.0),
) -> dict[str, Any]:
    """b − a. `repeats` holds the values of each side that ran more than once, as with several seeds.

    With `single_run`, the clusters are blocks of one run. `bias` is how far the difference may be too high, and
    too low, because the sides were not measured alike. A verdict must hold in spite of it.
    """
    delta = b.value - a.value
    uncertainty = _uncertainty(a, b, repeats) if np.isfinite(delta) else None
    ci95, more_runs, deviation = None, None, 0.0
    if uncertainty:
        # Blocks of two different recordings cannot tell the methods apart from the recordings.
        if not single_run or (a.present & b.present).any():
            ci95 = _possible_interval(delta, uncertainty, a, upper_limit(metric))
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
    """At 0 or 100%, where a rate is the same however much the methods differ."""
    return min(rate, 1 - rate) < ROUNDING


def _uncertainty(a: Statistic, b: Statistic, repeats: Sequence[list[float]]) -> Uncertainty | None:
    if not (spread := bootstrap_difference(a, b)):
        return None
    return Uncertainty(
        spread,
        [Spread(float(np.var(it, ddof=1)) / len(it), len(it) - 1) for it in repeats if np.isfinite(it).all()],
        clusters=int(min(a.present.sum(), b.present.sum())),
        samples=min(a.samples, b.samples),
        rarer_share=min(max(a.value, b.value), 1 - min(a.value, b.value)),
    )


def _possible_interval(delta: float, uncertainty: Uncertainty, baseline: Statistic, limit: float) -> Interval:
    """Holds only changes that keep the metric between 0 and `limit`. None if the data are too few for that.

    The changes start from the baseline's true value, so they are bounded by its interval. Bounding them by its
    measured value would miss the true difference half the time wherever the candidate is at a limit.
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
