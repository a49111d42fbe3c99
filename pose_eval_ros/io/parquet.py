"""Tables as Parquet files, with nulls as nulls and a pose as seven columns."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pose_eval_ros.analysis.results import FORMAT
from pose_eval_ros.errors import InputError
from pose_eval_ros.tables import Table, length, text

POSE_PARTS = ("x", "y", "z", "qx", "qy", "qz", "qw")
FORMAT_KEY = b"pose_eval_format"
ROWS_PER_GROUP = 131_072
TYPES = {"int": pa.int64(), "float": pa.float64(), "pose": pa.float64(), "bool": pa.bool_(), "text": pa.string()}
KINDS = {"i": "int", "u": "int", "f": "float", "b": "bool", "O": "text", "U": "text"}


def write_table(path: Path, table: Table, declared: dict[str, str]) -> None:
    """Writes the declared columns, null where the table leaves one out, and then any others."""
    kinds = declared | {name: _kind(values) for name, values in table.items() if name not in declared}
    fields: list[tuple[str, pa.DataType, np.ndarray | None]] = []
    for name, kind in kinds.items():
        values = table.get(name)
        if kind == "pose":
            for index, part in enumerate(POSE_PARTS):
                fields.append((f"{name}_{part}", TYPES[kind], None if values is None else values[:, index]))
        else:
            fields.append((name, TYPES[kind], values))
    schema = pa.schema([field[:2] for field in fields], metadata={FORMAT_KEY: str(FORMAT)})
    texts = [name for name, kind in kinds.items() if kind == "text"]
    with open(path, "wb") as file, pq.ParquetWriter(file, schema, use_dictionary=texts, compression="zstd") as writer:
        for start in range(0, length(table), ROWS_PER_GROUP):
            rows = slice(start, min(start + ROWS_PER_GROUP, length(table)))
            writer.write_table(pa.table([_stored(values, type_, rows) for _, type_, values in fields], schema=schema))


def _kind(values: np.ndarray) -> str:
    return "pose" if values.shape[1:] == (7,) else KINDS[values.dtype.kind]


def _stored(values: np.ndarray | None, type_: pa.DataType, rows: slice) -> pa.Array:
    if values is None:
        return pa.nulls(rows.stop - rows.start, type_)
    part = np.ascontiguousarray(values[rows])
    nulls = part == "" if type_ == pa.string() else np.isnan(part) if type_ == pa.float64() else None
    return pa.array(part, type_, mask=nulls)


def read_table(path: Path) -> Table:
    """The table that was written. A column that is null throughout takes no memory."""
    try:
        with open(path, "rb") as file:
            stored = pq.ParquetFile(file)
            check_format(path, (stored.schema_arrow.metadata or {}).get(FORMAT_KEY, b"none").decode())
            columns = stored.read(use_threads=False)
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{path} cannot be read: {error}. Score the run again.") from error
    table = {name: _loaded(values) for name, values in zip(columns.column_names, columns.columns)}
    for name in [name.removesuffix("_qw") for name in table if name.endswith("_qw")]:
        table[name] = np.column_stack([table.pop(f"{name}_{part}") for part in POSE_PARTS])
    return table


def _loaded(values: pa.ChunkedArray) -> np.ndarray:
    empty = values.null_count == len(values)
    if values.type == pa.string():
        if empty:
            return text("", len(values))
        coded = values.fill_null("").combine_chunks().dictionary_encode()
        return np.array(coded.dictionary.to_pylist(), dtype=object)[coded.indices.to_numpy()]
    if values.type == pa.float64():
        return np.broadcast_to(np.nan, len(values)) if empty else values.to_numpy()
    return values.fill_null(pa.scalar(0).cast(values.type)).to_numpy()


def check_format(path: Path, version: object) -> None:
    if str(version) != str(FORMAT):
        raise InputError(
            f"{path} has format {version}, and this version of pose-eval reads format {FORMAT}. "
            "Use the version that wrote it, or score the run again."
        )
