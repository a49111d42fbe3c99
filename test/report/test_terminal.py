import re

import numpy as np
from support.rigs import make_rig

from pose_eval_ros import score, symmetries
from pose_eval_ros.report.terminal import print_results
from pose_eval_ros.report.terminal.shapes import print_symmetries


def test_an_object_with_no_truth_and_no_valid_pose_is_not_shown_with_a_tolerance(tmp_path, capsys):
    rig = make_rig(1, 2)
    rig.estimates["pose"][:] = np.nan
    print_results(score(rig.write_bag(tmp_path / "bag"), rig.config(objects={"drill": {"truth": []}})))
    printed = capsys.readouterr().out
    assert "No truth" in printed and "Tolerance" not in printed


def test_the_tolerance_suggested_for_a_scan_finds_its_symmetry(data, capsys):
    mesh = data / "meshes/sugar_box_scan.ply"
    print_symmetries(symmetries(mesh))
    suggested_mm = float(re.search(r"--tolerance ([\d.]+)", capsys.readouterr().out)[1])
    assert symmetries(mesh, "m", suggested_mm / 1000)["axes"]
