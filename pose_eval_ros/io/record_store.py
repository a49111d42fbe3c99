"""Keeps a live run's tables on disk, so that the monitor's memory does not grow with the run."""

import os
import pickle
import tempfile
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pose_eval_ros.errors import Finding, InputError
from pose_eval_ros.evaluation.records import Output, RunTables
from pose_eval_ros.io.spool import collect, require_room, scratch_folder
from pose_eval_ros.tables import Table, concatenate, length

PARTS = RunTables._fields
BLOCK_TABLES = 128  # Few enough to join and write within a tick.
BLOCK_ROWS = 8192
RESERVE_BYTES = 64 * 2**20  # What waits in memory while the disk is full.
SIZE_BYTES = 8


@dataclass(frozen=True)
class Snapshot:
    """What a store held at one moment. Another thread can read it, or a process that inherits `fd`."""

    fd: int
    end: int
    unwritten: tuple[bytes, ...]
    folder: Path

    def tables(self) -> RunTables:
        blocks = map(pickle.loads, self._blocks())
        return collect(
            (Output([it["records"]], [it["timeline"]], [it["events"]], [it["missed"]]) for it in blocks), self.folder
        )

    def _blocks(self) -> Iterator[bytes]:
        offset = 0
        while offset < self.end:
            size = int.from_bytes(os.pread(self.fd, SIZE_BYTES, offset), "little")
            yield os.pread(self.fd, size, offset + SIZE_BYTES)
            offset += SIZE_BYTES + size
        yield from self.unwritten


class RecordStore:
    """Collects outputs in an unnamed file `near` the results, in blocks small enough to write within a tick.

    The system removes the file however the process ends.
    """

    def __init__(self, near: Path | None = None) -> None:
        try:
            self._folder = scratch_folder(near)
            self._file = tempfile.TemporaryFile(dir=self._folder, buffering=0)  # noqa: SIM115
        except OSError as error:
            raise InputError(f"Cannot keep the run's records on disk: {error}. Give a writable --out.") from error
        self._fresh: list[tuple[str, Table]] = []
        self._fresh_rows = 0
        self._unwritten: deque[bytes] = deque()
        self._end = 0
        self.problem = ""  # Why the last write failed. Empty once one succeeds.
        self.lost_records = 0

    def add(self, output: Output) -> None:
        for part in PARTS:
            for table in getattr(output, part):
                self._fresh.append((part, table))
                self._fresh_rows += length(table)
        if len(self._fresh) >= BLOCK_TABLES or self._fresh_rows >= BLOCK_ROWS:
            self._seal()

    def _seal(self) -> None:
        block = {part: concatenate([table for owner, table in self._fresh if owner == part]) for part in PARTS}
        self._fresh, self._fresh_rows = [], 0
        self._write()
        if sum(map(len, self._unwritten)) > RESERVE_BYTES:
            self.lost_records += length(block["records"])
            block["records"] = block["missed"] = {}  # The timeline is small, and it keeps the headline right.
        if any(block.values()):
            self._unwritten.append(pickle.dumps(block, pickle.HIGHEST_PROTOCOL))
            self._write()

    def _write(self) -> None:
        while self._unwritten:
            framed = len(self._unwritten[0]).to_bytes(SIZE_BYTES, "little") + self._unwritten[0]
            try:
                require_room(self._folder, len(framed))
                if os.pwrite(self._file.fileno(), framed, self._end) < len(framed):
                    raise OSError("No space left on device")
            except OSError as error:
                self.problem = error.strerror or str(error)
                return
            self._end += len(framed)
            self._unwritten.popleft()
            self.problem = ""

    def snapshot(self) -> Snapshot:
        self._seal()
        return Snapshot(self._file.fileno(), self._end, tuple(self._unwritten), self._folder)

    def findings(self) -> list[Finding]:
        if not self.lost_records:
            return []
        message = f"The disk was full, so {self.lost_records} records are missing from the counts and the errors."
        return [Finding("records_lost", message, "Free some space, and repeat the run.")]

    def close(self) -> None:
        self._file.close()
