import pytest

from pose_eval_ros.evaluation.records import Verdict
from pose_eval_ros.report.staleness import stale_instances


@pytest.mark.parametrize(
    ("state", "reason", "left", "expected"),
    [
        ("good", "within tolerance", "stale", set()),
        ("bad", "stale: translation_m is 0.08, and the limit is 0.05", "ok", {"left", "right"}),
        ("bad", "stale: translation_m is 0.08, and the limit is 0.05", "stale", {"left"}),
        ("unknown", "no truth", "stale", {"left"}),
        ("bad", "no estimate of left", "ok", set()),
    ],
)
def test_the_verdict_says_whether_and_the_timeline_which(state, reason, left, expected):
    assert stale_instances(Verdict("net", "mug", state, reason, 0, 0), {"left": left, "right": "ok"}) == expected
