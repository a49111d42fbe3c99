import numpy as np
import pytest
from support.scenario.simulator import failing_scenario

from pose_eval_ros import bop, compare, score
from pose_eval_ros.analysis.gate import check_comparison
from pose_eval_ros.errors import InputError
from pose_eval_ros.io.results import write_results

BEFORE = [0.2, 0.6, 0.4, 0.8, 0.3, 0.5]
AFTER = [0.1, 0.5, 0.28, 0.72, 0.2, 0.4]


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    def results(shares, first_seed=0, name="sim", **settings):
        scenarios = [failing_scenario(seed, share) for seed, share in enumerate(shares, first_seed)]
        return [scenario.score(tmp_path_factory.mktemp("run"), [name], **settings) for scenario in scenarios]

    return results


@pytest.fixture(scope="module")
def before(scored):
    return scored(BEFORE, name="old")


@pytest.fixture(scope="module")
def after(scored):
    return scored(AFTER, name="new")


def row(summary, metric="success_rate"):
    return next(it for it in summary["differences"] if it["metric"] == metric)


def test_runs_pair_by_their_truth_whatever_their_order_and_names(before, after):
    summary = compare(before, after[::-1]).summary
    found = row(summary)
    assert (found["a"], found["b"]) == pytest.approx((1 - np.mean(BEFORE), 1 - np.mean(AFTER)), abs=0.005)
    assert found["delta"] == pytest.approx(0.1, abs=0.005)
    assert 0.07 < found["ci95"][0] < 0.1 < found["ci95"][1] < 0.13
    assert (found["paired"], found["clusters"], found["unit"], found["verdict"]) == (True, 6, "runs", "better")
    assert row(summary, "catastrophic_rate")["verdict"] == "better"
    assert row(compare(after, before).summary)["verdict"] == "worse"
    assert sorted(it["delta"] for it in summary["pairs"][0]["units"]) == pytest.approx(
        [0.08, 0.1, 0.1, 0.1, 0.1, 0.12], abs=0.01
    )


def test_runs_that_do_not_pair_are_labelled_and_say_less(before, after, scored):
    others = scored(AFTER, first_seed=10)
    summary = compare(before, others).summary
    assert (row(summary)["paired"], row(summary)["verdict"], summary["pairs"][0]["pairing"]) == (
        False,
        "unclear",
        "unpaired",
    )
    assert "unpaired" in [finding["code"] for finding in summary["findings"]]
    mixed = compare(before, after[:4] + others[4:]).summary
    assert (mixed["pairs"][0]["pairing"], mixed["pairs"][0]["paired_units"]) == ("partly paired", 4)
    assert row(mixed)["b"] == pytest.approx(1 - np.mean(AFTER), abs=0.005)


def test_a_single_run_uses_time_blocks_and_says_that_this_is_weaker(before, after):
    summary = compare(before[0], after[0]).summary
    assert (row(summary)["unit"], row(summary)["clusters"]) == ("time blocks", 10)
    assert "weaker" in summary["pairs"][0]["clusters"]["note"]


def test_results_equal_themselves(before):
    summary = compare(before, before).summary
    assert {it["delta"] for it in summary["differences"]} == {0}
    assert {it["verdict"] for it in summary["differences"]} <= {"same", "unclear"}
    assert row(summary)["verdict"] == row(summary, "errors.translation_m.median")["verdict"] == "same"


def test_repeats_give_the_spread_over_seeds_and_widen_the_interval(before, after, scored):
    summary = compare(before, after + scored(np.add(AFTER, 0.04))).summary
    repeats = summary["methods"][1]["repeats"]
    assert repeats["values"] == pytest.approx([1 - np.mean(AFTER), 0.96 - np.mean(AFTER)], abs=0.01)
    assert repeats["std"] == pytest.approx(0.04 / 2**0.5, abs=0.003)
    assert summary["methods"][0]["repeats"] is None
    assert row(summary)["clusters"] == 6
    assert row(summary)["ci95"][1] > 0.2


def test_other_protocols_are_refused_with_the_difference(before, scored):
    with pytest.raises(InputError, match=r"tolerance\.translation_m: 0\.05 against 0\.02"):
        compare(before, scored([0.1], tolerance={"translation_m": 0.02}))


def test_the_pareto_front(tmp_path):
    found = []
    for name, (share, latency_s) in {"fast": (0.4, 0.02), "good": (0.1, 0.1), "neither": (0.3, 0.15)}.items():
        scenario = failing_scenario(0, share, seconds=4, latency_s=latency_s)
        found.append(score(scenario.write_bag(tmp_path / name), scenario.config()))
    methods = compare(*found, names=["fast", "good", "neither"]).summary["methods"]
    assert [it["pareto"] for it in methods] == [True, True, False]
    assert [it["latency_p95_s"] for it in methods] == pytest.approx([0.02, 0.1, 0.15], abs=0.01)


def test_rivals_in_one_run_are_methods_and_meet_their_namesakes(tmp_path):
    old, new = (failing_scenario(0, share).score(tmp_path / str(share), ["x", "y"]) for share in (0.5, 0.2))

    def pairs(*given, **options):
        return [(it["baseline"], it["candidate"]) for it in compare(*given, **options).summary["pairs"]]

    assert pairs(old, names=["a"]) == [("a#x", "a#y")]
    assert pairs(old, new, names=["a", "b"]) == [("a#x", "b#x"), ("a#y", "b#y")]
    alone = failing_scenario(0, 0.6).score(tmp_path / "alone", ["y"])
    assert ("a#y", "b") in pairs(old, alone, names=["a", "b"])


@pytest.mark.parametrize(
    ("requirement", "passed"),
    [
        ("time_in_tolerance>=baseline", False),
        ("time_in_tolerance>=baseline-0.15", True),
        ("catastrophic_rate<=baseline", False),
        ("success_rate.low>-0.15", True),
        ("success_rate.high>=0", False),
        ("success_rate>0.5", True),
        ("differences.0.delta<0", True),
        ("latency_s.p95<=baseline", False),
        ("success_rate.delta>=baseline", False),
    ],
)
def test_gates_on_a_worse_candidate(before, after, requirement, passed):
    assert [it.passed for it in check_comparison(compare(after, before).summary, [requirement])] == [passed]


def test_dope_before_and_after_tuning(data):
    sides = [
        [score(truth=run / "truth.txt", estimate=run / f"{name}.txt") for run in sorted((data / "dope").glob("0*"))]
        for name in ("initial", "tuned")
    ]
    summary = compare(*sides).summary
    assert row(summary)["b"] == pytest.approx(np.concatenate([it.records["ok"] for it in sides[1]]).mean())
    assert [it["delta"] > 0 for it in summary["pairs"][0]["units"]] == [True] * 3
    assert row(summary, "catastrophic_rate")["verdict"] == "better"
    assert (row(summary)["ci95"], row(summary)["too_few_runs"], row(summary)["verdict"]) == (None, True, "unclear")


def test_megapose_against_the_keypoint_method(data):
    files = [data / f"bop/results/{name}_lmo-test.csv" for name in ("megapose", "keypoints")]
    sides = [bop(path, data / "bop/lmo", errors="mssd", classic=True) for path in files]
    summary = compare(*sides).summary
    found = row(summary, "ar_mssd")
    assert (found["a"], found["b"]) == pytest.approx((0.4941176471, 0.5885813149), abs=1e-9)
    assert (found["verdict"], found["unit"]) == ("better", "image blocks")
    by_object = {it["slice"]: (it["a"], it["b"]) for it in summary["slices"] if it["axis"] == "object"}
    official = [results.summary["datasets"][0]["objects"] for results in sides]
    assert by_object == {name: pytest.approx([it[name]["ar_mssd"] for it in official]) for name in official[0]}


def test_a_link_to_a_run_does_not_make_it_count_twice(tmp_path):
    for seed in range(2):
        write_results(
            failing_scenario(seed, seed / 2, seconds=2).score(tmp_path / "files"), tmp_path / f"all/run{seed}"
        )
    (tmp_path / "all/latest").symlink_to("run1")
    (tmp_path / "all/loop").symlink_to(".")
    standing = compare(tmp_path / "all", tmp_path / "all/run0").summary["methods"][0]
    assert standing["value"] == pytest.approx(0.75, abs=0.02)


def test_a_candidate_cannot_pass_a_gate_by_leaving_out_a_hard_run_or_repeating_an_easy_one(tmp_path):
    runs = [failing_scenario(seed, share, seconds=2).score(tmp_path) for seed, share in enumerate([0, 0.1, 0.9])]
    checks = check_comparison(compare(runs, runs[:2]).summary, ["time_in_tolerance>=baseline"])
    assert [(it.requirement, it.passed) for it in checks][1:] == [("nothing is left out", False)]
    for candidate, passed in ([*runs, runs[0]], [True, False]), (runs * 2, [True]):
        summary = compare(runs, candidate).summary
        assert [it.passed for it in check_comparison(summary, ["time_in_tolerance>=baseline-0.001"])] == passed
        assert ("uneven_repeats" in [finding["code"] for finding in summary["findings"]]) != all(passed)
