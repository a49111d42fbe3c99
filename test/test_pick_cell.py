"""The MuJoCo example end to end. Physics and the planted faults give the expected values."""

import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from importlib.util import find_spec

import psutil
import pytest
from support.ros import PATIENCE_S, needs_ros

from benchmarks.pick_cell import CELL, read_results

pytestmark = [needs_ros, pytest.mark.skipif(find_spec("mujoco") is None, reason="mujoco is not installed")]
# In this seed's first picks, the box is seen turned by a quarter, the can 30 mm off, and the bracket rightly.
THREE_PICKS = ("--seed", "0", "--picks", "3", "--patience", "100")


@contextmanager
def started(out, *arguments):
    command = [sys.executable, CELL / "run.py", "--out", out, *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


def finished(process):
    output = process.communicate(timeout=PATIENCE_S)[0]
    assert process.returncode == 0 and "Traceback" not in output, output
    return output


def test_the_verdicts_agree_with_physics(tmp_path):
    with started(tmp_path / "out", *THREE_PICKS, "--hide-markers") as process:
        assert "without the gate: 1 held, 2 missed, 0 called off" in finished(process)
    tracks, picks = read_results(tmp_path / "out")
    assert [track["attempts"]["count"] for track in tracks] == [1, 1, 1]
    assert [(pick["fault"], pick["held"]) for pick in picks] == [("flip", False), ("shift", False), ("none", True)]
    attempts = [pick["attempt"] for pick in picks]
    assert [(each["state"], each["outcome"]) for each in attempts] == [("error", False), ("error", False), ("ok", True)]
    assert all(each["pose"] == "committed" and each["truth_age_s"] > 0 for each in attempts)
    assert attempts[0]["roll_deg"] == pytest.approx(90, abs=3)


def test_the_gate_saves_those_picks_and_ctrl_c_stops_every_node(tmp_path):
    log = tmp_path / "out" / "picks.jsonl"
    with started(tmp_path / "out", *THREE_PICKS, "--picks", "1000", "--gated") as process:
        end = time.monotonic() + PATIENCE_S
        while not (log.exists() and log.read_text().count("\n") >= 3):
            assert process.poll() is None and time.monotonic() < end
            time.sleep(0.1)
        nodes = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGINT)
        assert "with the gate" in finished(process)
    assert len(nodes) >= 3 and not psutil.wait_procs(nodes, timeout=10)[1]
    _, picks = read_results(tmp_path / "out")
    assert [(pick["held"], pick["attempt"]["state"]) for pick in picks[:3]] == [(True, "ok")] * 3


def test_the_cell_shares_no_code_with_the_evaluator():
    sources = [path.read_text() for path in CELL.glob("*.py")]
    assert sources and not re.search(r"(from|import) pose_eval_ros", "".join(sources))
