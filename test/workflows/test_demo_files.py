import pytest
from support.rigs import make_rig

from pose_eval_ros.io.config_files import load_config
from pose_eval_ros.perception.scene import Scene
from pose_eval_ros.workflows import demo_files
from pose_eval_ros.workflows.score import score


def test_the_config_puts_the_camera_where_the_scene_has_it(tmp_path):
    config = load_config(demo_files.write_demo_files(tmp_path / "new", tracker=True))
    assert config.frames[1].pose() == pytest.approx(Scene().T_world_camera(), abs=1e-8)
    assert list(config.estimators) == ["simulated", "tracker"] and config.objects["drill"].mesh.path.is_file()


def test_each_fault_of_the_demo_gives_its_episode(tmp_path):
    rig = make_rig(0, faults=demo_files.FAULTS, rate_hz=15)
    (track,) = score(rig.write_bag(tmp_path / "bag"), rig.write_config(tmp_path)).summary["tracks"]
    found = [episode["cause"] or episode["kind"] for episode in track["episodes"]]
    assert found == ["lag", "flip", "lost", "drift", "frozen", "jump", "late", "lost"]
    for episode, planted in zip(track["episodes"], rig.episodes()):
        assert all(abs(episode[bound] - planted[bound]) < 2e9 / 15 for bound in ("start_ns", "end_ns"))
