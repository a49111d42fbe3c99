"""Converts a CameraInfo message to a Camera."""

import re
from collections.abc import Mapping
from typing import Any

from pose_eval_ros.errors import InputError
from pose_eval_ros.geometry.camera import Camera

MAX_SIDE_PX = 16_384
# For each field: the struct code and count of the adjacent numbers read from there.
CAMERA_FIELDS = {"height": ("I", 2), "k": ("d", 9), "p": ("d", 12), "binning_x": ("I", 2), "roi.x_offset": ("I", 4)}
_RECTIFIED = re.compile(r"(?<![a-z])(rect|rectified|undistorted)(?![a-z])")


def is_rectified(image_topic: str | None) -> bool:
    """Whether the topic's name marks its images as rectified, like image_proc's `image_rect` and `image_rect_color`."""
    return bool(_RECTIFIED.search((image_topic or "").lower()))


def camera_from_info(info: Mapping[str, Any], rectified: bool) -> Camera:
    """The camera of the images as published, after the region of interest and binning (REP 104).

    `info` has the numbers of CAMERA_FIELDS, `d`, `distortion_model` and `frame`. One message describes both the raw
    image, by K and D, and the rectified one, by P.
    """
    fx, skew, cx, _, fy, cy = info["k"][:6]
    if rectified and info["p"][0]:  # Some drivers leave P blank.
        fx, skew, cx, _, _, fy, cy = info["p"][:7]
    distortion, model = ((), "") if rectified else (info["d"], info["distortion_model"])
    (height, width), (left, top, roi_height, roi_width) = info["height"], info["roi.x_offset"]
    bin_x, bin_y = (max(binning, 1) for binning in info["binning_x"])
    width, height = (roi_width or width) // bin_x, (roi_height or height) // bin_y
    if max(width, height) > MAX_SIDE_PX:
        raise InputError(f"the camera info gives a size of {width}×{height}; fix it, or give camera.intrinsics")
    return Camera(
        fx / bin_x,
        fy / bin_y,
        (cx - left) / bin_x,
        (cy - top) / bin_y,
        width,
        height,
        tuple(distortion) if any(distortion) else (),
        model or "plumb_bob",
        info["frame"].lstrip("/"),
        skew=skew / bin_x,
    )
