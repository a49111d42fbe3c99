"""Writes intermediate results in a separate process, so that the monitor is not slowed and does not grow."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, replace
from pathlib import Path

from pose_eval_ros.analysis.results import Results
from pose_eval_ros.errors import InputError
from pose_eval_ros.evaluation.metrics import set_user_metrics, user_metrics
from pose_eval_ros.evaluation.target import Target
from pose_eval_ros.io.journal import Checkpoint
from pose_eval_ros.io.outputs.guard import staged
from pose_eval_ros.io.record_store import Snapshot
from pose_eval_ros.io.results import FILES
from pose_eval_ros.workflows.conclusion import conclude_live
from pose_eval_ros.workflows.publish import save


@dataclass(frozen=True)
class RunSnapshot:
    """Everything needed to compute the results of a run so far."""

    targets: dict[str, Target]
    stored: Snapshot
    checkpoint: Checkpoint
    earlier_targets: list[dict[str, Target]]  # Of the configs that reloads replaced.

    def results(self) -> Results:
        return conclude_live(self.checkpoint, self.targets, self.stored.tables(), self.earlier_targets)


class Saver:
    def __init__(self) -> None:
        self._waiter = ThreadPoolExecutor(1)

    def start(self, progress: Callable[[], RunSnapshot], out: Path, bag: Path | None) -> "Future[str]":
        """Queues a save. The future's result is "" on success, or else the error message."""
        return self._waiter.submit(copy_context().run, _save, progress, out, bag)  # The context holds the claim.

    def close(self) -> None:
        self._waiter.shutdown(cancel_futures=True)


def _save(progress: Callable[[], RunSnapshot], out: Path, bag: Path | None) -> str:
    """Runs the writer process. It only fills a scratch folder, so if the monitor is killed it replaces nothing."""
    snapshot = progress()
    metrics = [replace(metric, function=None) for metric in user_metrics()]  # The errors are already computed.
    job, descriptor = pickle.dumps((snapshot, bag, metrics)), snapshot.stored.fd
    try:
        with staged(out, list(FILES)) as scratch:
            command = [sys.executable, "-c", f"import {__name__} as saver; saver.main()", str(scratch)]
            # A new session keeps Ctrl-C from interrupting the writer.
            done = subprocess.run(
                command, input=job, capture_output=True, pass_fds=[descriptor], start_new_session=True
            )
            if done.returncode:
                last_line = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
                raise InputError(last_line or "the writer was killed")
    except InputError as error:
        return f"The results were not written: {error}"
    return ""


def main() -> None:
    os.nice(10)
    progress, bag, metrics = pickle.load(sys.stdin.buffer)
    set_user_metrics(metrics)
    try:
        save(progress.results(), Path(sys.argv[1]), bag)
    except InputError as error:
        sys.exit(str(error))
