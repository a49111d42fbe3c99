"""A grasp node that plans once, from the first pose after an order. With `gated:=true` that pose has been checked."""

from contextlib import suppress
from functools import partial

import numpy as np
import rclpy
from conversions import stamp_ns, to_matrix, to_message
from geometry_msgs.msg import PoseStamped
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import Header, String

# Where the tool goes on each object, pointing down. The config's `task` frames say the same.
GRASP_POINTS = {"box": (0, 0, 0.045), "can": (0, 0, 0.065), "bracket": (0.03, 0, 0.045)}
LATCHED = QoSProfile(depth=10, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class Grasp(Node):
    def __init__(self) -> None:
        super().__init__("grasp")
        gated = self.declare_parameter("gated", False).value
        self.order: Header | None = None
        self.target = self.create_publisher(String, "/grasp/target", LATCHED)
        self.committed = self.create_publisher(PoseStamped, "/grasp/committed", 10)
        self.arm = self.create_publisher(PoseStamped, "/arm/pick", 10)
        self.create_subscription(Header, "/cell/order", self.on_order, 10)
        for name in GRASP_POINTS:
            topic = f"/pose_eval/{name}_net/{name}/checked" if gated else f"/{name}_net/pose"  # This is the whole gate.
            self.create_subscription(PoseStamped, topic, partial(self.on_pose, name), 10)

    def on_order(self, order: Header) -> None:
        """Its `frame_id` names the object to pick, and is empty once the pick is over or called off."""
        self.order = order
        self.target.publish(String(data=order.frame_id))

    def on_pose(self, name: str, pose: PoseStamped) -> None:
        if not self.order or name != self.order.frame_id or stamp_ns(pose.header) <= stamp_ns(self.order):
            return
        self.order = None
        self.committed.publish(pose)
        T_object_tool = np.diag([1.0, -1, -1, 1])
        T_object_tool[:3, 3] = GRASP_POINTS[name]
        self.arm.publish(to_message(to_matrix(pose) @ T_object_tool, pose.header))


if __name__ == "__main__":
    rclpy.init()
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(Grasp())
