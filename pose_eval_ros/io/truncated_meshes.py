"""Detects truncated mesh files, which the parsers of text formats would accept silently."""

import re

import numpy as np

from pose_eval_ros.errors import InputError
from pose_eval_ros.io.text.truncated_numbers import SAMPLE_ROWS, is_truncated

CUT_SHORT = "is cut short: {}. Copy or export it again."
_STL_HEADER_BYTES, _STL_TRIANGLE_BYTES = 84, 50
_PINCHED_SHARE = 0.15  # The fraction of vertices that touch two holes. A ragged scan has a few per cent.


def check_stl(content: bytes) -> None:
    triangles = int.from_bytes(content[80:_STL_HEADER_BYTES], "little")
    missing = _STL_HEADER_BYTES + _STL_TRIANGLE_BYTES * triangles - len(content)
    if b"\0" in content[:1000]:
        if missing > 0:
            raise InputError(CUT_SHORT.format(f"it has fewer than the {triangles} triangles that it states"))
    elif missing and b"solid" in content[:100].lower():
        last_line = content[-1000:].lower().rstrip(b" \t\r\n\0\x1a").splitlines()[-1:]
        if b"endsolid" not in b"".join(last_line):
            raise InputError(CUT_SHORT.format("it does not end with endsolid"))


def check_ply(content: bytes) -> None:
    """Refuses a truncated ASCII PLY file. The parser itself checks the length of a binary one."""
    header = content[: max(content.find(b"end_header"), 0)]
    if not re.search(rb"format +ascii", header):
        return
    counts = [int(count) for count in re.findall(rb"[\r\n]element +\w+ +(\d+)", header) if int(count)]
    if max(content.rstrip().count(mark, len(header)) for mark in (b"\n", b"\r")) < sum(counts):
        raise InputError(CUT_SHORT.format("it holds less than its header says"))
    tail = content[-100_000:].decode("ascii", errors="replace")
    rows = tail.splitlines()[-min(counts[-1], SAMPLE_ROWS) :] if counts else []
    if rows and not tail.endswith(("\n", "\r")) and ends_inside_a_row(tail, rows):
        raise InputError(CUT_SHORT.format("its last line is incomplete"))


def ends_inside_a_row(text: str, rows: list[str]) -> bool:
    """Whether the last of these vertex or face `rows` is incomplete. It is the last line of `text`, with no newline."""
    *others, last = [row.split() for row in rows[-SAMPLE_ROWS:]] or [[]]
    if len(text[text.rfind("\n") :].split()) < 3 or len(last) < 3:
        return True
    if last[-1].count("/") != last[0].count("/") or last[-1].endswith("/") != last[0].endswith("/"):
        return True
    same_kind = [row for row in others if row[:1] == last[:1]]  # A PLY face starts with its number of corners.
    if len(same_kind) > len(others) / 2 and last[0].isdigit() and len(last) <= int(last[0]) < min(map(len, same_kind)):
        return True
    return not text[-1].isspace() and is_truncated(last, others)


def open_edges(faces: np.ndarray) -> np.ndarray:
    """(E, 2): the edges that belong to only one triangle."""
    following = np.roll(faces, 1, axis=1)
    edges, uses = np.unique(np.minimum(faces, following) << 32 | np.maximum(faces, following), return_counts=True)
    return np.column_stack(np.divmod(edges[uses == 1], 1 << 32))


def has_scattered_holes(edges: np.ndarray, faces: np.ndarray) -> bool:
    """Whether many vertices touch two holes. On the rim of an ordinary open surface, each has only two open `edges`."""
    return bool(np.count_nonzero(np.bincount(edges.ravel()) > 2) > max(_PINCHED_SHARE * faces.max(), 2))


def has_overlong_last_triangle(points: np.ndarray, faces: np.ndarray) -> bool:
    """Whether the last triangle is far longer than all others, as happens when its last index loses a digit."""
    corners = points[faces]
    longest = np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2).max(axis=1)
    return len(faces) > 20 and bool(longest[-1] > 2 * longest[:-2].max())
