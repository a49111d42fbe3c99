"""Parameters and start-up code shared by the simulator and the simulated estimator."""

import sys
from collections.abc import Callable
from typing import Any

from pose_eval_ros.errors import InputError
from pose_eval_ros.ros.startup import StopSignal, ros_node
from pose_eval_ros.workflows.interrupts import INTERRUPTED_STATUS


def declare_integer(node: Any, name: str, default: int, bounds: tuple[int, int], description: str) -> int:
    """Declares a read-only integer parameter, and returns its value."""
    from rcl_interfaces.msg import IntegerRange, ParameterDescriptor
    from rclpy.exceptions import ParameterException

    allowed = IntegerRange(from_value=bounds[0], to_value=bounds[1])
    descriptor = ParameterDescriptor(description=description, read_only=True, integer_range=[allowed])
    try:
        return node.declare_parameter(name, default, descriptor).value
    except ParameterException:
        raise InputError(f"The parameter {name} takes a whole number from {bounds[0]} to {bounds[1]}.") from None


def seed_and_start(node: Any) -> tuple[int, int]:
    same = "Give the simulator and the simulated estimator the same value."
    return (
        declare_integer(node, "seed", 0, (0, 2**62), f"Picks the motion and the noise. {same}"),
        declare_integer(node, "start_ns", 0, (0, 2**62), f"The stamp of the scene's time zero. {same}"),
    )


def run_node(name: str, loop: Callable[[Any, StopSignal], None]) -> None:
    """Runs until SIGINT or SIGTERM. Bad input exits with status 2 and one message."""
    try:
        with StopSignal() as stop, ros_node(name) as node:
            loop(node, stop)
    except InputError as error:
        print(f"{name}: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED_STATUS)
