"""What the layouts of pose files share: headers, named columns, rotation matrices and frame numbers."""

import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pose_eval_ros.errors import InputError
from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.units import METRES_PER_UNIT
from pose_eval_ros.io.text.tables import TextTable, is_number, split_line

MAX_TITLE_ROWS = 1000
_NANOSECONDS_PER_UNIT = {"s": 10**9, "sec": 10**9, "seconds": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_AXES = ("x", "y", "z", "qx", "qy", "qz", "qw")
_AXIS_NAMES = (  # Matched against a column's words, joined by spaces.
    ("q", re.compile(r"(?:.* )?(?:q|quat|quaternion|orientation|rotation)(?: .*)? ?([xyzw])|(w)")),
    ("", re.compile(r"(?:.* )?(?:p|t|pos|position|translation)(?: .*)? ?([xyz])|([xyz])")),
)
_TIME_NAMES = ("header stamp", "stamp", "timestamp", "time", "t", "ts")


class Trajectories(NamedTuple):
    stamp_ns: np.ndarray
    by_body: dict[str, np.ndarray]  # (N, 7) each.


@dataclass(frozen=True)
class NamedColumns:
    pose: list[int]
    unit_m: list[float]
    time: int | None
    unit_ns: int
    fraction: int | None = None  # The nanoseconds that go with whole seconds.

    def read(self, rows: TextTable, rate_hz: float | None) -> Trajectories:
        values = rows.numbers(self.pose) * self.unit_m
        if self.time is None:
            return Trajectories(frame_times(rows.path, np.arange(len(rows)), rate_hz), {"": values})
        stamp_ns = read_times(rows, self.time, self.unit_ns)
        if self.fraction is not None:
            stamp_ns += rows.nanoseconds(self.fraction, 1)
        return Trajectories(stamp_ns, {"": values})


def read_times(rows: TextTable, column: int, unit_ns: int = 10**9) -> np.ndarray:
    stamp_ns = rows.nanoseconds(column, unit_ns)
    first = rows.cells(0)[column]
    if "e+" in first.lower() and len(np.unique(stamp_ns)) * 2 <= len(stamp_ns) and len(first) < 16:
        cause = "a spreadsheet, or a program that prints few digits, has rounded the times"
        raise rows.error(0, f"{cause}, as in {first}. Use the original file, or write every digit.")
    return stamp_ns


def first_data_row(table: TextTable, after: int = 0) -> int:
    """The first row of numbers. What stands above it is titles and headers."""
    for row in range(after, min(len(table), after + MAX_TITLE_ROWS)):
        cells = [cell for cell in table.cells(row) if cell]
        numbers = sum(map(is_number, cells))
        if len(cells) < 2 or (len(cells) > 7 and cells == [str(column) for column in range(len(cells))]):
            continue  # The second is the header that pandas gives to columns with no names.
        # A damaged first row must be refused, not taken for a title.
        like_next = numbers > 1 and row + 1 < len(table) and len(cells) == len(table.cells(row + 1))
        if (2 * numbers > len(cells) or like_next) if is_number(cells[0]) else numbers == len(cells) - 1 > 5:
            return row
    raise InputError(f"{table.path} has no rows of numbers. Give a file with poses, such as `t x y z qx qy qz qw`.")


def split_header(table: TextTable) -> tuple[list[str], TextTable]:
    """The line or comment that names the columns, if there is one, and the rows below it."""
    first = first_data_row(table)
    above = [*zip(table.line_numbers.tolist()[:first], table.lines), *table.comments]
    lines = [line for number, line in sorted(above) if number < table.line_numbers[first]]
    headers = [_header_cells(line, table.separator) for line in lines[-MAX_TITLE_ROWS:]]
    width = len(table.cells(first))
    return next((cells for cells in reversed(headers) if len(cells) >= width), []), table[first:]


def _header_cells(line: str, separator: str | None) -> list[str]:
    if separator and separator in line:
        return split_line(line, separator)
    return re.findall(r"[^\s,;\[(]+(?: ?[\[(][^\])]{0,20}[\])])?", line)  # A unit in brackets stays with its name.


def named_columns(header: list[str], rows: TextTable) -> NamedColumns | None:
    """The columns that a header names, in any order and with any units, if it names a whole pose."""
    if not rows.separator and len(header) != len(rows.cells(0)):
        return None
    axes: dict[str, list[tuple[int, str]]] = {}
    times = {}
    for column, name in enumerate(header):
        words, unit = re.findall(r"[a-z0-9]+", name[:100].lower()), ""
        if len(words) > 1 and (words[-1] in METRES_PER_UNIT or words[-1] in _NANOSECONDS_PER_UNIT):
            unit = words.pop()
        times[" ".join(words).removeprefix("field ")] = column, unit
        for prefix, pattern in _AXIS_NAMES:
            if match := pattern.fullmatch(" ".join(words)):
                axes.setdefault(prefix + (match[1] or match[2]), []).append((column, unit))
                break
    if not axes.keys() >= set(_AXES):
        return None
    if twice := [axes[axis] for axis in _AXES if len(axes[axis]) > 1]:
        names = " and ".join(header[column] for column, _ in twice[0])
        raise InputError(f"{rows.path} has several poses in a row ({names}). Keep the columns of one.")
    columns, units = zip(*(axes[axis][0] for axis in _AXES))
    unit_m = [METRES_PER_UNIT.get(unit, 1.0) for unit in units]
    if split := _split_stamp(header):
        return NamedColumns(list(columns), unit_m, split[0], 10**9, split[1])
    unnamed = (0, "") if 0 not in columns and len(header) == 8 and "frame" not in times else (None, "")
    time, unit = next((times[name] for name in _TIME_NAMES if name in times), unnamed)
    # With no unit given, a number too large for the seconds since 1970 is their nanoseconds, as in EuRoC.
    large = time is not None and rows[:1].numbers([time])[0, 0] > 1e17
    unit_ns = _NANOSECONDS_PER_UNIT.get(unit, 1 if large else 10**9)
    return NamedColumns(list(columns), unit_m, time, unit_ns)


def _split_stamp(header: list[str]) -> tuple[int, int] | None:
    """The columns of a stamp that is kept as ROS keeps it: seconds, and then nanoseconds."""
    for column, (name, following) in enumerate(pairwise(name[-20:].lower() for name in header)):
        if re.search(r"(?<![a-z])secs?$", name) and re.search(r"(?<![a-z])n(ano)?secs?$", following):
            return column, column + 1
    return None


def frame_times(path: Path, frames: np.ndarray, rate_hz: float | None) -> np.ndarray:
    """Stamps for frames that count from zero."""
    if rate_hz is None:
        raise InputError(f"{path} has no time stamps. Give its frame rate with --rate HZ, or rate_hz in the config.")
    stamp_ns = np.rint(frames * 1e9 / rate_hz)
    if not (rate_hz > 0 and (np.abs(stamp_ns) < 1 << 62).all()):
        raise InputError(f"{path} has frame numbers that give no times at {rate_hz:g} Hz. Check them and the rate.")
    return stamp_ns.astype(np.int64)


def _are_rotations(matrices: np.ndarray) -> np.ndarray:
    x, y, z = np.moveaxis(matrices[:, :3, :3], 2, 0)
    errors = np.column_stack([np.cross(x, y) - z, np.cross(y, z) - x, poses.norm(z) - 1])
    return (np.abs(errors) < 0.05).all(axis=1)


def share_of_rotations(matrices: np.ndarray) -> float:
    """Among the matrices that are not gaps, which are blank or zeros."""
    filled = np.abs(matrices[:, :3, :3]).sum(axis=(1, 2)) > 0
    return float(_are_rotations(matrices[filled]).mean()) if filled.any() else 1.0


def poses_of_matrices(path: Path, matrices: np.ndarray) -> np.ndarray:
    """From (N, 3, 4). A matrix that is no rotation is a gap, but if most are not, the layout is wrong."""
    if share_of_rotations(matrices) < 0.5:
        raise InputError(f"Most matrices in {path} are not rotations. Check its layout, and that they have no scale.")
    return np.where(_are_rotations(matrices)[:, None], poses.from_matrix(matrices), np.nan)
