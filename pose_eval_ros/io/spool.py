"""Joins tables without holding them: the rows of a long run go to an unnamed file, and are read a column at a time."""

import errno
import math
import mmap
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from pose_eval_ros import tables
from pose_eval_ros.evaluation.records import Output, RunTables
from pose_eval_ros.tables import Columns, LazyTable, Rows, Table

BATCH_ROWS = 131_072  # A shorter table stays in memory. This is over an hour of one track at 30 Hz.
LEFT_FREE_BYTES = 100 * 2**20


def scratch_folder(near: Path | None) -> Path:
    """Where the results will go, or the nearest folder above that exists. The temporary folder may be in memory."""
    if near is None:
        return Path(tempfile.gettempdir())
    return next(path for path in (near.absolute(), *near.absolute().parents) if path.is_dir())


def require_room(folder: Path, size: int) -> None:
    """Raises as a full disk does, if that many bytes more would leave too little for everything else on it."""
    if shutil.disk_usage(folder).free - size < LEFT_FREE_BYTES:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def collect(outputs: Iterable[Output], near: Path | None = None) -> RunTables:
    """Joins the outputs of a run. Each track's rows keep their order."""
    records, missed = (Spool(near, together=("estimator", "object")) for _ in range(2))
    timeline, events = [], []
    for output in outputs:
        for table in output.records:
            records.add(table)
        for table in output.missed:
            missed.add(table)
        timeline += output.timeline
        events += output.events
    return RunTables(records.table(), tables.concatenate(timeline), tables.concatenate(events), missed.table())


@dataclass(frozen=True)
class _Stored:
    """One column of one batch. Text is stored as places in `words`."""

    file: IO[bytes]
    offset: int
    size: int
    dtype: np.dtype
    shape: tuple[int, ...]
    words: np.ndarray | None

    def read(self, rows: Rows) -> np.ndarray:
        """The file is mapped anew each time, so that the pages that were read are given back."""
        mapped = mmap.mmap(self.file.fileno(), self.size, access=mmap.ACCESS_READ, offset=self.offset)
        values = tables.rows_of(np.frombuffer(mapped, self.dtype).reshape(self.shape), rows)
        return values if self.words is None else self.words.take(values)


class Spool:
    """As `concatenate`, in bounded memory. What the disk cannot take stays in memory.

    Within a batch, rows that agree in the columns named by `together` are moved side by side, to be read quickly.
    """

    def __init__(self, near: Path | None = None, together: Sequence[str] = ()) -> None:
        self._near, self._together = near, together
        self._file: IO[bytes] | None = None
        self._fresh: list[Columns] = []
        self._count = 0
        self._batches: list[dict[str, np.ndarray | _Stored]] = []
        self._bounds = [0]  # The first row of each batch, and the row after the last.
        self._nulls: Table = {}  # One row of each column.

    def add(self, table: Columns) -> None:
        count = tables.length(table)
        for part in [table] if count <= BATCH_ROWS else (tables.take(table, rows) for rows in tables.blocks(count)):
            self._fresh.append(part)
            self._count += tables.length(part)
            if self._count - self._bounds[-1] >= BATCH_ROWS:
                self._store_batch()

    def table(self) -> Columns:
        if not self._batches:
            return tables.concatenate(self._fresh)
        if self._count > self._bounds[-1]:
            self._store_batch()
        return LazyTable(self._nulls, self._read, range(self._count))

    def _store_batch(self) -> None:
        batch, self._fresh = tables.concatenate(self._fresh), []
        groups = [rows for _, rows in tables.group_rows(batch, *self._together)] if self._together else []
        order = np.concatenate(groups) if len(groups) > 1 else slice(None)
        self._nulls |= {name: tables.nulls_like(values, 1) for name, values in batch.items()}
        self._batches.append({name: self._store(tables.pick(batch, name, order)) for name in batch})
        self._bounds.append(self._count)

    def _store(self, values: np.ndarray) -> np.ndarray | _Stored:
        words, numbers = tables.coded(values) if values.dtype == object else (None, values)
        content = numbers.tobytes()
        if content == numbers[:1].tobytes() * len(numbers):
            return np.broadcast_to(values[:1].copy(), values.shape)
        with suppress(OSError):
            folder = scratch_folder(self._near)
            if not self._file:
                self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            end = self._file.seek(0, os.SEEK_END)
            require_room(folder, end + len(content))  # The results will take about as much again.
            offset = self._file.seek(end + -end % mmap.ALLOCATIONGRANULARITY)
            if self._file.write(content) == len(content):
                return _Stored(self._file, offset, len(content), numbers.dtype, numbers.shape, words)
        return values

    def _read(self, name: str, rows: Rows) -> np.ndarray:
        null = self._nulls[name]
        shape = (max(rows.stop - rows.start, 0),) if isinstance(rows, slice) else rows.shape
        values = np.empty((math.prod(shape), *null.shape[1:]), null.dtype)
        for number, places, own in self._by_batch(rows):
            part = self._batches[number].get(name)
            values[places] = null if part is None else part.read(own) if isinstance(part, _Stored) else part[own]
        return values.reshape(*shape, *null.shape[1:])

    def _by_batch(self, rows: Rows) -> Iterator[tuple[int, Rows, Rows]]:
        """Each batch that has any of the rows, with their places among those asked for, and among its own."""
        bounds, order = np.array(self._bounds), None
        if isinstance(rows, slice):
            cuts = bounds.clip(rows.start, max(rows.start, rows.stop)) - rows.start
        elif ((rows := rows.ravel())[1:] >= rows[:-1]).all():
            cuts = rows.searchsorted(bounds)
        else:
            batches = bounds.searchsorted(rows, "right").astype(np.min_scalar_type(len(bounds)))
            order, cuts = batches.argsort(kind="stable"), np.bincount(batches, minlength=len(bounds)).cumsum()
        for number in np.flatnonzero(np.diff(cuts)).tolist():
            start, stop, first = cuts[number], cuts[number + 1], bounds[number]
            places = slice(start, stop) if order is None else order[start:stop]
            if isinstance(rows, slice):
                yield number, places, slice(rows.start + start - first, rows.start + stop - first)
            else:
                yield number, places, rows[places] - first
