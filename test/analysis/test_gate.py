import pytest

from pose_eval_ros.analysis.gate import check, parse
from pose_eval_ros.errors import InputError

TRACK = {"estimator": "a", "object": "mug", "rate": 0.9, "latency_s": None, "episodes": [{}, {}]}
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
