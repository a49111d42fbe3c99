"""The printed patterns: one marker, or a ChArUco board.

A pattern's frame has its origin at the centre, x to the right, y up and z out of the paper.
"""

import difflib
from typing import Any

import cv2
import numpy as np

from pose_eval_ros.errors import InputError
from pose_eval_ros.evaluation.config import Fiducial

MAX_SQUARES = 50


def dictionary_of(fiducial: Fiducial) -> Any:
    """The fiducial's OpenCV dictionary. The name ignores case and `DICT_`, and may be like `tag36h11`."""
    known = {name[5:].upper(): getattr(cv2.aruco, name) for name in dir(cv2.aruco) if name.startswith("DICT_")}
    name = fiducial.dictionary.upper().removeprefix("DICT_")
    name = "APRILTAG_" + name[3:] if name.startswith("TAG") else name
    if name not in known:
        choices = difflib.get_close_matches(name, known, 4) or sorted(known)
        raise InputError(f"There is no marker dictionary {fiducial.dictionary!r}. Try {', '.join(choices)}.")
    dictionary = cv2.aruco.getPredefinedDictionary(known[name])
    last_id, size = marker_ids(fiducial)[-1], len(dictionary.bytesList)
    if last_id >= size:
        raise InputError(
            f"The pattern needs marker id {last_id}, but {name} ends at {size - 1}. "
            "Use a lower id or a larger dictionary."
        )
    return dictionary


def marker_ids(fiducial: Fiducial) -> range:
    _check(fiducial)
    count = fiducial.squares[0] * fiducial.squares[1] // 2 if fiducial.squares else 1
    return range(fiducial.id, fiducial.id + count)


def _check(fiducial: Fiducial) -> None:
    if not 0.002 <= fiducial.size_m <= 5:
        raise InputError(f"A marker {fiducial.size_m:g} m across is implausible. Give its side in metres.")
    if (fiducial.squares is None) != (fiducial.square_m is None):
        raise InputError("A ChArUco board needs both squares and square_m; a single marker takes neither.")
    if fiducial.squares and not all(3 <= count <= MAX_SQUARES for count in fiducial.squares):
        raise InputError(f"A board has 3 to {MAX_SQUARES} squares each way, not {list(fiducial.squares)}.")
    if fiducial.square_m and not fiducial.size_m < fiducial.square_m <= 10 * fiducial.size_m:
        raise InputError(
            f"Markers of {fiducial.size_m:g} m do not suit squares of {fiducial.square_m:g} m. "
            "A marker sits inside a square, and is about three quarters of its side."
        )


def extent_m(fiducial: Fiducial) -> np.ndarray:
    """The pattern's width and height."""
    return np.array(fiducial.squares or (1, 1)) * (fiducial.square_m or fiducial.size_m)


def charuco_board(fiducial: Fiducial, legacy: bool = False) -> Any:
    """Builds the OpenCV board. `legacy` selects the layout before OpenCV 4.6, which differs for even row counts."""
    ids = np.array(marker_ids(fiducial), np.int32)
    arguments: Any = fiducial.squares, fiducial.square_m, fiducial.size_m, dictionary_of(fiducial), ids
    board = cv2.aruco.CharucoBoard(*arguments)
    board.setLegacyPattern(legacy)
    return board


def from_board_frame(fiducial: Fiducial, points: np.ndarray) -> np.ndarray:
    """Converts (N, 3) points from OpenCV's board frame (origin top left, y down) to the pattern's frame."""
    return (np.reshape(points, (-1, 3)) - [*extent_m(fiducial) / 2, 0]) * [1, -1, 1]


def black_squares(fiducial: Fiducial) -> np.ndarray:
    """The black squares to print, as (N, 3) rows of left, top and side length in metres in the pattern's frame."""
    dictionary = dictionary_of(fiducial)
    cells = dictionary.markerSize + 2
    cell_m = fiducial.size_m / cells
    width, height = extent_m(fiducial)
    top_lefts = np.array([[-width / 2, height / 2]])
    squares = []
    if fiducial.squares and (side := fiducial.square_m):
        top_lefts = from_board_frame(fiducial, np.array(charuco_board(fiducial).getObjPoints())[:, 0])[:, :2]
        places = [place for place in np.ndindex(*fiducial.squares) if sum(place) % 2 == 0]
        squares = [(column * side - width / 2, height / 2 - row * side, side) for column, row in places]
    for marker_id, (left, top) in zip(marker_ids(fiducial), top_lefts):
        black = np.argwhere(dictionary.generateImageMarker(marker_id, cells) == 0)
        squares += [(left + column * cell_m, top - row * cell_m, cell_m) for row, column in black]
    return np.array(squares)
