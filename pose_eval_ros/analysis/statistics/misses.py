"""Error quantiles cover scored estimates only, so a method can lower them by missing the hard cases."""

from collections.abc import Sequence

import numpy as np

from pose_eval_ros import tables
from pose_eval_ros.analysis.statistics.measures import LEVELS
from pose_eval_ros.analysis.statistics.trials import Trials, concatenate_column


def gains_from_misses(metric: str, a: Sequence[Trials], b: Sequence[Trials]) -> tuple[float, float]:
    """Returns how much each method's `errors.*` quantile would rise if its extra misses counted as errors.

    Only misses beyond the other method's count. They rank as the largest errors, so the rise is infinite if the
    quantile falls among them.
    """
    _, column, statistic = metric.split(".")
    errors = [concatenate_column(parts, column) for parts in (a, b)]
    answered = [_answered_share(parts, values) for parts, values in zip((a, b), errors)]

    def rise(values: np.ndarray, own: float) -> float:
        level, scored = LEVELS[statistic], values[np.isfinite(values)]
        if own >= max(answered) or not len(scored):
            return 0.0
        if level * max(answered) > own:
            return np.inf
        return float(np.diff(np.quantile(scored, [level, level * max(answered) / own]))[0])

    return rise(errors[0], answered[0]), rise(errors[1], answered[1])


def _answered_share(parts: Sequence[Trials], errors: np.ndarray) -> float:
    """Returns the share of samples that were not missed, or of judged time that was not lost, whichever is less."""
    of_samples = 1 - float(np.isinf(errors).sum()) / max(int((~np.isnan(errors)).sum()), 1)
    if not (time := tables.concatenate([part.time for part in parts])):
        return of_samples
    return min(of_samples, 1 - float(time["judged_s"][time["state"] == "lost"].sum() / time["judged_s"].sum()))
