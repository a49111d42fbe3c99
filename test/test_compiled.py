import os
import subprocess
import sys

import pytest

SCRIPT = """
from pose_eval_ros.compiled import kernel
from borrowed import share

@kernel
def halves(count):
    return count * share()

print(halves(6), len(halves.stats.cache_hits))
"""


BORROWED = """
from pose_eval_ros.compiled import kernel

@kernel
def share():
    return 0.5
"""


@pytest.fixture(autouse=True)
def scripts(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "borrowed.py").write_text(BORROWED)


def run(folder, **environment):
    inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    return subprocess.check_output(
        [sys.executable, folder / "script.py"], text=True, env=inherited | environment
    ).split()


def test_a_kernel_is_compiled_once_and_then_read_from_disk_until_one_that_it_calls_changes(tmp_path):
    assert [run(tmp_path), run(tmp_path)] == [["3.0", "0"], ["3.0", "1"]]
    (tmp_path / "borrowed.py").write_text(BORROWED.replace("0.5", "0.25"))
    assert run(tmp_path) == ["1.5", "0"]


def test_a_kernel_runs_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "__pycache__").write_text("A file in the folder's place stops even root.")
    assert run(tmp_path, XDG_CACHE_HOME=str(tmp_path / "__pycache__")) == ["3.0", "0"]
