"""How well a measured depth image supports a pose. It needs no truth, and it is no measure of accuracy.

Each pixel of the rendered model agrees with the measurement, or is seen through, or has something in front.
The last is the hard case, since a pose that is too far away looks like occlusion. An occluder's border is a
step in depth, whereas a misplaced surface runs smoothly out of the pixels that agree.
"""

import math
from typing import NamedTuple

import numpy as np

from pose_eval_ros.compiled import kernel
from pose_eval_ros.geometry.render import Patch

BASE_TOLERANCE_M, TOLERANCE_PER_M2 = 0.005, 0.005  # Depth noise grows with the square of the range.
MAX_BIAS = 0.0125  # A depth sensor may be off by this share of the range.
CLEARLY_IN_FRONT_M = 0.06
OCCLUDED_PER_AGREEING = 2.0  # Each pixel that agrees excuses this many under a close occluder.
MIN_PIXELS, MIN_SHARE = 40, 0.1
MAX_REACH_PX = 12
REACH_M = 0.008
USUAL_CONTACT = 0.3  # The share of an outline that may merge with its surroundings, as where it stands on a table.

MISSING, AGREES, SEEN_THROUGH, IN_FRONT, OCCLUDED = range(5)


class Support(NamedTuple):
    value: float  # From 0 to 1, or NaN where too few pixels can tell.
    agreeing: float  # The share of the model's pixels in the image that agree.


def depth_support(patch: Patch, depth_m: np.ndarray, focal_px: float) -> Support:
    """For a rendering and a whole pinhole image, which is read up to MAX_REACH_PX around the patch."""
    return Support(*_support(patch.depth_m, patch.left, patch.top, depth_m, float(focal_px)))


@kernel
def tolerance_at(range_m: float) -> float:
    return BASE_TOLERANCE_M + TOLERANCE_PER_M2 * range_m * range_m


@kernel
def _support(rendered: np.ndarray, left: int, top: int, image: np.ndarray, focal_px: float) -> tuple[float, float]:
    residuals, covered, range_m = _residuals(rendered, left, top, image)
    if covered < MIN_PIXELS:
        return math.nan, 0.0
    tolerance_m = tolerance_at(range_m)
    kinds, counts, closeness = _classify(residuals, _bias(residuals, MAX_BIAS * range_m, tolerance_m), tolerance_m)
    agreeing = counts[AGREES]
    smooth = _smooth_share(kinds, residuals, tolerance_m)
    misplaced = max(smooth * counts[IN_FRONT], counts[IN_FRONT] - OCCLUDED_PER_AGREEING * agreeing)
    evidence = agreeing + counts[SEEN_THROUGH] + misplaced
    if evidence < max(MIN_PIXELS, MIN_SHARE * covered):
        return math.nan, agreeing / covered
    reach_px = min(max(int(REACH_M * focal_px / range_m + 0.5), 3), MAX_REACH_PX)
    merged = _merged_share(rendered, kinds, left, top, image, reach_px, tolerance_m)
    return closeness / evidence * min(1.0, (1 - merged) / (1 - USUAL_CONTACT)), agreeing / covered


@kernel
def _residuals(rendered: np.ndarray, left: int, top: int, image: np.ndarray) -> tuple[np.ndarray, int, float]:
    """Measured less rendered depth, NaN where either is missing; the covered pixels; and their mean depth."""
    residuals = np.empty_like(rendered)
    covered, total_m = 0, 0.0
    for row in range(rendered.shape[0]):
        for column in range(rendered.shape[1]):
            model, measured = rendered[row, column], image[top + row, left + column]
            residuals[row, column] = measured - model if model > 0 and 0 < measured < math.inf else math.nan
            covered += model > 0
            total_m += model
    return residuals, covered, total_m / max(covered, 1)


@kernel
def _bias(residuals: np.ndarray, limit_m: float, tolerance_m: float) -> float:
    """The offset, within the limit, around which the most residuals gather (by mean shift from zero)."""
    bias_m, samples = 0.0, residuals.ravel()
    for window_m in (limit_m + tolerance_m, tolerance_m, tolerance_m):
        total_m, count = 0.0, 0
        for index in range(0, len(samples), 1 + 2 * (len(samples) // 4000)):
            if abs(samples[index] - bias_m) < window_m:
                total_m, count = total_m + samples[index], count + 1
        bias_m = min(max(total_m / max(count, 1), -limit_m), limit_m)
    return bias_m


@kernel
def _classify(residuals: np.ndarray, bias_m: float, tolerance_m: float) -> tuple[np.ndarray, np.ndarray, float]:
    """Each pixel's kind, the count of each kind, and the agreeing pixels' sum of weights, 1 for a perfect fit."""
    kinds, counts, closeness = np.empty(residuals.shape, np.uint8), np.zeros(5, np.int64), 0.0
    for row in range(residuals.shape[0]):
        for column in range(residuals.shape[1]):
            residual = residuals[row, column] - bias_m
            if math.isnan(residual):
                kind = MISSING
            elif abs(residual) <= tolerance_m:
                kind = AGREES
                closeness += 1 - (residual / tolerance_m) ** 4
            elif residual > 0:
                kind = SEEN_THROUGH
            else:
                kind = IN_FRONT if residual > -CLEARLY_IN_FRONT_M - tolerance_m else OCCLUDED
            kinds[row, column] = kind
            counts[kind] += 1
    return kinds, counts, closeness


@kernel
def _smooth_share(kinds: np.ndarray, residuals: np.ndarray, tolerance_m: float) -> float:
    """Of the border between pixels that agree and those with something close in front, the share with no step."""
    smooth = borders = 0
    height, width = kinds.shape
    for down in range(2):
        for line in range(width if down else height):
            last_kind, last_residual = MISSING, 0.0
            for along in range(height if down else width):
                row, column = (along, line) if down else (line, along)
                kind = int(kinds[row, column])
                if kind == MISSING:  # An occluder's shadow lies between it and the object.
                    continue
                if (kind == AGREES and last_kind == IN_FRONT) or (kind == IN_FRONT and last_kind == AGREES):
                    borders += 1
                    smooth += abs(residuals[row, column] - last_residual) < tolerance_m
                last_kind, last_residual = kind, residuals[row, column]
    return smooth / max(borders, 1)


@kernel
def _merged_share(
    rendered: np.ndarray, kinds: np.ndarray, left: int, top: int, image: np.ndarray, reach: int, tolerance_m: float
) -> float:
    """Of the outline that agrees, the share where the measured surface runs straight on.

    That exposes a model that is sunk into a table or a wall, whose every pixel may agree.
    """
    merged = ends = 0
    for row in range(rendered.shape[0]):
        for column in range(rendered.shape[1]):
            if kinds[row, column] != AGREES:
                continue
            for down, right in ((0, 1), (1, 0), (0, -1), (-1, 0)):
                if _value(rendered, row + down, column + right) > 0:
                    continue
                y, x, dy, dx = top + row, left + column, down * reach, right * reach
                inner, edge, outer = _value(image, y - dy, x - dx), image[y, x], _value(image, y + dy, x + dx)
                ends += 1
                merged += inner > 0 and outer > 0 and abs(outer - 2 * edge + inner) < tolerance_m
    return merged / ends if ends >= MIN_PIXELS // 2 else 0.0


@kernel(inline=True)
def _value(image: np.ndarray, row: int, column: int) -> float:
    return image[row, column] if 0 <= row < image.shape[0] and 0 <= column < image.shape[1] else 0.0
