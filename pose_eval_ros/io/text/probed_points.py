"""Reads points measured on an object with a probe, each paired with the corresponding point on its mesh."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pose_eval_ros.errors import InputError
from pose_eval_ros.io.text.tables import read_table

COLUMNS = ("x", "y", "z", "mesh_x", "mesh_y", "mesh_z")
TIME_COLUMNS = ("t", "time", "stamp")
MAX_POINTS = 10_000


@dataclass(frozen=True)
class ProbedPoints:
    probed: np.ndarray  # (N, 3) metres.
    on_mesh: np.ndarray  # (N, 3) in the mesh's units.
    stamp_ns: np.ndarray | None
    line_numbers: np.ndarray


def read_probed_points(path: Path) -> ProbedPoints:
    table = read_table(path)
    if len(table) > MAX_POINTS:
        raise InputError(f"{path} has over {MAX_POINTS} rows. It should list single points that were probed.")
    rows = [[re.sub(r"[\s-]+", "_", cell.lower()) for cell in row] for row in table.rows()]
    header = next((index for index, row in enumerate(rows) if set(COLUMNS) <= set(row)), None)
    if header is None:
        raise InputError(f"{path} needs a header that names the columns {', '.join(COLUMNS)}, and may add t.")
    names, body = rows[header], table[header + 1 :]
    if repeated := [name for name in (*COLUMNS, *TIME_COLUMNS) if names.count(name) > 1]:
        raise table.error(header, f"there are two columns named {repeated[0]}. Remove one.")
    values = body.numbers([names.index(name) for name in COLUMNS])
    if len(unusable := np.flatnonzero(~(np.abs(values) < 1e9).all(axis=1))):
        raise body.error(unusable[0], "a coordinate is missing or out of range. Complete or remove the row.")
    timed = [names.index(name) for name in TIME_COLUMNS if name in names]
    return ProbedPoints(values[:, :3], values[:, 3:], body.nanoseconds(timed[0]) if timed else None, body.line_numbers)
