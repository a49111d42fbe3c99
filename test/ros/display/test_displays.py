"""The simulator, the simulated estimator and the monitor as three processes, watched through real subscriptions."""

import itertools
import json
import time
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from support.commands import POSE_EVAL
from support.live import MUG, await_subscribers, publisher
from support.ros import needs_ros, ros_domain
from support.scenario.simulator import COLOR, INFO, simulated_scenario
from support.watching import Watcher, pose_of

from pose_eval_ros.io.messages import encoder
from pose_eval_ros.perception.scene import VGA, Scene, downscale_camera
from pose_eval_ros.report.appearance import FAILING_RGB, GOOD_RGB, TRUTH_RGB
from pose_eval_ros.workflows import demo_files

pytestmark = needs_ros


def stamp_ns(message):
    return message.header.stamp.sec * 10**9 + message.header.stamp.nanosec


def test_a_planted_failure_shows_in_the_markers_and_the_overlay_keeps_the_camera_stamps(tmp_path):
    from geometry_msgs.msg import PoseStamped
    from rclpy.serialization import deserialize_message
    from sensor_msgs.msg import CameraInfo, Image
    from visualization_msgs.msg import Marker, MarkerArray

    start_ns = time.time_ns()
    scene = ["--ros-args", "-p", "seed:=4", "-p", f"start_ns:={start_ns}", "-p", "shrink:=4", "-p", "rate_hz:=5"]
    with ros_domain(tmp_path) as ros:
        nodes = [ros.start_module(f"pose_eval_ros.ros.{name}", *scene) for name in ("simulator", "simulated_estimator")]
        monitor = ros.start(*POSE_EVAL, "monitor", "-c", demo_files.write_demo_files(tmp_path, 4), "--json")
        mocap, infos = ros.collect(PoseStamped, demo_files.MOCAP_TOPIC), ros.collect(CameraInfo, demo_files.INFO_TOPIC)
        ros.until(lambda: mocap and infos)
        ros.node.destroy_subscription(next(ros.node.subscriptions))  # On a busy machine, mocap starves the others.
        arrays, overlays = [], ros.collect(Image, "/pose_eval/overlay", 1)
        ros.node.create_subscription(MarkerArray, "/pose_eval/markers", lambda raw: arrays.append(raw), 1, raw=True)

        def showing(word):
            return next((array for array in arrays if word in array), None)

        failing = deserialize_message(
            ros.until(lambda: overlays and showing(b":OK") and showing(b":ERROR")), MarkerArray
        )
        ros.until(lambda: stamp_ns(overlays[-1]) in map(stamp_ns, infos))
        (track,) = json.loads(monitor.finish())["tracks"]
        for node in nodes:
            node.finish()
            assert "simulated" in node.log()

    meshes = {marker.ns for marker in failing.markers if marker.type == Marker.TRIANGLE_LIST}
    assert meshes == {"truth", "simulated/estimate"}
    assert (overlays[0].width, overlays[0].encoding, len(overlays[0].data)) == (640, "rgb8", 640 * 480 * 3)
    assert track["counts"]["scored"] > 0 and 0 < track["success_rate"] < 1
    expected = Scene(4, speed=demo_files.SPEED).T_world_object(
        np.array([stamp_ns(each) - start_ns for each in mocap]) / 1e9
    )
    np.testing.assert_allclose([pose_of(each) for each in mocap], expected, atol=1e-3)


@pytest.mark.parametrize("setting", ["rate_hz:=0", "seed:=abc"])
def test_a_bad_parameter_is_one_message(tmp_path, setting):
    with ros_domain(tmp_path) as ros:
        node = ros.start_module("pose_eval_ros.ros.simulator", "--ros-args", "-p", setting)
        node.finish(None, status=2)
    assert f"The parameter {setting.split(':')[0]} takes a whole number" in node.log()


class Listened:
    """A node whose publishers have as many subscribers as the test says."""

    subscribers = 0

    def __init__(self):
        self.sent = Counter()

    def create_publisher(self, kind, topic, depth):
        return SimpleNamespace(
            get_subscription_count=lambda: self.subscribers, publish=lambda _: self.sent.update([topic])
        )


def test_displays_are_built_only_while_watched_and_not_shed(tmp_path):
    from pose_eval_ros.ros.display.displays import Displays

    scenario = simulated_scenario(1, 5, scene=Scene(1, camera=downscale_camera(VGA, 8)))
    watcher = Watcher(
        scenario.write_config(tmp_path, camera={"info": INFO, "color": COLOR}), scenario.messages(images=True)
    )
    node, now_ns = Listened(), 0
    displays = Displays(node, watcher.config, watcher.targets, clock=lambda: now_ns)
    counts = []
    for second, (node.subscribers, displays.shed) in enumerate([(0, False), (1, False), (1, True), (1, False)]):
        for output, color in watcher.ticks(second + 1):
            now_ns = output.now_ns
            displays.update(output, watcher.run, color)
            displays.flush()
        counts.append((node.sent.pop("~/markers", 0), node.sent.pop("~/overlay", 0), displays.wants_color))
    assert counts[0] == (0, 0, False) and counts[2] == (0, 0, True)
    assert all(7 <= markers <= 11 and 10 <= overlays <= 18 for markers, overlays, _ in counts[1::2])


def test_under_simulated_time_the_displays_follow_a_pause_a_silence_and_a_reset(tmp_path):
    from rclpy.qos import ReliabilityPolicy
    from sensor_msgs.msg import Image
    from visualization_msgs.msg import MarkerArray

    camera, config = downscale_camera(VGA, 8), tmp_path / "config.yaml"
    config.write_text(json.dumps(MUG | {"camera": {"info": INFO, "color": COLOR}}))
    with ros_domain(tmp_path) as ros:
        monitor = ros.start(*POSE_EVAL, "monitor", "-c", config, "--json", "--ros-args", "-p", "use_sim_time:=true")
        clock = publisher(ros, "/clock", "rosgraph_msgs/msg/Clock", reliability=ReliabilityPolicy.BEST_EFFORT)
        truth, estimate = publisher(ros, "/truth"), publisher(ros, "/estimate")
        info, color = publisher(ros, INFO, "sensor_msgs/msg/CameraInfo"), publisher(ros, COLOR, "sensor_msgs/msg/Image")
        arrays, overlays = (
            ros.collect(MarkerArray, "/pose_eval/markers", 1),
            ros.collect(Image, "/pose_eval/overlay", 1),
        )
        await_subscribers(ros, clock, truth, estimate, info, color)

        def frames(first_s, error_m):
            """Each call is a frame, 20 ms on by the simulator's clock. No error stands for no estimate."""
            stamps_ns = itertools.count(first_s * 10**9, 20_000_000)

            def send():
                at_ns = next(stamps_ns)
                clock.publish(encoder.encode("rosgraph_msgs/msg/Clock", clock=at_ns))
                truth.publish(encoder.pose_stamped(at_ns, camera.frame, [0, at_ns / 1e13, 1, 0, 0, 0, 1]))
                if error_m is not None:
                    estimate.publish(encoder.pose_stamped(at_ns, camera.frame, [error_m, 0, 1, 0, 0, 0, 1]))
                info.publish(encoder.camera_info(at_ns, camera))
                color.publish(encoder.image(at_ns, camera.frame, np.zeros((60, 80, 3), np.uint8), "rgb8"))

            return send

        def says(word):
            return arrays and any(word in marker.text for marker in arrays[-1].markers)

        def drawn(rgb, from_s, to_s):
            if overlays and from_s * 1e9 <= stamp_ns(overlays[-1]) < to_s * 1e9:
                return (np.reshape(overlays[-1].data, (480, 640, 3))[100:] == rgb).all(axis=2).any()

        ros.until(lambda: says(":OK") and drawn(GOOD_RGB, 50, 250), each=frames(50, 0.001))
        count = len(arrays)
        ros.until(lambda: len(arrays) > count + 10)  # Paused for longer than a pose stays fresh.
        assert says(":OK")
        ros.until(lambda: says(":ERROR") and drawn(FAILING_RGB, 1, 50), each=frames(1, 0.2))
        ros.until(lambda: says(":LOST") and drawn(TRUTH_RGB, 300, 500), each=frames(300, None))
        monitor.finish()
