"""The one store for a run's tables, live and offline. What does not fit in memory goes to an unnamed Arrow file."""

import errno
import math
import os
import shutil
import tempfile
import weakref
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from importlib import import_module
from itertools import accumulate
from pathlib import Path
from typing import IO

from pose_eval_ros.errors import Finding, InputError
from pose_eval_ros.evaluation.records import Output, RunTables
from pose_eval_ros.scratch import LEFT_FREE_BYTES
from pose_eval_ros.tables import Columns, Table, blocks, chain, concatenate, groups, length, take

PARTS = RunTables._fields
LONG_PARTS = ("records", "missed")  # These are stored track by track, and stay on disk while they are analysed.

ROWS_IN_MEMORY = 131_072  # Of one table. This is over an hour of one track at 30 Hz.
BATCH_ROWS = 16_384
LIVE_ROWS_IN_MEMORY, LIVE_BATCH_ROWS = 16_384, 2048
RESERVE_ROWS = 180_000  # Live, how many records wait in memory while the disk is full: about 64 MB.
MAX_SMALL_TABLES = 128  # A tick's tables have a row or two each, and take far more memory until they are joined.

Key = tuple[str, ...]  # The name of a table, and for a long one the estimator and the object.


@dataclass(frozen=True)
class Snapshot:
    """What a store held at one moment. Another thread can read it, or a process that inherits `fd`."""

    fd: int
    end: int
    unwritten: dict[Key, Table]  # Every key, in the order of the labels in the file.

    def tables(self) -> RunTables:
        """Each track's rows are together, and keep their order. Those of a long run are read when asked for."""
        written: dict[int, list[Columns]] = defaultdict(list)
        if self.end:
            from pose_eval_ros.io.record_batches import read_batches

            for label, batch in read_batches(self.fd, self.end):
                written[label].append(batch)
        pieces: dict[str, list[Columns]] = defaultdict(list)
        for label, (key, unwritten) in enumerate(self.unwritten.items()):
            pieces[key[0]] += [*written[label], unwritten]
        records, missed = (
            chain(own) if sum(map(length, own)) >= ROWS_IN_MEMORY else concatenate(own)
            for own in (pieces["records"], pieces["missed"])
        )
        return RunTables(records, concatenate(pieces["timeline"]), concatenate(pieces["events"]), missed)


@dataclass
class _Queue:
    """Rows that are not on disk yet, in order."""

    joined: list[Table] = field(default_factory=list)
    newest: list[Table] = field(default_factory=list)
    rows: int = 0

    def append(self, table: Table) -> None:
        self.newest.append(table)
        self.rows += length(table)
        if len(self.newest) >= MAX_SMALL_TABLES:
            self.joined.append(concatenate(self.newest))
            self.newest = []

    def first(self, least_rows: float = math.inf) -> Table:
        """The oldest tables as one: as many as give that number of rows."""
        tables = [*self.joined, *self.newest]
        return concatenate(tables[: bisect_left(list(accumulate(map(length, tables))), least_rows) + 1])

    def remove_first(self, rows: int) -> None:
        """Removes what `first` gave."""
        self.rows -= rows
        for tables in (self.joined, self.newest):
            while tables and length(tables[0]) <= rows:
                rows -= length(tables.pop(0))


class RecordStore:
    """Collects the evaluator's outputs. Its file lies `near` the results, and is removed however the process ends.

    What the disk cannot take stays in memory. A `live` store's memory is bounded even then:
    beyond a reserve it drops records, and keeps the timeline, which holds the headline score.
    Without `by_track`, all rows keep their order.
    """

    def __init__(self, near: Path | None = None, *, live: bool = False, by_track: bool = True) -> None:
        self._near, self._live, self._by_track = near, live, by_track
        self._file: IO[bytes] | None = None
        self._end = 0
        self._batch_rows = LIVE_BATCH_ROWS if live else BATCH_ROWS
        self._incoming: dict[str, _Queue] = defaultdict(_Queue)  # By table, with the tracks still mixed.
        self._queues: dict[Key, _Queue] = defaultdict(_Queue)
        self._rows: Counter[str] = Counter()  # In memory, by table.
        self._retry_at: Counter[str] = Counter()  # After a failed write, how many rows must wait before the next.
        self.problem = ""  # Why the last write failed. Empty once one succeeds.
        self.lost_records = 0
        if live:
            import_module("pose_eval_ros.io.record_batches")  # Importing Arrow later would hold up a tick.
            try:
                self._open()
            except OSError as error:
                raise InputError(f"Cannot keep the run's records on disk: {error}. Give a writable --out.") from error

    def add(self, output: Output) -> None:
        for part in PARTS:
            for table in getattr(output, part):
                self._add(part, table)
            self._write_if_due(part)

    def add_records(self, records: Columns) -> None:
        """Adds records that may be too many to load at once."""
        for rows in blocks(length(records)):
            self.add(Output([dict(take(records, rows))]))

    def snapshot(self) -> Snapshot:
        for part in PARTS:
            self._sort_incoming(part)
        unwritten = {key: queue.first() for key, queue in self._queues.items()}
        return Snapshot(self._file.fileno() if self._file else -1, self._end, unwritten)

    def tables(self) -> RunTables:
        """All that was added. A run that needed the disk leaves its last rows there too, to free their memory."""
        for part in LONG_PARTS if self._end else ():
            self._write(part)
        return self.snapshot().tables()

    def findings(self) -> list[Finding]:
        if not self.lost_records:
            return []
        message = (
            f"The disk was full or stalled, so {self.lost_records} records are missing from the counts and the errors."
        )
        return [Finding("records_lost", message, "Free some space or use another disk, and repeat the run.")]

    def _add(self, part: str, table: Table) -> None:
        count = length(table)
        if self._live and self.problem and part in LONG_PARTS and self._rows[part] >= RESERVE_ROWS:
            self.lost_records += count if part == "records" else 0
            self._retry_at[part] -= count
            return
        self._rows[part] += count
        self._incoming[part].append(table)
        if self._incoming[part].rows >= self._batch_rows:
            self._sort_incoming(part)

    def _sort_incoming(self, part: str) -> None:
        table = self._incoming.pop(part, _Queue()).first()
        by_track = self._by_track and part in LONG_PARTS and length(table)
        for track, rows in groups(table, "estimator", "object") if by_track else [((), table)] if table else ():
            self._queues[(part, *track)].append(rows)

    def _write_if_due(self, part: str) -> None:
        """Offline, only the long tables are written, since the others are about to be loaded whole."""
        most_rows = max(LIVE_ROWS_IN_MEMORY if self._live else ROWS_IN_MEMORY, self._retry_at[part])
        if self._rows[part] >= most_rows and (self._live or part in LONG_PARTS):
            self._write(part)

    def _write(self, part: str) -> None:
        """Offline, writes all the rows of a table. Live, writes its fullest queues until enough memory is free."""
        if not self._live:
            self._sort_incoming(part)
        queues = {label: queue for label, (key, queue) in enumerate(self._queues.items()) if key[0] == part}
        try:
            for label, queue in sorted(queues.items(), key=lambda item: -item[1].rows):
                while queue.rows:
                    self._rows[part] -= self._write_batch(queue, label)
                    self.problem, self._retry_at[part] = "", 0
                    if self._live and self._rows[part] < LIVE_ROWS_IN_MEMORY:
                        return
        except OSError as error:
            self.problem, self._retry_at[part] = error.strerror or str(error), self._rows[part] + self._batch_rows

    def _write_batch(self, queue: _Queue, label: int) -> int:
        """Moves the queue's oldest rows to the file, and gives their number. After a failure they are still queued."""
        from pose_eval_ros.io.record_batches import encode_batch

        content = encode_batch(batch := queue.first(self._batch_rows), label)
        # Offline, the results are about to take as much room again.
        needed = len(content) + LEFT_FREE_BYTES + (0 if self._live else self._end)
        has_room = shutil.disk_usage(self._folder()).free >= needed
        if not has_room or os.pwrite(self._open(), content, self._end) < len(content):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        self._end += len(content)
        queue.remove_first(length(batch))
        return length(batch)

    def _open(self) -> int:
        if not self._file:
            self._file = tempfile.TemporaryFile(dir=self._folder(), buffering=0)  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        return self._file.fileno()

    def _folder(self) -> Path:
        """Where the results will go, or the nearest folder above that exists. The temporary folder may be in memory."""
        if self._near is None:
            return Path(tempfile.gettempdir())
        return next(path for path in (self._near.absolute(), *self._near.absolute().parents) if path.is_dir())


def collect(outputs: Iterable[Output], near: Path | None = None) -> RunTables:
    """The tables of a whole offline run."""
    store = RecordStore(near)
    for output in outputs:
        store.add(output)
    return store.tables()
