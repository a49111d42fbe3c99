"""Ways in which a comparison or a gate could favour a method that is no better."""

import shutil
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from support.commands import pose_eval
from support.scenario.faults import add_noise, plant_fault
from support.scenario.files import write_tum
from support.scenario.generators import tracking_scenario
from support.scenario.simulator import failing_scenario

from pose_eval_ros import compare, read_results, score
from pose_eval_ros.analysis.gate import check, check_comparison
from pose_eval_ros.analysis.protocol import make_protocol
from pose_eval_ros.errors import InputError
from pose_eval_ros.io.results import write_results
from pose_eval_ros.report.html.checklist import checklist
from pose_eval_ros.report.html.page import comparison_page
from pose_eval_ros.workflows.publish import report

STORED = Path(__file__).parents[1] / "stored/format_1/results"
NO_WORSE = "time_in_tolerance>=baseline-0.05"


def failed(summary, *requirements):
    checks = (check_comparison if "pairs" in summary else check)(summary, requirements)
    return [it.requirement for it in checks if not it.passed]


def codes(summary):
    return [finding["code"] for finding in summary["findings"]]


def verdicts(summary):
    return {row["metric"]: row["verdict"] for row in summary["differences"]}


def files(scenario, folder, truth_until_s=None):
    truth_s = np.arange(0, truth_until_s or scenario.seconds, 0.01)
    return {
        "truth": write_tum(folder / "truth.tum", truth_s, scenario.motion(truth_s)),
        "estimate": write_tum(folder / "estimate.tum", scenario.estimates.time_s, scenario.estimates.pose),
    }


def test_truth_that_ends_after_3_s_of_60_fails_every_gate(tmp_path):
    paths = files(add_noise(tracking_scenario(seconds=60, speed=0.1, turning=0.1)), tmp_path, truth_until_s=3)
    gate = ["--require", "time_in_tolerance>=0.9", "--require", "success_rate>=0.9", "--junit", tmp_path / "gate.xml"]
    sources = ["--truth", paths["truth"], "--estimate", paths["estimate"]]
    pose_eval("score", *sources, *gate, "--out", tmp_path / "out", status=1)
    assert "of the time could be judged" in ElementTree.parse(tmp_path / "gate.xml").find(".//failure").get("message")

    results = read_results(tmp_path / "out")
    assert results.summary["tracks"][0]["judged_share"] == pytest.approx(3 / 60, abs=0.002)
    for summary in (results.summary, compare(results, results).summary):
        for rate in ("time_in_tolerance>=0.9", "success_rate>=0.9"):
            assert set(failed(summary, rate)) == {"judged_share>=0.8"}
            assert failed(summary, rate, "judged_share>=0.04") == []
            assert failed(summary, rate, "judged_share>=0.5") == ["judged_share>=0.5"]


def test_a_baseline_that_was_barely_judged_fails_a_comparison(tmp_path):
    scenario = add_noise(tracking_scenario(speed=0.1, turning=0.1))
    barely, whole = (score(**files(scenario, tmp_path, until_s)) for until_s in (3, None))
    summary = compare(barely, whole, names=["old", "new"]).summary
    checks = check_comparison(summary, [NO_WORSE])
    assert [it.subject for it in checks if it.requirement == "judged_share>=0.8"] == ["old"]
    assert "judged_share>=0.5" in failed(summary, "judged_share>=0.5")
    assert failed(summary, "judged_share>=baseline") == ["both are judged on the same time"]


def test_an_object_whose_truth_neither_side_had_fails_a_comparison(tmp_path):
    results = failing_scenario(0, 0, seconds=2).score(tmp_path)
    track = results.summary["tracks"][0]
    unseen = track | {"object": "spare", "time_s": {"judged": 0, "unjudged_by_reason": {"no_truth": 2}}}
    objects = results.protocol["rules"]["objects"]
    results = with_rules(results, objects=objects | {"spare": objects["drill"]})
    results = replace(results, summary=results.summary | {"tracks": [track, unseen]})
    assert set(failed(compare(results, results).summary, NO_WORSE)) == {"judged_share>=0.8"}


@pytest.fixture(scope="module")
def window(tmp_path_factory):
    """Scores part of one run of 20 s, whose first half fails."""
    scenario = add_noise(tracking_scenario(seconds=20, speed=0.1, turning=0.1))
    plant_fault(scenario, "jump", 0, 10)
    paths = files(scenario, tmp_path_factory.mktemp("run"))
    return lambda start_s=None, end_s=None: score(**paths, start_s=start_s, end_s=end_s)


@pytest.mark.parametrize(
    ("baseline", "candidate", "unshared"),
    [((None, None), (10, None), 0.5), ((None, 10), (10, None), 1), ((0, 15), (5, 20), 1 / 3)],
)
def test_other_parts_of_the_same_run_are_not_better(window, baseline, candidate, unshared):
    summary = compare(window(*baseline), window(*candidate)).summary
    assert summary["differences"][0]["delta"] > 0.3
    assert summary["pairs"][0]["unshared"] == pytest.approx(unshared, abs=0.01)
    assert "different_time" in codes(summary)
    assert failed(summary, NO_WORSE) == ["both are judged on the same time"]
    assert "better" not in {row["verdict"] for row in summary["differences"] + summary["slices"]}


def test_the_same_part_passes_and_an_easy_part_added_as_a_repeat_does_not(window):
    assert failed(compare(window(5, 15), window(5, 15)).summary, NO_WORSE) == []
    assert failed(compare(window(), [window(), window(10)]).summary, NO_WORSE) == ["both are judged on the same time"]


def test_silence_out_of_view_is_not_different_time(tmp_path):
    def leaving(time_s):
        pose = np.tile([0, 0, 1.0, 0, 0, 0, 1], (len(time_s), 1))
        pose[:, 0] = 0.1 * time_s  # It leaves the image at 0.4 m, after 4 s of 12.
        return pose

    camera = {"intrinsics": {"width": 640, "height": 480, "fx": 800, "fy": 800, "cx": 320, "cy": 240}}
    scenario = add_noise(tracking_scenario(motion=leaving))
    speaking = scenario.score(tmp_path, camera=camera)
    scenario.estimates.drop(
        scenario.estimates.during(4, 12) & (scenario.estimates.time_s < scenario.estimates.time_s[-1])
    )
    silent = scenario.score(tmp_path, camera=camera)
    assert silent.summary["tracks"][0]["time_s"]["unjudged_by_reason"]["out_of_view"] > 7
    for sides in ((speaking, silent), (silent, speaking)):
        summary = compare(*sides).summary
        assert (summary["pairs"][0]["pairing"], failed(summary, NO_WORSE)) == ("paired", [])
        assert "different_time" not in codes(summary)


def test_leaving_out_the_hard_runs_is_not_better(tmp_path):
    runs = [failing_scenario(seed, 0.9 * (seed >= 6), seconds=3).score(tmp_path) for seed in range(14)]
    summary = compare(runs, runs[:6]).summary
    assert summary["differences"][0]["ci95"][0] > 0
    assert "better" not in verdicts(summary).values()


def test_one_run_against_another_recording_proves_nothing(tmp_path):
    hard, easy = (failing_scenario(seed, share).score(tmp_path) for seed, share in ((0, 1), (1, 0)))
    comparison = compare(hard, easy)
    assert set(verdicts(comparison.summary).values()) == {"unclear"}
    (refused,) = check_comparison(comparison.summary, ["success_rate.low>=0"])
    assert not refused.passed and "too few runs" in refused.detail
    page = comparison_page(comparison)
    assert "too few runs for an interval" in page and "would probably decide it" in page
    assert "cannot tell whether it is worse" in page and "No slice has enough data" in page


@pytest.mark.parametrize("miss", ["silent", "invalid"])
def test_missing_the_hard_frames_does_not_lower_the_error(tmp_path, miss):
    def scored(seed, skips=False, sigma_m=0.002):
        scenario = add_noise(tracking_scenario(seed, seconds=8, speed=0.1, turning=0.1), sigma_m)
        hard = scenario.estimates.during(2, 5)
        scenario.estimates.pose[hard, 0] += 10 * sigma_m
        if skips and miss == "silent":
            scenario.estimates.drop(hard)
        elif skips:
            scenario.estimates.pose[hard] = np.nan
        return scenario.score(tmp_path)

    honest = [scored(seed) for seed in range(5)]
    summary = compare(honest, [scored(seed, skips=True) for seed in range(5)]).summary
    requirement, p95 = "errors.translation_m.p95<=baseline", "errors.translation_m.p95"
    assert next(row for row in summary["differences"] if row["metric"] == p95)["ci95"][1] < 0
    assert (verdicts(summary)[p95], failed(summary, requirement)) == ("unclear", [requirement])
    summary = compare(honest, [scored(seed, sigma_m=0.001) for seed in range(5)]).summary
    assert (verdicts(summary)[p95], failed(summary, requirement)) == ("better", [])


@pytest.mark.parametrize(("seconds", "examined"), [(0.2, False), (4, True)])
def test_the_checklist_vouches_only_for_a_set_up_that_could_be_checked(tmp_path, seconds, examined):
    results = failing_scenario(0, 0, seconds=seconds).score(tmp_path)
    items = checklist(results.protocol, results.summary, None).blocks[0].items
    assert [mark == "checked" for mark, statement, _ in items if "mistake" in statement] == [examined]


def with_rules(results, **rules):
    protocol = make_protocol(results.protocol["rules"] | rules, results.protocol["runs"])
    return replace(results, protocol=protocol, summary=results.summary | {"protocol_id": protocol["id"]})


def test_stored_results_compare_and_gate_among_themselves():
    summary = compare(STORED, STORED).summary
    assert summary["differences"][0]["delta"] == 0
    assert failed(summary, NO_WORSE, "judged_share>=0.8") == []
    assert failed(read_results(STORED).summary, "judged_share>=0.8") == []


def test_against_other_rules_it_says_to_score_the_bag_again(tmp_path):
    write_results(with_rules(read_results(STORED), rules=2, scoring="stream"), tmp_path / "new")
    old = shutil.copytree(STORED, tmp_path / "old")
    for attempt in (lambda: compare(tmp_path / "new", old), lambda: report(tmp_path / "new", baseline=old)):
        with pytest.raises(InputError, match="To bring old up to date, score the bag again") as refusal:
            attempt()
        assert "stream" not in str(refusal.value)


def test_streams_and_frames_do_not_compare():
    stream, frames = (with_rules(read_results(STORED), scoring=way) for way in ("stream", "frames"))
    with pytest.raises(InputError, match="Score both with the same --scoring"):
        compare(stream, frames)
    with pytest.raises(InputError, match="max_gap_s"):
        compare(stream, with_rules(frames, max_gap_s=9))
