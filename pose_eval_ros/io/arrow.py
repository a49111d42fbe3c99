"""Converts single columns between NumPy and Arrow.

Arrays pass as buffers. Arrow's own conversions import pandas wherever that is installed, which takes longer than
scoring a small bag.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa


def number_array(values: np.ndarray, known: np.ndarray | None = None) -> pa.Array:
    """Numbers or booleans, null where `known` is false. Rows of several numbers, such as poses, become lists."""
    if values.ndim > 1:
        return pa.FixedSizeListArray.from_arrays(number_array(values.reshape(-1)), values.shape[1])
    content = _bits(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [_bits(known), content])


def string_array(words: Sequence[bytes], places: np.ndarray, known: np.ndarray | None = None) -> pa.Array:
    """The UTF-8 words at those places, null where `known` is false."""
    ends = np.append(0, np.array([len(word) for word in words], int)[places].cumsum()).astype(np.int32)
    buffers = [_bits(known), pa.py_buffer(ends), pa.py_buffer(b"".join(np.array(words, object)[places].tolist()))]
    return pa.Array.from_buffers(pa.string(), len(places), buffers)


def numpy_array(values: pa.Array, null: np.ndarray) -> np.ndarray:
    """Numbers, booleans or dictionary-encoded text. `null` has the type of the result, and replaces the nulls."""
    if null.dtype == object:
        words = np.array([*values.dictionary.to_pylist(), ""], object)
        return words[numpy_array(values.indices, np.array(-1, np.int32))]
    (known, content), rows = values.buffers(), slice(values.offset, values.offset + len(values))
    found = _flags(content) if null.dtype == bool else np.frombuffer(content, null.dtype, rows.stop)
    return np.where(_flags(known)[rows], found[rows], null) if values.null_count else found[rows]


def _bits(flags: np.ndarray | None) -> "pa.Buffer | None":
    return None if flags is None else pa.py_buffer(np.packbits(flags, bitorder="little"))


def _flags(bits: pa.Buffer) -> np.ndarray:
    return np.unpackbits(np.frombuffer(bits, np.uint8), bitorder="little").view(bool)
