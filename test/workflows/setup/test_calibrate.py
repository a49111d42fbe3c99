import re

import numpy as np
import pytest
import yaml
from scipy.spatial.transform import Rotation
from support import setups
from support.payloads import tf_message
from support.rigs import stamps
from support.setups import as_pose, distance, make_setup, matrix, offset, to_matrix, to_pose, topic, uncalibrated

from pose_eval_ros.errors import InputError
from pose_eval_ros.io.config_text import config_text
from pose_eval_ros.io.messages.raw import Messages, Topic
from pose_eval_ros.workflows.inputs import make_config
from pose_eval_ros.workflows.setup.calibrate import calibrate
from pose_eval_ros.workflows.setup.doctor import doctor
from pose_eval_ros.workflows.streams.recording import load_recording, recording_from_messages

inverse = np.linalg.inv


def assert_near(entry, expected, mm=1.0, deg=0.1):
    assert np.all(np.array(distance(as_pose(entry), expected)) < (mm, deg))


def test_all_three_offsets_are_found_from_anywhere_with_honest_intervals():
    covers = []
    for seed in range(8):
        setup, (time_s, world, body) = uncalibrated(seed)
        fit = calibrate(*setup.rig().load()).summary
        assert fit["time_offset_s"] == pytest.approx(time_s, abs=0.002)
        assert_near(fit["world_offset"], world)
        assert_near(fit["object_offset"], body)
        assert fit["outliers"] / fit["pairs"] == pytest.approx(0.1, abs=0.025)
        assert max(fit["object_offset"]["xyz_ci95_m"]) < 0.001
        covers += setups.covered(fit["world_offset"], world) + setups.covered(fit["object_offset"], body)
    assert np.mean(covers) > 0.85


@pytest.mark.parametrize("order", [2, 6, "continuous"])
def test_estimates_may_switch_between_symmetric_poses(order):
    setup, (time_s, world, body) = uncalibrated(1, symmetry=order)
    fit = calibrate(*setup.rig().load()).summary
    assert fit["time_offset_s"] == pytest.approx(time_s, abs=0.002)
    assert_near(fit["world_offset"], world)
    left = inverse(body) @ to_matrix(as_pose(fit["object_offset"]))
    assert np.allclose(left[:3, 2:], [[0, 0], [0, 0], [1, 0]], atol=0.002)  # Only a turn about the axis.


def test_a_subset_leaves_the_rest_alone_and_needs_less_motion():
    setup = make_setup(0, 20, motion=setups.waved(np.random.default_rng(0), turn_deg=(0, 0, 0)))
    body = offset(setup.random, (0.1, 0.1), (40, 40))
    setup.truth = setup.truth @ inverse(body)
    fit = calibrate(*setup.rig().load(), fit=["object"]).summary
    assert_near(fit["object_offset"], body)
    assert (fit["time_offset_s"], fit["world_offset"]["xyz"]) == (0, [0, 0, 0])
    assert [edge["child"] for edge in fit["edges"]] == ["drill"]


def test_a_wrong_scale_is_named_and_does_not_bend_the_offsets():
    setup, (_, world, body) = uncalibrated(1, seconds=30)
    setup.estimate[:, :3, 3] *= 1.03
    fit = calibrate(*setup.rig().load()).summary
    assert_near(fit["world_offset"], world, mm=2)
    assert_near(fit["object_offset"], body)
    (finding,) = fit["findings"]
    assert float(re.search(r"are (\S+) times", finding["message"])[1]) == pytest.approx(1.03, abs=0.002)
    range_m = np.median(np.linalg.norm(setup.estimate[:, :3, 3], axis=1))
    assert fit["held_out"]["translation_m"] == pytest.approx(0.03 * range_m, rel=0.1)


def test_a_long_recording_is_thinned_where_it_has_truth():
    setup = make_setup(2, 600, rate_hz=20, truth_hz=20)
    setup.rewrite["truth"] = lambda pose: pose * (abs(setup.truth_s - 300) > 290)[:, None]
    assert calibrate(*setup.rig().load()).summary["pairs"] == pytest.approx(400, abs=5)


def turntable(time_s):
    return matrix(Rotation.from_rotvec(np.outer(time_s, [0, 0, 0.7]))) @ matrix(None, [0.1, 0, 0.3])


@pytest.mark.parametrize(
    ("motion", "fit", "advice"),
    [
        (
            setups.waved(np.random.default_rng(0), turn_deg=(0, 0, 60)),
            ["world", "object"],
            "one axis only.*two different",
        ),
        (setups.waved(np.random.default_rng(0), turn_deg=(0, 0, 0)), ["time", "world", "object"], "hardly turns"),
        (lambda time_s: turntable(0 * time_s), ["time"], "clock offset.*starts, stops"),
        (turntable, ["time", "object", "world"], "one axis only"),
        (turntable, ["time", "world"], "clock offset.*starts, stops"),
    ],
)
@pytest.mark.parametrize("truth_noise", [(0, 0), (0.002, 1)])
def test_motion_that_cannot_determine_the_answer_is_refused(motion, fit, advice, truth_noise):
    setup = make_setup(0, 20, motion=motion)
    setup.truth = setups.shaken(setup.random, motion(setup.truth_s), *truth_noise)
    with pytest.raises(InputError, match=advice):
        calibrate(*setup.rig().load(), fit=fit)


@pytest.mark.parametrize("code", ["units", "quaternion_order"])
def test_a_mistake_that_is_no_offset_is_sent_to_the_doctor(code):
    with pytest.raises(InputError, match="pose-eval doctor"):
        calibrate(*setups.with_mistakes(0, code, seconds=20).rig().load())


def write_tum(path, time_s, matrices):
    np.savetxt(path, np.column_stack([time_s, to_pose(matrices)]), fmt="%.9f")
    return str(path)


def followed(result, messages):
    """The doctor's verdict on the config that calibration wrote."""
    config = make_config(yaml.safe_load(config_text(result.edits.settings)))
    summary = doctor(recording_from_messages(config, [messages]), config)
    return summary["findings"], summary["tracks"][0]["error"]["translation_m"] < 0.0036


def test_a_mocap_file_that_counts_from_zero_is_placed_in_the_bag(tmp_path):
    setup, (time_s, _, body) = uncalibrated(3, seconds=40)
    file = write_tum(tmp_path / "take.txt", setup.truth_s[600:] - time_s - 5, setup.truth[600:])
    rig = setup.rig()
    result = calibrate(*rig.load(frames=[{"child": "drill", "source": file}]))
    assert result.summary["time_offset_s"] == pytest.approx(-stamps(5) / 1e9, abs=0.002)
    assert_near(result.summary["object_offset"], body)
    assert followed(result, rig.messages()) == ([], True)


def test_motion_that_repeats_cannot_place_a_file(tmp_path):
    motion = setups.waved(np.random.default_rng(0))
    setup = make_setup(0, 30, motion=lambda time_s: motion(2 * np.sin(time_s * np.pi / 3)))
    file = write_tum(tmp_path / "take.txt", setup.truth_s, setup.truth)
    with pytest.raises(InputError, match=r"share no time.*does not repeat"):
        calibrate(*setup.rig().load(frames=[{"child": "drill", "source": file}]))


def tf(name, time_s, parent, child, matrices):
    payloads = [tf_message(int(ns), [(parent, child, pose)]) for ns, pose in zip(stamps(time_s), to_pose(matrices))]
    return Messages.from_payloads(Topic(name, "tf2_msgs/msg/TFMessage"), stamps(time_s), payloads)


def fixed(child, parent):
    return {"child": child, "parent": parent, "xyz": [0.1, 0, 0], "rpy_deg": [0, 0, 30]}


MARKERS = [{"child": "markers", "source": "/mocap"}, fixed("drill", "markers")]
LAYOUTS = {
    "bare topics": ("topic", [{"child": "drill", "source": "/mocap"}]),
    "fixed edges": ("topic", [*MARKERS, fixed("mount", "world"), fixed("camera", "mount")]),
    "the world under the camera": ("topic", [*MARKERS, fixed("world", "camera")]),
    "a topic in the camera's frame": ("topic", [{"child": "drill", "source": "/mocap", "parent": "camera"}]),
    "tf alone": ("tf", []),
    "tf by another name": ("tf", [{"child": "drill", "source": "tf:world:body", "time_offset_s": 0.02}]),
    "tf with a static camera": ("tf_static", []),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_lines_that_it_writes_put_any_layout_of_frames_right(layout):
    kind, frames = LAYOUTS[layout]
    setup = make_setup(1, 20, outliers=0, truth_hz=60)
    truth_s, truth = setup.truth_s + 0.07, setup.truth @ offset(setup.random, (0.1, 0.1), (50, 50))
    messages = [topic("/estimate", setup.estimate_s, setup.estimate, "camera")]
    if kind == "topic":
        messages.append(topic("/mocap", truth_s, truth, "world"))
    else:
        messages.append(tf("/tf", truth_s, "world", "body" if frames else "drill", truth))
    if kind == "tf_static":
        messages.append(tf("/tf_static", truth_s[:1], "world", "camera", offset(setup.random, (1, 1), (90, 90))[None]))
    config = make_config({"objects": {"drill": {}}, "estimators": {"sim": {"source": "/estimate"}}, "frames": frames})
    assert followed(calibrate(recording_from_messages(config, [messages]), config), messages) == ([], True)


@pytest.fixture
def arm():
    """A camera on a flange, on a base that stands somewhere in the mocap world."""
    random = np.random.default_rng(5)
    time_s, flange, moved = np.arange(0, 30, 0.02), setups.waved(random), setups.waved(random)
    hand_eye, base = offset(random, (0.1, 0.1), (100, 100)), offset(random, (1, 1), (60, 60))

    def messages(T_world_object):
        seen = setups.shaken(random, inverse(base @ flange(time_s) @ hand_eye) @ T_world_object, 0.001, 0.2)
        flange_topic = topic("/flange", time_s - 0.04, flange(time_s), "base")
        return [
            topic("/estimate", time_s, seen, "camera"),
            flange_topic,
            topic("/mocap", time_s, moved(time_s), "world"),
        ]

    frames = [{"child": "flange", "source": "/flange"}, fixed("camera", "flange")]
    return hand_eye, base, moved(time_s), messages, {"estimators": {"sim": {"source": "/estimate"}}, "frames": frames}


def test_any_two_edges_can_be_the_unknown_ones(arm):
    hand_eye, base, T_world_object, messages, settings = arm
    settings["frames"] += [fixed("base", "world"), {"child": "drill", "source": "/mocap"}]
    config = make_config({"objects": {"drill": {}}, **settings})
    recording = recording_from_messages(config, [messages(T_world_object)])
    fit = calibrate(recording, config, edges=["base", "camera"], clock=["flange"]).summary
    assert [(edge["child"], edge["parent"]) for edge in fit["edges"]] == [("camera", "flange"), ("base", "world")]
    assert_near(fit["edges"][0], hand_eye)
    assert_near(fit["edges"][1], base)
    assert fit["time_offset_s"] == pytest.approx(-0.04, abs=0.002)
    with pytest.raises(InputError, match="'base', 'camera'"):
        calibrate(recording, config, edges=["flange"])


def test_a_still_object_gives_the_hand_eye_transform(arm):
    hand_eye, base, T_world_object, messages, settings = arm
    config = make_config({"objects": {"drill": {"truth": {"static_in": "base"}}}, **settings})
    fit = calibrate(recording_from_messages(config, [messages(T_world_object[0])]), config).summary
    (edge,) = fit["edges"]
    assert_near(edge, hand_eye)
    assert_near(fit["object_offset"], inverse(base) @ T_world_object[0])
    assert fit["time_offset_s"] == pytest.approx(-0.04, abs=0.002)


def test_several_tracks_must_be_chosen_between():
    estimators = {name: {"source": "/estimate"} for name in ("a", "b")}
    inputs = make_setup(0, 10).rig().load(estimators=estimators)
    with pytest.raises(InputError, match=r"'a on drill', 'b on drill'.*--estimator"):
        calibrate(*inputs)
    assert {frame["fitted_to"] for frame in calibrate(*inputs, estimator="b").summary["frames"]} == {"b"}


@pytest.mark.parametrize(
    ("files", "time_s", "body"),
    [
        (("handheld_vicon.csv", "handheld_camera.csv"), 0.019, [0.076, 0.043, 0.028, -0.419, 0.365, -0.568, 0.607]),
        (("arm_flange.csv", "arm_camera.csv"), -0.017, [-0.002, -0.019, 0.003, -0.605, 0.372, -0.368, 0.600]),
    ],
)
def test_real_recordings_agree_with_a_plain_fit_and_predict_better_than_opencv(data, files, time_s, body):
    truth, estimate = (data / "handeye" / name for name in files)
    config = make_config(truth=truth, estimate=estimate)
    fit = calibrate(load_recording(config, None), config).summary
    assert fit["time_offset_s"] == pytest.approx(time_s, abs=0.002)
    assert_near(fit["object_offset"], to_matrix(np.array(body)), mm=5, deg=0.5)
    assert fit["held_out"]["translation_m"] * 1e3 <= setups.shah_held_out_mm(truth, estimate, time_s)


def test_a_fit_that_should_not_be_trusted_says_so():
    def codes(setup, fit=("time", "world", "object"), **settings):
        return {finding["code"] for finding in calibrate(*setup.rig().load(**settings), fit=fit).summary["findings"]}

    probed = {"objects": {"drill": {"truth_std_m": 0.001}}}
    assert codes(make_setup(0, 1.5)) == {"weak_fit"}
    assert "poor_fit" in codes(make_setup(0, 20, noise=(0.002, 5)))
    assert codes(make_setup(0, 10), **probed) == {"uncertainty_outdated"}
    assert codes(make_setup(0, 10), ("time", "world"), **probed) == set()
