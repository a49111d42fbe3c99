"""The checks that scoring runs by itself: the error stands, and one finding names the cause."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.scenario.generators import mocap_scenario
from support.scenario.mistakes import MISTAKES, scenario_with_mistakes
from support.scenario.poses import matrix
from support.scenario.simulator import simulated_scenario

from pose_eval_ros.analysis.checks import quick_checks
from pose_eval_ros.workflows.inputs import make_config
from pose_eval_ros.workflows.score import score
from pose_eval_ros.workflows.targets import load_targets

WORDS = {"estimator": "sim", "status": "scored", "frame": "camera"}


def scored(scenario, folder):
    summary = score(scenario.write_bag(folder / "bag"), scenario.config()).summary
    return [finding for finding in summary["findings"] if finding["code"] in MISTAKES], summary["tracks"][0]


@pytest.mark.parametrize("code", sorted(set(MISTAKES) - {"frame_missing"}))
def test_one_finding_names_the_cause(tmp_path, code):
    findings, _ = scored(scenario_with_mistakes(1, code, seconds=15, truth_hz=60), tmp_path)
    assert [finding["code"] for finding in findings] == [code]


@pytest.mark.parametrize(
    ("turn_deg", "xyz", "code"), [(180, [0, 0, 0], "axis_convention"), (0, [0, 0.06, 0.08], "object_offset")]
)
def test_nothing_is_corrected(tmp_path, turn_deg, xyz, code):
    scenario = mocap_scenario(0, 10, outliers=0)
    scenario.truth.transform(right=matrix(Rotation.from_euler("z", turn_deg, degrees=True), xyz))
    findings, track = scored(scenario, tmp_path)
    assert [finding["code"] for finding in findings] == [code]
    assert track["success_rate"] == 0
    assert track["errors"]["rotation_deg"]["median"] == pytest.approx(turn_deg, abs=1)
    assert track["errors"]["translation_m"]["median"] == pytest.approx(np.linalg.norm(xyz), abs=0.004)


@pytest.mark.parametrize(("side", "blamed"), [("truth", True), ("estimate", False)])
def test_the_side_that_flips_is_the_one_blamed(tmp_path, side, blamed):
    scenario = mocap_scenario(0, 10, outliers=0, truth_hz=30)
    flipping = scenario.truth if side == "truth" else scenario.estimates
    some = scenario.random.random(len(flipping.pose)) < 0.1
    flipping.transform(right=matrix(Rotation.from_euler("x", 50, degrees=True)), rows=some)
    findings, _ = scored(scenario, tmp_path)
    assert ["the reference's, not the estimator's" in finding["message"] for finding in findings] == [True] * blamed


@pytest.mark.parametrize("faults", [[], ["drift", "lag", "flip"], ["frozen", "lost", "jump"]])
def test_an_estimators_own_faults_raise_nothing(tmp_path, faults):
    assert scored(simulated_scenario(0, faults=faults, truth_hz=60), tmp_path)[0] == []


def test_a_long_run_is_checked_through_windows(tmp_path):
    findings, _ = scored(scenario_with_mistakes(1, "clock_offset", seconds=300, truth_hz=20), tmp_path)
    assert [finding["code"] for finding in findings] == ["clock_offset"]


def test_a_really_poor_estimator_raises_nothing(data):
    for estimate in sorted(path for path in data.glob("dope/*/*.txt") if path.stem != "truth"):
        findings = score(truth=estimate.with_stem("truth"), estimate=estimate).summary["findings"]
        assert not [finding for finding in findings if finding["code"] in MISTAKES]


def test_the_worst_of_many_long_tracks_is_the_one_examined():
    scenario, names = mocap_scenario(0, 20, outliers=0), [f"part{index}" for index in range(50)]
    count, truth = len(scenario.estimates.pose), scenario.true_poses(scenario.estimates.time_s)
    config = make_config({"objects": dict.fromkeys(names), "estimators": {"sim": {"source": "/estimate"}}})
    for wrong in ("part1", "part2", "part3"):
        name = np.repeat(np.array(names, object), count)
        records = {
            **{key: np.full(len(name), text, object) for key, text in WORDS.items()},
            "object": name,
            "instance": name,
            "ok": name != wrong,
            "stamp_ns": np.tile(scenario.estimates.stamp_ns, len(names)),
            "truth": np.tile(truth, (len(names), 1)),
            "estimate": np.tile(scenario.estimates.pose, (len(names), 1)),
        }
        records["estimate"][name == wrong, :3] *= 1000
        (finding,) = quick_checks(records, config, load_targets(config))
        assert (finding.code, f"sim on {wrong}:" in finding.message) == ("units", True)
