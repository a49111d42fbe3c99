"""The simulated estimator node. For each simulated frame it publishes the true pose, with noise and faults."""

import time
from collections import deque
from typing import Any

import numpy as np

from pose_eval_ros.io.messages.encoder import pose_stamped
from pose_eval_ros.perception.faults import SimulatedEstimator
from pose_eval_ros.perception.scene import CAMERA_FRAME, Scene
from pose_eval_ros.ros.message_types import message_class
from pose_eval_ros.ros.simulation import declare_integer, run_node, seed_and_start
from pose_eval_ros.ros.startup import StopSignal
from pose_eval_ros.workflows import demo_files

LONGEST_WAIT_S = 0.1
MONITOR = "pose_eval"
CLEAN_START_S = 1.0


def _loop(node: Any, stop: StopSignal) -> None:
    from rclpy.executors import SingleThreadedExecutor

    seed, start_ns = seed_and_start(node)
    estimator = SimulatedEstimator(
        Scene(seed, speed=demo_files.SPEED), demo_files.FAULTS, repeat_s=demo_files.FAULTS_REPEAT_S
    )
    if declare_integer(node, "await_monitor", 0, (0, 1), "With 1, faults begin only once the monitor listens."):
        estimator.faults_from_s = np.inf
    publisher = node.create_publisher(message_class("geometry_msgs/PoseStamped"), demo_files.ESTIMATE_TOPIC, 50)
    pending: deque[tuple[float, bytes]] = deque()  # (publication time in scene seconds, message)

    def on_camera_info(info: Any) -> None:
        stamp_ns = info.header.stamp.sec * 10**9 + info.header.stamp.nanosec
        time_s = (stamp_ns - start_ns) / 1e9
        if estimator.faults_from_s == np.inf and _monitor_listens(node):
            estimator.faults_from_s = time_s + CLEAN_START_S
        rows = estimator.estimate(np.array([time_s]))
        for due_s, pose in zip(rows["arrival_s"].tolist(), rows["pose"].tolist()):
            pending.append((due_s, pose_stamped(stamp_ns, CAMERA_FRAME, pose)))

    node.create_subscription(message_class("sensor_msgs/CameraInfo"), demo_files.INFO_TOPIC, on_camera_info, 10)
    node.get_logger().info("Publishing simulated estimates: the truth with noise, latency and planted faults.")
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    while not stop.requested:
        wait_s = pending[0][0] - (time.time_ns() - start_ns) / 1e9 if pending else LONGEST_WAIT_S
        if wait_s > 0:
            executor.spin_once(timeout_sec=min(wait_s, LONGEST_WAIT_S))
        else:
            publisher.publish(pending.popleft()[1])
    executor.shutdown()


def _monitor_listens(node: Any) -> bool:
    return any(each.node_name == MONITOR for each in node.get_subscriptions_info_by_topic(demo_files.ESTIMATE_TOPIC))


def main() -> None:
    run_node("simulated_estimator", _loop)


if __name__ == "__main__":
    main()
