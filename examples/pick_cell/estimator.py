"""A stand-in for a pose estimator on the wrist camera: the true pose, with noise, latency and planted faults."""

from collections import deque

import numpy as np
from conversions import to_header, to_message
from faults import Fault, draw_fault, draw_noise
from geometry_msgs.msg import PoseStamped
from physics import World
from rclpy.node import Node
from sensors import FRAME_PERIOD_NS, in_view

LATENCY_NS = 80_000_000


class Estimator(Node):
    """Publishes one object's pose in the camera frame, while it is in view."""

    def __init__(self, name: str, world: World) -> None:
        super().__init__(f"{name}_net", start_parameter_services=False)
        self._name, self._world = name, world
        self._publisher = self.create_publisher(PoseStamped, "~/pose", 100)
        self._in_progress: deque[tuple[int, PoseStamped]] = deque()
        self.restart(np.random.default_rng(0))

    def restart(self, random: np.random.Generator) -> None:
        """Starts a new series of faults, so that a pick meets the same ones however long the picks before it took."""
        self._random = random
        self._start_fault()

    def step(self) -> None:
        now_ns = self._world.time_ns
        if now_ns % FRAME_PERIOD_NS == 0:
            self._estimate(now_ns)
        while self._in_progress and self._in_progress[0][0] <= now_ns:
            self._publisher.publish(self._in_progress.popleft()[1])

    def _start_fault(self) -> None:
        self.fault: Fault = draw_fault(self._random)
        self._fault_end_ns = self._world.time_ns + self.fault.duration_s * 1e9

    def _estimate(self, now_ns: int) -> None:
        if now_ns > self._fault_end_ns:
            self._start_fault()
        T_camera_object = np.linalg.inv(self._world.pose("camera")) @ self._world.pose(self._name)
        estimate = T_camera_object @ self.fault.T_true_estimated @ draw_noise(self._random)
        if self.fault.kind != "dropout" and in_view(T_camera_object[:3, 3]):
            self._in_progress.append((now_ns + LATENCY_NS, to_message(estimate, to_header(now_ns, "camera"))))
