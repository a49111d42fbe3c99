"""Writes the run's tables to the record store and to the journal in a thread, so that a slow disk delays no verdict."""

from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pose_eval_ros.evaluation.records import Output
from pose_eval_ros.io.journal import Checkpoint, Journal
from pose_eval_ros.io.record_store import RESERVE_ROWS, RecordStore, Snapshot
from pose_eval_ros.ros.worker import Worker
from pose_eval_ros.tables import length

NOTHING_STORED = Snapshot(-1, 0, {})


class Written(NamedTuple):
    stored: Snapshot  # Empty unless it was asked for.
    checkpoint: Checkpoint  # With the store's findings added.


class RecordWriter:
    """While the disk stalls, records wait in memory. Beyond a reserve they are dropped, and the timeline is kept."""

    def __init__(self, out: Path | None) -> None:
        self._store, self._worker = RecordStore(out, live=True), Worker("records")
        self._journal = Journal(out) if out else None
        self._added_rows = self._written_rows = 0  # Each is changed by one thread only.

    def add(self, output: Output, checkpoint: Checkpoint, with_snapshot: bool) -> "Future[Written]":
        """Queues the tables that lead up to a checkpoint."""
        rows, dropped = sum(map(length, output.records)), 0
        if self._added_rows - self._written_rows >= RESERVE_ROWS:
            output, rows, dropped = replace(output, records=[], missed=[]), 0, rows
        self._added_rows += rows
        return self._worker.submit(self._write, output, checkpoint, rows, dropped, with_snapshot)

    def flush(self) -> None:
        """Waits until all that was queued is written."""
        self._worker.flush()

    def discard_journal(self) -> None:
        """Call it once the results are saved."""
        if self._journal:
            self._worker.submit(self._journal.discard).result()

    def raise_if_failed(self) -> None:
        self._worker.raise_if_failed()

    def problems(self) -> list[str]:
        problems = []
        if problem := self._store.problem:
            problems.append(f"Records wait in memory, as they cannot be written: {problem}. Free some space.")
        if self._journal and self._journal.problem:
            problems.append(self._journal.problem)
        return problems

    def _write(self, output: Output, checkpoint: Checkpoint, rows: int, dropped: int, with_snapshot: bool) -> Written:
        self._store.lost_records += dropped
        self._store.add(output)
        checkpoint = checkpoint.with_findings(self._store.findings())
        if self._journal:
            self._journal.append(output, checkpoint)
        self._written_rows += rows
        return Written(self._store.snapshot() if with_snapshot else NOTHING_STORED, checkpoint)
