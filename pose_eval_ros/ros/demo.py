"""Runs the demo's nodes as separate processes, in a private ROS domain."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from pose_eval_ros.errors import InputError
from pose_eval_ros.perception.scene import HIDDEN_S, OCCLUSION_PERIOD_S
from pose_eval_ros.ros.loopback import private_domain
from pose_eval_ros.ros.startup import StopSignal, ros_node
from pose_eval_ros.workflows import demo_files

POSE_EVAL = [sys.executable, "-m", "pose_eval_ros"]
QUIET = ["--ros-args", "--log-level", "error"]  # Logs would disturb the dashboard.
POLL_S = 0.1
GRACE_S = 10
# The monitor starts just after the occluding panel leaves. The head start lets the nodes be up by then.
CLEAR_FROM_S, CLEAR_FOR_S, HEAD_START_S = HIDDEN_S[1] + 1, 2.5, 4.0


def run_nodes(config: Path, bag: Path, seconds: float, seed: int, tracker: bool) -> str:
    """Runs the simulation and a recording monitor, and returns the monitor's JSON summary. Ctrl-C ends it early."""
    with StopSignal() as stop, private_domain() as environment, ExitStack() as running:
        os.environ.clear()
        os.environ.update(environment)
        start_ns = time.time_ns() - round(HEAD_START_S * 1e9)
        commands = _rig_commands(config.parent, seed, start_ns, tracker)
        rig = {name: running.enter_context(_process(command)) for name, (command, _) in commands.items()}
        domain = environment["ROS_DOMAIN_ID"]
        print(f"Starting the {', the '.join(rig)} and the monitor, on loopback.", file=sys.stderr)
        print(f"To watch: ROS_DOMAIN_ID={domain} rviz2 -d config/pose_eval.rviz", file=sys.stderr)
        with ros_node("demo", []) as node:
            _await_messages(node, {topic for _, topic in commands.values()}, rig, stop)
        for _ in stop.ticks(POLL_S) if tracker else ():  # The tracker loses the drill while the panel hides it.
            if (time.time_ns() - start_ns - CLEAR_FROM_S * 1e9) % (OCCLUSION_PERIOD_S * 1e9) < CLEAR_FOR_S * 1e9:
                break
        if stop.requested:
            raise KeyboardInterrupt

        options = ["-c", str(config), "--record", str(bag), "--end", str(seconds), "--json"]
        monitor = running.enter_context(_process([*POSE_EVAL, "monitor", *options], subprocess.PIPE))
        return _await_summary(monitor, rig, stop)


def _await_messages(node: Any, topics: set[str], rig: dict[str, "subprocess.Popen[str]"], stop: StopSignal) -> None:
    """Returns once each topic has had a message, so that no node's start-up counts as a failure."""
    from pose_eval_ros.ros.topic_poller import TopicPoller

    with closing(TopicPoller(node, topics)) as poller:
        for _ in stop.ticks(POLL_S):
            _raise_if_failed(rig)
            if not (topics := topics - {messages.topic.name for messages in poller.drain()}):
                break


def _await_summary(monitor: "subprocess.Popen[str]", rig: dict[str, "subprocess.Popen[str]"], stop: StopSignal) -> str:
    while not stop.requested:
        with suppress(subprocess.TimeoutExpired):
            summary, _ = monitor.communicate(timeout=POLL_S)
            break
        _raise_if_failed(rig)
    else:
        monitor.terminate()
        summary, _ = monitor.communicate()
    if stop.requested and not summary:  # The monitor had yet to start.
        raise KeyboardInterrupt
    if not summary:
        _raise_if_failed({"monitor": monitor})
    return summary


def _rig_commands(folder: Path, seed: int, start_ns: int, tracker: bool) -> dict[str, tuple[list[str], str]]:
    """By node: its command line, and a topic on which a message shows that it has started."""
    scene = [*QUIET, "-p", f"seed:={seed}", "-p", f"start_ns:={start_ns}"]
    commands = {
        "simulator": ([sys.executable, "-m", "pose_eval_ros.ros.simulator", *scene], demo_files.MOCAP_TOPIC),
        "simulated estimator": (
            [sys.executable, "-m", "pose_eval_ros.ros.simulated_estimator", *scene, "-p", "await_monitor:=1"],
            demo_files.ESTIMATE_TOPIC,
        ),
    }
    if tracker:
        images = ["--depth", demo_files.DEPTH_TOPIC, "--info", demo_files.INFO_TOPIC]
        model = ["--mesh", str(folder / demo_files.MESH_NAME), "--initial-from", demo_files.ESTIMATE_TOPIC]
        commands["depth tracker"] = [*POSE_EVAL, "track", *images, *model, *QUIET], demo_files.TRACKER_TOPIC
    return commands


@contextmanager
def _process(command: list[str], stdout: int = subprocess.DEVNULL) -> Iterator["subprocess.Popen[str]"]:
    with subprocess.Popen(command, stdout=stdout, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(GRACE_S)
            except subprocess.TimeoutExpired:
                process.kill()


def _raise_if_failed(processes: dict[str, "subprocess.Popen[str]"]) -> None:
    for name, process in processes.items():
        if process.poll():
            raise InputError(f"The demo's {name} ended with status {process.returncode}. Its own message is above.")
