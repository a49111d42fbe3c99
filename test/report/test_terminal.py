import re

import numpy as np
from support.scenario.simulator import simulated_scenario

from pose_eval_ros import score, symmetries
from pose_eval_ros.report.terminal import print_results
from pose_eval_ros.report.terminal.shapes import print_symmetries


def test_an_object_with_no_truth_and_no_valid_pose_is_not_shown_with_a_tolerance(tmp_path, capsys):
    scenario = simulated_scenario(1, 2)
    scenario.estimates.pose[:] = np.nan
    print_results(score(scenario.write_bag(tmp_path / "bag"), scenario.config(objects={"drill": {"truth": []}})))
    printed = capsys.readouterr().out
    assert "No truth" in printed and "Tolerance" not in printed


def test_the_tolerance_suggested_for_a_scan_finds_its_symmetry(data, capsys):
    mesh = data / "meshes/sugar_box_scan.ply"
    print_symmetries(symmetries(mesh))
    suggested_mm = float(re.search(r"--tolerance ([\d.]+)", capsys.readouterr().out)[1])
    assert symmetries(mesh, "m", suggested_mm / 1000)["axes"]
