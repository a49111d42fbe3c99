import json

import pytest
from support.commands import pose_eval_json

from pose_eval_ros import score


@pytest.mark.parametrize("name", ["0050/initial", "0050/tuned", "0054/initial", "0059/tuned"])
def test_dope_gives_bop_toolkits_errors(data, name):
    dope = data / "dope"
    expected = json.loads((dope / "expected.json").read_text())[name]
    estimate = dope / f"{name}.txt"
    results = score(truth=estimate.with_name("truth.txt"), estimate=estimate, mesh=dope / "cracker_box.ply")
    (track,) = results.summary["tracks"]
    for count in ("estimates", "invalid", "scored"):
        assert track["counts"][count] == expected.pop(count)
    assert track["success_rate"] * track["counts"]["estimates"] == pytest.approx(expected.pop("within_5deg_5cm"))
    for error, statistics in expected.items():
        assert {key: track["errors"][error][key] for key in statistics} == pytest.approx(statistics, abs=1e-6), error


@pytest.mark.parametrize(("align", "metres", "degrees"), [("none", 0.0200927, 0.702181), ("se3", 0.0135040, 2.047386)])
def test_tum_gives_what_scipy_does(data, align, metres, degrees):
    files = ["--truth", data / "tum/fr1_xyz_mocap.txt", "--estimate", data / "tum/fr1_xyz_rgbdslam.txt"]
    (track,) = pose_eval_json("score", *files, "--align", align)["tracks"]
    assert track["counts"]["scored"] == track["counts"]["estimates"] == 788
    assert track["errors"]["translation_m"]["rmse"] == pytest.approx(metres, abs=1e-7)
    assert track["errors"]["rotation_deg"]["rmse"] == pytest.approx(degrees, abs=1e-6)
    assert track["latency_s"] is None


def test_a_bag_logged_on_another_clock_is_looked_up_through_tf(data):
    results = score(data / "bags/nav2_turtlebot.mcap", truth="tf:map:base_link", estimate="/amcl_pose")
    (track,) = results.summary["tracks"]
    assert (track["counts"]["scored"], track["counts"]["estimates"]) == (129, 135)
    assert track["errors"]["translation_m"]["rmse"] == pytest.approx(0.046847, abs=1e-6)
    assert track["latency_s"] is None
