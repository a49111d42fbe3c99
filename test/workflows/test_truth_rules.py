"""Which samples of the ground truth count, and what `--start` and `--end` leave of a run."""

import numpy as np
import pytest
from pytest import approx
from support.bag_and_live import CONFIG, Live, both_ways, from_bag
from support.live import assert_same_results
from support.scenario import topics
from support.scenario.files import write_bag
from support.scenario.motions import glide
from support.scenario.poses import moved
from support.scenario.times import ns, ticks

from pose_eval_ros import score
from pose_eval_ros.inputs.recording import load_recording
from pose_eval_ros.workflows.inputs import make_config
from pose_eval_ros.workflows.setup.doctor import doctor

TRUTH_S, FRAMES_S = ticks(0, 8, 100), ticks(0.003, 7.95, 30)


def estimates(at, frame="camera"):
    noise = np.random.default_rng(0).normal(0, 0.0005, (len(FRAMES_S), 3))
    return topics.poses(FRAMES_S, moved(at(FRAMES_S), noise), 0.03, frame)


def landing(time_s):
    """It moves at 10 cm/s, and stops dead at 2 s."""
    return glide(5 * np.minimum(time_s, 2))


def braking(time_s):
    return glide(5 * (2 - (np.maximum(2 - time_s, 0) / 2) ** 2 * 40))


def examined(bag):
    return doctor(load_recording(config := make_config(CONFIG), bag), config)


def findings(results):
    return {finding["code"]: f"{finding['message']} {finding['fix']}" for finding in results.summary["findings"]}


def test_a_marker_system_that_repeats_a_pose_has_frozen_unless_it_is_said_to_hold(tmp_path):
    sent = {"/mug": topics.poses(TRUTH_S, landing(TRUTH_S)), "/poses": estimates(landing)}
    frozen = from_bag(tmp_path, sent)
    assert frozen.summary["tracks"][0]["judged_share"] == approx(0.25, abs=0.01)
    assert "holds: true" in findings(frozen)["truth_gaps"]
    tracks, live = both_ways(tmp_path, sent, frames=[{"child": "mug", "source": "/mug", "holds": True}])
    assert all(track["judged_share"] > 0.99 for track in tracks) and live.ok.mean() > 0.98
    assert live.results.protocol["id"] != frozen.protocol["id"]


@pytest.mark.parametrize("way", ["simulated time", "TFMessage", "braking"])
def test_exact_truth_that_comes_to_rest_is_judged(tmp_path, way):
    at, settings = braking if way == "braking" else landing, {}
    sent = {"/mug": topics.poses(TRUTH_S, at(TRUTH_S)), "/poses": estimates(at)}
    if way == "TFMessage":
        sent["/mug"] = topics.transforms(TRUTH_S, "camera", "model", at(TRUTH_S))
        settings = {"frames": [{"child": "mug", "source": "/mug#model"}]}
    if way == "simulated time":
        sent["/clock"] = topics.clock(ticks(0, 8, 200))
    live = Live(tmp_path, sent, simulated=way == "simulated time", **settings)
    for track in (live.track, from_bag(tmp_path, sent, **settings).summary["tracks"][0]):
        assert track["judged_share"] > 0.99 and track["counts"]["scored"] == len(FRAMES_S)


@pytest.mark.parametrize("xyz", [(0, 0, 0), (0.3, 0.1, 0.9)])
def test_a_hidden_body_with_a_short_quaternion_is_a_gap(tmp_path, xyz):
    truth = glide(TRUTH_S)
    truth[:, 3:] *= 1.05
    truth[200:210], truth[400:500] = (*xyz, 0, 0, 0.5, 0), (*xyz, 0, 0, 0.5, 0)
    for track in both_ways(tmp_path, {"/mug": topics.poses(TRUTH_S, truth), "/poses": estimates(glide)})[0]:
        assert track["errors"]["translation_m"]["max"] < 0.003 and track["time_in_tolerance"] == 1
        assert track["time_s"]["unjudged_by_reason"]["no_truth"] == approx(1.2, abs=0.08)


def mounted(values, sent_s):
    """A mug at (0, 0, 1) in the world, a camera whose x is sent on /tf_static, and estimates for its true place."""
    return {
        "/tf_static": topics.transforms(sent_s, "world", "camera", [[x, 0, 0, 0, 0, 0, 1.0] for x in values], 0),
        "/mug": topics.poses(TRUTH_S, glide(TRUTH_S), frame="world"),
    }


@pytest.mark.parametrize(("values", "error_m"), [((0.1, 0), 0), ((0, 0.1), 0.1)])
def test_the_last_static_value_before_the_first_estimate_holds_for_every_command(tmp_path, values, error_m):
    sent = mounted(values, [0, 0.01]) | {"/poses": estimates(glide)}
    tracks, live = both_ways(tmp_path, sent)
    for track in tracks:
        assert track["errors"]["translation_m"]["max"] == approx(error_m, abs=0.003)
    assert "'world' to 'camera' was sent again, 100 mm" in findings(live.results)["static_changed"]
    checked = examined(tmp_path / "bag")
    assert checked["tracks"][0]["error"]["translation_m"] == approx(error_m, abs=0.002)
    assert "static_changed" in {finding["code"] for finding in checked["findings"]}


def test_a_static_value_that_is_sent_later_holds_from_then_on(tmp_path):
    def seen(time_s):
        return moved(glide(time_s), np.outer(time_s >= 3, [-0.1, 0, 0]))

    sent = mounted((0, 0.1), [0, 3]) | {"/poses": estimates(seen)}
    for track in both_ways(tmp_path, sent)[0]:
        assert track["errors"]["translation_m"]["max"] < 0.003 and track["time_in_tolerance"] == 1
    assert examined(tmp_path / "bag")["tracks"][0]["error"]["translation_m"] < 0.002


def test_a_held_pose_goes_stale_when_its_static_truth_is_placed_anew(tmp_path):
    placed = topics.transforms([0, 3], "camera", "mug", glide([0, 0], [0, 0.2]), 0)
    sent = {"/tf_static": placed, "/poses": topics.poses([0.1, 5, 8], glide([0, 0, 0], [0.001, 0.201, 0.201]), 0)}
    for track in both_ways(tmp_path, sent, frames=[], tolerance={"max_age_s": np.inf})[0]:
        assert (track["time_s"]["stale"], track["precision"]) == (approx(2, abs=0.021), 1)


def test_a_slow_localization_above_odom_does_not_blind_the_score(tmp_path):
    fixes_s, still = ticks(0, 8, 1), [[0, 0, 0, 0, 0, 0, 1.0]] * len(TRUTH_S)
    tf = topics.transforms(fixes_s, "map", "odom", glide(fixes_s)), topics.transforms(TRUTH_S, "odom", "camera", still)
    sent = {"/tf": topics.joined(*tf), "/mug": topics.poses(TRUTH_S, glide(TRUTH_S)), "/poses": estimates(glide)}
    tracks, live = both_ways(tmp_path, sent)
    assert all(track["judged_share"] > 0.99 for track in tracks) and live.ok.mean() > 0.98
    assert "fixed_frame_gaps" in findings(from_bag(tmp_path, sent, fixed_frame="map"))


def late_truth_run(folder):
    """From 2 to 4 s the truth comes too late for the monitor, and the estimates are wrong."""
    delay_s = np.maximum((4.5 - TRUTH_S) * (TRUTH_S > 2), 0) + 0.002
    wrong = estimates(lambda time_s: glide(time_s, 0.3 * ((time_s > 2.1) & (time_s < 3.9))))
    return Live(folder, {"/mug": topics.poses(TRUTH_S, glide(TRUTH_S), delay_s), "/poses": wrong})


def test_start_and_end_never_change_which_truth_counts(tmp_path):
    live = late_truth_run(tmp_path)
    assert live.track["time_in_tolerance"] == 1
    for window in ({"start_s": 0}, {"end_s": 100}):
        assert_same_results(live.results, score(live.bag, live.config, **window))
    part = score(live.bag, live.config, start_s=1, end_s=5)
    assert part.summary["tracks"][0]["time_in_tolerance"] == 1 and part.protocol["id"] == live.results.protocol["id"]
    assert part.timeline["end_ns"].max() - part.timeline["start_ns"].min() == 4 * 10**9


def test_counting_the_late_truth_is_another_protocol(tmp_path):
    live = late_truth_run(tmp_path)
    everything = score(live.bag, live.config, all_truth=True)
    assert everything.summary["tracks"][0]["time_in_tolerance"] == approx(1 - 1.8 / 8, abs=0.01)
    assert everything.protocol["id"] != live.results.protocol["id"]


@pytest.mark.parametrize("own_bag", [False, True])
def test_a_window_is_a_slice_of_the_whole_run(tmp_path, own_bag):
    """One look, long before the window, and attempts before, inside and after it."""
    sent = {"/mug": topics.poses(TRUTH_S, glide(TRUTH_S / 2)), "/poses": topics.poses([0.2], glide([0.1]), 0.1)}
    sent["/active"] = topics.flags([0.1, 1, 2.5, 4, 4.5, 7, 7.2, 7.5], [1, 0] * 4)
    config = CONFIG | {"active": "/active", "tolerance": {"max_age_s": np.inf, "rotation_deg": None}}
    settings = {key: config[key] for key in ("active", "tolerance")}
    bag = Live(tmp_path, sent, **settings).bag if own_bag else write_bag(tmp_path / "bag", sent)
    part = score(bag, config, start_s=2, end_s=6)
    (track,) = part.summary["tracks"]
    assert [attempt["state"] for attempt in track["attempts"]["each"]] == ["ok", "stale"]
    assert (track["time_s"]["ok"], track["time_s"]["stale"]) == approx((1.5 + 0.7, 0.8), abs=0.005)
    assert track["counts"]["estimates"] == 0 and part.timeline["start_ns"].min() == ns(2.002)
