"""What the layouts of pose files share: headers, named columns, rotation matrices and frame numbers."""

import re
from dataclasses import dataclass
from itertools import pairwise, zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pose_eval_ros.errors import InputError
from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.units import METRES_PER_UNIT
from pose_eval_ros.io.text.tables import TextTable, is_number, split_line

MAX_TITLE_ROWS = 1000
_LONG_LENGTHS = {"": 1.0, "centi": 0.01, "milli": 0.001}
METRES_PER_NAME = {
    **METRES_PER_UNIT,
    **{prefix + word: metres for prefix, metres in _LONG_LENGTHS.items() for word in ("meters", "metres")},
}
NANOSECONDS_PER_NAME = {
    **dict.fromkeys(["s", "sec", "secs", "seconds"], 10**9),
    **dict.fromkeys(["ms", "msec", "millis", "milliseconds"], 10**6),
    **dict.fromkeys(["us", "usec", "micros", "microseconds"], 10**3),
    **dict.fromkeys(["ns", "nsec", "nanos", "nanoseconds"], 1),
}
_AXES = ("x", "y", "z", "qx", "qy", "qz", "qw")
_AXIS_NAMES = (  # Matched against a column's words, joined by spaces.
    ("q", re.compile(r"(?:.* )?(?:q|quat|quaternion|ori|orientation|rot|rotation)(?: .*)? ?([xyzw])|(w)")),
    ("", re.compile(r"(?:.* )?(?:p|t|pos|position|translation)(?: .*)? ?([xyz])|([xyz])")),
)
_TIME_NAMES = ("header stamp", "stamp", "timestamp", "time stamp", "time", "t", "ts")
_FRAME_NAME = re.compile(r"(frame|image)( (id|idx|index|no|number))?")
_COUNTER_WORDS = {"frame", "index", "idx", "id", "image", "seq"}


class Trajectories(NamedTuple):
    stamp_ns: np.ndarray
    by_body: dict[str, np.ndarray]  # (N, 7) each.


@dataclass(frozen=True)
class NamedColumns:
    pose: list[int]
    unit_m: list[float]
    time: int | None
    unit_ns: int = 10**9
    fraction: int | None = None  # The nanoseconds that go with whole seconds.
    frame: int | None = None  # The number of the frame, where there is no time.

    def read(self, rows: TextTable, rate_hz: float | None) -> Trajectories:
        values = rows.numbers(self.pose) * self.unit_m
        if self.time is None:
            frames = np.arange(len(rows)) if self.frame is None else rows.numbers([self.frame])[:, 0]
            return Trajectories(frame_times(rows.path, frames, rate_hz), {"": values})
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
    wide = [index for index, cells in enumerate(headers) if len(cells) >= len(table.cells(first))]
    if not wide:
        return [], table[first:]
    index = max(wide, key=lambda index: (_names_axes(headers[index]), index))
    header, below = headers[index], next(iter(headers[index + 1 :]), [])
    if any(unit and below.count(unit) >= 3 for unit in below):  # A row of units, in which x, y and z share theirs.
        header = [_with_unit(name, unit) for name, unit in zip_longest(header, below, fillvalue="")]
    return header, table[first:]


def _with_unit(name: str, unit: str) -> str:
    return name if _words(unit) in ([], _words(name)[-1:]) else f"{name} [{unit}]"


def _header_cells(line: str, separator: str | None) -> list[str]:
    if separator and separator in line:
        return split_line(line, separator)
    return re.findall(r"[^\s,;\[(]+(?: ?[\[(][^\])]{0,20}[\])])?", line)  # A unit in brackets stays with its name.


def named_columns(header: list[str], rows: TextTable) -> NamedColumns | None:
    """The columns that a header names, in any order and with any units, if it names a whole pose."""
    if not rows.separator and len(header) != len(rows.cells(0)):
        return None
    names, units = zip(*map(_name_and_unit, header)) if header else ((), ())
    axes: dict[str, list[int]] = {axis: [] for axis in _AXES}
    for column, name in enumerate(names):
        if axis := _axis_of(name):
            axes[axis].append(column)
    if not all(axes.values()):
        return None
    if twice := [columns for columns in axes.values() if len(columns) > 1]:
        both = " and ".join(header[column] for column in twice[0])
        raise InputError(f"{rows.path} has several poses in a row ({both}). Keep the columns of one.")
    pose = [column for (column,) in axes.values()]
    unit_m = [METRES_PER_NAME.get(units[column], 1.0) for column in pose]
    if split := _split_stamp(header):
        return NamedColumns(pose, unit_m, split[0], 10**9, split[1])
    time = next((names.index(name) for name in _TIME_NAMES if name in names), None)
    if time is None and 0 not in pose and len(header) == 8 and not _COUNTER_WORDS & set(names[0].split()):
        time = 0
        if not units[0] and re.search(r"[\[(]", header[0]):
            raise InputError(f"{rows.path} has its times in {header[0][:40]!r}. Give them in s, ms, us or ns.")
    if time is None:
        numbered = [column for column, cell in enumerate(rows.cells(0)[: len(names)]) if is_number(cell)]
        frame = next((column for column in numbered if _FRAME_NAME.fullmatch(names[column])), None)
        return NamedColumns(pose, unit_m, None, frame=frame)
    # With no unit given, a number too large for the seconds since 1970 is their nanoseconds, as in EuRoC.
    usual_ns = 1 if rows[:1].numbers([time])[0, 0] > 1e17 else 10**9
    return NamedColumns(pose, unit_m, time, NANOSECONDS_PER_NAME.get(units[time], usual_ns))


def contradicts_tum(header: list[str]) -> bool:
    """For a header over eight columns that `named_columns` could not follow."""
    axes = [_axis_of(_name_and_unit(heading)[0]) for heading in header]
    w_first = "qw" in axes and "qx" in axes[axes.index("qw") :]
    return w_first or (len(header) == 8 and _names_axes(header))


def _names_axes(header: list[str]) -> bool:
    """Whether a line above the numbers is meant as the names of a pose's columns, and not as a title."""
    stems = [{word[:-1] for heading in header for word in _words(heading) if word[-1] == axis} for axis in "xyz"]
    return bool(set.intersection(*stems))  # Such as the "pos" of posx, posy and posz.


def _words(heading: str) -> list[str]:
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading[:100])
    return re.findall(r"[a-z0-9]+", re.sub("[µμ]", "u", parted.lower()))


def _name_and_unit(heading: str) -> tuple[str, str]:
    """The name is lower-case words, joined by spaces."""
    words = _words(heading)
    has_unit = len(words) > 1 and (words[-1] in METRES_PER_NAME or words[-1] in NANOSECONDS_PER_NAME)
    unit = words.pop() if has_unit else ""
    return " ".join(words).removeprefix("field "), unit


def _axis_of(name: str) -> str | None:
    for prefix, pattern in _AXIS_NAMES:
        if match := pattern.fullmatch(name):
            return prefix + (match[1] or match[2])
    return None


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
