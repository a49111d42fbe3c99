"""Reads the vertices and faces of a Wavefront OBJ file.

trimesh's reader silently loses vertices if indices are relative, or if only some faces have a texture.
"""

import re

import numpy as np

from pose_eval_ros.errors import InputError
from pose_eval_ros.io.truncated_meshes import (
    CUT_SHORT,
    ends_inside_a_row,
    has_overlong_last_triangle,
    has_scattered_holes,
    open_edges,
)

_UNUSED_SHARE = 0.02  # Editors leave a few loose vertices behind.
# The vertex and face counts that MeshLab, Open3D, Meshmixer and others write in comments.
_STATED_COUNT = re.compile(r"\n#[ \t]*(?:number of )?(vertices|faces|triangles)[ \t]*:[ \t]*(\d+)", re.IGNORECASE)


def read_obj(content: bytes) -> tuple[np.ndarray, np.ndarray]:
    """Returns (N, 3) vertices and (F, 3) triangles. If there are faces, unused vertices are dropped."""
    text = "\n" + content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n").replace("\r", "\n")
    text = re.sub(r"\\\n(?=[-\d \t])", " ", text)  # Continued lines.
    vertex_rows, face_rows = (_rows(text, keyword) for keyword in "vf")
    keyword, *_ = text[text.rfind("\n") :].split() or [""]
    if keyword in ("v", "vn", "f") and ends_inside_a_row(text, _rows(text[-100_000:], keyword)):
        raise InputError(CUT_SHORT.format("its last line is incomplete"))
    if not vertex_rows:
        return np.empty((0, 3)), np.empty((0, 3), np.int64)
    points = np.loadtxt(vertex_rows, usecols=(0, 1, 2), ndmin=2)
    faces = _triangles(text, face_rows, len(points))
    for kind, count in _STATED_COUNT.findall(text[:2000]):
        if int(count) > len(points if kind.lower() == "vertices" else faces):
            raise InputError(CUT_SHORT.format(f"it has fewer than the {count} {kind.lower()} that it states"))
    if not len(faces):
        if "\nvt " in text or 0 < len(_rows(text, "vn")) < len(points):
            raise InputError(CUT_SHORT.format("it ends before its faces"))
        return points, faces
    used = np.bincount(faces.ravel(), minlength=len(points)) > 0
    _check_surface(text, points, faces, used, keyword == "f")
    return points[used], (np.cumsum(used) - 1)[faces]


def _rows(text: str, keyword: str) -> list[str]:
    return re.findall(rf"\n[ \t]*{keyword}[ \t]([^\n#]*)", text)


def _triangles(text: str, rows: list[str], vertices: int) -> np.ndarray:
    """Splits each polygon into a triangle fan. A negative index counts back from the last vertex before its face."""
    if not rows:
        return np.empty((0, 3), np.int64)
    # Indices start at 1, so a 0 can mark the end of each face.
    numbers = np.fromstring(re.sub(r"/\S*", "", " 0 ".join(rows)) + " 0", np.int64, sep=" ")
    ends = np.flatnonzero(numbers == 0)
    if len(ends) != len(rows):
        raise InputError("is damaged: its faces are not lists of vertices that count from 1. Export it again.")
    sizes = np.diff(ends, prepend=-1) - 1
    if (numbers < 0).any():
        is_vertex = np.array(re.findall(r"\n[ \t]*([vf])[ \t]", text)) == "v"
        numbers = np.where(numbers < 0, numbers + 1 + np.repeat(np.cumsum(is_vertex)[~is_vertex], sizes + 1), numbers)
    first = np.repeat(ends - sizes, sizes + 1)
    third = np.flatnonzero(
        (np.arange(len(numbers)) >= first + 2) & (np.arange(len(numbers)) < np.repeat(ends, sizes + 1))
    )
    faces = numbers[np.column_stack([first[third], third - 1, third])] - 1
    if len(faces) and not 0 <= faces.min() <= faces.max() < vertices:
        raise InputError("is damaged: its faces use vertices that it does not have. Export it again.")
    return faces


def _check_surface(text: str, points: np.ndarray, faces: np.ndarray, used: np.ndarray, ends_in_face: bool) -> None:
    """Refuses a file that seems truncated. OBJ has no end marker, so the signs are holes and unused vertices."""
    unused = np.count_nonzero(~used)
    loose = unused > (0 if ends_in_face else _UNUSED_SHARE * len(points)) and not re.search(r"\n[lp] ", text)
    edges = open_edges(faces)
    # A closed surface may still be only the first of several parts, if many unused vertices remain.
    later_part = unused > 2 and (text.rfind("\nv ") > text.rfind("\nf ") or unused > len(points) / 3)
    if loose and (len(edges) or later_part):
        raise InputError(
            f"seems cut short: {unused} of its {len(points)} vertices are in no face. "
            "Copy or export it again. If it is whole, remove its unused vertices."
        )
    if has_scattered_holes(edges, faces) or (ends_in_face and len(edges) and has_overlong_last_triangle(points, faces)):
        raise InputError(CUT_SHORT.format("it stops in the middle of its faces"))
