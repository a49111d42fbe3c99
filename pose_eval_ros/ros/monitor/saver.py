"""Writes the results so far in a process of its own, so that neither the work nor its memory touch the monitor."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, replace
from pathlib import Path

from pose_eval_ros.analysis.results import Results
from pose_eval_ros.errors import InputError
from pose_eval_ros.evaluation.config import Config
from pose_eval_ros.evaluation.metrics import set_user_metrics, user_metrics
from pose_eval_ros.evaluation.records import RunFacts
from pose_eval_ros.evaluation.target import Target
from pose_eval_ros.io.outputs.guard import staged
from pose_eval_ros.io.record_store import Snapshot
from pose_eval_ros.io.results import FILES
from pose_eval_ros.tables import Table, concatenate
from pose_eval_ros.workflows.conclusion import conclude
from pose_eval_ros.workflows.publish import save


@dataclass(frozen=True)
class Progress:
    """A run up to some moment."""

    config: Config
    targets: dict[str, Target]
    stored: Snapshot
    open_spans: list[Table]
    facts: RunFacts

    def results(self) -> Results:
        tables = self.stored.tables()
        tables = tables._replace(timeline=concatenate([tables.timeline, *self.open_spans]))
        return conclude(self.config, self.targets, tables, self.facts)


class Saver:
    def __init__(self) -> None:
        self._waiter = ThreadPoolExecutor(1)

    def start(self, progress: Progress, out: Path, bag: Path | None) -> "Future[str]":
        """Gives "" once the results are written, or why they were not. Jobs run one after another."""
        metrics = [replace(metric, function=None) for metric in user_metrics()]  # The errors are already computed.
        job = pickle.dumps((progress, bag, metrics))
        return self._waiter.submit(copy_context().run, _save, job, progress.stored.fd, out)  # With the claim on `out`.

    def close(self) -> None:
        self._waiter.shutdown(cancel_futures=True)


def _save(job: bytes, descriptor: int, out: Path) -> str:
    """The other process only fills a scratch folder, so one that outlives a killed monitor replaces nothing."""
    try:
        with staged(out, list(FILES)) as scratch:
            command = [sys.executable, "-c", f"import {__name__} as saver; saver.main()", str(scratch)]
            # A session of its own keeps Ctrl-C from cutting the files short.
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
