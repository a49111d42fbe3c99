"""Monitors that are given the same place for their output."""

import os
import signal
import sys

import pytest
from support.commands import POSE_EVAL, refusal
from support.files import contents
from support.live import MUG, Monitor, Mug
from support.ros import needs_ros, ros_domain

from pose_eval_ros import read_results, score

pytestmark = needs_ros
SOURCES = "--truth", "/truth", "--estimate", "/estimate"
AT_NOON = "import time; time.strftime = lambda *_: 'noon'; from pose_eval_ros.cli.main import main; main()"


def started(ros, *arguments, program=POSE_EVAL, **options):
    process = ros.start(*program, "monitor", *SOURCES, *arguments, **options)
    ros.until(lambda: "The monitor is running" in process.log())
    return process


def scored(folder):
    return read_results(folder).summary["tracks"][0]["counts"]["scored"]


def test_the_second_monitor_is_refused_at_its_start(tmp_path):
    with ros_domain(tmp_path) as ros:
        first = Monitor(ros, tmp_path, MUG)
        ros.until(lambda: first.messages("/estimate") > 10, Mug(ros))
        second = "monitor", *SOURCES, "--end", 1
        assert "out is in use" in refusal(*second, "--out", first.out)
        assert "out is in use" in refusal(*second, "--overwrite", "--ros-args", "-p", f"out:={first.out}")
        assert "Record to a new folder" in refusal(*second, "--out", tmp_path / "other", "--record", first.bag)
        assert "out is in use" in refusal("score", first.bag, "-c", first.config, "--out", first.out)
        first.finish()
    assert scored(first.out) > 10 and not (tmp_path / "other").exists()
    assert not list(tmp_path.rglob(".pose-eval*"))


def test_a_killed_monitor_blocks_nothing_and_keeps_what_it_saved(tmp_path):
    from std_srvs.srv import Trigger

    out = tmp_path / "out"
    with ros_domain(tmp_path) as ros:
        started(ros, "--out", out).finish(signal.SIGKILL, status=-signal.SIGKILL)
        second, mug = Monitor(ros, tmp_path, MUG, "--ros-args", "-r", "__node:=second"), Mug(ros)
        ros.until(lambda: second.messages("/estimate") > 10, mug)
        assert ros.call(Trigger, "/second/save", each=mug).success
        second.process.finish(signal.SIGKILL, status=-signal.SIGKILL)
        assert "--overwrite" in refusal("monitor", *SOURCES, "--out", out)
    assert scored(out) > 10 and not list(out.glob(".*"))


def test_monitors_started_in_one_second_get_folders_of_their_own(tmp_path):
    with ros_domain(tmp_path) as ros:
        for process in [started(ros, program=[sys.executable, "-c", AT_NOON], cwd=tmp_path) for _ in range(2)]:
            process.finish()
    assert len(list(tmp_path.glob("results/noon*/summary.json"))) == 2


def test_a_monitor_whose_folder_was_moved_and_used_again_keeps_both_runs(tmp_path):
    (temporary := tmp_path / "temporary").mkdir()
    with ros_domain(tmp_path) as ros:
        first = Monitor(ros, tmp_path, MUG, "--overwrite", env=os.environ | {"TMPDIR": str(temporary)})
        ros.until(lambda: first.messages("/estimate") > 10, Mug(ros))
        first.out.rename(tmp_path / "moved")
        started(ros, "--out", first.out).finish()
        second_run = contents(first.out)
        first.process.finish()
    (rescued,) = temporary.glob("pose-eval-*")
    assert contents(first.out) == second_run and scored(rescued) > 10 and str(rescued) in first.process.log()


@pytest.mark.parametrize(("out", "record"), [("run", "run"), ("run/results", "run"), ("run", "run/bag")])
def test_the_results_and_the_bag_may_share_a_folder(tmp_path, out, record):
    with ros_domain(tmp_path) as ros:
        monitor = Monitor(ros, tmp_path, MUG, "--out", tmp_path / out, "--record", tmp_path / record)
        ros.until(lambda: monitor.messages("/estimate") > 10, Mug(ros))
        monitor.process.finish()
    assert score(tmp_path / record, monitor.config).summary["tracks"][0]["counts"]["scored"] == scored(tmp_path / out)


@pytest.mark.parametrize("junit", ["out/summary.json", "out/clips", "bag", "bag/metadata.yaml", "config.yaml"])
def test_junit_takes_the_place_of_no_input_or_output(tmp_path, junit):
    (work := tmp_path / "work").mkdir()
    (work / "config.yaml").write_text(str(MUG | {"clips": {"after_s": 1}}))
    before = contents(work)
    options = "--out", "out", "--record", "bag", "--require", "success_rate>0", "--junit", junit, "--overwrite"
    with ros_domain(tmp_path):
        message = refusal("monitor", "-c", "config.yaml", "--end", 1, *options, cwd=work)
    assert ("Two outputs" in message or "never replaced" in message) and contents(work) == before
