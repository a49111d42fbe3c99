"""The peer of the live benchmarks: a default rclpy node with empty callbacks. Its arguments are TOPIC=TYPE."""

import sys

import rclpy

from pose_eval_ros.ros.message_types import message_class

if __name__ == "__main__":
    rclpy.init(args=[])
    node = rclpy.create_node("idle")
    for topic, type_name in (argument.split("=") for argument in sys.argv[1:]):
        node.create_subscription(message_class(type_name), topic, lambda _: None, 10)
    rclpy.spin(node)
