import json
import os
import shutil
import subprocess
import sys

import psutil
import pytest
from support.commands import POSE_EVAL, pose_eval, refusal
from support.files import STORED, contents
from support.ros import needs_ros

from pose_eval_ros import read_results


@needs_ros
def test_the_demo_runs_real_nodes_and_its_bag_scores_as_the_live_run(tmp_path):
    out, environment = tmp_path / "out", os.environ | {"ROS_LOG_DIR": str(tmp_path), "ROS_DOMAIN_ID": "7"}
    command = [*POSE_EVAL, "demo", "--seconds", "6", "--out", out, "--json"]
    with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=environment) as demo:
        log = ""
        while "The monitor is running" not in log and (line := demo.stderr.readline()):
            log += line
        nodes = demo.children()
        settings = {
            (node.environ()["ROS_AUTOMATIC_DISCOVERY_RANGE"], node.environ()["ROS_DOMAIN_ID"]) for node in nodes
        }
        log += demo.stderr.read()
        summary = demo.stdout.read()
    assert demo.returncode == 0 and "the same numbers as the live run" in log, log
    ((discovery, domain),) = settings
    assert discovery == "LOCALHOST" and domain != "7"
    assert len(nodes) == 4 and not any(node.is_running() for node in nodes)
    simulated, tracker = json.loads(summary)["tracks"]
    assert simulated["counts"]["scored"] > 0 and tracker["estimator"] == "tracker"
    first_ns = read_results(out).timeline["start_ns"].min()
    assert all(episode["start_ns"] > first_ns + 0.5e9 for episode in simulated["episodes"])
    assert (out / "report.html").is_file()
    assert "--overwrite" in refusal("demo", "--out", out)

    (out / "bag/notes.txt").write_text("mine")
    first = (out / "bag/bag_0.mcap").read_bytes()
    pose_eval("demo", "--seconds", 2, "--no-tracker", "--out", out, "--overwrite", env=environment)
    assert (out / "bag/notes.txt").read_text() == "mine" and (out / "bag/bag_0.mcap").read_bytes() != first
    assert len(json.loads((out / "summary.json").read_text())["tracks"]) == 1


@needs_ros
@pytest.mark.parametrize("with_config", [True, False])
def test_the_demo_does_not_take_a_real_recording_for_its_own(tmp_path, with_config):
    out = shutil.copytree(STORED / "format_1", tmp_path / "out")
    if not with_config:
        (out / "config.yaml").unlink()
    before = contents(out)
    assert "never replaced" in refusal("demo", "--out", out, "--overwrite")
    assert contents(out) == before


def test_without_ros_the_live_commands_say_what_to_do():
    script = "import sys; sys.modules['rclpy'] = None; from pose_eval_ros.cli.main import main; main()"
    for name in ("demo", "monitor"):
        done = subprocess.run([sys.executable, "-c", script, name], capture_output=True, text=True)
        assert done.returncode == 2 and "Source your ROS install" in done.stderr
