"""Benchmarks: each true frame is one sample, answered or missed."""

import os
from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from support.commands import pose_eval_json, refusal
from support.scenario.files import write_tum
from support.scenario.motions import glide
from support.scenario.poses import to_matrix
from support.scenario.times import ticks

from pose_eval_ros import read_results, score

FRAMES_S = ticks(0, 20, 10)


def scored(folder, rows, pose=None, truth=None, time_s=FRAMES_S, **options):
    pose = glide(time_s[rows], 0.002) if pose is None else pose
    files = write_tum(folder / "truth.tum", time_s, truth), write_tum(folder / "est.tum", time_s[rows], pose)
    results = score(truth=files[0], estimate=files[1], **options)
    return results, results.summary["tracks"][0]


def write_kitti(path, pose):
    np.savetxt(path, to_matrix(pose)[:, :3].reshape(-1, 12))
    return f"kitti:{path}"


def test_a_file_that_stops_early_misses_the_rest(tmp_path):
    time_s = np.arange(1001) / 30
    truth = write_kitti(tmp_path / "truth.txt", glide(time_s))
    estimate = write_kitti(tmp_path / "est.txt", glide(time_s[:300], 0.002 + 0.1 * (np.arange(300) < 5)))
    summary = pose_eval_json("score", "--truth", truth, "--estimate", estimate, "--rate", 30, "--out", tmp_path / "out")
    (track,) = summary["tracks"]
    assert summary["scoring"] == "frames" and (track["counts"]["missed"], track["judged_share"]) == (701, 1)
    assert (track["success_rate"], track["time_in_tolerance"], track["precision"]) == (
        295 / 1001,
        295 / 1001,
        295 / 300,
    )
    assert read_results(tmp_path / "out").missed["count"].sum() == 701


@pytest.mark.parametrize("seed", range(6))
def test_each_frame_counts_once_with_no_hold_gap_or_freeze(tmp_path, seed):
    """Uneven keyframes, an object that stops dead, and frames that are right, wrong, NaN, doubled or missed."""
    random = np.random.default_rng(seed)
    time_s = np.cumsum(random.choice([0.1, 0.1, 0.1, 0.7], 200))
    truth = glide(5 * np.minimum(time_s, 20))
    truth[unknown := random.random(200) < 0.05] = np.nan
    kinds = random.choice(["right", "wrong", "nan", "both", "missed"], 200, p=[0.6, 0.1, 0.1, 0.1, 0.1])
    offsets = {"right": [0.002], "wrong": [0.2], "nan": [np.nan], "both": [0.002, 0.2], "missed": []}
    rows, y = map(np.array, zip(*((row, y) for row, kind in enumerate(kinds) for y in offsets[kind])))
    results, track = scored(tmp_path, rows, glide(5 * np.minimum(time_s[rows], 20), y), truth, time_s)
    judged = kinds[~unknown | (kinds == "nan")]
    assert results.summary["scoring"] == "frames" and track["counts"]["missed"] == (judged == "missed").sum()
    assert track["success_rate"] == track["time_in_tolerance"] == approx((judged == "right").mean())
    assert track["ci95"]["time_in_tolerance"] == approx(track["ci95"]["success_rate"])
    assert sum(track["loss"]["samples"].values()) == approx(1 - track["success_rate"])
    assert sum(part["count"] for part in track["slices"]["range_m"].values()) == len(judged)


def test_the_way_of_scoring_is_told_from_the_stamps_and_a_setting_overrides_it(tmp_path):
    most, every_third = np.delete(np.arange(200), [50, 51, 120]), np.arange(0, 200, 3)
    by_frame, track = scored(tmp_path, most)
    assert (by_frame.summary["scoring"], track["time_in_tolerance"]) == ("frames", 197 / 200)
    held, track = scored(tmp_path, most, scoring="stream")
    assert (held.summary["scoring"], track["time_in_tolerance"]) == ("stream", 1)
    assert held.protocol["id"] != by_frame.protocol["id"]

    assert scored(tmp_path, every_third)[0].protocol["id"] == held.protocol["id"]
    forced, track = scored(tmp_path, every_third, scoring="frames")
    assert (forced.protocol["id"], track["success_rate"]) == (by_frame.protocol["id"], 67 / 200)


def test_stamps_rounded_in_another_way_are_still_the_frames(tmp_path):
    time_s = np.arange(100) / 30
    write_tum(tmp_path / "truth.tum", time_s, epoch_s=0)
    write_tum(tmp_path / "est.tum", time_s[:50].round(6), glide(time_s[:50], 0.002), epoch_s=0)
    summary = score(truth=tmp_path / "truth.tum", estimate=tmp_path / "est.tum").summary
    assert (summary["scoring"], summary["tracks"][0]["success_rate"]) == ("frames", 0.5)


def test_frames_need_a_truth_that_has_them(tmp_path):
    (config := tmp_path / "rig.yaml").write_text(
        "objects: {mug: {}}\nestimators: {net: {source: est.tum}}\nframes: [{child: mug, parent: cam, xyz: [0, 0, 1]}]"
    )
    write_tum(tmp_path / "est.tum", FRAMES_S)
    assert "needs a true pose for each frame" in refusal("score", "-c", config, "--scoring", "frames", "--json")


@pytest.mark.parametrize(("frames", "expected"), [(1001, 0.922), (300, 0.295)])
def test_rbots_cat(tmp_path, frames, expected):
    """From jinyongji/RBOT-tracking, which holds RBOT's truth (Tjaden et al.) and a tracker's output."""
    if not (folder := os.environ.get("POSE_EVAL_RBOT")):
        pytest.skip("POSE_EVAL_RBOT does not name a folder with poses_first.txt and predicted_poses_cat.txt")
    lines = Path(folder, "predicted_poses_cat.txt").read_text().splitlines(keepends=True)
    (cut := tmp_path / "cut.txt").write_text("".join(lines[: len(lines) - 1001 + frames]))
    (track,) = score(truth=f"rbot:{folder}/poses_first.txt", estimate=f"rbot:{cut}", rate=30).summary["tracks"]
    assert track["success_rate"] == track["time_in_tolerance"] == approx(expected, abs=0.0005)
