import pytest

from pose_eval_ros.analysis.gate import check, parse
from pose_eval_ros.errors import InputError

TRACK = {"estimator": "a", "object": "mug", "rate": 0.9, "latency_s": None, "episodes": [{}, {}]}
TRACK["time_s"] = {"judged": 60.0, "unjudged_by_reason": {"no_truth": 0.0}}
SUMMARY = {
    "findings": [],
    "tracks": [TRACK | {"auc": {"add_0.1m": 0.5}, "ci95": [0.8, 1]}, TRACK | {"estimator": "b", "rate": 0.95}],
}


@pytest.mark.parametrize(
    ("requirement", "passed"),
    [
        ("rate>=0.95", [False, True]),
        (" rate > 9e-1 ", [False, True]),
        ("rate!=0.9", [False, True]),
        ("episodes<=2", [True, True]),
        ("auc.add_0.1m==0.5", [True, False]),
        ("ci95.0>0.7", [True, False]),
        ("ci95>=0.9", [False, False]),
        ("judged_share==1", [True, True]),
        ("latency_s.p95<1", [False, False]),
        ("latency_s!=1", [False, False]),
        ("estimator!=1", [False, False]),
        ("findings==0", [True]),
    ],
)
def test_every_track_is_checked_and_what_is_unknown_fails(requirement, passed):
    assert [it.passed for it in check(SUMMARY, [requirement])] == passed


def test_no_tracks_fail():
    assert [it.passed for it in check({"tracks": [], "findings": []}, ["rate>0", "findings==0"])] == [False, False]


def test_a_misspelt_path_fails_and_suggests_the_right_one():
    first = check(SUMMARY, ["rat>0"])[0]
    assert not first.passed
    assert "did you mean rate?" in first.detail


@pytest.mark.parametrize(
    "text", ["rate", "rate>=", ">=1", " >=1", "rate=1", "rate=>1", "rate>nan", "rate>95%", "0<rate<1", "a>1 2"]
)
def test_malformed_requirements_are_refused(text):
    with pytest.raises(InputError, match="time_in_tolerance>=0"):
        parse(text)


def test_a_baseline_needs_a_comparison():
    assert parse("rate >= baseline - 0.02", has_baseline=True).limit == -0.02
    with pytest.raises(InputError, match="pose-eval compare"):
        parse("rate>=baseline")


@pytest.mark.parametrize(
    "text",
    ["catastrophic_rate<=5", "success_rate>=baseline-2", "ar.low>-1", "catastrophic_rate.high<=1", "macro.recall>-2"],
)
def test_a_limit_in_percent_that_could_never_fail_is_refused(text):
    with pytest.raises(InputError, match=r"write 0\.02"):
        parse(text, has_baseline=True)


@pytest.mark.parametrize(
    ("judged_s", "reasons", "passed"),
    [
        (8, {"no_truth": 2, "out_of_view": 50, "inactive": 50}, True),
        (7.9, {"no_truth": 2.1}, False),
        (7, {"no_truth": 1, "unchecked": 2}, False),
        (0, {"no_truth": 0, "inactive": 60}, False),
    ],
)
def test_a_gate_needs_four_fifths_of_the_time_judged(judged_s, reasons, passed):
    summary = {"findings": [], "tracks": [TRACK | {"time_s": {"judged": judged_s, "unjudged_by_reason": reasons}}]}
    for requirement in ("rate>0.5", "findings==0"):
        assert all(it.passed for it in check(summary, [requirement])) == passed
    assert check(summary, []) == []
