"""The cell's node. It orders each pick, moves the arm as the grasp node says, and reports what physics made of it."""

import json
import signal
import time
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import rclpy
from conversions import stamp_ns, to_header, to_matrix
from estimator import Estimator
from geometry_msgs.msg import PoseStamped
from physics import OBJECTS, STEP_NS, World
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from sensors import FRAME_PERIOD_NS, Sensors
from std_msgs.msg import Bool, Header

# The picks start once the monitor and the grasp node listen to these.
AWAITED_TOPICS = ("/cell/order", "/grasp/target", "/grasp/committed", "/grasp/succeeded", "/joint_states")
SETTLE_NS = 500_000_000  # With the approach, a second at rest: the monitor needs that to judge by hidden markers.


class Cell(Node):
    def __init__(self) -> None:
        super().__init__("cell")
        self._seed = self.declare_parameter("seed", 0).value
        self._speed = self.declare_parameter("speed", 1.0).value
        self._patience_ns = self.declare_parameter("patience_s", 2.0).value * 1e9
        self._world = World()
        self._sensors = Sensors(self, self._world, self.declare_parameter("hide_markers", False).value)
        self._estimators = {name: Estimator(name, self._world) for name in OBJECTS}
        self._orders = self.create_publisher(Header, "/cell/order", 10)
        self._outcomes = self.create_publisher(Bool, "/grasp/succeeded", 10)
        self.create_subscription(PoseStamped, "/arm/pick", self._on_goal, 10)
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self)
        self._camera_poses: dict[int, np.ndarray] = {}  # By stamp, since the order.
        self._goal: PoseStamped | None = None
        self._step_due = time.monotonic()

    def run(self) -> None:
        """Makes the picks, and writes a line of JSON for each."""
        picks = self.declare_parameter("picks", 12).value
        log = Path(self.declare_parameter("log", "picks.jsonl").value)
        while not all(map(self.count_subscribers, AWAITED_TOPICS)):
            time.sleep(0.1)
        self._idle(wall_s=2)  # For the connections to be made.
        with log.open("w", buffering=1) as file:
            for number in range(picks):
                pick = self._pick(number)
                print(json.dumps(pick), file=file)
                result = {True: "held", False: "missed", None: "called off"}[pick["held"]]
                fault = f" (fault in the pose: {pick['fault']})" if pick["fault"] else ""
                self.get_logger().info(f"pick {number + 1} of {picks}, {pick['object']}: {result}{fault}")
        self._idle(wall_s=1)  # For the monitor to hear the end.

    def _pick(self, number: int) -> dict[str, Any]:
        world, name = self._world, OBJECTS[number % len(OBJECTS)]
        random = np.random.default_rng([self._seed, number])
        world.scatter(random)
        settle_ns = SETTLE_NS + -world.time_ns % FRAME_PERIOD_NS - STEP_NS  # Each order comes just before an image.
        self._play(islice(world.look(), settle_ns // STEP_NS))

        order_ns, self._goal, self._camera_poses = world.time_ns, None, {}
        self._estimators[name].restart(random)
        pick = {"object": name, "order_ns": order_ns}
        self._orders.publish(to_header(order_ns, name))
        faults = {}
        for _ in world.look():
            self._publish_step()
            self._camera_poses[world.time_ns] = world.pose("camera")
            faults[world.time_ns] = self._estimators[name].fault.kind
            self._executor.spin_once(timeout_sec=0)
            if self._goal or world.time_ns - order_ns >= self._patience_ns:
                break
        pick |= {"wait_s": (world.time_ns - order_ns) / 1e9, "pose_ns": None, "fault": None, "held": None}

        if goal := self._goal:
            pick["pose_ns"] = stamp_ns(goal.header)
            pick["fault"] = faults[pick["pose_ns"]]
            self._play(world.pick(self._camera_poses[pick["pose_ns"]] @ to_matrix(goal)))
            pick["held"] = world.holds(name)
            self._outcomes.publish(Bool(data=pick["held"]))
        self._orders.publish(to_header(world.time_ns))
        self._play(world.go_home())
        return pick

    def _on_goal(self, goal: PoseStamped) -> None:
        """Takes a pose for the tool in the camera frame at its stamp, unless it answers an earlier order."""
        if stamp_ns(goal.header) in self._camera_poses:
            self._goal = goal

    def _idle(self, wall_s: float) -> None:
        self._play(islice(self._world.look(), round(wall_s * self._speed * 1e9 / STEP_NS)))

    def _play(self, motion: Iterable[None]) -> None:
        for _ in motion:
            self._publish_step()

    def _publish_step(self) -> None:
        """Also keeps the pace. Time lost to a busy CPU is not made up: the clock just runs slower."""
        self._sensors.step()
        for estimator in self._estimators.values():
            estimator.step()
        now = time.monotonic()
        self._step_due = max(self._step_due + STEP_NS / 1e9 / self._speed, now)
        time.sleep(self._step_due - now)


if __name__ == "__main__":
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        Cell().run()
    rclpy.shutdown()
