"""Publishes what a real cell would: the robot's state, the camera's info and the mocap poses, and also the clock."""

import numpy as np
from conversions import to_header, to_message
from geometry_msgs.msg import PoseStamped, TransformStamped
from physics import OBJECTS, World
from rclpy.node import Node
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, JointState

try:
    from tf2_msgs.msg import TFMessage
except ImportError:  # The builds of rclpy on PyPI lack it. The config reads the pose topics, which are always there.
    TFMessage = None

ROBOT_FRAMES = ("tool0", "camera")
FRAME_PERIOD_NS = 100_000_000
WIDTH, HEIGHT, FOCAL_PX, NEAREST_M = 640, 480, 380.0, 0.15
MOCAP_NOISE_M = 0.0001
HIDDEN_WITHIN_M = 0.11  # From the tool to the object's base: the fingertips are then a few centimetres above its top.


def in_view(xyz: np.ndarray) -> bool:
    x, y, z = xyz
    return z > NEAREST_M and FOCAL_PX * abs(x) < z * WIDTH / 2 and FOCAL_PX * abs(y) < z * HEIGHT / 2


class Sensors:
    def __init__(self, node: Node, world: World, hide_markers: bool) -> None:
        self._world, self._hide_markers, self._random = world, hide_markers, np.random.default_rng(0)
        self._clock = node.create_publisher(Clock, "/clock", 100)
        self._joints = node.create_publisher(JointState, "/joint_states", 100)
        self._info = node.create_publisher(CameraInfo, "/camera/camera_info", 100)
        self._robot = {name: node.create_publisher(PoseStamped, f"/arm/{name}", 100) for name in ROBOT_FRAMES}
        self._mocap = {name: node.create_publisher(PoseStamped, f"/mocap/{name}", 100) for name in OBJECTS}
        self._tf = TFMessage and node.create_publisher(TFMessage, "/tf", 100)

    def step(self) -> None:
        header = to_header(self._world.time_ns, "world")
        self._clock.publish(Clock(clock=header.stamp))
        robot = {name: to_message(self._world.pose(name), header) for name in ROBOT_FRAMES}
        for name, pose in robot.items():
            self._robot[name].publish(pose)
        if self._tf:
            self._tf.publish(TFMessage(transforms=[_transform(name, pose) for name, pose in robot.items()]))
        self._joints.publish(JointState(header=header, name=["finger_joint"], position=[self._world.finger_position()]))

        tool_xyz = self._world.pose("tool0")[:3, 3]
        for name, publisher in self._mocap.items():
            pose = self._world.pose(name)
            if not (self._hide_markers and np.linalg.norm(pose[:3, 3] - tool_xyz) < HIDDEN_WITHIN_M):
                pose[:3, 3] += self._random.normal(0, MOCAP_NOISE_M, 3)
                publisher.publish(to_message(pose, header))
        if self._world.time_ns % FRAME_PERIOD_NS == 0:
            self._info.publish(_camera_info(self._world.time_ns))


def _transform(child: str, pose: PoseStamped) -> TransformStamped:
    message = TransformStamped(header=pose.header, child_frame_id=child)
    translation, position = message.transform.translation, pose.pose.position
    translation.x, translation.y, translation.z = position.x, position.y, position.z
    message.transform.rotation = pose.pose.orientation
    return message


def _camera_info(time_ns: int) -> CameraInfo:
    K = np.array([[FOCAL_PX, 0, WIDTH / 2], [0, FOCAL_PX, HEIGHT / 2], [0, 0, 1]])
    matrices = {"k": K.ravel(), "r": np.eye(3).ravel(), "p": (K @ np.eye(3, 4)).ravel()}
    return CameraInfo(header=to_header(time_ns, "camera"), width=WIDTH, height=HEIGHT, **matrices)
