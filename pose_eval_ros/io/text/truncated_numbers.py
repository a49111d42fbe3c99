"""Detects a text file that was truncated inside its last number, as opposed to one that only lacks a final newline."""

import re
from collections.abc import Sequence

import numpy as np

from pose_eval_ros.io.text.tables import TextTable

SAMPLE_ROWS = 60
_DIGITS = re.compile(r"[^.,eE]*(?:[.,](\d*))?([eE].*)?")
_FULL_PRECISION = 9  # Decimals. A program that prints this many in every row does not print few in one.


def check_last_number(rows: TextTable, quaternion: Sequence[int] = ()) -> None:
    """Raises InputError if the last value looks truncated. `quaternion` lists the quaternion's columns, if any."""
    if len(rows) < 3 or rows.line_numbers[-1] != rows.unterminated_line:
        return
    sample = rows[(len(rows) - 1) % (step := len(rows) // SAMPLE_ROWS + 1) :: step]
    *others, last = sample.rows()
    if rows.separator and rows.lines[-1].endswith(rows.separator) and not rows.lines[-2].endswith(rows.separator):
        last.append("")
    elif rows.lines[-1][-1] in f'" {rows.separator or " "}':
        return
    if is_truncated(last, others) or (len(last) - 1 in quaternion and _is_short_quaternion(sample, quaternion)):
        raise rows.error(
            len(rows) - 1,
            f"the file is cut short, at the value {last[-1][:40]!r}. Copy it again, or remove that line. "
            "If the value is whole, end the line with a newline.",
        )


def is_truncated(last: list[str], others: list[list[str]]) -> bool:
    """Whether the last cell of row `last` has fewer digits than in the other rows, unlike the cell before it."""
    column, first = len(last) - 1, max(len(last) - 3, 1)
    others = [row for row in others if len(row) > column and any(map(_precision, row[first:]))]
    if len(others) < 2 or not column:
        return len(others) >= 2
    shows_zeros = any(re.search(r"[.,]\d+0([eE]|$)", cell) for row in others for cell in row[first : column + 1])

    def is_short(column: int) -> bool:
        own, usual = _precision(last[column]), [_precision(row[column]) for row in others]
        if shows_zeros and min(usual) == max(usual):  # A fixed number of decimals.
            return own < min(usual)
        return own < min(usual) - 3 and min(usual) >= _FULL_PRECISION

    unfinished = re.fullmatch(r"[-+]?|.*\d[eE][-+]?", last[-1]) and _precision(last[-2])
    return bool(unfinished and all(row[column] not in ("", "-") for row in others)) or (
        is_short(column) and not is_short(column - 1)
    )


def _precision(cell: str) -> int:
    """Counts a number's decimals plus the characters of its exponent."""
    match = _DIGITS.fullmatch(cell)
    return len(match[1] or "") + len(match[2] or "") if match and cell[-1:] not in ("e", "E") else 0


def _is_short_quaternion(rows: TextTable, columns: Sequence[int]) -> bool:
    """Whether the last quaternion's norm is below 1 by far more than the norm error of any other row."""
    quaternions = rows.numbers(columns, may_end_early=True)
    shortfall = 1 - np.linalg.norm(quaternions, axis=1)
    is_pose = (np.count_nonzero(quaternions, axis=1) > 1) & np.isfinite(shortfall)
    others = np.abs(shortfall[:-1][is_pose[:-1]])
    return bool(is_pose[-1] and len(others) > 4 and shortfall[-1] > 10 * others.max() + 1e-4)
