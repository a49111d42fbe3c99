"""rosbag2's sqlite3 files, of every schema version."""

import contextlib
import sqlite3
import struct
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pose_eval_ros.io.bags.parts import (
    BLOCK_BYTES,
    LATEST_NS,
    NO_TIMES,
    BagFile,
    Damaged,
    FileSection,
    MessageBlock,
    MessageTimes,
    PendingRead,
    make_topic,
    max_step_back_ns,
)
from pose_eval_ros.out_of_memory import has_spare_memory

MAGIC = b"SQLite format 3\0"
_PIECE_ROWS = 16_384
_ERRORS = (sqlite3.Error, TypeError, ValueError, OverflowError)


class SqliteFile(BagFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._intact = "1"  # An SQL condition on rows.
        # A killed recorder leaves its last messages in a write-ahead log. Without one, open as immutable.
        mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
        self._database = sqlite3.connect(f"{path.resolve().as_uri()}?{mode}", uri=True, check_same_thread=False)
        self._database.text_factory = lambda text: text.decode(errors="replace")
        try:
            self._first_row("PRAGMA writable_schema = ON")  # Otherwise a file cut short does not open.
            self._read_topics()
        except (*_ERRORS, KeyError) as error:
            self.close()
            raise Damaged(f"has no readable table of topics ({error})") from None
        self._sizes: dict[range, float] = {}  # The bytes in each section.
        self._check_length()

    def counts(self) -> Counter[int]:
        counts: Counter[int] = Counter()
        for section in self.sections:
            with contextlib.suppress(*_ERRORS):
                (channel,) = self._numbers(section.positions, self._channel_condition(set(self.channels)), "topic_id")
                counts.update(channel.tolist())
        return counts

    def pending_reads(self, channels: set[int]) -> list[PendingRead]:
        pending_reads = []
        for section in self.sections if channels else ():
            is_small = self._sizes[section.positions] <= 4 * BLOCK_BYTES
            whole = is_small and not any(position in section.positions for position, _ in self.shifts)
            parts = [(section.positions, section.start_ns, section.end_ns)] if whole else self._parts(section, channels)
            for rows, start_ns, end_ns in parts:
                shift_ns = int(self.shift_ns(np.array(rows.start)))
                load = partial(self._load, rows, channels, start_ns, shift_ns)
                pending_reads.append(PendingRead(start_ns + shift_ns, end_ns + shift_ns, load))
        return pending_reads

    def close(self) -> None:
        self._database.close()

    def _table(self, name: str) -> list[dict[str, Any]]:
        with _impossible_lengths_as_damage():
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
        page_size = page_size if page_size > 1 else 65_536
        if (missing := pages * page_size - self.path.stat().st_size) > 0:
            self.report_damage(f"is cut short by {missing} bytes")
        if self.path.stat().st_size % page_size:
            # sqlite pads a truncated page with zeros, which would look like the rest of the cut message.
            self._intact = f"(rowid < {self._first_row_in_tail(page_size)} OR substr(data, -1) > x'00')"

    def _first_row_in_tail(self, last_bytes: int) -> int:
        """The id of the first row whose data reaches into the last `last_bytes` of readable message data."""
        for section in reversed(self.sections):
            with contextlib.suppress(*_ERRORS):
                rows, sizes = self._numbers(section.positions, "data IS NOT NULL", "rowid", "length(data)")
                for row, size in zip(rows[::-1].tolist(), sizes[::-1].tolist()):
                    if (last_bytes := last_bytes - size) <= 0:
                        return int(row)
        return 0

    def _find_sections(self) -> list[FileSection]:
        """Splits the rows into ranges. On damage it halves the range to locate it, then skips in doubling steps."""
        sections, start, count, leap = [], 1, _PIECE_ROWS, 1
        while start < LATEST_NS:
            try:
                query = "SELECT rowid, timestamp FROM messages WHERE rowid >= ? ORDER BY rowid LIMIT 1"
                first, first_ns = self._first_row(query, start) or (0, 0)
                if first < start:
                    break
                sections.append(self._section(range(first, first + count), int(first_ns)))
                start, count, leap = first + count, min(count * 2, _PIECE_ROWS), 1
            except _ERRORS:
                if count > 1:
                    count //= 2
                    continue
                if leap == 1:
                    self.report_damage(f"cannot be read after message {start - 1}")
                start, leap = start + leap, leap * 2
        return sections

    def _section(self, rows: range, first_ns: int) -> FileSection:
        text, size = self._select(rows, "1", f"group_concat(timestamp - {first_ns})", "total(length(data))")
        log_ns = _integers(text) + first_ns
        start_ns, end_ns = int(log_ns.min()), int(log_ns.max())
        if start_ns < 0 or end_ns > LATEST_NS:
            raise ValueError("a time is impossible")
        self._sizes[rows] = size
        return FileSection(rows, start_ns, end_ns, max_step_back_ns(log_ns), partial(self._times, rows))

    def _times(self, rows: range) -> MessageTimes:
        try:
            return MessageTimes(*self._numbers(rows, "1", "topic_id", "timestamp", "rowid"))
        except _ERRORS:
            return NO_TIMES

    def _parts(self, section: FileSection, channels: set[int]) -> Iterator[tuple[range, int, int]]:
        """Splits a section into row ranges of bounded size and constant shift. Yields (rows, first, last log time)."""
        try:
            rows, log_ns, size = self._numbers(
                section.positions, self._channel_condition(channels), "rowid", "timestamp", "length(data)"
            )
        except _ERRORS as error:
            self.report_damage(_skipped(section.positions, error))
            return
        cuts = np.flatnonzero(np.diff(np.cumsum(size) // BLOCK_BYTES) | np.diff(self.shift_ns(rows))) + 1
        for own, own_ns in zip(np.split(rows, cuts), np.split(log_ns, cuts)) if len(rows) else ():
            yield range(int(own[0]), int(own[-1]) + 1), int(own_ns.min()), int(own_ns.max())

    def _load(self, rows: range, channels: set[int], start_ns: int, shift_ns: int) -> MessageBlock:
        joined = [f"group_concat({column})" for column in ("topic_id", f"timestamp - {start_ns}", "length(data)")]
        as_hex = sqlite3.sqlite_version_info < (3, 37)  # Older versions cut group_concat at the first zero byte.
        joined.append("group_concat(hex(data), '')" if as_hex else "CAST(group_concat(data, '') AS BLOB)")
        try:
            *texts, data = self._select(rows, self._channel_condition(channels), *joined)
            data = bytes.fromhex(data or "") if as_hex else data or b""
            channel, arrival_ns, size = map(_integers, texts)
            if not len(channel) == len(arrival_ns) == len(size) or size.sum() != len(data):
                raise ValueError("its columns disagree")
        except _ERRORS as error:
            raise Damaged(_skipped(rows, error)) from None
        return MessageBlock(data, channel, arrival_ns + (start_ns + shift_ns), np.cumsum(size) - size, size)

    def _numbers(self, rows: range, condition: str, *columns: str) -> np.ndarray:
        """Reads integer columns of the rows that meet `condition`, as a (columns, rows) array."""
        texts = self._select(rows, condition, *(f"group_concat({column})" for column in columns))
        return np.stack([_integers(text) for text in texts])

    def _select(self, rows: range, condition: str, *aggregates: str) -> Any:
        """Runs aggregates over a row range. Concatenating in sqlite is several times faster than fetching rows."""
        query = f"SELECT {', '.join(aggregates)} FROM messages WHERE rowid >= ? AND rowid < ? AND {condition}"
        return self._first_row(query, rows.start, rows.stop)

    def _first_row(self, query: str, *values: int) -> Any:
        with _impossible_lengths_as_damage():
            return self._database.execute(query, values).fetchone()

    def _channel_condition(self, channels: set[int]) -> str:
        # The plus keeps sqlite from using an index's order.
        return f"+topic_id IN ({','.join(map(str, channels))}) AND {self._intact}"


@contextlib.contextmanager
def _impossible_lengths_as_damage() -> Iterator[None]:
    """Turns sqlite's MemoryError for a damaged length into a DatabaseError, unless memory really is low."""
    try:
        yield
    except MemoryError:
        if not has_spare_memory():
            raise
        raise sqlite3.DatabaseError("a record's length is impossible") from None


def _integers(text: str | None) -> np.ndarray:
    return np.fromstring(text or "", np.int64, sep=",")


def _skipped(rows: range, error: Exception) -> str:
    return f"has messages {rows.start} to {rows[-1]}, which were skipped: {error}"
