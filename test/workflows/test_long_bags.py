"""A long bag's poses are kept on disk, and the edges that nothing uses are left out. Neither changes a result."""

import shutil
import tracemalloc
from collections import namedtuple

import numpy as np
import pytest
from support.bag_and_live import CONFIG
from support.live import assert_same_results
from support.scenario import topics
from support.scenario.files import write_bag
from support.scenario.motions import glide
from support.scenario.simulator import simulated_scenario
from support.scenario.times import ticks

from pose_eval_ros import score
from pose_eval_ros.errors import InputError
from pose_eval_ros.evaluation.tracking.offline import segment_buffer
from pose_eval_ros.geometry import poses
from pose_eval_ros.inputs import recording
from pose_eval_ros.io.bags import order
from pose_eval_ros.workflows.inputs import make_config
from pose_eval_ros.workflows.setup import pairings
from pose_eval_ros.workflows.setup.calibrate import calibrate
from pose_eval_ros.workflows.setup.doctor import doctor
from pose_eval_ros.workflows.targets import load_targets

TRUTH_S, FRAMES_S = ticks(0, 10, 100), ticks(0.003, 9.9, 30)
STILL = [[0, 0, 0, 0, 0, 0, 1.0]] * len(TRUTH_S)


def as_if_long(monkeypatch):
    monkeypatch.setattr(recording, "MAX_POSES_IN_MEMORY", 100)
    monkeypatch.setattr(segment_buffer, "ROWS_PER_SPILL", 200)
    monkeypatch.setattr(order, "BLOCK_BYTES", 1)
    monkeypatch.setattr("pose_eval_ros.geometry.edge.ROWS_PER_SECTION", 150)


@pytest.mark.parametrize("clock", ["arrival", "other", "looped"])
def test_poses_on_disk_score_and_are_examined_alike(tmp_path, monkeypatch, clock):
    stamps = {"arrival": lambda t: t, "other": lambda t: t - 5000, "looped": lambda t: t % 4}[clock]
    frames_s = FRAMES_S[abs(FRAMES_S - 6) > 0.5]
    sent = {
        "/mug": topics.poses(TRUTH_S, glide(stamps(TRUTH_S) % 100), stamp_s=stamps(TRUTH_S)),
        "/poses": topics.poses(
            frames_s, glide(stamps(frames_s) % 100, 0.01 * frames_s), 0.05, stamp_s=stamps(frames_s)
        ),
    }
    bag, config = write_bag(tmp_path / "bag", sent), make_config(CONFIG)
    in_memory, examined = score(bag, config), doctor(recording.load_recording(config, bag), config)
    as_if_long(monkeypatch)
    loaded = recording.load_recording(config, bag)
    assert loaded.segments[0].builder.store.on_disk and doctor(loaded, config) == examined
    assert_same_results(in_memory, score(bag, config))
    assert len(in_memory.episodes["kind"])


def test_depth_images_are_still_found_for_poses_on_disk(tmp_path, monkeypatch):
    scenario = simulated_scenario(1, 0.5)
    bag = scenario.write_bag(tmp_path / "bag", images=True)
    config = scenario.write_config(tmp_path, mesh=True, images=True)
    in_memory = score(bag, config)
    as_if_long(monkeypatch)
    monkeypatch.setattr(recording, "MAX_POSES_IN_MEMORY", 1)
    assert_same_results(in_memory, score(bag, config))
    assert not np.isnan(in_memory.records["depth_support"]).all()


def test_edges_that_nothing_uses_are_named_and_cost_no_memory(tmp_path):
    links = [topics.transforms(TRUTH_S, "base", f"link{number}", STILL) for number in range(40)]
    arm = [topics.transforms(TRUTH_S, *edge, STILL) for edge in (("base", "wrist"), ("wrist", "camera"))]
    sent = {
        "/tf": topics.joined(*links, *arm),
        "/mug": topics.poses(TRUTH_S, glide(TRUTH_S), frame="base"),
        "/poses": topics.poses(FRAMES_S, glide(FRAMES_S, 0.01), 0.03),
    }
    bag, config = write_bag(tmp_path / "bag", sent), make_config(CONFIG)
    assert score(bag, config).summary["tracks"][0]["errors"]["translation_m"]["max"] == pytest.approx(0.01)
    tracemalloc.start()
    (segment,) = recording.load_recording(config, bag).segments
    kept_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert "link39" in segment.graph.frames() and kept_bytes < 0.4 * 40 * len(TRUTH_S) * 56


def test_a_full_temporary_folder_is_named(tmp_path, monkeypatch):
    sent = {"/mug": topics.poses(TRUTH_S, glide(TRUTH_S)), "/poses": topics.poses(FRAMES_S, glide(FRAMES_S))}
    bag = write_bag(tmp_path / "bag", sent)
    as_if_long(monkeypatch)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(0))
    with pytest.raises(InputError, match="TMPDIR"):
        score(bag, CONFIG)


def tumble(time_s):
    waves = np.sin(time_s[:, None] * np.sqrt([0.3, 0.5, 0.7, 1.1, 1.3, 1.7]))
    return poses.from_rotation_vector(waves[:, :3], 0.3 * waves[:, 3:])


def test_doctor_and_calibrate_find_a_clock_offset_in_a_sample_of_a_long_track(tmp_path, monkeypatch):
    truth_s, frames_s = ticks(0, 60, 100), ticks(0.003, 59, 30)
    sent = {"/mug": topics.poses(truth_s, tumble(truth_s)), "/poses": topics.poses(frames_s, tumble(frames_s + 0.2))}
    as_if_long(monkeypatch)
    monkeypatch.setattr(pairings, "MAX_ESTIMATES", 600)
    monkeypatch.setattr(pairings, "STRETCH_ESTIMATES", 100)
    config = make_config(CONFIG)
    loaded = recording.load_recording(config, write_bag(tmp_path / "bag", sent))
    (track,) = pairings.paired_tracks(loaded, config, load_targets(config))
    assert len(track.pairing) == 600 and np.ptp(track.pairing.stamp_ns) / 1e9 == pytest.approx(np.ptp(frames_s))
    assert [finding["code"] for finding in doctor(loaded, config)["findings"]] == ["clock_offset"]
    assert abs(calibrate(loaded, config).summary["time_offset_s"]) == pytest.approx(0.2, abs=1e-4)
