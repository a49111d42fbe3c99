"""Outlines of true and estimated objects on a camera image.

The truth is dashed and an estimate is solid, and captions say in words what the colours say.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import cv2
import numpy as np

from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.camera import Camera
from pose_eval_ros.report.appearance import AXES, TRUTH_RGB, Rgb, to_ascii

if TYPE_CHECKING:
    from pose_eval_ros.evaluation.target import Target

WIDTHS_PX = (640, 1280)  # Captions need the first. More than the second costs time and shows nothing more.
DASH_PX = 7
LINE_HEIGHT_PX = 20
MAX_CAPTIONS = 8
_NEAR_M = 0.001
_MARGIN = 0.05  # How far beyond the image an outline is followed, as a share of the image.
_SHIFT = 4  # OpenCV takes coordinates with this many fractional bits.
_FONT = cv2.FONT_HERSHEY_SIMPLEX


@dataclass(frozen=True)
class OverlayObject:
    target: Target
    T_camera_object: np.ndarray  # (7,). Nothing is drawn for NaN.
    rgb: Rgb = TRUTH_RGB
    dashed: bool = False


def draw_overlay(
    image: np.ndarray, camera: Camera, objects: Sequence[OverlayObject], captions: Sequence[tuple[str, Rgb]] = ()
) -> np.ndarray:
    """Draws outlines and captions on a copy of the camera's RGB image, scaled to between 640 and 1280 pixels wide."""
    scale = min(np.clip(camera.width, *WIDTHS_PX) / camera.width, WIDTHS_PX[1] / camera.height)
    size = max(round(camera.width * scale), 1), max(round(camera.height * scale), 1)
    canvas = cv2.resize(image, size) if scale != 1 else np.array(image, order="C")
    for drawn in sorted(objects, key=lambda drawn: drawn.dashed):  # Dashes go on top, so that both show.
        lines = outline(drawn.target, drawn.T_camera_object, camera)
        lines = [(line + 0.5 - camera.pixel_offset) * scale - 0.5 for line in lines]
        fixed = [(line * (1 << _SHIFT)).round().astype(np.int32) for line in lines]
        if drawn.dashed:
            fixed = [dash for line in lines for dash in (_dashes(line) * (1 << _SHIFT)).round().astype(np.int32)]
        cv2.polylines(canvas, fixed, False, drawn.rgb, 2, cv2.LINE_AA, _SHIFT)
    _draw_captions(canvas, captions)
    return canvas


def outline(target: Target, T_camera_object: np.ndarray, camera: Camera) -> list[np.ndarray]:
    """Lines of (N, 2) pixel positions: a mesh's silhouette, a point cloud's hull, or else the object's axes."""
    if not np.abs(T_camera_object).max() < 1e6:  # Also for NaN.
        return []
    model = target.model
    if model is None:
        rays = _axes(T_camera_object, target.size_m)
    elif model.faces is None:
        rays = _hull(poses.transform(T_camera_object, model.hull_rows.T))
    else:
        rays = _silhouette(target, T_camera_object, camera)
    reach = 4 * max(camera.width, camera.height)
    return [np.clip(camera.project(np.column_stack([line, np.ones(len(line))])), -reach, reach) for line in rays]


def _silhouette(target: Target, T_camera_object: np.ndarray, camera: Camera) -> list[np.ndarray]:
    """Returns the silhouette as (x/z, y/z) lines. It is rendered without distortion, which is applied afterwards."""
    from pose_eval_ros.geometry.render import render

    assert target.model is not None
    pinhole = _covering_pinhole(camera)
    patch = render(target.model, poses.to_matrix(T_camera_object), pinhole)
    if not patch.depth_m.size:
        return []
    contours, _ = cv2.findContours((patch.depth_m > 0).view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    centre, focal = np.array([pinhole.cx - patch.left, pinhole.cy - patch.top]), np.array([pinhole.fx, pinhole.fy])
    return [(_smooth_loop(contour[:, 0]) - centre) / focal for contour in contours]


@lru_cache(maxsize=4)
def _covering_pinhole(camera: Camera) -> Camera:
    """An ideal camera that sees a little more than this one, at about the overlay's resolution."""
    steps = np.linspace(-_MARGIN, 1 + _MARGIN, 9)
    pixels = np.stack(np.meshgrid(steps * camera.width, steps * camera.height), axis=-1).reshape(-1, 2)
    rays = np.clip(np.nan_to_num(camera.rays(pixels)[:, :2]), -4, 4)
    low, span = rays.min(axis=0), np.maximum(np.ptp(rays, axis=0), 1e-6)
    focal = min(camera.fx * np.clip(camera.width, *WIDTHS_PX) / camera.width, 2 * WIDTHS_PX[1] / span.max())
    (cx, cy), (width, height) = (-low * focal).tolist(), np.ceil(span * focal).astype(int).tolist()
    return Camera(focal, focal, cx, cy, width, height)


def _smooth_loop(pixels: np.ndarray) -> np.ndarray:
    """Smooths a contour's pixel staircase, and returns a closed line through every third point."""
    means = (pixels + np.roll(pixels, 1, axis=0) + np.roll(pixels, -1, axis=0))[::3] / 3
    return np.concatenate([means, means[:1]])


def _hull(points: np.ndarray) -> list[np.ndarray]:
    points = points[points[:, 2] > _NEAR_M]
    if not len(points):
        return []
    corners = cv2.convexHull((points[:, :2] / points[:, 2:]).astype(np.float32))[:, 0]
    return [np.linspace(corners, np.roll(corners, -1, axis=0), 8, axis=1).reshape(-1, 2)]


def _axes(T_camera_object: np.ndarray, size_m: float) -> list[np.ndarray]:
    along = np.linspace(np.zeros((3, 3)), np.diag(AXES) * size_m, 8, axis=1)
    lines = [line[line[:, 2] > _NEAR_M] for line in poses.transform(T_camera_object, along)]
    return [line[:, :2] / line[:, 2:] for line in lines if len(line)]


def _dashes(line: np.ndarray) -> np.ndarray:
    """(D, 2, 2): the ends of evenly spaced dashes along a line."""
    along = np.append(0, np.cumsum(np.hypot(*np.diff(line, axis=0).T)))
    ends = np.arange(0, along[-1] + 1e-9, 2 * DASH_PX)[:, None] + [0, DASH_PX - 2]  # Round caps add the rest.
    return np.stack([np.interp(ends, along, coordinate) for coordinate in line.T], axis=-1)


def _draw_captions(canvas: np.ndarray, captions: Sequence[tuple[str, Rgb]]) -> None:
    if len(captions) > MAX_CAPTIONS:
        captions = [*captions[: MAX_CAPTIONS - 1], (f"and {len(captions) - MAX_CAPTIONS + 1} more", TRUTH_RGB)]
    for row, (text, rgb) in enumerate(captions):
        label, room = _label(to_ascii(text), rgb), canvas[row * LINE_HEIGHT_PX :][:LINE_HEIGHT_PX]
        room[:, : label.shape[1]] = label[: len(room), : room.shape[1]]


@lru_cache(maxsize=64)
def _label(text: str, rgb: Rgb) -> np.ndarray:
    (width, _), _ = cv2.getTextSize(text, _FONT, 0.5, 1)
    label = np.full((LINE_HEIGHT_PX, width + 10, 3), 20, np.uint8)
    cv2.putText(label, text, (5, LINE_HEIGHT_PX - 6), _FONT, 0.5, rgb, 1, cv2.LINE_AA)
    return label
