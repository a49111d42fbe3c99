"""init, doctor, calibrate and score, as a new user runs them."""

import numpy as np
import pytest
from support.commands import pose_eval, pose_eval_json, refusal
from support.scenario.generators import mocap_scenario
from support.scenario.poses import random_offset


def test_from_a_bag_with_a_marker_offset_and_a_skewed_clock_to_the_right_numbers(tmp_path):
    scenario = mocap_scenario(0, 30, outliers=0)
    scenario.truth.transform(right=random_offset(scenario.random, (0.06, 0.06), (70, 70)))
    scenario.truth.time_s += 0.08
    bag, config = scenario.write_bag(tmp_path / "bag"), tmp_path / "config.yaml"

    config.write_text(pose_eval("init", bag).stdout)
    told = pose_eval("doctor", bag, "-c", config, status=1).stdout
    assert all(words in told for words in ("object_offset", "read 80 ms later", "pose-eval calibrate"))

    printed = pose_eval("calibrate", bag, "-c", config).stdout
    assert "absorbs any steady bias" in printed
    config.write_text(config.read_text().partition("\nframes:")[0] + printed[printed.index("\nframes:") :])
    assert pose_eval_json("doctor", bag, "-c", config)["findings"] == []

    (track,) = pose_eval_json("score", bag, "-c", config)["tracks"]
    assert track["success_rate"] == 1
    assert track["errors"]["translation_m"]["rmse"] == pytest.approx(0.002 * np.sqrt(3), rel=0.05)
    assert track["errors"]["rotation_deg"]["rmse"] == pytest.approx(0.5 * np.sqrt(3), rel=0.05)


def test_two_files_give_a_whole_config_that_can_be_moved_with_them(tmp_path):
    scenario, take = mocap_scenario(0, 15, outliers=0), tmp_path / "take"
    take.mkdir()
    for name, rows in {"truth": scenario.truth, "estimate": scenario.estimates}.items():
        np.savetxt(take / f"{name}.txt", np.column_stack([rows.stamp_ns / 1e9, rows.pose]), fmt="%.6f")
    command = ["calibrate", "--truth", "truth.txt", "--estimate", "estimate.txt", "--out", "fitted.yaml"]
    assert pose_eval_json(*command, cwd=take)["time_offset_s"] == pytest.approx(0, abs=0.002)
    assert "--overwrite" in refusal(*command, cwd=take)
    assert "--fit takes" in refusal(*command, "--fit", "clock", cwd=take)
    moved = take.rename(tmp_path / "moved")
    assert pose_eval_json("score", "-c", moved / "fitted.yaml")["tracks"][0]["success_rate"] == 1
