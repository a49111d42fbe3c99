"""A compiled rigid-pose check, for the metrics that load numba anyway. It takes nanoseconds a pose."""

import numpy as np

from pose_eval_ros.compiled import kernel
from pose_eval_ros.metrics.rigidity import is_rigid

_is_rigid = kernel(is_rigid, inline=True)


@kernel
def rigid_or_missing(estimates: np.ndarray, truths: np.ndarray) -> bool:
    """Whether every matrix of two contiguous (N, 4, 4) arrays is a rigid pose, or has a NaN rotation."""
    for matrices in (estimates, truths):
        for entries in matrices.reshape(-1, 16):
            if not (_is_rigid(entries) or np.isnan(entries[0])):
                return False
    return True
