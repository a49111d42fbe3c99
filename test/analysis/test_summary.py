import json

import numpy as np
import pytest
from support.scenario.faults import add_noise, drop_truth, plant_fault
from support.scenario.generators import tracking_scenario
from support.scenario.poses import errors

from pose_eval_ros.analysis.distributions import describe
from pose_eval_ros.analysis.summary import summarise_tracks
from pose_eval_ros.analysis.tracking.episodes import EPISODE_COLUMNS
from pose_eval_ros.analysis.tracking.track_results import split_tracks
from pose_eval_ros.evaluation.config import Config
from pose_eval_ros.evaluation.records import RunTables
from pose_eval_ros.tables import concatenate, take
from pose_eval_ros.workflows.targets import load_targets


def summarise(config, *tables):
    return summarise_tracks(split_tracks(config, load_targets(config), RunTables(*tables), {("sim", "drill"): 0.5}))


def again(results, records=None, timeline=None):
    tables = results.records if records is None else records, results.timeline if timeline is None else timeline
    return summarise(results.config, *tables, results.events, results.missed)[0][0]


def is_plain(value):
    if type(value) in (dict, list):
        return all(map(is_plain, value.values() if isinstance(value, dict) else value))
    return value is None or type(value) in (str, int, bool) or (type(value) is float and np.isfinite(value))


@pytest.fixture(scope="module")
def troubled(tmp_path_factory):
    scenario = tracking_scenario(1)
    plant_fault(scenario, "flip", 2, 3)
    add_noise(scenario).estimates.pose[scenario.estimates.during(5, 6)] = np.nan
    return scenario, drop_truth(scenario, 8, 9).score(tmp_path_factory.mktemp("troubled"))


def test_counts_rates_and_errors_equal_plain_arithmetic(troubled):
    scenario, results = troubled
    track = results.summary["tracks"][0]
    invalid = scenario.estimates.during(5, 6)
    unknown = scenario.estimates.during(8, 9)
    counts = {name: count for name, count in track["counts"].items() if count}
    assert counts == {"estimates": 360, "scored": 300, "invalid": 30, "no_truth": 30}
    assert track["success_rate"] == pytest.approx(270 / 330)
    # Of 11 judged seconds, one is flipped and one is lost.
    assert track["time_in_tolerance"] == pytest.approx(9 / 11, abs=0.005)
    assert track["time_s"]["unjudged_by_reason"]["no_truth"] == pytest.approx(1, abs=0.05)
    scored = ~invalid & ~unknown
    translation_m, _ = errors(scenario.estimates.pose[scored], scenario.motion(scenario.estimates.time_s[scored]))
    expected = [translation_m.mean(), *np.percentile(translation_m, [50, 90, 95, 100])]
    found = [track["errors"]["translation_m"][name] for name in ("mean", "median", "p90", "p95", "max")]
    assert found == pytest.approx(expected, abs=3e-5)
    assert track["errors"]["add_m"] is None and track["latency_s"] is None


def test_entries_hold_only_plain_json(troubled):
    assert is_plain(again(troubled[1]))


def test_a_track_with_no_input_at_all_has_an_entry_of_nulls():
    config = Config(
        objects={"a": {}, "b": {"truth": []}}, estimators={"e": {"source": "/e"}}, active="/a", outcomes="/o"
    )
    tracks, episodes = summarise(config, {}, {}, {}, {})
    assert [track["object"] for track in tracks] == ["a", "b"] and is_plain(tracks)
    assert tracks[0]["counts"]["estimates"] == 0 and tracks[0]["episodes"] == []
    assert [tracks[0][name] for name in ("success_rate", "time_in_tolerance", "idf1", "output_rate_hz")] == [None] * 4
    assert list(episodes) == list(EPISODE_COLUMNS)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("count", [1, 2, 3, 5, 12, 40])
@pytest.mark.parametrize("shift_m", [0, 0.3, 1e150])
def test_very_short_and_very_wrong_runs_are_summarised(tmp_path, count, shift_m):
    scenario = tracking_scenario(seconds=(count + 0.5) / 30)
    scenario.estimates.move(shift_m)
    track = again(scenario.score(tmp_path))
    assert is_plain(track) and track["success_rate"] == (shift_m == 0)


def test_runs_that_share_their_stamps_pool_without_mixing(troubled):
    results = troubled[1]
    twice = [concatenate([table, {**table, "run": table["run"] + 1}]) for table in (results.records, results.timeline)]
    one, two = again(results), again(results, *twice)
    assert [episode["cause"] for episode in two["episodes"]] == ["flip", None] * 2
    assert two["rpe"]["pairs"] == 2 * one["rpe"]["pairs"] and two["failures"]["count"] == 4
    for name in ("time_in_tolerance", "jitter", "output_rate_hz"):
        assert two[name] == pytest.approx(one[name])


def test_the_order_of_the_rows_changes_nothing(troubled):
    results, random = troubled[1], np.random.default_rng(0)
    shuffled = [take(table, random.permutation(len(table["run"]))) for table in (results.records, results.timeline)]
    assert json.dumps(again(results, *shuffled)) == json.dumps(again(results))


def test_an_object_with_no_truth_is_never_given_an_accuracy(tmp_path):
    scenario = add_noise(tracking_scenario())
    scenario.estimates.drop(scenario.estimates.during(4, 6))
    track = scenario.track(tmp_path, objects={"drill": {"truth": []}})
    assert track["success_rate"] is None and track["time_in_tolerance"] is None
    assert [episode["kind"] for episode in track["episodes"]] == ["lost"]
    assert track["failures"]["recovery_s"]["max"] == pytest.approx(1.53, abs=0.01)


def test_statistics_skip_nulls_and_never_print_infinity():
    assert describe(np.array([np.nan])) is None
    assert describe(np.array([3.0, np.nan, 4.0]))["rmse"] == pytest.approx(12.5**0.5)
    wild = describe(np.array([1.0, 2.0, np.inf]))
    assert (wild["median"], wild["mean"], wild["max"]) == (2.0, None, None)
