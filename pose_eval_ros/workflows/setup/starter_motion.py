"""Tells by motion alone which tracked body an estimator sees, and which one carries its camera."""

from collections.abc import Sequence

import numpy as np

from pose_eval_ros.analysis.calibration.pairing import LEVER_M, even_rows, typical
from pose_eval_ros.geometry import poses
from pose_eval_ros.workflows.setup.survey import Stream

MOMENTS = 90
MOST_PROBES, MOST_CARRIERS = 3, 100  # The estimates that a carrier is judged by, and the bodies that are tried as one.
LEAST_COPIED = 5  # Distinct poses. Two sources may well agree on one still pose.
ALIKE, MORE_ALIKE = 0.6, 0.1


def motion_m(stream: Stream) -> float:
    """How far the body strays, with turns counted in."""
    seen = stream.some_poses
    return float(np.quantile(_apart_m(seen[:1], seen).sum(axis=-1), 0.75)) if len(seen) else 0.0


def likeness(estimate: Stream, bodies: Sequence[Stream], camera: Stream | None) -> np.ndarray:
    """For each body: near 1 if, seen from the camera, it travels and turns as the estimate does, and 0 if not."""
    seen, true = _at_same_moments(estimate, [*bodies, camera] if camera else bodies)
    return _likeness(seen, poses.between(true[-1], true[:-1]) if camera else true)


def copies_of(originals: Sequence[Stream], streams: Sequence[Stream]) -> list[Stream]:
    """The other streams that repeat the very poses of these, as when a node publishes on a topic and on /tf."""
    known = np.concatenate([np.empty(0, np.int64), *map(_pose_keys, originals)])
    keys = {stream: _pose_keys(stream) for stream in streams if stream not in originals}
    # Two streams keep the same sample of a slot only some of the time.
    return [stream for stream, own in keys.items() if np.isin(own, known).sum() >= max(LEAST_COPIED, len(own) / 10)]


def _pose_keys(stream: Stream) -> np.ndarray:
    """A hash of each distinct pose, to six decimals."""
    return np.unique(np.rint(np.abs(stream.some_poses).clip(0, 1e9) * 1e6).astype(np.int64) @ 1_000_003 ** np.arange(7))


def camera_carrier(estimates: Sequence[Stream], bodies: Sequence[Stream]) -> Stream | None:
    """The body from which the others move clearly more like the estimates than they do in the world."""
    bodies = bodies[:MOST_CARRIERS]
    if len(bodies) < 2 or not estimates:
        return None
    probes = sorted(estimates, key=lambda estimate: -len(estimate.slots))[:MOST_PROBES]
    in_world, from_each = 0.0, np.zeros(len(bodies))
    for estimate in probes:
        seen, true = _at_same_moments(estimate, bodies)
        in_world = max(in_world, _likeness(seen, true).max())
        from_each = np.maximum(from_each, [_likeness(seen, poses.between(camera, true)).max() for camera in true])
    return bodies[int(from_each.argmax())] if from_each.max() > max(ALIKE, in_world + MORE_ALIKE) else None


def _at_same_moments(estimate: Stream, bodies: Sequence[Stream]) -> tuple[np.ndarray, np.ndarray]:
    """(K, 7) of the estimate's poses, and (bodies, K, 7) poses at those times, NaN where a body has none."""
    rows = even_rows(len(estimate.slots), MOMENTS)
    true = np.full((len(bodies), len(rows), 7), np.nan)
    for own, body in zip(true, bodies):
        _, moments, body_rows = np.intersect1d(estimate.slots[rows], body.slots, True, return_indices=True)
        own[moments] = body.some_poses[body_rows]
    return estimate.some_poses[rows], true


def _likeness(seen: np.ndarray, true: np.ndarray) -> np.ndarray:
    """No change of frame alters how far a body turns between two moments, and few much alter how far it travels."""
    own, others = (_apart_m(side, np.roll(side, len(seen) // 3, axis=-2)) for side in (seen, true))
    differ, both = typical(np.stack([np.abs(own - others).sum(axis=-1), (own + others).sum(axis=-1)], axis=-1)).T
    moved = np.isfinite(both) & (both > 1e-9)
    return np.maximum(1 - 3 * np.divide(differ, both, out=np.ones(len(true)), where=moved), 0)


def _apart_m(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """(..., 2): a distance, and a turn as a distance."""
    return np.stack(poses.separation(start, end), axis=-1) * [1, LEVER_M]
