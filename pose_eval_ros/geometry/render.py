"""A depth renderer for the CPU. No face is culled, so open meshes are right from both sides.

The camera is an ideal pinhole: undistort a measured image before comparing it with a rendered one.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from pose_eval_ros.compiled import kernel
from pose_eval_ros.errors import InputError
from pose_eval_ros.geometry.camera import Camera
from pose_eval_ros.geometry.model import ObjectModel

NEAR_M = 1e-4  # The near clipping plane.
_NARROW_PX = 6  # Up to this width, trying every pixel of a triangle's box is quicker than finding each row's ends.


@dataclass(frozen=True)
class DepthPatch:
    """A rendered depth image, cropped to the object's bounding box. It is empty for an object out of view."""

    depth_m: np.ndarray  # (h, w) float32 along the camera's z axis; 0 where the object is not.
    left: int
    top: int

    @property
    def window(self) -> tuple[slice, slice]:
        """`image[patch.window]` lines up with `patch.depth_m`."""
        height, width = self.depth_m.shape
        return slice(self.top, self.top + height), slice(self.left, self.left + width)


def render(model: ObjectModel, T_camera_object: np.ndarray, camera: Camera) -> DepthPatch:
    """Renders one object's depth at a (4, 4) pose. A NaN pose gives an empty patch.

    The cost depends on the object's triangles and pixels, and not on the size of the image.
    """
    if model.faces is None:
        raise InputError("The model is a cloud of points, which cannot be rendered. Give a mesh with faces.")
    projection = camera.matrix @ T_camera_object[:3]
    return DepthPatch(
        *_render(model.rows, model.faces, projection, float(camera.pixel_offset), camera.width, camera.height)
    )


def render_depth(objects: Iterable[tuple[ObjectModel, np.ndarray]], camera: Camera) -> np.ndarray:
    """Renders (model, T_camera_object) pairs into a full float32 depth image in metres, with 0 for background."""
    image = np.zeros((camera.height, camera.width), np.float32)
    for model, T_camera_object in objects:
        patch = render(model, T_camera_object, camera)
        behind = image[patch.window]
        np.copyto(behind, patch.depth_m, where=(patch.depth_m > 0) & ((behind == 0) | (patch.depth_m < behind)))
    return image


@kernel
def _render(
    rows: np.ndarray, faces: np.ndarray, projection: np.ndarray, offset: float, width: int, height: int
) -> tuple[np.ndarray, int, int]:
    for column in range(4):  # Puts the pixels' sample points on whole numbers.
        projection[0, column] -= offset * projection[2, column]
        projection[1, column] -= offset * projection[2, column]
    screen, cells, in_front = _project(rows, projection, width, height)
    if 0 < in_front < rows.shape[1]:
        rows, faces = _clip_to_near_plane(rows, faces, projection)
        screen, cells, in_front = _project(rows, np.eye(4)[:3], width, height)
    if not in_front:
        return np.zeros((0, 0), np.float32), 0, 0
    left, right, top, bottom = _extent(cells)
    inverse_depth = np.zeros((bottom - top, right - left), np.float32)
    _rasterise(screen, cells, _faces_on_pixels(cells, faces), inverse_depth, left, top)
    for row in range(bottom - top):
        for column in range(right - left):
            value = inverse_depth[row, column]
            inverse_depth[row, column] = np.float32(1) / value if value > 0 else np.float32(0)
    return inverse_depth, left, top


@kernel(inline=True)
def _apply(projection: np.ndarray, row: int, x: float, y: float, z: float) -> float:
    return projection[row, 0] * x + projection[row, 1] * y + projection[row, 2] * z + projection[row, 3]


@kernel
def _project(rows: np.ndarray, projection: np.ndarray, width: int, height: int) -> tuple[np.ndarray, np.ndarray, int]:
    """Each vertex's (u, v, 1/z), the first pixel at or after it, and how many vertices are in front of the camera."""
    count = rows.shape[1]
    screen, cells, in_front = np.empty((3, count)), np.empty((2, count), np.int32), 0
    for index in range(count):
        x, y, z = rows[0, index], rows[1, index], rows[2, index]
        depth = _apply(projection, 2, x, y, z)
        inverse_depth = 1 / depth
        screen[0, index] = _apply(projection, 0, x, y, z) * inverse_depth
        screen[1, index] = _apply(projection, 1, x, y, z) * inverse_depth
        screen[2, index] = inverse_depth
        in_front += depth >= NEAR_M
    for axis, size in enumerate((float(width), float(height))):
        for index in range(count):
            position = screen[axis, index] if screen[axis, index] > 0 else 0.0  # Also for NaN.
            cells[axis, index] = np.int32(np.ceil(position if position < size else size))
    return screen, cells, in_front


@kernel
def _extent(cells: np.ndarray) -> tuple[int, int, int, int]:
    left, right, top, bottom = cells[0, 0], cells[0, 0], cells[1, 0], cells[1, 0]
    for index in range(cells.shape[1]):
        left, right = min(left, cells[0, index]), max(right, cells[0, index])
        top, bottom = min(top, cells[1, index]), max(bottom, cells[1, index])
    return left, right, top, bottom


@kernel
def _clip_to_near_plane(rows: np.ndarray, faces: np.ndarray, projection: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Clips the triangles to the near plane, and returns a new mesh in (uz, vz, z) coordinates."""
    points, triangles = np.empty((4 * len(faces), 3)), np.empty((2 * len(faces), 3), np.uint32)
    corners = np.empty((3, 3))
    point_count = triangle_count = 0
    for face in faces:
        for corner in range(3):
            x, y, z = rows[0, face[corner]], rows[1, face[corner]], rows[2, face[corner]]
            for axis in range(3):
                corners[corner, axis] = _apply(projection, axis, x, y, z)
        first = point_count
        for corner in range(3):
            following = (corner + 1) % 3
            kept = corners[corner, 2] >= NEAR_M
            if kept:
                for axis in range(3):
                    points[point_count, axis] = corners[corner, axis]
                point_count += 1
            if kept != (corners[following, 2] >= NEAR_M):
                # Always from the kept end, so that the two faces of an edge get the same point.
                inner, outer = (corner, following) if kept else (following, corner)
                share = (corners[inner, 2] - NEAR_M) / (corners[inner, 2] - corners[outer, 2])
                for axis in range(3):
                    along = corners[outer, axis] - corners[inner, axis]
                    points[point_count, axis] = corners[inner, axis] + share * along
                point_count += 1
        for last in range(first + 2, point_count):
            for corner, point in enumerate((first, last - 1, last)):
                triangles[triangle_count, corner] = point
            triangle_count += 1
    return points[:point_count].T.copy(), triangles[:triangle_count]


@kernel
def _faces_on_pixels(cells: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """The faces whose bounding box holds a pixel. Written without a branch, since none could be predicted."""
    kept, count = np.empty_like(faces), np.uint64(0)
    for index in range(len(faces)):
        a, b, c = faces[index, 0], faces[index, 1], faces[index, 2]
        kept[count, 0], kept[count, 1], kept[count, 2] = a, b, c
        wide = (cells[0, a] != cells[0, b]) | (cells[0, a] != cells[0, c])
        tall = (cells[1, a] != cells[1, b]) | (cells[1, a] != cells[1, c])
        count += np.uint64(wide & tall)
    return kept[:count]


@kernel
def _rasterise(
    screen: np.ndarray, cells: np.ndarray, faces: np.ndarray, inverse_depth: np.ndarray, left: int, top: int
) -> None:
    """Keeps the largest 1/z at each pixel. Adjacent faces compute opposite areas for their edge, so no crack opens."""
    for index in range(len(faces)):
        a, b, c = faces[index, 0], faces[index, 1], faces[index, 2]
        first, stop = min(cells[0, a], cells[0, b], cells[0, c]), max(cells[0, a], cells[0, b], cells[0, c])
        for row in range(min(cells[1, a], cells[1, b], cells[1, c]), max(cells[1, a], cells[1, b], cells[1, c])):
            av, bv, cv = screen[1, a] - row, screen[1, b] - row, screen[1, c] - row
            start, end = first, stop
            if stop - first > _NARROW_PX:
                start, end = _span((screen[0, a], screen[0, b], screen[0, c]), (av, bv, cv), first, stop)
            for column in range(start, end):
                au, bu, cu = screen[0, a] - column, screen[0, b] - column, screen[0, c] - column
                area_a, area_b, area_c = bu * cv - cu * bv, cu * av - au * cv, au * bv - bu * av
                inside = (min(area_a, area_b, area_c) >= 0) | (max(area_a, area_b, area_c) <= 0)
                weighted = area_a * screen[2, a] + area_b * screen[2, b] + area_c * screen[2, c]
                value = np.float32(weighted / (area_a + area_b + area_c) * inside)
                y, x = np.uint64(row - top), np.uint64(column - left)
                inverse_depth[y, x] = value if value > inverse_depth[y, x] else inverse_depth[y, x]


@kernel(inline=True)
def _span(u: tuple[float, ...], v: tuple[float, ...], first: int, stop: int) -> tuple[np.int32, np.int32]:
    """The columns within [first, stop) that a triangle may cover in the row v = 0. Speeds up thin triangles."""
    low, high = float(stop), float(first - 1)
    for here, there in ((0, 1), (1, 2), (2, 0)):
        if v[here] * v[there] <= 0 and v[here] != v[there]:
            crossing = u[here] + (u[there] - u[here]) * (v[here] / (v[here] - v[there]))
            low, high = crossing if crossing < low else low, crossing if crossing > high else high
    return np.int32(np.ceil(max(low - 1e-3, first))), np.int32(np.floor(min(high + 1e-3, stop - 1)) + 1)
