"""Guesses from motion alone which tracked body an estimator observes, and which body carries its camera."""

from collections.abc import Sequence

import numpy as np

from pose_eval_ros.analysis.calibration.pairing import LEVER_M, error_quantile, even_rows
from pose_eval_ros.geometry import poses
from pose_eval_ros.workflows.setup.survey import Stream

SAMPLE_COUNT = 90
MAX_PROBES, MAX_CARRIERS = 3, 100  # Limits for `camera_carrier`: estimate streams used, and bodies tried.
MIN_COPIED = 5  # Distinct poses, since two sources may agree on one still pose by chance.
MIN_SIMILARITY, MIN_SIMILARITY_GAIN = 0.6, 0.1


def motion_m(stream: Stream) -> float:
    """How far the body moves from its first pose (75th percentile), with rotation counted as distance."""
    seen = stream.sampled_poses
    return float(np.quantile(_separation_m(seen[:1], seen).sum(axis=-1), 0.75)) if len(seen) else 0.0


def motion_similarity(estimate: Stream, bodies: Sequence[Stream], camera: Stream | None) -> np.ndarray:
    """For each body, from 0 to 1: how closely its motion relative to `camera` matches the estimate's."""
    seen, true = _poses_at_same_times(estimate, [*bodies, camera] if camera else bodies)
    return _similarity(seen, poses.between(true[-1], true[:-1]) if camera else true)


def copies_of(originals: Sequence[Stream], streams: Sequence[Stream]) -> list[Stream]:
    """The other streams that repeat the poses of `originals`, as when a node publishes on a topic and on /tf."""
    known = np.concatenate([np.empty(0, np.int64), *map(_pose_keys, originals)])
    keys = {stream: _pose_keys(stream) for stream in streams if stream not in originals}
    # Downsampling keeps the same sample of two equal streams only some of the time.
    return [stream for stream, own in keys.items() if np.isin(own, known).sum() >= max(MIN_COPIED, len(own) / 10)]


def _pose_keys(stream: Stream) -> np.ndarray:
    """A hash of each distinct pose, to six decimals."""
    return np.unique(
        np.rint(np.abs(stream.sampled_poses).clip(0, 1e9) * 1e6).astype(np.int64) @ 1_000_003 ** np.arange(7)
    )


def camera_carrier(estimates: Sequence[Stream], bodies: Sequence[Stream]) -> Stream | None:
    """The body that seems to carry the camera: relative to it, another body moves most like the estimates.

    None unless that match is clearly better than the match in the world frame.
    """
    bodies = bodies[:MAX_CARRIERS]
    if len(bodies) < 2 or not estimates:
        return None
    probes = sorted(estimates, key=lambda estimate: -len(estimate.slots))[:MAX_PROBES]
    in_world, from_each = 0.0, np.zeros(len(bodies))
    for estimate in probes:
        seen, true = _poses_at_same_times(estimate, bodies)
        in_world = max(in_world, _similarity(seen, true).max())
        from_each = np.maximum(from_each, [_similarity(seen, poses.between(camera, true)).max() for camera in true])
    return (
        bodies[int(from_each.argmax())]
        if from_each.max() > max(MIN_SIMILARITY, in_world + MIN_SIMILARITY_GAIN)
        else None
    )


def _poses_at_same_times(estimate: Stream, bodies: Sequence[Stream]) -> tuple[np.ndarray, np.ndarray]:
    """(K, 7) of the estimate's poses, and (bodies, K, 7) poses at those times, NaN where a body has none."""
    rows = even_rows(len(estimate.slots), SAMPLE_COUNT)
    true = np.full((len(bodies), len(rows), 7), np.nan)
    for own, body in zip(true, bodies):
        _, moments, body_rows = np.intersect1d(estimate.slots[rows], body.slots, True, return_indices=True)
        own[moments] = body.sampled_poses[body_rows]
    return estimate.sampled_poses[rows], true


def _similarity(seen: np.ndarray, true: np.ndarray) -> np.ndarray:
    """Compares distances and angles moved between pairs of times, which depend little on the choice of frames."""
    own, others = (_separation_m(side, np.roll(side, len(seen) // 3, axis=-2)) for side in (seen, true))
    differ, both = error_quantile(np.stack([np.abs(own - others).sum(axis=-1), (own + others).sum(axis=-1)], axis=-1)).T
    moved = np.isfinite(both) & (both > 1e-9)
    return np.maximum(1 - 3 * np.divide(differ, both, out=np.ones(len(true)), where=moved), 0)


def _separation_m(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """(..., 2): the translation between two poses, and the rotation times `LEVER_M`, both in metres."""
    return np.stack(poses.separation(start, end), axis=-1) * [1, LEVER_M]
