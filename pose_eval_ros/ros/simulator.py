"""The simulator node: a mocap system and an RGB-D camera that watch the simulated scene, on the system clock."""

import time
from typing import Any

import numpy as np

from pose_eval_ros.io.messages import encoder
from pose_eval_ros.perception.faults import add_pose_noise
from pose_eval_ros.perception.scene import CAMERA_FRAME, VGA, WORLD_FRAME, Scene, downscale_camera
from pose_eval_ros.perception.scene_images import SceneRenderer
from pose_eval_ros.ros.message_types import message_class
from pose_eval_ros.ros.simulation import declare_integer, run_node, seed_and_start
from pose_eval_ros.ros.startup import StopSignal
from pose_eval_ros.workflows import demo_files

MOCAP_PERIOD_NS = 10_000_000
MOCAP_NOISE = (0.0001, 0.02)  # Metres and degrees.
TICK_S = 0.02
CATCH_UP_NS = 1_000_000_000  # After a stall, older mocap samples are dropped.


class Simulator:
    def __init__(self, node: Any) -> None:
        seed, self._start_ns = seed_and_start(node)
        self._frame_period_ns = 10**9 // declare_integer(node, "rate_hz", 15, (1, 50), "Camera frames a second.")
        shrink = declare_integer(node, "shrink", 2, (1, 8), "Images are 640×480, divided by this.")
        self._scene = Scene(seed, speed=demo_files.SPEED, camera=downscale_camera(VGA, shrink))
        self._renderer = SceneRenderer(self._scene)
        self._renderer.render(0.0)  # Compiles now, and not between two frames.
        self._random = np.random.default_rng(seed)
        pose, info, image = map(
            message_class, ("geometry_msgs/PoseStamped", "sensor_msgs/CameraInfo", "sensor_msgs/Image")
        )
        self._mocap = node.create_publisher(pose, demo_files.MOCAP_TOPIC, 200)
        self._info = node.create_publisher(info, demo_files.INFO_TOPIC, 10)
        self._color = node.create_publisher(image, demo_files.COLOR_TOPIC, 5)
        self._depth = node.create_publisher(image, demo_files.DEPTH_TOPIC, 5)
        self._last_ns = time.time_ns()

    def tick(self, now_ns: int) -> None:
        """Publishes all mocap samples that became due since the last tick, and the newest due camera frame."""
        since_ns, self._last_ns = max(self._last_ns, now_ns - CATCH_UP_NS), now_ns
        self._publish_mocap(np.arange(since_ns // MOCAP_PERIOD_NS + 1, now_ns // MOCAP_PERIOD_NS + 1) * MOCAP_PERIOD_NS)
        if (frame_ns := now_ns - now_ns % self._frame_period_ns) > since_ns:
            self._publish_frame(frame_ns)

    def _publish_mocap(self, stamp_ns: np.ndarray) -> None:
        measured = add_pose_noise(
            self._scene.T_world_object((stamp_ns - self._start_ns) / 1e9), *MOCAP_NOISE, self._random
        )
        for stamp, pose in zip(stamp_ns.tolist(), measured.tolist()):
            self._mocap.publish(encoder.pose_stamped(stamp, WORLD_FRAME, pose))

    def _publish_frame(self, stamp_ns: int) -> None:
        self._info.publish(encoder.camera_info(stamp_ns, self._scene.camera))
        if self._color.get_subscription_count() or self._depth.get_subscription_count():
            color, depth_m = self._renderer.render((stamp_ns - self._start_ns) / 1e9)
            self._depth.publish(encoder.image(stamp_ns, CAMERA_FRAME, (depth_m * 1000 + 0.5).astype("<u2"), "16UC1"))
            self._color.publish(encoder.image(stamp_ns, CAMERA_FRAME, color, "rgb8"))


def _loop(node: Any, stop: StopSignal) -> None:
    with stop.interruptible():
        simulator = Simulator(node)
    node.get_logger().info("Publishing a simulated scene. Nothing under /sim is measured.")
    for _ in stop.ticks(TICK_S):
        simulator.tick(time.time_ns())


def main() -> None:
    run_node("simulator", _loop)


if __name__ == "__main__":
    main()
