"""The camera that a CameraInfo message describes."""

from pose_eval_ros.errors import InputError
from pose_eval_ros.geometry.camera import Camera

MAX_SIDE_PX = 16_384
# The code and count of the numbers that start at each field, in the order that `camera_from_info` takes them.
CAMERA_FIELDS = {"height": ("I", 2), "k": ("d", 9), "binning_x": ("I", 2), "roi.x_offset": ("I", 4)}


def camera_from_info(numbers: list[float], distortion: list[float], frame: str, model: str) -> Camera:
    """The camera of the images as published: K and D, after the region of interest and binning (REP 104)."""
    height, width, fx, skew, cx, _, fy, cy, _, _, _, bin_x, bin_y, left, top, roi_height, roi_width = numbers
    bin_x, bin_y = max(bin_x, 1), max(bin_y, 1)
    width, height = int((roi_width or width) // bin_x), int((roi_height or height) // bin_y)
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
        frame.lstrip("/"),
        skew=skew / bin_x,
    )
