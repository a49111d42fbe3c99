"""rosbag2's sqlite3 files, of every schema version."""

import contextlib
import sqlite3
import struct
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pose_eval_ros.io.bags.parts import BLOCK_BYTES, LATEST_NS, BagFile, Damaged, Piece, Stored, make_topic

MAGIC = b"SQLite format 3\0"
_PIECE_ROWS = 16_384
_SOUND = f"timestamp BETWEEN 0 AND {LATEST_NS}"
_ERRORS = (sqlite3.Error, TypeError, ValueError, OverflowError, MemoryError)


class SqliteFile(BagFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._intact = "1"  # An SQL condition on rows.
        # A killed recorder leaves its last messages in a log beside the file. With none, nothing needs writing.
        mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
        self._database = sqlite3.connect(f"{path.resolve().as_uri()}?{mode}", uri=True, check_same_thread=False)
        self._database.text_factory = lambda text: text.decode(errors="replace")
        try:
            self._database.execute("PRAGMA writable_schema = ON")  # Otherwise a file cut short does not open.
            self._read_topics()
        except (*_ERRORS, KeyError) as error:
            self.close()
            raise Damaged(f"has no readable table of topics ({error})") from None
        self._check_length()
        self._find_times()

    def counts(self) -> Counter[int]:
        counts: Counter[int] = Counter()
        for after, last, *_ in self._stretches(set(self.channels)):
            query = f"SELECT topic_id {self._rows_of(set(self.channels))}"
            with contextlib.suppress(*_ERRORS):
                counts.update(row[0] for row in self._database.execute(query, (after, last)))
        return counts

    def pieces(self, channels: set[int]) -> list[Piece]:
        return [
            Piece(start_ns, end_ns, partial(self._load, after, last, start_ns, channels))
            for after, last, start_ns, end_ns in self._stretches(channels)
        ]

    def close(self) -> None:
        self._database.close()

    def _one(self, query: str, *values: int) -> Any:
        return self._database.execute(query, values).fetchone()

    def _table(self, name: str) -> list[dict[str, Any]]:
        cursor = self._database.execute(f"SELECT * FROM {name}")
        return [{column[0]: value for column, value in zip(cursor.description, row)} for row in cursor]

    def _read_topics(self) -> None:
        tables = {row["name"] for row in self._table("sqlite_master") if row["type"] == "table"}
        if not tables >= {"topics", "messages"}:
            raise ValueError("it is not a bag")
        rows = self._table("message_definitions") if "message_definitions" in tables else []
        definitions = {row["topic_type"]: row["encoded_message_definition"] for row in rows}
        for row in self._table("topics"):
            texts = [row["name"], row["type"], definitions.get(row["type"]), row["serialization_format"]]
            texts += [row.get("offered_qos_profiles"), row.get("type_description_hash")]
            self.channels[int(row["id"])] = make_topic(*(str(text or "") for text in texts))

    def _check_length(self) -> None:
        with self.path.open("rb") as file:
            page_size, pages = struct.unpack(">16xH10xI", file.read(32))
        if (missing := pages * page_size - self.path.stat().st_size) > 0:
            self.lose(f"is cut short by {missing} bytes")
        if page_size and self.path.stat().st_size % page_size:
            # sqlite fills up half a page with zeros, which would pass for the rest of the message that was cut.
            self._intact = f"(rowid < {self._row_within(page_size)} OR substr(data, -1) > x'00')"

    def _row_within(self, last_bytes: int) -> int:
        """The first of the rows that hold the last bytes of readable data."""
        query = "SELECT rowid, length(data) FROM messages WHERE rowid > ? AND rowid <= ?"
        for after, last, *_ in reversed(self._stretches(set(self.channels))):
            with contextlib.suppress(*_ERRORS):
                for row, size in reversed(self._database.execute(query, (after, last)).fetchall()):
                    if (last_bytes := last_bytes - size) <= 0:
                        return int(row)
        return 0

    def _find_times(self) -> None:
        try:
            first, last = (self._one(f"SELECT {end}(timestamp) FROM messages WHERE {_SOUND}") for end in ("min", "max"))
            if first[0] is not None:
                self.start_ns, self.end_ns = int(first[0]), int(last[0])
        except _ERRORS:
            for *_, start_ns, end_ns in self._stretches(set(self.channels)):
                self.start_ns, self.end_ns = min(self.start_ns, start_ns), max(self.end_ns, end_ns)

    def _stretches(self, channels: set[int]) -> list[tuple[int, int, int, int]]:
        """Ranges of rows of bounded size, each as the row before it, its last row, and its span of time."""
        query = f"SELECT min(timestamp), max(timestamp), total(length(data)) {self._rows_of(channels)}"
        stretches, after, rows, leap = [], 0, _PIECE_ROWS, 1
        while after < LATEST_NS:
            try:
                (first,) = self._one("SELECT min(rowid) FROM messages WHERE rowid > ?", after)
                if first is None or first <= after:
                    break
                last = first + rows - 1
                start_ns, end_ns, size = self._one(query, after, last)
                if size > BLOCK_BYTES and rows > 1:
                    rows = max(int(rows * BLOCK_BYTES / size / 2), 1)
                    continue
                if start_ns is not None:
                    if not 0 <= start_ns <= end_ns <= LATEST_NS:
                        raise ValueError("a time is impossible")
                    stretches.append((after, last, int(start_ns), int(end_ns)))
                after, leap, rows = last, 1, min(rows * 2, _PIECE_ROWS) if size < BLOCK_BYTES // 2 else rows
            except _ERRORS:
                if rows == 1 and leap == 1:
                    self.lose(f"cannot be read after message {after}")
                after, leap, rows = (after + leap, leap * 2, 1) if rows == 1 else (after, leap, rows // 2)
        return stretches

    def _load(self, after: int, last: int, start_ns: int, channels: set[int]) -> Stored:
        # sqlite joins the rows, which is several times cheaper than making Python objects of them.
        query = (
            f"SELECT group_concat(topic_id), group_concat(timestamp - {start_ns}), group_concat(length(data)), "
            f"CAST(group_concat(data, '') AS BLOB) {self._rows_of(channels)}"
        )
        try:
            *texts, data = self._one(query, after, last)
            channel, arrival_ns, size = (np.fromstring(text, np.int64, sep=",") for text in texts)
            if not len(channel) == len(arrival_ns) == len(size) or size.sum() != len(data or b""):
                raise ValueError("its columns disagree")
        except _ERRORS as error:
            raise Damaged(f"has messages {after + 1} to {last}, which were skipped: {error}") from None
        return Stored(data or b"", channel, start_ns + arrival_ns, np.cumsum(size) - size, size)

    def _rows_of(self, channels: set[int]) -> str:
        wanted = f"+topic_id IN ({','.join(map(str, channels))})"  # The plus keeps sqlite from using an index's order.
        return f"FROM messages WHERE rowid > ? AND rowid <= ? AND {wanted} AND {self._intact}"
