"""Checks that matrices are rigid poses, and not transposed, scaled, mirrored or sheared. Needs only NumPy."""

from functools import cache
from typing import Any

import numpy as np

from pose_eval_ros.errors import InputError
from pose_eval_ros.tables import by_blocks

# The Frobenius norm of RᵀR − I. LM-O's ground truth reaches 0.016, and a uniform scale of 1.5% exceeds it.
MAX_DISTORTION = 0.05
MAX_LAST_ROW_ERROR = 1e-5  # Allows float32 rounding, and catches a transposed translation of 0.01 mm.

_FEW_ROWS = 4  # Up to here, Python's floats are quicker than arrays.
_BLOCK_ROWS = 512  # Keeps the intermediate arrays in the CPU's cache.


def is_rigid(m: Any) -> Any:
    """Whether a 4×4 matrix, given as 16 entries by rows, is a rigid pose. Each entry is a float or an array.

    A rotation that is not finite gives False. The translation is not looked at.
    """
    xx = m[0] * m[0] + m[4] * m[4] + m[8] * m[8] - 1
    yy = m[1] * m[1] + m[5] * m[5] + m[9] * m[9] - 1
    zz = m[2] * m[2] + m[6] * m[6] + m[10] * m[10] - 1
    xy = m[0] * m[1] + m[4] * m[5] + m[8] * m[9]
    xz = m[0] * m[2] + m[4] * m[6] + m[8] * m[10]
    yz = m[1] * m[2] + m[5] * m[6] + m[9] * m[10]
    distortion = xx * xx + yy * yy + zz * zz + 2 * (xy * xy + xz * xz + yz * yz)
    determinant = (
        m[0] * (m[5] * m[10] - m[6] * m[9]) + m[1] * (m[6] * m[8] - m[4] * m[10]) + m[2] * (m[4] * m[9] - m[5] * m[8])
    )
    last_row_error = abs(m[12]) + abs(m[13]) + abs(m[14]) + abs(m[15] - 1)
    return (distortion < MAX_DISTORTION * MAX_DISTORTION) & (determinant > 0) & (last_row_error < MAX_LAST_ROW_ERROR)


def not_rigid(matrices: np.ndarray) -> np.ndarray:
    """The indices of the (N, 4, 4) matrices that are finite but not rigid poses."""
    entries = matrices.reshape(-1, 16)
    with np.errstate(all="ignore"):
        rows = np.flatnonzero(~by_blocks(lambda block: is_rigid(entries[block].T.copy()), len(entries)))
    return rows[np.isfinite(entries[rows, :12]).all(axis=1)]


def clearly_rigid(estimates: np.ndarray, truths: np.ndarray) -> bool:
    """A quick test that all matrices of two (N, 4, 4) arrays are rigid. It may reject some that `is_rigid` accepts."""
    estimates, truths = estimates.reshape(-1, 16), truths.reshape(-1, 16)
    if len(estimates) <= _FEW_ROWS:
        return all(map(is_rigid, estimates.tolist() + truths.tolist()))
    left, right, weights = _conditions()
    with np.errstate(all="ignore"):
        for start in range(0, len(estimates), _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            entries = np.ones((17, 2 * len(estimates[rows])), np.float32)
            np.concatenate([estimates[rows].T, truths[rows].T], axis=1, out=entries[:16])
            if not np.abs(weights @ (entries[left] * entries[right])).max() < 1:
                return False
    return True


@cache
def _conditions() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The conditions for a rigid pose, as weighted sums of products of two entries, each of which must be within ±1.

    In this form a whole batch takes a handful of NumPy calls, where `is_rigid` takes sixty.
    """
    one, (x, y, z) = 16, np.arange(12).reshape(3, 4).T[:3].tolist()  # A constant 1, and each column's entries.
    unit_length = [{(entry, entry): 1 for entry in axis} | {(one, one): -1} for axis in (x, y)]
    right_angle = dict.fromkeys(zip(x, y), 1)
    cross_product = [{(x[i - 2], y[i - 1]): 1, (x[i - 1], y[i - 2]): -1, (z[i], one): -1} for i in range(3)]
    last_row = [*({(entry, one): 1} for entry in (12, 13, 14)), {(15, one): 1, (one, one): -1}]
    sums = [*unit_length, right_angle, *cross_product, *last_row]
    limits = np.repeat([MAX_DISTORTION / 10, MAX_LAST_ROW_ERROR / 5], [6, 4])
    products = sorted({product for terms in sums for product in terms})
    weights = np.array([[terms.get(product, 0) for product in products] for terms in sums]) / limits[:, None]
    left, right = np.array(products).T
    return left, right, weights.astype(np.float32)


def require_rigid(name: str, matrices: np.ndarray) -> None:
    """Raises InputError for the first (..., 4, 4) matrix that is not a rigid pose. `name` is the argument's name."""
    flat = matrices.reshape(-1, 4, 4)
    if len(rows := not_rigid(flat)):
        index = ", ".join(str(int(part)) for part in np.unravel_index(rows[0], matrices.shape[:-2]))
        cause, fix = diagnose(flat[rows[0]])
        others = f" Of its {len(flat):,} matrices, {len(rows):,} are refused." if len(rows) > 1 else ""
        raise InputError(f"{name}{f'[{index}]' if index else ''} is no rigid pose: {cause}. {fix}{others}")


def diagnose(matrix: np.ndarray) -> tuple[str, str]:
    """Returns why one 4×4 matrix is not a rigid pose, and how to fix it."""
    rotation, last_row = matrix[:3, :3], " ".join(f"{value:.6g}" for value in matrix[3])
    if not rotation.any():
        return "its rotation is all zeros", "Mark a missing pose with NaN."
    if not np.abs(matrix[3] - (0, 0, 0, 1)).sum() < MAX_LAST_ROW_ERROR:
        if np.abs(matrix[:, 3] - (0, 0, 0, 1)).sum() < MAX_LAST_ROW_ERROR:
            return f"it is transposed, with the translation in its last row ({last_row})", "Pass T.swapaxes(-1, -2)."
        return f"its last row is {last_row}", "Make it 0 0 0 1, and change units in the translation only."
    largest, _, smallest = np.linalg.svd(rotation, compute_uv=False)
    if smallest < largest * (1 - MAX_DISTORTION / 4):
        cause = f"its rotation is sheared or stretched, by factors from {smallest:.3g} to {largest:.3g}"
        return cause, "Check the order of its numbers, or replace it with the nearest rotation."
    if np.linalg.det(rotation / largest) < 0:
        cause = "its rotation is mirrored, with a negative determinant"
        return cause, "Convert from left-handed axes on both sides, as in M @ T @ M."
    return f"its rotation is scaled by {largest:.4g}", "Divide the rotation by that, and scale the model instead."
