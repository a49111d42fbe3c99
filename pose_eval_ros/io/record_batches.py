"""The record store's file: Arrow record batches, from which any rows of one column can be read alone.

A batch is two Arrow IPC streams. The first has one row, with the columns that never change in the batch, which most
do not. The second has all the rows of the other columns. Text and booleans are dictionary-encoded.
"""

import io
import os
import sys
import weakref
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pose_eval_ros.io.arrow import number_array, numpy_array, string_array
from pose_eval_ros.tables import LazyTable, Rows, Table, coded, length, rows_of

_HEADER = np.dtype([("label", "<i8"), ("constant_bytes", "<i8"), ("varying_bytes", "<i8")])
_DTYPES = {pa.from_numpy_dtype(np.dtype(code)): np.dtype(code) for code in "bhilBHILefd"}
_BOOLEANS = np.array([False, True])


def encode_batch(table: Table, label: int) -> memoryview:
    """The bytes to append to the file. `read_batches` gives the label back."""
    constant = {name: values[:1] for name, values in table.items() if _is_constant(values)}
    content, ends = io.BytesIO(), [_HEADER.itemsize]
    content.seek(ends[0])
    for columns in (constant, {name: values for name, values in table.items() if name not in constant}):
        batch = pa.record_batch([_to_arrow(values) for values in columns.values()], names=list(columns))
        metadata = {"rows": str(length(table))} if columns is not constant else {"columns": "\n".join(table)}
        with pa.ipc.new_stream(content, batch.schema.with_metadata(metadata)) as writer:
            writer.write_batch(batch)
        ends.append(content.tell())
    content.seek(0)
    content.write(np.array((label, *np.diff(ends)), _HEADER).tobytes())
    return content.getbuffer()


def _is_constant(values: np.ndarray) -> bool:
    if not values.strides[0]:
        return True
    if values.dtype == object:
        return values.tolist().count(values[0]) == len(values)
    first = values[:1].tobytes()  # Bytes are compared, since NaN differs from itself and -0.0 equals 0.0.
    return values[-1:].tobytes() == first and values.tobytes() == first * len(values)


def _to_arrow(values: np.ndarray) -> pa.Array:
    if values.dtype == bool:
        places, dictionary = values.view(np.uint8), number_array(_BOOLEANS)
    elif values.dtype.kind in "OU":
        words, places = coded(values)
        dictionary = string_array([word.encode(errors="surrogatepass") for word in words], np.arange(len(words)))
    else:
        return number_array(values)
    return pa.DictionaryArray.from_arrays(number_array(places), dictionary, safe=False)


class _Layout(NamedTuple):
    """How a column's rows lie in the file."""

    dtype: np.dtype
    row_shape: tuple[int, ...]
    row_bytes: int
    words: np.ndarray | None  # The dictionary, if the file holds places in one.


def read_batches(descriptor: int, end: int) -> Iterator[tuple[int, LazyTable]]:
    """The label and the rows of each batch before byte `end`. They can be read after the descriptor is closed."""
    reader, offset = _Reader(descriptor), 0
    while offset < end:
        label, constant_bytes, varying_bytes = np.frombuffer(reader.read(offset, _HEADER.itemsize), _HEADER)[0].item()
        offset += _HEADER.itemsize
        yield label, reader.batch(offset, constant_bytes, varying_bytes)
        offset += constant_bytes + varying_bytes


class _Reader:
    """Batches share all that they have in common, so that each costs little more memory than its columns' offsets."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = os.dup(descriptor)
        weakref.finalize(self, os.close, self._descriptor)
        self._constants: dict[bytes, tuple[dict[str, None], Table]] = {}
        self._layouts: dict[tuple[object, ...], _Layout] = {}

    def read(self, offset: int, size: int) -> bytes:
        return os.pread(self._descriptor, size, offset)

    def batch(self, offset: int, constant_bytes: int, varying_bytes: int) -> LazyTable:
        if (stream := self.read(offset, constant_bytes)) not in self._constants:
            self._constants[stream] = self._read_constants(stream)
        names, constants = self._constants[stream]
        offset += constant_bytes
        content = pa.py_buffer(self.read(offset, varying_bytes))
        batches = pa.ipc.open_stream(content)
        columns = {
            name: (layout, offset + numbers.address - content.address)
            for name, layout, numbers in self._columns(batches.read_next_batch())
        }
        rows = range(int(batches.schema.metadata[b"rows"]))
        return LazyTable(names, partial(self._read_rows, constants, columns), rows)

    def _read_constants(self, stream: bytes) -> tuple[dict[str, None], Table]:
        """The names of all the batch's columns, and one row of those that are constant."""
        batches = pa.ipc.open_stream(stream)
        row = {
            name: _decoded(numbers.to_pybytes()[: layout.row_bytes], layout, slice(None))
            for name, layout, numbers in self._columns(batches.read_next_batch())
        }
        return dict.fromkeys(map(sys.intern, batches.schema.metadata[b"columns"].decode().split("\n"))), row

    def _columns(self, batch: pa.RecordBatch) -> Iterable[tuple[str, _Layout, pa.Buffer]]:
        for name, values in zip(batch.schema.names, batch.columns):
            words: tuple[str | bool, ...] | None = None
            shape: tuple[int, ...] = ()
            if isinstance(values, pa.DictionaryArray):
                words, values = _words(values.dictionary), values.indices
            elif isinstance(values, pa.FixedSizeListArray):
                shape, values = (values.type.list_size,), values.values
            if (key := (values.type.id, shape, words)) not in self._layouts:
                dtype = _DTYPES[values.type]
                array = None if words is None else np.array(words, object if isinstance(words[0], str) else bool)
                self._layouts[key] = _Layout(dtype, shape, dtype.itemsize * int(np.prod(shape)), array)
            yield sys.intern(name), self._layouts[key], values.buffers()[1]

    def _read_rows(
        self, constants: Table, columns: dict[str, tuple[_Layout, int]], name: str, rows: Rows
    ) -> np.ndarray:
        shape = (max(rows.stop - rows.start, 0),) if isinstance(rows, slice) else rows.shape
        if name in constants:
            row = constants[name]
            return np.broadcast_to(row, (*shape, *row.shape[1:]))
        layout, offset = columns[name]
        if isinstance(rows, slice):
            first, count, rows = rows.start, shape[0], slice(None)
        else:
            first, last = (int(rows.min()), int(rows.max())) if rows.size else (0, -1)
            count, rows = last + 1 - first, rows - first
        return _decoded(self.read(offset + first * layout.row_bytes, count * layout.row_bytes), layout, rows)


def _words(dictionary: pa.Array) -> tuple[str | bool, ...]:
    if dictionary.type == pa.bool_():
        return tuple(numpy_array(dictionary, _BOOLEANS[:1]).tolist())
    return tuple(sys.intern(word.decode(errors="surrogatepass")) for word in dictionary.view(pa.binary()).to_pylist())


def _decoded(content: bytes, layout: _Layout, rows: Rows) -> np.ndarray:
    numbers = rows_of(np.frombuffer(content, layout.dtype).reshape(-1, *layout.row_shape), rows)
    return numbers if layout.words is None else layout.words.take(numbers)
