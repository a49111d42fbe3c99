import numpy as np
import pytest

from pose_eval_ros.analysis.statistics import risk
from pose_eval_ros.analysis.statistics.risk import risk_coverage


@pytest.mark.parametrize("seed", range(3))
def test_it_equals_the_definitions_with_ties(seed):
    random = np.random.default_rng(seed)
    good = random.random(300) < 0.7
    confidence = np.round(random.normal(good * 1.0), 1)
    found = risk_coverage(confidence, good * 1.0)
    order = np.sign(confidence[good][:, None] - confidence[~good])
    assert found["auroc"] == pytest.approx((order.mean() + 1) / 2)
    assert found["aurc"] == pytest.approx(np.mean([(~good[confidence >= level]).mean() for level in confidence]))
    for point in found["points"]:
        kept = confidence >= point["at_least"]
        assert (point["coverage"], point["risk"]) == pytest.approx((kept.mean(), (~good[kept]).mean()))


def test_an_unknown_confidence_ranks_last_and_an_absent_one_is_left_out():
    found = risk_coverage(np.array([0.9, 0.2, -np.inf, np.nan]), np.array([1.0, 0, 1, 0]))
    assert (found["count"], found["unknown"], found["auroc"]) == (3, 1, 0.5)
    assert risk_coverage(np.full(3, np.nan), np.ones(3)) is None
    assert risk_coverage(np.arange(3.0), np.ones(3))["auroc"] is None


@pytest.mark.parametrize("scale", [1, -1, 1e-12, 1e15])
def test_a_threshold_is_short_yet_keeps_the_stated_poses_among_crowded_scores(scale):
    rng = np.random.default_rng(0)
    confidence = scale * (1 - rng.random(500) ** 20).astype(np.float32).astype(float)
    good = rng.random(500) < 0.7
    for point in risk_coverage(confidence, good * 1.0)["points"]:
        kept = confidence >= float(str(point["at_least"]))
        assert (point["kept"], point["failed"]) == (kept.sum(), (kept & ~good).sum())
    points = risk_coverage(np.array([0.912345, 0.7, 0.69991, 0.6999]), np.ones(4))["points"]
    assert [point["at_least"] for point in points] == [0.912, 0.7, 0.69991, 0.699]


@pytest.mark.parametrize("digits", [0, 2, 12])
def test_tracks_merged_band_by_band_give_the_curve_of_all_their_rows(monkeypatch, digits):
    monkeypatch.setattr(risk, "BAND_ROWS", 40)
    monkeypatch.setattr(risk, "MARK_STEP", 4)
    random, parts = np.random.default_rng(digits), []
    for rows in (300, 0, 1, 700):
        confidence = random.random(rows).round(digits)
        credit = (random.random(rows) < confidence).astype(float)
        parts.append((confidence + random.choice([0, np.nan, -np.inf], rows, p=[0.9, 0.05, 0.05]), credit))
    assert risk.pooled_risk_coverage(parts) == risk_coverage(*map(np.concatenate, zip(*parts)))
