"""Unnamed temporary files that hold what a long recording cannot keep in memory."""

import io
import mmap
import os
import pickle
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from functools import partial
from typing import IO, Any, Generic, TypeVar

import numpy as np

from pose_eval_ros import tables
from pose_eval_ros.errors import InputError

Item = TypeVar("Item")

MAPPED_BYTES = 2**28  # Arrays are cut from mappings of at least this size, so that there are few of them.
COPIED_BYTES = 2**23  # How much is copied within the store before its memory is given back.
LEFT_FREE_BYTES = 100 * 2**20
_ZEROS = bytes(2**16)


def _temporary_file(owner: object) -> IO[bytes]:
    file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
    weakref.finalize(owner, file.close)
    return file


def _require_room(size: int) -> None:
    if shutil.disk_usage(folder := tempfile.gettempdir()).free - size < LEFT_FREE_BYTES:
        raise InputError(
            f"{folder} is too full to hold this recording's poses while they are scored. "
            "Free some space, or set TMPDIR to a folder on a larger disk."
        )


class SpillingList(Generic[Item]):
    """A list that can move its items to disk. Once it has, each pass over it gives fresh copies of them."""

    def __init__(self) -> None:
        self._items: list[Item] = []
        self._file: IO[bytes] | None = None
        self._ends = [0]
        self._functions: list[partial[Any]] = []  # They stay in memory, since they may hold open files.

    @property
    def on_disk(self) -> bool:
        return self._file is not None

    def append(self, item: Item) -> None:
        if self._file is None:
            self._items.append(item)
            return
        _ItemPickler(content := io.BytesIO(), self._functions).dump(item)
        _require_room(content.tell())
        self._ends.append(self._ends[-1] + self._file.write(content.getbuffer()))

    def spill(self) -> None:
        """Moves the items to disk, and all later ones."""
        if self._file is None:
            self._file, items, self._items = _temporary_file(self), self._items[::-1], []
            while items:
                self.append(items.pop())

    def __iter__(self) -> Iterator[Item]:
        yield from self._items
        for start, end in zip(self._ends, self._ends[1:]) if self._file else ():
            assert self._file
            content = io.BytesIO(os.pread(self._file.fileno(), end - start, start))
            yield _ItemUnpickler(content, self._functions).load()

    def drain(self) -> Iterator[Item]:
        """The items in order, for the last time. Their memory or disk space is given back."""
        self._items.reverse()
        while self._items:
            yield self._items.pop()
        yield from self
        if self._file:
            self._file.truncate(0)
            self._ends = [0]


class _ItemPickler(pickle.Pickler):
    def __init__(self, file: IO[bytes], functions: "list[partial[Any]]") -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._functions = functions

    def persistent_id(self, value: Any) -> int | None:
        if type(value) is not partial:
            return None
        self._functions.append(value)
        return len(self._functions) - 1


class _ItemUnpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes], functions: "list[partial[Any]]") -> None:
        super().__init__(file)
        self._functions = functions

    def persistent_load(self, number: int) -> Any:
        return self._functions[number]


class ArrayStore:
    """Where the arrays of a loaded recording are kept. This one keeps them in memory."""

    on_disk = False

    def empty(self, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        return np.empty(shape, dtype)

    def keep(self, table: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The table, moved into the store."""
        return table

    def concatenate(self, parts: list[tables.Table]) -> tables.Table:
        """The tables joined into one in the store."""
        return tables.concatenate(parts)

    def release(self) -> None:
        """Gives back the memory of what has been read from the store."""


IN_MEMORY = ArrayStore()


class MappedArrays(ArrayStore):
    """Ordinary arrays whose contents are on disk. Their pages count as memory only until `release`."""

    on_disk = True

    def __init__(self) -> None:
        self._file = _temporary_file(self)
        self._maps: list[mmap.mmap] = []
        self._map_offset = self._used = 0  # Where the newest mapping starts in the file, and how much of it is taken.

    def empty(self, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        count = int(np.prod(shape))
        size = -(-max(count * np.dtype(dtype).itemsize, 1) // 64) * 64
        _require_room(size)
        if not self._maps or self._used + size > len(self._maps[-1]):
            self._map_offset, self._used = sum(map(len, self._maps)), 0
            length = -(-size // MAPPED_BYTES) * MAPPED_BYTES
            self._file.truncate(self._map_offset + length)
            self._maps.append(mmap.mmap(self._file.fileno(), length, offset=self._map_offset))
            self._maps[-1].madvise(mmap.MADV_RANDOM)  # Read-ahead would bring pages back in large pieces.
            self._file.seek(self._map_offset)
        self._used += size
        # Linux caches a file in pieces as large as the writes, up to 2 MB, and touching one byte maps a whole piece.
        # Writing also makes a full disk an error here, where a first write through the mapping would get a signal.
        while self._file.tell() < self._map_offset + self._used:
            self._file.write(_ZEROS)
        return np.frombuffer(self._maps[-1], dtype, count, self._used - size).reshape(shape)

    def keep(self, table: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Text stays in memory, where a column of one repeated word takes none."""
        kept = {}
        for name, values in table.items():
            if values.dtype != object:
                kept[name] = self.empty(values.shape, values.dtype)
                kept[name][:] = values
            elif values.strides[0] and (values != values[:1]).any():
                kept[name] = values
            else:
                kept[name] = np.broadcast_to(values[:1].copy(), len(values))
        self.release()
        return kept

    def concatenate(self, parts: list[tables.Table]) -> tables.Table:
        """Copies a part at a time, so that the whole is never in memory."""
        joined: tables.Table = {}
        for name, example in tables.concatenate([tables.take(part, slice(1)) for part in parts]).items():
            columns = (it[name] if name in it else tables.nulls_like(example, tables.length(it)) for it in parts)
            if example.dtype == object:
                joined |= self.keep({name: np.concatenate(list(columns))})
                continue
            joined[name] = self.empty((sum(map(tables.length, parts)), *example.shape[1:]), example.dtype)
            start = copied = 0
            for values in columns:
                joined[name][start : start + len(values)] = values
                start, copied = start + len(values), copied + values.nbytes
                if copied > COPIED_BYTES:
                    self.release()
                    copied = 0
            self.release()
        return joined

    def release(self) -> None:
        for mapping in self._maps:
            mapping.madvise(mmap.MADV_DONTNEED)
