import os
import pty
import subprocess
import sys

import pytest

WORK = """
from pose_eval_ros import progress
progress.PATIENCE_S = {}
with progress.progress("[red]Scoring", 2) as advance:
    advance()
    with progress.progress("Inner", 1) as inner:
        inner()
    advance()
"""


@pytest.mark.parametrize(("patience_s", "shown"), [(0, True), (600, False)])
def test_only_long_work_shows_a_bar_on_a_terminal(patience_s, shown):
    reader, writer = pty.openpty()
    subprocess.run(
        [sys.executable, "-c", WORK.format(patience_s)], stderr=writer, env=os.environ | {"TERM": "xterm"}, check=True
    )
    os.write(writer, b".")
    written = os.read(reader, 65536)
    os.close(reader), os.close(writer)
    assert (b"[red]Scoring" in written) == shown
    assert b"Inner" not in written


def test_a_pipe_gets_no_bar():
    assert subprocess.run([sys.executable, "-c", WORK.format(0)], capture_output=True, check=True).stderr == b""
