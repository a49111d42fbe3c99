import pytest
from support.scenario.simulator import expected_episodes, simulated_scenario
from support.scenario.times import EPOCH_NS

from pose_eval_ros.io.config_files import load_config
from pose_eval_ros.perception.scene import Scene
from pose_eval_ros.workflows import demo_files
from pose_eval_ros.workflows.score import score


def test_the_config_puts_the_camera_where_the_scene_has_it(tmp_path):
    config = load_config(demo_files.write_demo_files(tmp_path / "new", tracker=True))
    assert config.frames[1].pose() == pytest.approx(Scene().T_world_camera(), abs=1e-8)
    assert list(config.estimators) == ["simulated", "tracker"] and config.objects["drill"].mesh.path.is_file()


def test_each_fault_of_the_demo_gives_its_episode(tmp_path):
    scenario = simulated_scenario(0, faults=demo_files.FAULTS, rate_hz=15, speed=demo_files.SPEED)
    (track,) = score(scenario.write_bag(tmp_path / "bag"), scenario.write_config(tmp_path)).summary["tracks"]
    episodes = [episode for episode in track["episodes"] if episode["kind"] != "stale"]
    assert [it["cause"] or it["kind"] for it in episodes] == [
        "lag",
        "flip",
        "lost",
        "drift",
        "frozen",
        "jump",
        "late",
        "lost",
    ]
    for episode, planted in zip(episodes, expected_episodes(scenario)):
        assert all(abs(episode[bound] - planted[bound]) < 2e9 / 15 for bound in ("start_ns", "end_ns"))
    for episode in track["episodes"]:
        since_s = (episode["start_ns"] - EPOCH_NS) / 1e9
        assert any(fault.start_s <= since_s <= fault.end_s + 0.4 for fault in demo_files.FAULTS)
