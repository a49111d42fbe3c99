import numpy as np
import pytest
from scipy import stats
from support.studies import WORLDS, coverage

from pose_eval_ros.analysis.statistics import intervals


@pytest.mark.parametrize("freedom", [1, 2, 4, 9, 30, 255, 10_000])
def test_the_t_quantile_is_scipys(freedom):
    assert intervals.t_quantile(freedom) == pytest.approx(stats.t.ppf(0.975, freedom), rel=1e-4)


def test_independent_samples_get_wilsons_interval():
    hits = (np.arange(2000) < 300) * 1.0
    wilson = stats.binomtest(300, 2000).proportion_ci(method="wilson")
    assert intervals.share_interval(hits, np.ones(2000)) == pytest.approx(list(wilson), abs=2e-4)


def test_more_frames_in_the_same_runs_do_not_narrow_it():
    hits, totals = np.array([90.0, 20, 70, 55, 100]), np.full(5, 100.0)
    assert intervals.share_interval(1000 * hits, 1000 * totals) == pytest.approx(intervals.share_interval(hits, totals))


def test_a_clean_sample_is_not_certain_and_a_failure_never_raises_its_bound():
    totals = np.full(10, 300.0)
    lows = [intervals.share_interval(totals - (np.arange(10) == 0) * lost, totals)[0] for lost in range(0, 300, 3)]
    assert 0.9 < lows[0] < 0.99
    assert (np.diff(lows) <= 1e-12).all()


def test_one_cluster_has_no_interval():
    assert intervals.share_interval(np.array([5.0, 0]), np.array([10.0, 0])) is None


def test_pairing_removes_what_the_runs_share():
    totals, hits = np.full(12, 1000.0), np.random.default_rng(0).uniform(100, 800, 12)
    paired = intervals.bootstrap_difference(intervals.share(hits, totals), intervals.share(hits + 50, totals))
    apart = [np.pad([hits + gain, totals], ((0, 0), pad)) for gain, pad in ((0, (0, 12)), (50, (12, 0)))]
    unpaired = intervals.bootstrap_difference(*(intervals.share(*sums) for sums in apart))
    assert paired.variance == pytest.approx(0, abs=1e-20)
    assert unpaired.variance == pytest.approx(2 * np.var(hits / 1000, ddof=1) / 12, rel=0.3)


def test_a_resampled_quantile_is_that_of_the_repeated_samples():
    random = np.random.default_rng(1)
    values, cluster, weights = random.lognormal(size=6000), np.repeat(np.arange(3), 2000), np.array([[2.0, 0, 1]])
    values[cluster == 0] *= 3
    expected = np.quantile(np.repeat(values, weights[0, cluster].astype(int)), 0.95)
    assert intervals.quantile_statistics(values.copy(), [(values, cluster)], 3, [0.95])[0].reweighted(weights)[
        0
    ] == pytest.approx(expected, rel=0.03)


def test_ten_correlated_runs_are_covered():
    """A small, seeded part of benchmarks/evidence.py. The mean of the five kinds is steadier than any one."""
    found, given = coverage(WORLDS["unlike runs"], runs=10, repeats=200, seed=0)
    assert 0.92 <= np.mean(list(found.values())) <= 0.98
    assert min(found.values()) >= 0.9
    assert min(given.values()) >= 0.98


@pytest.mark.parametrize("clusters", [2, 3, 10, 37])
def test_the_interval_of_a_perfect_or_a_hopeless_rate_includes_it(clusters):
    for size in range(1, 200):
        totals = np.full(clusters, size * 1.37)
        assert intervals.share_interval(totals, totals)[1] == 1
        assert intervals.share_interval(0 * totals, totals)[0] == 0
