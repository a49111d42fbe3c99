"""Frames, times and bad input, from bags and files to the summary."""

import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from support.commands import pose_eval, refusal
from support.scenario import topics
from support.scenario.files import write_bag, write_tum
from support.scenario.motions import glide
from support.scenario.poses import random_poses
from support.scenario.times import EPOCH_S, seconds, ticks

from pose_eval_ros import InputError, score
from pose_eval_ros.geometry.poses import between, compose, invert

poses, transforms = partial(topics.poses, delay_s=0), partial(topics.transforms, delay_s=0)

MOCAP, FRAMES = ticks(0, 4, 50), ticks(0.1, 3.9, 10)
TOPICS = {"truth": "/mocap", "estimate": "/net"}
OFFSET = np.array([0.3, -0.2, 0.5, 0, 0.6, 0, 0.8])
MUG_TF = transforms(MOCAP, "camera", "mug")


@pytest.fixture
def bag(tmp_path):
    return lambda sent: write_bag(tmp_path / "bag", sent)


@pytest.fixture
def files(tmp_path):
    return {"truth": write_tum(tmp_path / "truth.txt", MOCAP), "estimate": write_tum(tmp_path / "net.txt", FRAMES)}


def exact(results, count=FRAMES.size):
    (track,) = results.summary["tracks"]
    assert track["counts"]["scored"] == track["counts"]["estimates"] == count
    assert track["errors"]["translation_m"]["max"] < 1e-6
    assert track["errors"]["rotation_deg"]["max"] < 1e-4
    return track


def codes(results):
    return [finding["code"] for finding in results.summary["findings"]]


def mug_config(source="/net", **settings):
    return {"objects": {"mug": {}}, "estimators": {"net": {"source": source}}} | settings


def test_other_bags_use_all_their_truth_however_late_and_shuffled(bag):
    late_s = MOCAP + 3 + np.random.default_rng(0).uniform(0, 0.3, len(MOCAP))
    path = bag({"/mocap": poses(late_s, glide(MOCAP), stamp_s=MOCAP), "/net": poses(FRAMES, delay_s=0.04)})
    assert exact(score(path, **TOPICS))["latency_s"]["median"] == pytest.approx(0.04)


@pytest.mark.parametrize("skew_s", [-3, 2, 10, 1000])
def test_a_logger_whose_clock_is_off_hides_no_failure(bag, skew_s):
    wrong = glide(FRAMES, 0.2 * (FRAMES > 1.95))
    path = bag({"/mocap": poses(MOCAP, delay_s=skew_s), "/net": poses(FRAMES, wrong, delay_s=0.03 + skew_s)})
    (track,) = score(path, **TOPICS).summary["tracks"]
    assert (track["latency_s"], track["time_in_tolerance"]) == (None, pytest.approx(1.9 / 3.86))


def test_frames_and_limits_that_cannot_be_used_are_not_passed_over(bag, files):
    path = bag({"/mocap": poses(MOCAP), "/net": poses(FRAMES)})
    frames = [{"child": "mug", "source": "/mocap"}]
    with pytest.raises(InputError, match=r"fixed_frame.*'wrld'.*'camera'"):
        score(path, mug_config(frames=frames, fixed_frame="wrld"))
    lens = {"intrinsics": {"fx": 600, "fy": 600, "cx": 320, "cy": 240, "width": 640, "height": 480, "frame": "lens"}}
    assert "camera_unconnected" in codes(score(path, mug_config(frames=frames, camera=lens)))
    odd_name = files["estimate"].rename(files["estimate"].with_name("take#1.txt"))
    assert "limit_unchecked" in codes(
        score(path, mug_config(str(odd_name), frames=frames, tolerance={"max_latency_s": 1}))
    )


def test_truth_that_ends_early_and_results_sent_twice_are_findings(bag):
    twice = topics.joined(poses(FRAMES), poses(FRAMES, delay_s=0.05))
    results = score(bag({"/mocap": poses(MOCAP[:150]), "/net": twice}), **TOPICS)
    assert {"little_truth", "repeated_stamps"} <= set(codes(results))


def test_a_camera_on_an_arm_and_mocap_with_a_marker_offset(bag):
    flange = compose(OFFSET, glide(-2 * MOCAP) * [0, 0, 0, 1, 1, 1, 1])
    camera = compose(compose(OFFSET, glide(-2 * FRAMES) * [0, 0, 0, 1, 1, 1, 1]), OFFSET)
    seen = between(camera, compose(glide(FRAMES + 0.012), OFFSET))
    path = bag(
        {
            "/tf": transforms(MOCAP, "base", "flange", flange),
            "/tf_static": transforms([2.0], "flange", "camera", [OFFSET]),
            "/mocap": poses(MOCAP, frame="base"),
            "/net": poses(FRAMES, seen),
        }
    )
    frames = [
        {"child": "markers", "source": "/mocap", "time_offset_s": 0.012},
        {"child": "mug", "parent": "markers", "xyz": OFFSET[:3].tolist(), "quat_xyzw": OFFSET[3:].tolist()},
    ]
    exact(score(path, mug_config(frames=frames)))


def test_an_estimators_own_tf_edge_is_never_truth(bag):
    path = bag({"/tf": transforms(FRAMES, "camera", "mug", glide(FRAMES, 0.01)), "/mocap": poses(MOCAP)})
    with pytest.raises(InputError, match="No edge gives the true frame 'mug'"):
        score(path, mug_config("tf:camera:mug"))
    results = score(path, mug_config("tf:camera:mug", frames=[{"child": "mug", "source": "/mocap"}]))
    np.testing.assert_allclose(results.records["translation_m"], 0.01)


def test_truth_that_the_estimator_broadcasts_is_a_finding(bag):
    path = bag({"/tf": transforms(FRAMES, "camera", "mug"), "/net": poses(FRAMES)})
    assert "truth_is_estimate" in codes(score(path, mug_config()))


def test_a_tf_estimate_over_several_edges_against_a_file(bag, files):
    drift = np.tile(OFFSET, (len(MOCAP), 1))
    odometry = transforms(MOCAP, "map", "odom", drift)
    tag = transforms(FRAMES, "odom", "tag36h11:0", between(OFFSET, glide(FRAMES)))
    path = bag({"/tf": topics.joined(odometry, tag)})
    results = score(path, truth=files["truth"], estimate="tf:map:tag36h11:0")
    exact(results)
    assert set(results.records["frame"]) == {"map"}


def test_a_time_offset_applies_to_truth_from_tf(bag):
    path = bag({"/tf": transforms(MOCAP, "camera", "body"), "/net": poses(FRAMES, glide(FRAMES + 0.05))})
    exact(score(path, mug_config(frames=[{"child": "mug", "source": "tf:camera:body", "time_offset_s": 0.05}])))


def test_a_file_of_estimates_beside_a_bag_of_truth(bag, files):
    track = exact(score(bag({"/mocap": poses(MOCAP, frame="world")}), truth="/mocap", estimate=files["estimate"]))
    assert track["latency_s"] is None
    assert track["time_in_tolerance"] == 1


def test_a_file_that_counts_from_zero_can_start_with_the_bag(bag, tmp_path):
    path = bag({"/other": topics.flags([0], [True]), "/net": poses(FRAMES)})
    truth = write_tum(tmp_path / "take.txt", MOCAP, epoch_s=0)
    exact(score(path, mug_config(frames=[{"child": "mug", "source": str(truth), "start": "bag"}])))
    with pytest.raises(InputError, match=r"share no time.*1700000000\.100 to.*0\.000 to 3\.980.*counts from zero"):
        score(path, truth=truth, estimate="/net")


@pytest.mark.parametrize("align", ["origin", "se3"])
def test_alignment_joins_frames_that_nothing_connects(bag, align):
    truth = glide(MOCAP, 0.1 * np.sin(MOCAP))
    path = bag({"/mocap": poses(MOCAP, truth, frame="world"), "/net": poses(MOCAP[::5], compose(OFFSET, truth[::5]))})
    exact(score(path, **TOPICS, align=align), 40)
    with pytest.raises(InputError, match=r"No path leads from 'camera'.*'world'.*--align"):
        score(path, **TOPICS)


def test_scoring_from_the_middle_keeps_static_transforms_from_the_start(bag):
    path = bag(
        {
            "/tf_static": transforms([0.0], "world", "camera", [OFFSET]),
            "/mocap": poses(MOCAP, frame="world"),
            "/net": poses(FRAMES, compose(invert(OFFSET), glide(FRAMES)), delay_s=0.2),
        }
    )
    results = score(path, **TOPICS, start_s=1.95, end_s=3.05)
    exact(results, 11)
    assert seconds([results.timeline["start_ns"][0], results.timeline["end_ns"][-1]]) == pytest.approx([1.95, 3.05])
    with pytest.raises(InputError, match="past the end"):
        score(path, **TOPICS, start_s=60)


def test_a_looped_bag_gives_a_segment_a_loop(bag):
    def loops(time_s, frame):
        return topics.joined(*(poses(time_s, delay_s=4 * loop, frame=frame) for loop in range(3)))

    static = transforms([0.0], "world", "camera", [[0, 0, 0, 0, 0, 0, 1.0]])
    path = bag({"/tf_static": static, "/mocap": loops(MOCAP, "world"), "/net": loops(FRAMES, "camera")})
    results = score(path, **TOPICS)
    assert exact(results, 3 * len(FRAMES))["time_in_tolerance"] == 1
    assert np.bincount(results.records["segment"]).tolist() == [len(FRAMES)] * 3


def test_simulated_time_with_a_reset_of_the_simulator(bag):
    def twice(time_s):  # At half speed.
        return np.tile(time_s, 2) - 1e9, np.tile(glide(time_s), (2, 1)), np.concatenate([2 * time_s, 2 * time_s + 8])

    clock_s, _, wall_s = twice(ticks(0, 4, 200))
    truth_s, truth, truth_arrival_s = twice(MOCAP)
    stamp_s, pose, arrival_s = twice(FRAMES)
    path = bag(
        {
            "/clock": topics.clock(wall_s, clock_s),
            "/mocap": poses(truth_arrival_s, truth, stamp_s=truth_s),
            "/net": poses(arrival_s, pose, delay_s=0.101, stamp_s=stamp_s),
        }
    )
    results = score(path, **TOPICS)
    assert exact(results, 2 * len(FRAMES))["latency_s"]["median"] == pytest.approx(0.05, abs=1e-6)
    assert set(results.records["segment"]) == {0, 1}


def test_stamps_that_are_all_zero_are_replaced_by_arrival(bag):
    path = bag({"/mocap": poses(MOCAP), "/net": poses(FRAMES, stamp_s=0 * FRAMES - EPOCH_S)})
    results = score(path, **TOPICS)
    assert exact(results)["latency_s"] is None
    assert "zero_stamps" in codes(results)


def test_mocap_stamped_in_bursts_gives_finite_numbers(bag):
    time_s = ticks(0, 4, 200)
    stamp_s = np.ceil(time_s * 25) / 25 + np.random.default_rng(0).integers(-2, 2, len(time_s)) * 1e-6
    results = score(
        bag({"/mocap": poses(time_s, stamp_s=stamp_s), "/net": poses(FRAMES)}),
        **TOPICS,
    )
    (track,) = results.summary["tracks"]
    assert track["time_in_tolerance"] == 1
    assert track["errors"]["translation_m"]["max"] < 0.02 * 0.04


def test_trailing_silence_on_a_fixture_is_lost_time(bag):
    path = bag({"/net": poses(ticks(0, 1, 10), [[0, 0, 1, 0, 0, 0, 1.0]] * 10), "/other": topics.flags([10], [True])})
    (track,) = score(path, mug_config(frames=[{"child": "mug", "parent": "camera", "xyz": [0, 0, 1]}])).summary[
        "tracks"
    ]
    assert (track["precision"], track["time_in_tolerance"]) == (1, pytest.approx(0.14))
    assert (track["counts"]["missed"], track["success_rate"]) == (86, 10 / 96)


def test_poses_with_no_names_are_picked_by_place_and_never_merged(bag):
    lists = np.stack([glide(MOCAP, 0.5), glide(MOCAP)], axis=1)
    path = bag({"/mocap": topics.pose_arrays(MOCAP, lists), "/net": poses(FRAMES)})
    exact(score(path, truth="/mocap#1", estimate="/net"))
    with pytest.raises(InputError, match="several bodies: '0', '1'"):
        score(path, **TOPICS)
    with pytest.raises(InputError, match=r"'mug' is not on /mocap. Seen there: '0', '1'"):
        score(path, truth="/mocap#mug", estimate="/net")


def test_an_estimator_that_finds_nothing_scores_zero(bag):
    path = bag({"/mocap": poses(MOCAP), "/net": topics.pose_arrays(FRAMES, [[]] * len(FRAMES))})
    (track,) = score(path, **TOPICS).summary["tracks"]
    assert (track["counts"]["estimates"], track["time_in_tolerance"]) == (0, 0)


@pytest.mark.parametrize(
    ("sent", "truth", "message"),
    [
        ({"/mocap": poses(MOCAP)}, "/mocab", "has no topic /mocab.*Did you mean /mocap"),
        ({"/mocap": topics.flags([0], [True])}, "/mocap", "/mocap.*std_msgs/msg/Bool"),
        ({"/gazebo": transforms(MOCAP, "", "")}, "/gazebo", "empty frame name"),
        (
            {"/tf": topics.joined(MUG_TF, transforms([1.0], "table", "mug"))},
            "tf:camera:mug",
            "two parents",
        ),
        ({"/tf": MUG_TF}, "tf:camera:mugg", "'mugg'.*'mug'"),
        ({"/mocap": poses(MOCAP + 900)}, "/mocap", "share no time"),
    ],
)
def test_a_bag_that_cannot_be_scored_is_refused_with_the_cause(bag, sent, truth, message):
    with pytest.raises(InputError, match=message):
        score(bag({"/net": poses(FRAMES), **sent}), truth=truth, estimate="/net")


def test_milliseconds_read_as_seconds_are_named(tmp_path):
    truth = write_tum(tmp_path / "truth.txt", 1000 * (MOCAP + 500), glide(MOCAP), epoch_s=0)
    with pytest.raises(InputError, match=r"share no time.*milliseconds"):
        score(truth=truth, estimate=write_tum(tmp_path / "net.txt", FRAMES + 500, epoch_s=0))


def test_results_do_not_depend_on_what_was_scored_before(files, tmp_path):
    other = write_tum(tmp_path / "other.txt", FRAMES, random_poses(np.random.RandomState(0), len(FRAMES)))
    first, second, third = (
        score(truth=files["truth"], estimate=e).summary for e in (files["estimate"], other, files["estimate"])
    )
    assert first == third != second


def test_the_command_writes_results_once_and_refuses_in_one_message(files, tmp_path):
    arguments = ["score", "--truth", files["truth"], "--estimate", files["estimate"]]
    pose_eval(*arguments, "--json", cwd=tmp_path)
    assert not (tmp_path / "results").exists()
    assert "results/" in pose_eval(*arguments, cwd=tmp_path).stdout
    (folder,) = (tmp_path / "results").iterdir()
    assert {"summary.json", "records.parquet", "report.html"} <= {path.name for path in folder.iterdir()}
    assert "--overwrite" in refusal(*arguments, "--out", folder)
    assert "gone.txt" in refusal("score", "--truth", tmp_path / "gone.txt", "--estimate", files["estimate"])


def test_a_run_with_no_mesh_loads_no_heavy_library(files):
    script = (
        "import sys, pose_eval_ros; pose_eval_ros.score(truth=sys.argv[1], estimate=sys.argv[2]); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script, *files.values()], text=True).split()
    assert not {"numba", "scipy", "trimesh", "cv2", "plotly", "rclpy"} & set(loaded)
