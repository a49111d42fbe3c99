"""A track's scored estimates as motion: by instance and in stamp order, on one time axis."""

from functools import cached_property

import numpy as np

from pose_eval_ros.analysis.tracking.track_results import InstanceKey, TrackResults
from pose_eval_ros.evaluation.metrics import metrics_needing
from pose_eval_ros.geometry import poses
from pose_eval_ros.tables import Rows, by_blocks, group_rows, pick

STREAM_GAP_S = 10_000.0  # Longer than any interval that is looked across.
USUAL_SCALE_M = 0.05


class PoseSeries:
    """A stream is one instance in one segment. Streams lie end to end and far apart, so one search serves all.

    Poses are fetched for the rows that are asked for, since those of a long run would not all fit in memory.
    """

    def __init__(self, track: TrackResults) -> None:
        self.track = track
        stamps_ns, scored = track.records["stamp_ns"], track.has_status("scored")
        self.streams: dict[InstanceKey, slice] = {}
        parts, times, count, origin_s = [np.empty(0, int)], [np.empty(0)], 0, 0.0
        for key, rows in group_rows(track.records, "run", "segment", "instance"):
            if len(rows := rows[scored[rows]]):
                parts.append(rows := rows[np.argsort(stamps_ns[rows], kind="stable")])
                times.append(origin_s + (stamps_ns[rows] - stamps_ns[rows[0]]) / 1e9)
                self.streams[key] = slice(count, count + len(rows))
                count, origin_s = count + len(rows), times[-1][-1] + STREAM_GAP_S
        self.rows, self.time_s = np.concatenate(parts), np.concatenate(times)
        self.stream = np.repeat(np.arange(len(self.streams), dtype=np.int32), [len(rows) for rows in parts[1:]])
        self._is_all = len(self.rows) == len(scored) and bool((self.rows[1:] > self.rows[:-1]).all())

    def __len__(self) -> int:
        return len(self.rows)

    def column(self, name: str, rows: Rows = slice(None)) -> np.ndarray:
        return pick(self.track.records, name, rows if self._is_all else self.rows[rows])

    @cached_property
    def continues(self) -> np.ndarray:
        """For each row but the first, whether it is in the stream of the row before."""
        return self.stream[1:] == self.stream[:-1]

    @cached_property
    def bounds(self) -> np.ndarray:
        """(streams, 2): the first and the last row of each."""
        return np.array([(rows.start, rows.stop - 1) for rows in self.streams.values()], int).reshape(-1, 2)

    @cached_property
    def period_s(self) -> float:
        """The median time between estimates, or NaN."""
        steps_s = np.diff(self.time_s)
        steps_s = steps_s[self.continues & (steps_s > 0)]
        return float(np.median(steps_s)) if len(steps_s) else np.nan

    def truth(self, rows: Rows) -> np.ndarray:
        return self._in_one_frame("truth", rows)

    def estimate(self, rows: Rows) -> np.ndarray:
        return self._in_one_frame("estimate", rows)

    @cached_property
    def variant(self) -> np.ndarray:
        """The symmetry that takes the truth nearest to each estimate."""

        def variant(rows: slice) -> np.ndarray:
            truth = self.truth(rows)
            return poses.between(truth, self.track.target.symmetry.nearest(truth, self.estimate(rows)))

        return by_blocks(variant, len(self))

    def aligned(self, rows: Rows) -> np.ndarray:
        """Each estimate as its equivalent pose that is nearest to the truth."""
        if self.track.target.symmetry.trivial:
            return self.estimate(rows)
        return poses.compose(self.estimate(rows), poses.invert(self.variant[rows]))

    def errors(self) -> np.ndarray:
        """(N, 7): the shift and the turn from truth to estimate, along the axes of the estimates' frame, with w ≥ 0."""

        def error(rows: slice) -> np.ndarray:
            aligned, truth = self.aligned(rows), self.truth(rows)
            error = poses.compose(aligned, truth * [1, 1, 1, -1, -1, -1, 1])
            error[:, :3] = aligned[:, :3] - truth[:, :3]
            error[:, 3:] *= np.copysign(1, error[:, 6:])
            return error

        return by_blocks(error, len(self))

    @cached_property
    def scales(self) -> tuple[float, float]:
        """A shift in metres and a turn in radians that each use up the tolerance. Infinite if no turn does."""
        limits, diameter_m = self.track.target.tolerance.limits(), self.track.diameter_m
        shift_m = min((limit for name, limit in limits.items() if name.endswith("_m")), default=USUAL_SCALE_M)
        shift_m = shift_m if np.isfinite(shift_m) else USUAL_SCALE_M
        turns = [np.radians(limit) for name, limit in limits.items() if name.endswith("_deg")]
        if diameter_m and limits.keys() & metrics_needing("mesh"):
            turns.append(2 * shift_m / diameter_m)
        return shift_m, min(turns, default=np.inf)

    def places(self, pose: np.ndarray) -> np.ndarray:
        """Poses as 7 coordinates in which a distance of 1 is about one tolerance, and a symmetric spin is none."""
        symmetry, (shift_m, turn) = self.track.target.symmetry, self.scales
        if not len(symmetry.axes):
            return pose * np.repeat([1 / shift_m, 2 / turn], [3, 4])
        places = np.zeros(pose.shape)
        places[..., :3] = poses.transform(pose, symmetry.through_m[0]) / shift_m
        places[..., 3:6] = poses.rotate(pose, symmetry.axes[0]) / turn * (len(symmetry.axes) == 1)
        return places

    def true_places(self, rows: np.ndarray) -> np.ndarray:
        """With quaternion signs that never jump, so that places can be interpolated."""
        return self.places(_turned_over(self.truth(rows), self._true_signs[rows]))

    def estimated_places(self, rows: np.ndarray) -> np.ndarray:
        aligned = self.aligned(rows)
        return self.places(_turned_over(aligned, _agreement(aligned, self.truth(rows)) * self._true_signs[rows]))

    def true_places_before(self, rows: np.ndarray, lag_s: np.ndarray | float) -> np.ndarray:
        """The truth `lag_s` before the stamps of these rows, held at the ends of their streams. The two broadcast."""
        first, last = self.bounds[self.stream[rows], 0], self.bounds[self.stream[rows], 1]
        time_s = np.clip(self.time_s[rows] - lag_s, self.time_s[first], self.time_s[last])
        before = self.time_s.searchsorted(time_s, "right") - 1
        after = np.minimum(before + 1, last)
        fraction = (time_s - self.time_s[before]) / np.maximum(self.time_s[after] - self.time_s[before], 1e-9)
        start = self.true_places(before)
        return start + (self.true_places(after) - start) * fraction[..., None]

    @cached_property
    def _true_signs(self) -> np.ndarray:
        def agreement(rows: slice) -> np.ndarray:
            truth = self.truth(slice(rows.start, rows.stop + 1))
            return _agreement(truth[1:], truth[:-1])

        return np.cumprod(np.append(np.int8(1), by_blocks(agreement, len(self) - 1)), dtype=np.int8)

    def _in_one_frame(self, name: str, rows: Rows) -> np.ndarray:
        """An estimator that changes between frames, as with two cameras, is followed in the fixed frame."""
        pose = self.column(name, rows)
        if not self._changes_frame:
            return pose
        T_fixed_frame = self.column("frame_pose", rows)
        return np.where(poses.is_valid(T_fixed_frame)[..., None], poses.compose(T_fixed_frame, pose), pose)

    @cached_property
    def _changes_frame(self) -> bool:
        frames = self.column("frame")
        return bool(((frames[1:] != frames[:-1]) & self.continues).any())


def _agreement(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The sign that takes the quaternion of one pose nearest to that of the other."""
    return np.copysign(1, np.einsum("...i,...i", a[..., 3:], b[..., 3:])).astype(np.int8)


def _turned_over(pose: np.ndarray, signs: np.ndarray) -> np.ndarray:
    return np.concatenate([pose[..., :3], pose[..., 3:] * signs[..., None]], axis=-1)
