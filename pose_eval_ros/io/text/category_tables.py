"""Reads the tables of poses and box sizes for category-level scoring. docs/bop.md describes the format."""

import re
import unicodedata
from pathlib import Path

import numpy as np

from pose_eval_ros.errors import InputError
from pose_eval_ros.geometry import poses
from pose_eval_ros.io.meshes import LARGEST_M
from pose_eval_ros.io.text.tables import TextTable, read_table
from pose_eval_ros.tables import Table

_NUMBERS = ("x", "y", "z", "qx", "qy", "qz", "qw", "size_x", "size_y", "size_z")
_SYMMETRIC_NOCS_CATEGORIES = ("bottle", "bowl", "can")


def read_category_estimates(path: Path) -> Table:
    table, header = _split_at_header(path, "score")
    return _read_boxes(table, header) | {"score": table.numbers([header.index("score")], may_end_early=True)[:, 0]}


def read_category_truth(path: Path) -> Table:
    table, header = _split_at_header(path)
    truth = _read_boxes(table, header)
    if not len(table):
        raise InputError(f"{path} has no true instances, so there is nothing to score against. Check the file.")
    for row in np.flatnonzero(~(poses.is_valid(truth["pose"]) & (truth["size_m"] > 0).all(axis=1))).tolist():
        raise table.error(row, "a true pose must be finite, and its size positive. Correct or remove the row.")
    if "symmetry" not in header:
        return truth | {
            "free_axis": np.array(["y" * (name in _SYMMETRIC_NOCS_CATEGORIES) for name in truth["category"]], object)
        }
    axes = _text_column(table.rows(), header.index("symmetry"))
    for row in (row for row, axis in enumerate(axes) if axis not in ("x", "y", "z", "none", "")):
        raise table.error(row, f"the symmetry is {axes[row][:40]!r}. Write x, y, z or none.")
    return truth | {"free_axis": np.where(axes == "none", "", axes)}


def _split_at_header(path: Path, *more: str) -> tuple[TextTable, list[str]]:
    """Finds the header, and returns the rows below it and the column names. `more` lists extra required columns."""
    table, needed = read_table(path), ("image", "category", *_NUMBERS, *more)
    for row in range(min(len(table), 20)):
        header = [re.sub(r"[ -]", "_", cell.lower()).removesuffix("_m") for cell in table.cells(row)]
        if "category" in header:
            for name in (name for name in needed if header.count(name) != 1):
                raise table.error(
                    row, f"the header has {header.count(name)} columns named {name}. It needs {','.join(needed)}."
                )
            return table[row + 1 :], header
    raise InputError(f"{path} has no header. Start it with {','.join(needed)}.")


def _read_boxes(table: TextTable, header: list[str]) -> Table:
    values, rows = table.numbers([header.index(name) for name in _NUMBERS]), table.rows()
    image, category = _text_column(rows, header.index("image")), _text_column(rows, header.index("category"))
    for row in np.flatnonzero((image == "") | (category == "")).tolist():
        raise table.error(row, "the image or the category is blank. Fill it in.")
    size_m = np.where(np.isfinite(values[:, 7:]), values[:, 7:], np.nan)
    if (size_m > 0).any() and (usual := np.median(size_m[size_m > 0])) > LARGEST_M:
        raise InputError(
            f"The objects in {table.path} are some {usual:.0f} m long. Give sizes and positions in metres."
        )
    # A spreadsheet saves the image 0007 as 7.
    image = np.array([name.lstrip("0") or "0" if name.isdecimal() else name for name in image], object)
    return {"image": image, "category": category, "pose": poses.normalise(values[:, :7]), "size_m": size_m}


def _text_column(rows: list[list[str]], column: int) -> np.ndarray:
    return np.array(
        [unicodedata.normalize("NFC", cells[column].lower()) if column < len(cells) else "" for cells in rows], object
    )
