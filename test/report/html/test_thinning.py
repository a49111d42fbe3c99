import numpy as np
import pytest

from pose_eval_ros.report.html.thinning import extremes, merged


@pytest.mark.parametrize("seed", range(3))
def test_every_value_is_within_what_is_kept_nearby(seed):
    random = np.random.default_rng(seed)
    time_s, values = random.uniform(0, 100, 5000), random.standard_cauchy(5000)
    values[::50] = np.nan
    kept = extremes(time_s, values, 100)
    near = np.abs(time_s[:, None] - time_s[kept]) <= 1
    known = ~np.isnan(values)
    assert len(kept) <= 202
    assert (np.diff(time_s[kept]) >= 0).all()
    assert (np.where(near, values[kept], -np.inf).max(axis=1) >= values)[known].all()
    assert (np.where(near, values[kept], np.inf).min(axis=1) <= values)[known].all()


def test_spans_join_only_across_short_gaps():
    start, end = merged(np.array([5.0, 0, 1.05, 0.2]), np.array([5.001, 1, 2, 0.3]), 0.1)
    assert (start.tolist(), end.tolist()) == ([0, 5], [2, 5.001])
