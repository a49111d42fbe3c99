"""init and doctor on a running system, which this process plays."""

import json

import numpy as np
import yaml
from support.commands import POSE_EVAL
from support.ros import needs_ros, ros_domain
from support.setups import to_pose, waved

from pose_eval_ros.io.messages.encoder import pose_stamped

pytestmark = needs_ros


def test_init_and_doctor_hear_a_best_effort_truth_in_millimetres(tmp_path):
    from geometry_msgs.msg import PoseStamped
    from rclpy.qos import qos_profile_sensor_data

    motion, ticks = waved(np.random.default_rng(0)), iter(range(10**9))
    with ros_domain(tmp_path) as ros:
        truth = ros.node.create_publisher(PoseStamped, "/vrpn_mocap/mug/pose", qos_profile_sensor_data)
        estimate = ros.node.create_publisher(PoseStamped, "/tracker/pose", 10)
        ros.collect(PoseStamped, "/vrpn_mocap/mug/pose", 10)  # Reliable, and so deaf to it.

        def publish():
            time_s = 0.02 * next(ticks)
            stamp_ns, (pose,) = round((1000 + time_s) * 1e9), to_pose(motion([time_s]))
            truth.publish(pose_stamped(stamp_ns, "world", pose * np.repeat([1000, 1], [3, 4])))
            estimate.publish(pose_stamped(stamp_ns, "world", pose))

        def output(*arguments, status):
            process = ros.start(*POSE_EVAL, *arguments)
            process.must_run = False
            ros.until(lambda: process.poll() is not None, publish)
            return process.finish(None, status)

        config = yaml.safe_load(output("init", status=0))
        assert config["estimators"] == {"tracker": {"source": "/tracker/pose", "object": "mug"}}
        config["estimators"]["other"] = {"source": "/absent"}
        (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
        found = json.loads(output("doctor", "-c", tmp_path / "config.yaml", "--seconds", 4, "--json", status=1))

    messages = {finding["code"]: finding["message"] for finding in found["findings"]}
    assert "mug_markers is read in millimetres" in messages["units"]
    assert "/vrpn_mocap/mug/pose, test hears nothing" in messages["qos_mismatch"]
    assert messages["topic_silent"] == "/absent has no publisher."
