"""Starts and stops ROS for one node. It can be imported without ROS, so that a missing ROS gives a clear error."""

import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pose_eval_ros.errors import InputError
from pose_eval_ros.workflows.interrupts import exit_if_interrupted_while_compiling


def require_ros() -> None:
    """Call this before importing any other module of this package."""
    if find_spec("rclpy") is None:
        raise InputError(
            "this needs ROS 2, and rclpy cannot be imported. Source your ROS install, as in "
            "`source /opt/ros/jazzy/setup.bash`, or run `make setup` in the checkout. Bags and files need no ROS."
        )


@contextmanager
def ros_node(name: str, arguments: list[str] | None = None) -> Iterator[Any]:
    """A node that honours `--ros-args` among the arguments (default: the process's), and leaves signals alone."""
    require_ros()
    import rclpy
    from rclpy.exceptions import InvalidNamespaceException, InvalidNodeNameException
    from rclpy.signals import SignalHandlerOptions

    arguments = sys.argv if arguments is None else arguments
    if not _can_write_logs():  # ROS would refuse to start.
        arguments = ["--ros-args", "--disable-external-lib-logs", "--", *arguments]
    try:
        rclpy.init(args=arguments, signal_handler_options=SignalHandlerOptions.NO)
        node = rclpy.create_node(name)
    except (RuntimeError, InvalidNamespaceException, InvalidNodeNameException) as error:
        raise InputError(
            f"ROS did not start: {error}\nCheck what follows --ros-args, and the ROS_ variables."
        ) from None
    try:
        yield node
    finally:
        node.destroy_node()
        rclpy.try_shutdown()


def _can_write_logs() -> bool:
    folder = os.environ.get("ROS_LOG_DIR") or os.path.join(os.environ.get("ROS_HOME") or "~/.ros", "log")
    try:
        Path(folder).expanduser().mkdir(parents=True, exist_ok=True)
    except (OSError, RuntimeError):
        return False
    return os.access(os.path.expanduser(folder), os.W_OK)


class StopSignal:
    """Turns SIGINT and SIGTERM into a flag, so that a loop ends between two steps and its work can be saved.

    Further signals change nothing: `ros2 launch` passes on a Ctrl-C that the terminal has already delivered.
    """

    def __init__(self) -> None:
        self.requested = False

    def __enter__(self) -> "StopSignal":
        numbers = [signal.SIGINT, signal.SIGTERM]
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # A dropped ssh session, unless under nohup.
            numbers.append(signal.SIGHUP)
        self._earlier = {number: signal.signal(number, self._request) for number in numbers}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._earlier.items():
            signal.signal(number, handler)

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """For long preparations, with no work to save yet. Within it, the signals raise KeyboardInterrupt."""
        with exit_if_interrupted_while_compiling():
            try:
                for number in self._earlier:
                    signal.signal(number, signal.default_int_handler)
                if self.requested:
                    raise KeyboardInterrupt
                yield
            finally:
                for number in self._earlier:
                    signal.signal(number, self._request)

    def _request(self, *_: object) -> None:
        self.requested = True

    def ticks(self, period_s: float, seconds: float | None = None) -> Iterator[None]:
        """Yields once per period until a signal arrives or `seconds` have passed. Missed ticks are skipped."""
        due = time.monotonic()
        end = float("inf") if seconds is None else due + seconds
        while not self.requested and due < end:
            yield
            now = time.monotonic()
            due = max(due + period_s, now)
            time.sleep(due - now)
