import numpy as np
import pytest
import trimesh
from support.scenario.files import pose_lines, write_lines
from support.scenario.motions import swing
from support.scenario.poses import noisy

from pose_eval_ros import score
from pose_eval_ros.analysis.checks import quick_checks
from pose_eval_ros.inputs.recording import load_recording
from pose_eval_ros.workflows.inputs import make_config
from pose_eval_ros.workflows.setup.doctor import doctor
from pose_eval_ros.workflows.targets import load_targets

TIMES = np.arange(0, 5, 0.05)


def mesh_findings(tmp_path, diameter, units, range_m=0.8):
    """Those of `score`, of `doctor`, and of the checks that the monitor runs, for a ball of that many file units."""
    trimesh.creation.icosphere(1, diameter / 2).export(tmp_path / "ball.ply")
    pose = swing(TIMES, [0, 0, range_m - 0.8])
    truth, estimate = (
        write_lines(tmp_path / name, pose_lines(TIMES, own))
        for name, own in (("truth.txt", pose), ("net.txt", noisy(pose)))
    )
    config = make_config(truth=truth, estimate=estimate, mesh=tmp_path / "ball.ply", mesh_units=units)
    results = score(None, config)
    live = list(map(vars, quick_checks(results.records, config, load_targets(config))))
    reports = results.summary["findings"], doctor(load_recording(config, None), config)["findings"], live
    return [[finding for finding in findings if finding["code"] == "mesh_units"] for findings in reports]


@pytest.mark.parametrize(
    ("diameter", "units", "advice"),
    [
        (7, "m", "units: mm if it is in millimetres and 7 mm across"),
        (4, "m", "units: cm if it is in centimetres and 40 mm across"),
        (2, "m", "units: in if it is in inches and 50.8 mm across"),
        (0.2, "cm", "units: m if it is in metres and 200 mm across"),
    ],
)
def test_a_mesh_that_cannot_be_seen_from_its_range_is_a_finding(tmp_path, diameter, units, advice):
    for (finding,) in mesh_findings(tmp_path, diameter, units):
        assert "ball.ply" in finding["message"] and advice in finding["fix"]


@pytest.mark.parametrize(
    ("diameter", "units", "range_m"),
    [(7, "mm", 0.8), (3, "mm", 0.2), (4.5, "m", 8), (1.4, "m", 0.6), (0.6, "m", 0), (0.1, "m", 300)],
    ids=["a pin", "a screw", "a car", "a pallet close up", "at a world's origin", "far from a map's origin"],
)
def test_small_and_large_objects_at_their_own_ranges_are_not(tmp_path, diameter, units, range_m):
    assert mesh_findings(tmp_path, diameter, units, range_m) == [[], [], []]


@pytest.mark.parametrize(("name", "expected"), [("points.obj", ["mesh_without_faces"]), ("points.ply", [])])
def test_an_obj_with_no_faces_may_have_been_cut_at_the_end_of_a_line(tmp_path, name, expected):
    trimesh.PointCloud(trimesh.creation.icosphere(1, 0.05).vertices).export(tmp_path / name)
    truth = write_lines(tmp_path / "truth.txt", pose_lines(TIMES, swing(TIMES)))
    estimate = write_lines(tmp_path / "net.txt", pose_lines(TIMES, noisy(swing(TIMES))))
    findings = score(truth=truth, estimate=estimate, mesh=tmp_path / name).summary["findings"]
    assert [finding["code"] for finding in findings] == expected
