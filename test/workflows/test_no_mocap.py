"""Depth columns, suspicion, consistency and fiducial truth, through `score`."""

import json

import numpy as np
import pytest
from support.camera_traffic import frame, write_frames
from support.printed import BOARD, LENS, MARKER, drawing, photograph
from support.scenario.simulator import simulated_scenario
from support.scenario.times import EPOCH_NS

from pose_eval_ros.geometry import poses
from pose_eval_ros.perception.faults import Fault
from pose_eval_ros.perception.scene import VGA, Scene, downscale_camera
from pose_eval_ros.workflows.score import score

SCENE = Scene(camera=downscale_camera(VGA, 2))


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    faults = [Fault("jump", 1.0, 1.5, 0.06), Fault("flip", 2.4, 3.0)]
    scenario = simulated_scenario(seconds=5.5, faults=faults, scene=SCENE, rate_hz=15, noise_m=0.001)
    folder = tmp_path_factory.mktemp("rig")
    return scenario, scenario.write_bag(folder / "bag", images=True)


def seconds(records):
    return (records["stamp_ns"] - EPOCH_NS) / 1e9


def test_depth_columns_tell_faults_from_occlusion(recorded, tmp_path):
    scenario, bag = recorded
    results = score(bag, scenario.write_config(tmp_path, mesh=True, images=True))
    records = results.records
    clear, hidden = records["ok"] & (seconds(records) < 3), SCENE.hidden(seconds(records))
    assert records["visibility"][clear].min() > 0.95 and records["visibility"][hidden].max() == 0
    assert records["vsd"][clear].max() < 0.3 < records["vsd"][~records["ok"]].min()
    assert records["depth_support"][clear].min() > 0.7 > records["depth_support"][~records["ok"]].max()
    assert np.isnan(records["depth_support"][hidden]).all()
    # Every right pose outranks every wrong one, but for those that are hidden, which rank lowest.
    auroc = results.summary["tracks"][0]["risk_coverage"]["depth_support"]["auroc"]
    assert auroc == pytest.approx(np.isfinite(records["depth_support"][records["ok"]]).mean(), abs=0.05)


def test_with_no_truth_the_planted_faults_are_suspect_and_nothing_is_called_accurate(recorded, tmp_path):
    scenario, bag = recorded
    objects = {"drill": {"mesh": "drill.ply", "truth": []}}
    (track,) = score(bag, scenario.write_config(tmp_path, mesh=True, images=True, objects=objects, frames=[])).summary[
        "tracks"
    ]
    assert track["success_rate"] is None and track["time_in_tolerance"] is None
    assert [episode["kind"] for episode in track["episodes"]] == ["suspect", "suspect"]
    for episode, fault in zip(track["episodes"], scenario.simulation.faults):
        span_s = (np.array([episode["start_ns"], episode["end_ns"]]) - EPOCH_NS) / 1e9
        assert span_s == pytest.approx([fault.start_s, fault.end_s], abs=0.15)


def test_depth_from_another_camera_is_named(recorded, tmp_path):
    scenario, bag = recorded
    intrinsics = {"fx": 525, "fy": 525, "cx": 319.5, "cy": 239.5, "width": 640, "height": 480}
    results = score(
        bag, scenario.write_config(tmp_path, mesh=True, camera={"depth": "/camera/depth", "intrinsics": intrinsics})
    )
    assert "depth_other_camera" in [finding["code"] for finding in results.summary["findings"]]
    assert np.isnan(results.records["depth_support"]).all()


def test_a_still_object_gives_its_consistency(tmp_path):
    scene = Scene(speed=0, camera_moves=True)
    scenario = simulated_scenario(seconds=20, faults=[Fault("flip", 5.0, 7.0)], scene=scene, noise_m=0.002)
    camera = [{"child": "camera", "source": "/mocap/camera"}]
    config = scenario.write_config(tmp_path, objects={"drill": {"truth": {"static_in": "world"}}}, frames=camera)
    (track,) = score(scenario.write_bag(tmp_path / "bag"), config).summary["tracks"]
    found = track["consistency"]
    assert found["flips"]["share"] == pytest.approx(0.1, abs=0.01) and track["success_rate"] is None
    assert found["mean_poses"][0]["xyz"] == pytest.approx(scene.T_world_object(0.0)[:3], abs=0.0005)


def fiducial_run(folder, shown, configured):
    """A part 5 cm above the pattern, estimated 4 mm off. The pattern is covered in frames 8 to 12."""
    random, pattern, T_pattern_part = np.random.default_rng(0), drawing(shown), poses.from_rpy((0, 0, 0), (0, 0, 0.05))

    def frame_at(stamp_ns, time_s):
        pose = poses.from_rpy((2.7, 0.3 * time_s, time_s), (0.05 * time_s, 0, 0.6))
        grey = photograph(pattern, pose, LENS, random) * (not 0.75 < time_s < 1.25)
        estimate = poses.compose(pose, T_pattern_part) + np.array([0.004, 0, 0, 0, 0, 0, 0])
        return frame(stamp_ns, LENS, grey=grey, estimate=estimate)

    config = {
        "objects": {"part": {}},
        "estimators": {"net": {"source": "/estimate", "object": "part"}},
        "frames": [
            {"child": "plate", "fiducial": configured.model_dump(exclude_none=True)},
            {"child": "part", "parent": "plate", "xyz": [0, 0, 0.05]},
        ],
        "camera": {"info": "/info", "color": "/color"},
    }
    (folder / "config.yaml").write_text(json.dumps(config))
    return score(write_frames(folder / "bag", np.arange(20) / 10, frame_at), folder / "config.yaml")


@pytest.mark.parametrize("fiducial", [MARKER, BOARD], ids=["marker", "board"])
def test_a_fiducial_is_the_truth_and_its_gaps_are_not_the_estimators_failure(tmp_path, fiducial):
    results = fiducial_run(tmp_path, fiducial, fiducial)
    (track,), scored = results.summary["tracks"], results.records["status"] == "scored"
    assert np.flatnonzero(~scored).tolist() == [8, 9, 10, 11, 12]
    assert results.records["translation_m"][scored] == pytest.approx(0.004, abs=0.0005)
    # It turns 6° from one image to the next, so each pose goes stale just before the next comes.
    assert track["success_rate"] == 1 and {episode["kind"] for episode in track["episodes"]} == {"stale"}
    assert any("not seen in 5" in finding["message"] for finding in results.summary["findings"])


def test_a_fiducial_that_is_never_seen_scores_nothing_and_says_why(tmp_path):
    summary = fiducial_run(tmp_path, MARKER, MARKER.model_copy(update={"id": 8})).summary
    assert summary["tracks"][0]["counts"]["no_truth"] == 20
    assert any("dictionary" in finding["fix"] for finding in summary["findings"])
