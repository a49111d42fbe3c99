"""The simulator, the simulated estimator and the monitor as three processes, watched through real subscriptions."""

import json
import time

import numpy as np
import pytest

from pose_eval_ros.perception.scene import Scene
from pose_eval_ros.workflows import demo_files
from support.commands import POSE_EVAL
from support.ros import needs_ros, ros_domain
from support.watching import pose_of

pytestmark = needs_ros


def stamp_ns(message):
    return message.header.stamp.sec * 10**9 + message.header.stamp.nanosec


def test_a_planted_failure_shows_in_the_markers_and_the_overlay_keeps_the_camera_stamps(tmp_path):
    from geometry_msgs.msg import PoseStamped
    from sensor_msgs.msg import CameraInfo, Image
    from visualization_msgs.msg import Marker, MarkerArray

    start_ns = time.time_ns()
    scene = ["--ros-args", "-p", "seed:=4", "-p", f"start_ns:={start_ns}"]
    with ros_domain(tmp_path) as ros:
        nodes = [ros.start_module(f"pose_eval_ros.ros.{name}", *scene) for name in ("simulator", "simulated_estimator")]
        monitor = ros.start(*POSE_EVAL, "monitor", "-c", demo_files.write_demo_files(tmp_path, 4), "--json")
        mocap, infos = ros.collect(PoseStamped, demo_files.MOCAP_TOPIC), ros.collect(CameraInfo, demo_files.INFO_TOPIC)
        ros.until(lambda: mocap and infos)
        arrays, overlays = (
            ros.collect(MarkerArray, "/pose_eval/markers", 1),
            ros.collect(Image, "/pose_eval/overlay", 1),
        )

        def showing(word):
            return next((array for array in arrays if any(f":{word}" in each.text for each in array.markers)), None)

        failing = ros.until(lambda: overlays and showing("OK") and showing("ERROR"))
        ros.until(lambda: stamp_ns(overlays[-1]) in map(stamp_ns, infos))
        (track,) = json.loads(monitor.finish())["tracks"]
        for node in nodes:
            node.finish()
            assert "simulated" in node.log()

    meshes = {marker.ns for marker in failing.markers if marker.type == Marker.TRIANGLE_LIST}
    assert meshes == {"truth", "simulated/estimate"}
    assert (overlays[0].width, overlays[0].encoding, len(overlays[0].data)) == (640, "rgb8", 640 * 480 * 3)
    assert track["errors"]["translation_m"]["median"] < 0.05 and track["episodes"]
    expected = Scene(4).T_world_object(np.array([stamp_ns(each) - start_ns for each in mocap]) / 1e9)
    np.testing.assert_allclose([pose_of(each) for each in mocap], expected, atol=1e-3)


@pytest.mark.parametrize("setting", ["rate_hz:=0", "seed:=abc"])
def test_a_bad_parameter_is_one_message(tmp_path, setting):
    with ros_domain(tmp_path) as ros:
        node = ros.start_module("pose_eval_ros.ros.simulator", "--ros-args", "-p", setting)
        node.finish(None, status=2)
    assert f"The parameter {setting.split(':')[0]} takes a whole number" in node.log()
