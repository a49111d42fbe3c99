"""Real rclpy for tests, on loopback in a domain of its own.

with ros_domain(tmp_path) as ros:
    process = ros.start(*POSE_EVAL, "monitor", ...)      # another process, stopped at the end
    heard = ros.collect(Bool, "/monitor/sim/mug/ok")     # this process is a node too: ros.node
    ros.until(lambda: heard)
"""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import pytest

from pose_eval_ros.ros.loopback import private_domain

needs_ros = pytest.mark.skipif(find_spec("rclpy") is None, reason="rclpy is not installed")
PATIENCE_S = 180  # Only a failing test waits this long.


@contextmanager
def ros_domain(folder, arguments=()):
    from pose_eval_ros.ros.startup import ros_node
    from support.stand_in_types import write_packages

    stand_ins = Path(folder, "stand_ins")
    write_packages(stand_ins)
    paths = [str(stand_ins), str(Path(__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
    with private_domain() as environment:
        environment |= {"PYTHONPATH": os.pathsep.join(paths), "ROS_LOG_DIR": str(Path(folder, "ros_log"))}
        with mock.patch.dict(os.environ, environment, clear=True), ros_node("test", list(arguments)) as node:
            domain = Domain(node, Path(folder))
            try:
                yield domain
            finally:
                domain.close()


class Process(subprocess.Popen):
    def __init__(self, command, stem, **options):
        self._out, self._err = stem.with_suffix(".out"), stem.with_suffix(".err")
        with self._out.open("w") as out, self._err.open("w") as err:
            super().__init__([*map(str, command)], stdout=out, stderr=err, **options)
        self.must_run = True

    def output(self):
        return self._out.read_text()

    def log(self):
        return self._err.read_text()

    def finish(self, number=signal.SIGINT, status=0):
        """Sends the signal, if any, and gives the standard output once the process has ended."""
        self.must_run = False
        if number:
            self.send_signal(number)
        assert self.wait(PATIENCE_S) == status, self.log()
        assert "Traceback" not in self.log(), self.log()
        return self.output()


class Domain:
    def __init__(self, node, folder):
        from rclpy.executors import SingleThreadedExecutor

        self.node, self._folder, self._processes = node, folder, []
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(node)

    def start(self, *command, **options):
        self._processes.append(Process(command, self._folder / f"process{len(self._processes)}", **options))
        return self._processes[-1]

    def start_module(self, module, *arguments, **options):
        return self.start(sys.executable, "-m", module, *arguments, **options)

    def collect(self, kind, topic, qos=1000):
        """A list that fills with the topic's messages while `until` or `pause` runs."""
        heard = []
        self.node.create_subscription(kind, topic, lambda message: heard.append(message), qos)
        return heard

    def until(self, condition, each=None):
        """Spins until the condition gives something true, and returns that. `each` is called about every 20 ms."""
        end = time.monotonic() + PATIENCE_S
        while not (result := condition()):
            for process in self._processes:
                assert not (process.must_run and process.poll()), process.log()
            assert time.monotonic() < end, "\n".join(["gave up waiting", *(p.log() for p in self._processes)])
            if each:
                each()
            self.pause(0.02)
        return result

    def pause(self, seconds):
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            # With a new timeout, rclpy restarts its list of what is ready, and a busy topic starves the others.
            self._executor.spin_once(timeout_sec=0.005)

    def call(self, kind, service, request=None, each=None):
        client = self.node.create_client(kind, service)
        self.until(client.service_is_ready, each)
        future = client.call_async(request or kind.Request())
        self.until(future.done, each)
        self.node.destroy_client(client)
        return future.result()

    def close(self):
        for process in self._processes:
            process.kill()
            process.wait()
        self._executor.shutdown()
