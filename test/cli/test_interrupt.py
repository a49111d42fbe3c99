"""Ctrl-C while kernels compile."""

import os
import signal
import subprocess
import sys

import pytest
from support.ros import PATIENCE_S, needs_ros
from support.scenario import topics
from support.scenario.files import write_bag
from support.scenario.times import ticks
from support.shapes import potato

from pose_eval_ros.ros.loopback import private_domain

# The real compiler, with one step that never ends and that no exception can leave, as a long pass of LLVM's.
ENDLESS_COMPILER = """
import contextlib, sys, time
from numba.core.codegen import CPUCodeLibrary
from pose_eval_ros.cli.main import main

def optimise(_):
    while True:
        with contextlib.suppress(KeyboardInterrupt):
            print("compiling", flush=True)
            time.sleep(1000)

CPUCodeLibrary._optimize_final_module = optimise
main()
"""


@pytest.mark.parametrize(
    ("command", "number"),
    [
        (["score", "bag"], signal.SIGINT),
        pytest.param(["monitor", "--record", "recorded"], signal.SIGINT, marks=needs_ros),
        pytest.param(["monitor"], signal.SIGTERM, marks=needs_ros),
    ],
)
def test_a_signal_ends_a_command_that_is_compiling_and_leaves_no_output(tmp_path, command, number):
    (work := tmp_path / "work").mkdir()
    write_bag(work / "bag", {"/mocap": topics.poses(ticks(0, 2, 50)), "/net": topics.poses(ticks(0.1, 1.9, 10))})
    potato().export(work / "mesh.ply")
    options = ["--truth", "/mocap", "--estimate", "/net", "--mesh", "mesh.ply", "--out", "out"]
    with private_domain() as environment:
        process = subprocess.Popen(
            [sys.executable, "-c", ENDLESS_COMPILER, *command, *options],
            cwd=work,
            env=environment | {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "ROS_LOG_DIR": str(tmp_path)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # Also if the tests ignore it.
        )
        try:
            assert process.stdout.readline() == "compiling\n", process.stderr.read()
            process.send_signal(number)
            _, log = process.communicate(timeout=PATIENCE_S)
        finally:
            process.kill()
    assert process.returncode == 130 and "Traceback" not in log
    assert sorted(os.listdir(work)) == ["bag", "mesh.ply"]
