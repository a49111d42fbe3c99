"""Several bags as one run. The reference is one bag that holds all their messages."""

import numpy as np
import pytest
from support import traffic
from support.commands import pose_eval, pose_eval_json, refusal
from support.scenario import topics
from support.scenario.files import write_bag
from support.scenario.motions import glide
from support.scenario.times import ns, ticks

from pose_eval_ros import InputError, export, score
from pose_eval_ros.inputs.marks import mark
from pose_eval_ros.io.bags.bag import Bag
from pose_eval_ros.io.bags.recorder import Recorder

MOCAP, FRAMES = ticks(0, 4, 50), ticks(0.1, 3.9, 10)
TOPICS = {"truth": "/mocap", "estimate": "/net"}
OPTIONS = ("--truth", "/mocap", "--estimate", "/net")
TRUTH = {"/mocap": topics.poses(MOCAP, delay_s=0)}
ESTIMATES = {"/net": topics.poses(FRAMES, glide(FRAMES, 0.2 * (FRAMES > 1.95)), delay_s=0.04)}
ON_TF = {"truth": "tf:camera:mug", "estimate": "tf:camera:mug_seen"}


@pytest.fixture
def bags(tmp_path):
    return lambda *contents: [write_bag(tmp_path / name, sent) for name, sent in zip("abcd", contents)]


def mount(x_m):
    return {"/tf_static": topics.transforms([0], "world", "camera", [[x_m, 0, 0, 0, 0, 0, 1]], delay_s=0)}


def ros1_bag(path, topic, type_name, message):
    rows = [(stamp, topic, type_name, message(stamp, pose)) for stamp, pose in zip(ns(MOCAP), glide(MOCAP))]
    return traffic.write_bag(path, rows, "ros1")


def test_they_score_as_one_bag_does_in_either_order(bags):
    log = {"/log": topics.flags([1], [True])}  # In both, and not read.
    a, b, whole = bags(TRUTH | log, ESTIMATES | log, TRUTH | ESTIMATES)
    expected = score(whole, **TOPICS)
    for results in (score(a, with_bags=[b], **TOPICS), score(b, with_bags=str(a), **TOPICS)):
        assert all(results.summary[key] == expected.summary[key] for key in ("tracks", "findings", "protocol_id"))
        np.testing.assert_allclose(results.records["translation_m"], 0.2 * (FRAMES > 1.95), atol=1e-6)
        assert results.summary["tracks"][0]["latency_s"]["median"] == pytest.approx(0.04)


def test_ros_1_truth_goes_with_ros_2_estimates(bags, tmp_path):
    def message(stamp, pose):
        return {"header": traffic.header(stamp, "camera"), "pose": pose}

    old = ros1_bag(tmp_path / "old.bag", "/mocap", "geometry_msgs/PoseStamped", message)
    results = score(old, with_bags=bags(ESTIMATES), **TOPICS)
    np.testing.assert_allclose(results.records["translation_m"], 0.2 * (FRAMES > 1.95), atol=1e-6)


def test_tf_is_joined_when_each_bag_has_its_own_frames(bags):
    seen = {"/tf": topics.transforms(FRAMES, "camera", "mug_seen", glide(FRAMES, 0.01), delay_s=0)}
    a, b = bags({"/tf": topics.transforms(MOCAP, "camera", "mug", delay_s=0)} | mount(1), seen | mount(1))
    errors_m = score(a, with_bags=[b], **ON_TF).records["translation_m"]
    np.testing.assert_allclose(errors_m, np.full(len(FRAMES), 0.01), atol=1e-6)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (ESTIMATES | TRUTH, "/mocap has messages in both .*a and .*b"),
        (
            ESTIMATES | {"/tf": topics.transforms(MOCAP, "world", "arm", delay_s=0)},
            "'arm' is on /tf in both .*a and .*b",
        ),
        (ESTIMATES | mount(2), "'camera' is on /tf_static in both .* with different values"),
        ({"/net": topics.poses(FRAMES, delay_s=100)}, r"a and .*b share no time: the first ends 96\.1 s"),
        ({}, "b has no messages"),
        ({"/nett": topics.poses(FRAMES, delay_s=0)}, r"a \+ .*b has no topic /net"),
    ],
)
def test_what_cannot_be_merged_is_refused(bags, second, message):
    a, b = bags(TRUTH | mount(1) | {"/tf": topics.transforms(MOCAP, "world", "arm", delay_s=0)}, second)
    with pytest.raises(InputError, match=message):
        score(a, with_bags=[b], **TOPICS)


def test_tf_in_two_encodings_is_refused(bags, tmp_path):
    def message(stamp, pose):
        return {"transforms": [traffic.transform(stamp, "camera", "mug", pose)]}

    old = ros1_bag(tmp_path / "old.bag", "/tf", "tf2_msgs/TFMessage", message)
    with pytest.raises(InputError, match="rosbags-convert"):
        score(old, with_bags=bags({"/tf": topics.transforms(FRAMES, "camera", "mug_seen", delay_s=0)}), **ON_TF)


def test_a_bag_whose_clock_went_back_is_refused(bags, tmp_path):
    once = [(at, name, "geometry_msgs/PoseStamped", {}) for at in ns(MOCAP) for name in ("/mocap", "/other")]
    reset = traffic.write_bag(tmp_path / "reset", once * 2, sort=False)
    with pytest.raises(InputError, match="reset go back"):
        score(reset, with_bags=bags(ESTIMATES), **TOPICS)


def test_a_late_recorder_is_a_finding_until_the_time_is_chosen(bags):
    a, b = bags(TRUTH, {"/net": topics.poses(late := ticks(2, 3.9, 10), glide(late, 0.001), delay_s=0)})
    fixes = {finding["code"]: finding["fix"] for finding in score(a, with_bags=[b], **TOPICS).summary["findings"]}
    assert "--start 2.00 --end 3.80" in fixes["bags_overlap_partly"]
    too_wide = score(a, with_bags=[b], start_s=0.5, **TOPICS).summary["findings"]
    assert "bags_overlap_partly" in [finding["code"] for finding in too_wide]
    summary = score(a, with_bags=[b], start_s=2, end_s=3.8, **TOPICS).summary
    assert (summary["findings"], summary["tracks"][0]["time_in_tolerance"]) == ([], 1)


def test_a_monitors_bag_takes_all_the_truth_of_another(bags, tmp_path):
    late, estimates = bags({"/mocap": topics.poses(MOCAP, delay_s=3)}, ESTIMATES)
    with Bag(estimates) as bag, Recorder(tmp_path / "own") as recorder:
        recorder.write([mark("start", int(ns(MOCAP)[0]), {"topics": {}}), *next(bag.read(["/net"]))])
    results = score(tmp_path / "own", with_bags=[late], **TOPICS)
    assert results.config.all_truth
    assert results.summary["tracks"][0]["counts"]["scored"] == len(FRAMES)


def test_every_command_reads_them(bags, tmp_path):
    a, b, whole = bags(TRUTH, ESTIMATES, TRUTH | ESTIMATES)
    both, out = (a, "--with-bag", b), tmp_path / "out"
    assert pose_eval_json("score", *both, *OPTIONS, "--out", out)["tracks"] == score(whole, **TOPICS).summary["tracks"]
    assert "report.html" in pose_eval("report", out, "--bag", *both).stdout
    exported = pose_eval_json("export", *both, *OPTIONS, "--out", tmp_path / "tum")
    assert exported["sha256"] == export(whole, out=tmp_path / "reference", **TOPICS)["sha256"]
    assert pose_eval("init", *both).stdout.splitlines()[1:] == pose_eval("init", whole).stdout.splitlines()[1:]


@pytest.mark.parametrize("command", [["doctor"], ["calibrate", "--fit", "time"]])
def test_the_set_up_commands_read_them(bags, command):
    estimates = {"/net": topics.poses(FRAMES, glide(FRAMES, 0.001 * np.cos(1000 * FRAMES)), delay_s=0)}
    a, b, whole = bags(TRUTH, estimates, TRUTH | estimates)
    assert pose_eval_json(*command, a, "--with-bag", b, *OPTIONS) == pose_eval_json(*command, whole, *OPTIONS)


def test_the_option_is_checked_and_its_bag_is_protected(bags):
    a, b = bags(TRUTH, ESTIMATES)
    assert "is given twice" in refusal("doctor", a, "--with-bag", a, *OPTIONS)
    assert "none is named" in refusal("score", "--with-bag", b, *OPTIONS, "--json")
    assert "cannot be part of a fleet" in refusal("score", a, b, "--with-bag", b, *OPTIONS)
    before = (file := b / "b.mcap").read_bytes()
    assert "is an input of this command" in refusal("init", a, "--with-bag", file, "--out", file, "--overwrite")
    assert file.read_bytes() == before
