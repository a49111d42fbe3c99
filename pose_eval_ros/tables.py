"""Tables: dicts of arrays that share their first axis.

Text columns are object arrays, with "" for null. Null in a float column is NaN. A column that no row
has may be left out. The records of a long run are a `LazyTable` instead, so code that only reads takes
`Columns`, and chooses its rows before it asks for a column.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, overload

import numpy as np

Table = dict[str, np.ndarray]
Columns = Mapping[str, np.ndarray]
Rows = np.ndarray | slice

BLOCK_ROWS = 32_768


class LazyTable(Columns):
    """A table whose columns take memory only while they are in use: each access calls `read(name, rows)` anew."""

    def __init__(self, names: Iterable[str], read: Callable[[str, Rows], np.ndarray], rows: range | np.ndarray) -> None:
        self._names, self._read, self.rows = dict.fromkeys(names), read, rows

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._names:
            raise KeyError(name)
        return self._read(name, slice(self.rows.start, self.rows.stop) if isinstance(self.rows, range) else self.rows)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process cannot reach the source, so it gets the columns themselves."""
        return dict, (list(self.items()),)

    def take(self, rows: Rows) -> "LazyTable":
        if isinstance(self.rows, np.ndarray):
            return LazyTable(self._names, self._read, self.rows[rows])
        if isinstance(rows, slice):
            chosen = self.rows[rows]
            return LazyTable(self._names, self._read, chosen if chosen.step == 1 else np.array(chosen, int))
        numbers = np.flatnonzero(rows) if rows.dtype == bool else np.where(rows < 0, rows + len(self.rows), rows)
        return LazyTable(self._names, self._read, numbers + self.rows.start)


def length(table: Columns) -> int:
    if isinstance(table, dict):
        return len(next(iter(table.values()))) if table else 0
    return len(table.rows) if isinstance(table, LazyTable) else length(dict(table))


@overload
def take(table: Table, rows: Rows) -> Table: ...
@overload
def take(table: Columns, rows: Rows) -> Columns: ...
def take(table: Columns, rows: Rows) -> Columns:
    if not isinstance(table, dict) and isinstance(table, LazyTable):  # The first test is the quicker by far.
        return table.take(rows)
    return {name: values[rows] for name, values in table.items()}


def pick(table: Columns, name: str, rows: Rows) -> np.ndarray:
    """`table[name][rows]`, for which a lazy table reads those rows only."""
    if isinstance(table, LazyTable):
        return table.take(rows)[name]
    return rows_of(table[name], rows)


def rows_of(values: np.ndarray, rows: Rows) -> np.ndarray:
    """`values[rows]`. For poses, `take` is several times as quick, unless it has to copy them all first."""
    if isinstance(rows, np.ndarray) and rows.dtype != bool and values.flags.c_contiguous:
        return values.take(rows, axis=0)
    return values[rows]


def coded(texts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A text column as its distinct words, and each row's place among them."""
    rows_by_word = dict(_group_rows({"word": texts}, ["word"]))
    places = np.empty(len(texts), np.min_scalar_type(len(rows_by_word)))
    for place, rows in enumerate(rows_by_word.values()):
        places[rows] = place
    return np.array([word for (word,) in rows_by_word], object), places


def with_columns(table: Columns, more: Table) -> Columns:
    """`table | more`, which leaves a lazy table's other columns unread."""
    if not isinstance(table, LazyTable):
        return {**table, **more}

    def read(name: str, rows: Rows) -> np.ndarray:
        return pick(more if name in more else table, name, rows)

    return LazyTable([*table, *more], read, range(length(table)))


def blocks(count: int) -> list[slice]:
    """At least one, so that an empty table is still worked on once."""
    return [slice(start, min(start + BLOCK_ROWS, count)) for start in range(0, max(count, 1), BLOCK_ROWS)]


def by_blocks(function: Callable[[slice], np.ndarray], count: int) -> np.ndarray:
    """`function(slice(0, count))`, a block of rows at a time, so that what it needs on the way stays small."""
    first, *others = blocks(count)
    part = function(first)
    if not others:
        return part
    whole = np.empty((count, *part.shape[1:]), part.dtype)
    whole[first] = part
    for rows in others:
        whole[rows] = function(rows)
    return whole


def text(value: str, count: int) -> np.ndarray:
    """A text column of one value, not to be written to: a long one takes no memory."""
    return np.broadcast_to(np.array(value, object), (count,)) if count > 8 else np.array([value] * count, object)


def column(table: Columns, name: str) -> np.ndarray:
    """A float column, all null if the table leaves it out."""
    return table[name] if name in table else np.full(length(table), np.nan)


def concatenate(tables: Sequence[Columns]) -> Table:
    """Rows of all tables in order. A column that only some have is null in the others."""
    filled = [table for table in tables if length(table)]
    if len(filled) < 2:
        return dict(filled[0] if filled else tables[0] if tables else {})
    examples = {name: values for table in filled for name, values in table.items()}
    return {
        name: np.concatenate([table[name] if name in table else nulls_like(example, length(table)) for table in filled])
        for name, example in examples.items()
    }


def nulls_like(example: np.ndarray, count: int) -> np.ndarray:
    null = {"O": "", "f": np.nan}.get(example.dtype.kind, 0)
    return np.full((count, *example.shape[1:]), null, example.dtype)


def group_rows(table: Columns, *names: str) -> Iterator[tuple[tuple[Any, ...], np.ndarray]]:
    """Each distinct combination of the named columns, in order of first appearance, with its row numbers."""
    for key, rows in _group_rows(table, names):
        yield key, np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows


@overload
def groups(table: Table, *names: str) -> Iterator[tuple[tuple[Any, ...], Table]]: ...
@overload
def groups(table: Columns, *names: str) -> Iterator[tuple[tuple[Any, ...], Columns]]: ...
def groups(table: Columns, *names: str) -> Iterator[tuple[tuple[Any, ...], Columns]]:
    """As `group_rows`, with the rows themselves. Those that lie together are not copied."""
    for key, rows in _group_rows(table, names):
        yield key, take(table, rows)


def _group_rows(table: Columns, names: Sequence[str]) -> Iterator[tuple[tuple[Any, ...], Rows]]:
    """Equal keys come in long stretches, so only the first row of each stretch is looked at in Python."""
    if not (count := length(table)):
        return
    begins = np.zeros(count, bool)
    begins[0] = True
    for rows in blocks(count):
        for name in names:
            values = pick(table, name, slice(rows.start, rows.stop + 1))
            if values.strides[0]:  # Otherwise it is one value, broadcast.
                begins[rows.start + 1 : rows.stop + 1] |= values[1:] != values[:-1]
    starts = np.flatnonzero(begins)
    sizes = np.diff(starts, append=count)
    numbers: dict[tuple[Any, ...], int] = {}
    keys = zip(*(pick(table, name, starts).tolist() for name in names))
    codes = np.array([numbers.setdefault(key, len(numbers)) for key in keys])
    for key, own in zip(numbers, np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])):
        if len(own) == 1:
            yield key, slice(starts[own[0]], starts[own[0]] + sizes[own[0]])
        else:
            ends = np.cumsum(sizes[own])
            yield key, np.arange(ends[-1]) + np.repeat(starts[own] + sizes[own] - ends, sizes[own])
