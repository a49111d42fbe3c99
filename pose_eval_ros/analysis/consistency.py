"""How well an estimator agrees with itself about a still object, seen from a moving camera.

This is consistency and never accuracy: an error that is the same from every side does not show in it.
"""

from typing import Any

import numpy as np

from pose_eval_ros import tables
from pose_eval_ros.analysis.distributions import describe
from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.symmetry import Symmetry
from pose_eval_ros.tables import Columns, Table

NOTE = "Consistency, not accuracy: an error that is the same from every viewpoint does not show here."
MIN_ESTIMATES = 5
FLIP_DEG = 60.0
MODE_DEG = 15.0
VIEW_BINS = 8
MIN_PER_BIN = 5
MIN_VIEW_SPAN_DEG = 10.0


def consistency(records: Columns, symmetry: Symmetry) -> dict[str, Any]:
    """The spread of one track about its robust mean pose. `frame_pose` must be `T_static_frame`.

    Each run and segment has a mean of its own, since the object may have been moved between them.
    """
    spread, means = _spread(records, symmetry)
    count = tables.length(spread)
    summary: dict[str, Any] = {"note": NOTE, "estimates": tables.length(records), "used": count, "mean_poses": means}
    if not count:
        return summary | dict.fromkeys(("translation_m", "rotation_deg", "flips", "viewpoint"))
    flipped = spread["rotation_deg"] > FLIP_DEG
    return summary | {
        "translation_m": describe(spread["translation_m"]),
        "rotation_deg": describe(spread["rotation_deg"]),
        "flips": {"count": int(flipped.sum()), "share": float(flipped.mean())},
        "viewpoint": _viewpoint(spread, flipped),
    }


def _spread(records: Columns, symmetry: Symmetry) -> tuple[Table, list[dict[str, Any]]]:
    """Returns each usable estimate's deviation from its segment's mean pose, and those mean poses."""
    parts, means = [], []
    for (run, segment), rows in tables.groups(records, "run", "segment") if "frame_pose" in records else ():
        if found := _deviations_from_mean(rows, symmetry):
            mean, deviations = found
            parts += deviations
            means.append({"run": run, "segment": segment, "xyz": mean[:3].tolist(), "quat_xyzw": mean[3:].tolist()})
    names = list(parts[0]) if parts else []
    return {name: np.concatenate([part.pop(name) for part in parts]) for name in names}, means


def _deviations_from_mean(records: Columns, symmetry: Symmetry) -> tuple[np.ndarray, list[Table]] | None:
    def placed(rows: tables.Rows) -> np.ndarray:
        T_static_frame, estimate = (tables.pick(records, name, rows) for name in ("frame_pose", "estimate"))
        return poses.compose(T_static_frame, poses.normalise(estimate))

    known = np.flatnonzero(tables.by_blocks(lambda rows: poses.is_valid(placed(rows)), tables.length(records)))
    if len(known) < MIN_ESTIMATES:
        return None
    mean = mean_pose(tables.by_blocks(lambda rows: placed(known[rows]), len(known)), symmetry)
    blocks = [known[rows] for rows in tables.blocks(len(known))]
    return mean, [_deviations(placed(it), tables.pick(records, "frame_pose", it), mean, symmetry) for it in blocks]


def mean_pose(T_static_object: np.ndarray, symmetry: Symmetry) -> np.ndarray:
    """Returns the median pose of the largest cluster of similar orientations, which is robust to flips and outliers."""
    sample = T_static_object[np.linspace(0, len(T_static_object) - 1, min(len(T_static_object), 100)).astype(int)]
    turns = poses.angle(_offsets(np.repeat(sample, len(sample), 0), np.tile(sample, (len(sample), 1)), symmetry))
    mean = sample[np.minimum(turns, np.radians(MODE_DEG)).reshape(len(sample), -1).sum(axis=1).argmin()]
    for _ in range(2):
        steps = [_steps(mean, T_static_object[rows], symmetry) for rows in tables.blocks(len(T_static_object))]
        step = [np.median(np.concatenate([part[:, axis] for part in steps])) for axis in range(6)]
        mean = poses.compose(mean, poses.from_rotation_vector(np.array(step[:3]), step[3:]))
    return mean


def _steps(mean: np.ndarray, estimates: np.ndarray, symmetry: Symmetry) -> np.ndarray:
    """Returns (N, 6): the rotation vector and translation from the mean to each estimate that is not flipped."""
    offsets = _offsets(mean, estimates, symmetry)
    offsets = offsets[poses.angle(offsets) <= np.radians(FLIP_DEG)]
    return np.column_stack([poses.to_rotation_vector(offsets), offsets[:, :3]])


def _offsets(mean: np.ndarray, estimates: np.ndarray, symmetry: Symmetry) -> np.ndarray:
    """Returns each estimate in the mean's frame, using its symmetric equivalent that is nearest to the mean."""
    return poses.between(mean, symmetry.nearest(estimates, np.broadcast_to(mean, estimates.shape)))


def _deviations(T_static_object: np.ndarray, T_static_frame: np.ndarray, mean: np.ndarray, symmetry: Symmetry) -> Table:
    offsets = _offsets(mean, T_static_object, symmetry)
    views = poses.transform(poses.invert(mean), T_static_frame[:, :3])
    return {
        "shift": offsets[:, :3].copy(),
        "turn": poses.to_rotation_vector(offsets),
        "translation_m": poses.norm(offsets[:, :3]),
        "rotation_deg": np.degrees(poses.angle(offsets)),
        "view": views,
    }


def _viewpoint(spread: Table, flipped: np.ndarray) -> dict[str, Any]:
    """Measures how much of the spread is explained by the viewing direction."""
    directions = spread["view"] / np.maximum(poses.norm(spread["view"]), 1e-9)[:, None]
    span_deg = _span_deg(directions)
    if span_deg < MIN_VIEW_SPAN_DEG or len(directions) < 2 * MIN_PER_BIN:
        return {"span_deg": span_deg, "translation_explained": None, "rotation_explained": None, "bins": []}
    groups = _view_groups(directions)
    steady = [rows[~flipped[rows]] for rows in groups]
    return {
        "span_deg": span_deg,
        "translation_explained": _explained_variance(spread["shift"], steady),
        "rotation_explained": _explained_variance(spread["turn"], steady),
        "bins": sorted((_bin(spread, flipped, rows) for rows in groups), key=lambda group: group["azimuth_deg"]),
    }


def _span_deg(directions: np.ndarray) -> float:
    """Approximates the largest angle between any two of the (N, 3) unit viewing directions."""
    extreme = directions[np.argmin(directions @ directions[0])]
    return float(np.degrees(np.arccos(np.clip((directions @ extreme).min(), -1, 1))))


def _view_groups(directions: np.ndarray) -> list[np.ndarray]:
    """Splits the rows into groups of equal size, by repeatedly halving each group along its principal axis."""
    groups = [np.arange(len(directions))]
    while len(groups) < VIEW_BINS and min(map(len, groups)) >= 2 * MIN_PER_BIN:
        halves = []
        for rows in groups:
            widest = np.linalg.eigh(np.cov(directions[rows].T))[1][:, -1]
            halves += np.array_split(rows[np.argsort(directions[rows] @ widest, kind="stable")], 2)
        groups = halves
    return groups


def _explained_variance(vectors: np.ndarray, groups: list[np.ndarray]) -> float | None:
    """Returns the share of the variance that the groups explain (adjusted R²), with far outliers clipped."""
    groups = [rows for rows in groups if len(rows)]
    rows = np.concatenate(groups)
    sizes = poses.norm(vectors)
    limit = 5 * np.median(sizes[rows])
    if len(groups) < 2 or len(rows) <= len(groups) or limit < 1e-9:
        return None
    vectors = vectors * (limit / np.maximum(sizes, limit))[:, None]
    within = sum(len(group) * vectors[group].var(axis=0).sum() for group in groups) / (len(rows) - len(groups))
    return max(0.0, float(1 - within / vectors[rows].var(axis=0, ddof=1).sum()))


def _bin(spread: Table, flipped: np.ndarray, rows: np.ndarray) -> dict[str, Any]:
    x, y, z = spread["view"][rows].mean(axis=0)
    return {
        "azimuth_deg": float(np.degrees(np.arctan2(y, x))),
        "elevation_deg": float(np.degrees(np.arctan2(z, np.hypot(x, y)))),
        "range_m": float(np.median(poses.norm(spread["view"][rows]))),
        "count": len(rows),
        "translation_m": float(np.median(spread["translation_m"][rows])),
        "rotation_deg": float(np.median(spread["rotation_deg"][rows])),
        "flip_share": float(flipped[rows].mean()),
    }
