import errno
import subprocess
import sys
from unittest.mock import Mock

import numpy as np
import pytest
from support.traffic import write_bag

from pose_eval_ros.cli.main import main
from pose_eval_ros.workflows import fleet, publish

# Runs a command that may take only 40 MB more than its imports did.
LIMITED = """
import resource, sys, psutil
import pose_eval_ros.io.bags.bag, pose_eval_ros.workflows.score, pose_eval_ros.workflows.setup.doctor
from pose_eval_ros.cli.main import main
limit = psutil.Process().memory_info().vms + (40 << 20)
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
main(sys.argv[1:])
"""


@pytest.mark.parametrize(("command", "storage"), [("score", "mcap"), ("score", "sqlite"), ("doctor", "sqlite")])
def test_a_bag_that_does_not_fit_is_status_2_and_is_not_called_damaged(tmp_path, command, storage):
    rows = [(1, "/mocap", "geometry_msgs/PoseStamped", bytes(60 << 20)), (2, "/net", "geometry_msgs/PoseStamped", {})]
    bag = write_bag(tmp_path / "bag", rows, storage)
    arguments = [command, bag, "--truth", "/mocap", "--estimate", "/net", "--json"]
    done = subprocess.run([sys.executable, "-c", LIMITED, *arguments], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("error: The command ran out of memory.") and done.stderr.count("\n") == 1


def too_much_for_numpy(*_, **__):
    np.empty(1 << 60, np.uint8)


def too_much_for_opencv(*_, **__):
    import cv2

    cv2.resize(np.zeros((1, 1), np.uint8), (1 << 30, 1 << 30))


@pytest.mark.parametrize("failure", [too_much_for_numpy, too_much_for_opencv, OSError(errno.ENOMEM, "fork")])
def test_each_way_of_reporting_it_is_understood(monkeypatch, capsys, failure):
    monkeypatch.setattr(publish, "report", Mock(side_effect=failure))
    with pytest.raises(SystemExit, match="2"):
        main(["report", "folder"])
    assert "ran out of memory" in capsys.readouterr().err


def test_a_bug_keeps_its_traceback(monkeypatch):
    monkeypatch.setattr(publish, "report", Mock(side_effect=KeyError("bug")))
    with pytest.raises(KeyError, match="bug"):
        main(["report", "folder"])


def test_a_fleet_names_the_cause(monkeypatch, capsys):
    monkeypatch.setattr(fleet, "score", too_much_for_numpy)
    with pytest.raises(SystemExit, match="2"):
        main(["score", "a", "b", "--truth", "/mocap", "--estimate", "/net", "--jobs", "1", "--json"])
    assert "ran out of memory" in capsys.readouterr().err
