"""Tables: dicts of arrays that share their first axis.

Text columns are object arrays, with "" for null. Null in a float column is NaN. A column that no row
has may be left out.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

Table = dict[str, np.ndarray]


def length(table: Table) -> int:
    return len(next(iter(table.values()))) if table else 0


def take(table: Table, rows: np.ndarray | slice) -> Table:
    return {name: values[rows] for name, values in table.items()}


def text(value: str, count: int) -> np.ndarray:
    """A text column of one value, not to be written to: a long one takes no memory."""
    return np.broadcast_to(np.array(value, object), (count,)) if count > 8 else np.array([value] * count, object)


def column(table: Table, name: str) -> np.ndarray:
    """A float column, all null if the table leaves it out."""
    return table[name] if name in table else np.full(length(table), np.nan)


def concatenate(tables: Sequence[Table]) -> Table:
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


def group_rows(table: Table, *names: str) -> Iterator[tuple[tuple[Any, ...], np.ndarray]]:
    """Each distinct combination of the named columns, in order of first appearance, with its row numbers."""
    count = length(table)
    if not count:
        return
    # Equal keys come in long runs, so only the first row of each run is looked at in Python.
    changed = np.zeros(count, bool)
    changed[0] = True
    for name in names:
        changed[1:] |= table[name][1:] != table[name][:-1]
    starts = np.flatnonzero(changed)
    numbers: dict[tuple[Any, ...], int] = {}
    keys = zip(*(table[name][starts].tolist() for name in names))
    codes = np.repeat([numbers.setdefault(key, len(numbers)) for key in keys], np.diff(starts, append=count))
    yield from zip(numbers, np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1]))


def groups(table: Table, *names: str) -> Iterator[tuple[tuple[Any, ...], Table]]:
    """As `group_rows`, with the rows themselves. A table that is one group is not copied."""
    for key, rows in group_rows(table, *names):
        yield key, table if len(rows) == length(table) else take(table, rows)
