"""Pinhole cameras with the lens models of ROS and OpenCV. Axes: x right, y down, z forward."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pose_eval_ros.errors import InputError

# How many coefficients each lens model has.
_COEFFICIENTS = {"plumb_bob": 8, "rational_polynomial": 8, "equidistant": 4, "fisheye": 4}
_WIDEST_RAY = np.radians(89.0)

# The radius up to which the model is valid, then eight coefficients. A fisheye has one more entry, so that
# numba sees another type and compiles the usual lens without a branch, which is three times as fast.
Lens = tuple[float, ...]


@dataclass(frozen=True)
class Camera:
    fx: float
    fy: float
    cx: float
    cy: float
    width: int
    height: int
    distortion: tuple[float, ...] = ()
    distortion_model: str = "plumb_bob"
    frame: str = ""
    pixel_offset: float = 0.0  # Pixel (x, y) is rendered at (x, y) plus this: 0 in ROS, 0.5 in BOP.
    skew: float = 0.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "distortion", tuple(float(value) for value in self.distortion))
        numbers = (self.fx, self.fy, self.cx, self.cy, self.skew, *self.distortion)
        if not np.isfinite(numbers).all() or min(self.fx, self.fy, self.width, self.height) <= 0:
            raise InputError(
                f"The camera has fx {self.fx:g}, fy {self.fy:g}, cx {self.cx:g}, cy {self.cy:g} and an image of "
                f"{self.width}×{self.height}, so it is not calibrated. Calibrate it, or give its intrinsics."
            )
        if any(self.distortion[_COEFFICIENTS.get(self.distortion_model, 0) :]):
            raise InputError(
                f"The lens model {self.distortion_model!r} with {len(self.distortion)} coefficients is not supported. "
                "Use plumb_bob, rational_polynomial or equidistant, or the rectified image's camera info."
            )

    @cached_property
    def matrix(self) -> np.ndarray:
        """The 3×3 intrinsic matrix K, read-only."""
        matrix = np.array([[self.fx, self.skew, self.cx], [0, self.fy, self.cy], [0, 0, 1]], float)
        matrix.flags.writeable = False
        return matrix

    @cached_property
    def lens(self) -> Lens | None:
        """The distortion parameters for `distort`, or None for an ideal pinhole."""
        fisheye = self.distortion_model in ("equidistant", "fisheye")
        if not fisheye and not any(self.distortion):
            return None
        model = (*self.distortion, *[0.0] * 9)[: 8 + fisheye]
        radii = np.tan(np.linspace(0, _WIDEST_RAY, 2048))
        with np.errstate(all="ignore"):
            distorted = [sign * distort(sign * radii, 0 * radii, (np.inf, *model))[0] for sign in (1, -1)]
        folds = np.flatnonzero(~(np.diff(distorted) > 0).all(axis=0))
        return (float(radii[max(folds[0] - 1, 1) if len(folds) else -1]), *model)

    def project(self, points: np.ndarray) -> np.ndarray:
        """(..., 2) pixel positions of (..., 3) points in the camera's frame, with the lens's distortion."""
        points = np.asarray(points, float)
        with np.errstate(all="ignore"):
            x, y = points[..., 0] / points[..., 2], points[..., 1] / points[..., 2]
            if self.lens:
                x, y = distort(x, y, self.lens)
            pixels = np.empty((*points.shape[:-1], 2))
            pixels[..., 0], pixels[..., 1] = self.fx * x + self.skew * y + self.cx, self.fy * y + self.cy
        return pixels

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """Back-projects (..., 2) pixel positions to (..., 3) points at z = 1, undoing the distortion."""
        pixels = np.asarray(pixels, float)
        y = (pixels[..., 1] - self.cy) / self.fy
        x = (pixels[..., 0] - self.cx - self.skew * y) / self.fx
        if self.lens:
            x, y = _undistort(x, y, self.lens)
        return np.stack([x, y, np.ones_like(x)], axis=-1)

    def sees(self, points: np.ndarray) -> np.ndarray:
        """Whether each of (..., 3) points is in front of the camera and inside its image. False for NaN."""
        pixels = self.project(points) + (0.5 - self.pixel_offset)
        inside = (pixels >= 0) & (pixels < (self.width, self.height))
        return inside[..., 0] & inside[..., 1] & (np.asarray(points)[..., 2] > 0)


def distort(x: Any, y: Any, lens: Lens) -> tuple[Any, Any]:
    """Distorts (x/z, y/z) like OpenCV's `projectPoints` and `fisheye.projectPoints`. Takes arrays or floats.

    Far from the axis the polynomial folds back, and would map outside points into the image. Beyond that radius,
    `lens[0]`, the distortion is extended linearly.
    """
    radius = np.maximum(np.sqrt(x * x + y * y), 1e-12)
    beyond = np.maximum(radius / lens[0], 1.0)
    x, y, radius = x / beyond, y / beyond, radius / beyond
    if len(lens) > 9:
        angle = np.arctan(radius)
        a2 = angle * angle
        scale = beyond * angle * (1 + a2 * (lens[1] + a2 * (lens[2] + a2 * (lens[3] + a2 * lens[4])))) / radius
        return x * scale, y * scale
    k1, k2, p1, p2, k3, k4, k5, k6 = lens[1:9]
    r2 = radius * radius
    radial = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))
    return (
        beyond * (x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x)),
        beyond * (y * radial + 2 * p2 * x * y + p1 * (r2 + 2 * y * y)),
    )


def _undistort(distorted_x: np.ndarray, distorted_y: np.ndarray, lens: Lens) -> tuple[np.ndarray, np.ndarray]:
    """Inverts `distort` by Newton's method. Steps are limited, so none jumps over a flat part of the curve."""
    x, y, h = distorted_x, distorted_y, 1e-7
    for _ in range(50):
        at = np.array(distort(x, y, lens))
        error_x, error_y = distorted_x - at[0], distorted_y - at[1]
        if not (np.hypot(error_x, error_y) > 1e-12).any():
            break
        (a, c), (b, d) = (distort(x + h, y, lens) - at) / h, (distort(x, y + h, lens) - at) / h
        step_x, step_y = (d * error_x - b * error_y) / (a * d - b * c), (a * error_y - c * error_x) / (a * d - b * c)
        scale = 1 / np.maximum(1, 4 * np.hypot(step_x, step_y) / (1 + np.hypot(x, y)))
        x, y = x + scale * step_x, y + scale * step_y
    return x, y
