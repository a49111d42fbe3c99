"""init, doctor and calibrate on a running system, which this process plays."""

import json

import numpy as np
import pytest
import yaml
from support.commands import POSE_EVAL
from support.reference_calibration import distance
from support.ros import needs_ros, ros_domain
from support.scenario.motions import waved
from support.scenario.poses import random_offset, to_matrix, to_pose

from pose_eval_ros.io.config_files import load_config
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
            stamp_ns, (pose,) = round((1000 + time_s) * 1e9), motion([time_s])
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


RIG = """\
objects: {mug: {}}
estimators: {tracker: {source: /estimate}}
frames:
  - {child: markers, source: /truth}  # The ceiling cameras.
  - {child: mug, parent: markers}
  - {child: camera, parent: world}  # On the tripod.
"""


def test_calibrate_fits_what_it_heard_until_ctrl_c_and_keeps_the_comments(tmp_path):
    from geometry_msgs.msg import PoseStamped

    random, path = np.random.default_rng(0), tmp_path / "rig.yaml"
    motion = waved(random)
    camera = random_offset(random, (1, 1), (70, 70))
    body = random_offset(random, (0.1, 0.1), (40, 40))
    path.write_text(RIG)
    out = tmp_path / "calibrated.yaml"
    with ros_domain(tmp_path) as ros:
        truth, estimate = (ros.node.create_publisher(PoseStamped, name, 1000) for name in ("/truth", "/estimate"))
        process = ros.start(*POSE_EVAL, "calibrate", "-c", path, "--out", out, "--seconds", 600)
        ros.until(lambda: "Listening" in process.log())
        ros.until(lambda: truth.get_subscription_count() and estimate.get_subscription_count())
        for time_s in np.arange(300) / 30:
            stamp_ns, (pose,) = round((1000 + time_s) * 1e9), motion([time_s])
            truth.publish(pose_stamped(stamp_ns + 80_000_000, "world", pose))
            estimate.publish(pose_stamped(stamp_ns, "camera", to_pose(np.linalg.inv(camera) @ to_matrix(pose) @ body)))
            ros.pause(0.005)
        process.finish()

    markers, *fitted = load_config(out).frames
    assert markers.time_offset_s == pytest.approx(0.08, abs=0.001)
    assert np.max([distance(edge.pose(), true) for edge, true in zip(fitted, (body, camera), strict=True)]) < 0.5
    assert out.read_text().count("#") == 2
