import json
import os
import subprocess
import sys

import psutil
from support.commands import POSE_EVAL, refusal
from support.ros import needs_ros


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
    assert (out / "report.html").is_file()
    assert "--overwrite" in refusal("demo", "--out", out)


def test_without_ros_the_live_commands_say_what_to_do():
    script = "import sys; sys.modules['rclpy'] = None; from pose_eval_ros.cli.main import main; main()"
    for name in ("demo", "monitor"):
        done = subprocess.run([sys.executable, "-c", script, name], capture_output=True, text=True)
        assert done.returncode == 2 and "Source your ROS install" in done.stderr
