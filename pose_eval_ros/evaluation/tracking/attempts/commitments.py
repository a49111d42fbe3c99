"""The pose that the robot's stack planned with, kept in the fixed frame until the attempt that it serves."""

from typing import NamedTuple

import numpy as np

from pose_eval_ros.evaluation.samples import CommittedPose
from pose_eval_ros.evaluation.tracking.frames.chains import ChainFinder
from pose_eval_ros.evaluation.tracking.segment_state import SegmentState
from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.chain import Chain
from pose_eval_ros.geometry.edge import HISTORY_NS
from pose_eval_ros.tables import Table, concatenate, take

SAME_POSE = 1e-6  # Allows for a copy that went through single precision.


class Commitment(NamedTuple):
    """A committed pose and what was so at its stamp. Poses are (1, 7), in the frame `fixed`, and NaN if unknown."""

    stamp_ns: int
    fixed: str
    pose: np.ndarray
    camera: np.ndarray
    truths: list[np.ndarray]  # Of each instance.
    is_valid: bool  # As it was sent.
    is_own: bool  # It is a copy of one of this track's estimates, so it is certainly of this object.


class Commitments:
    """One track's newest committed pose, and its recent estimates, by which a copy of one is recognised."""

    def __init__(self, state: SegmentState, chains: ChainFinder) -> None:
        self.newest: Commitment | None = None
        self._state, self._chains = state, chains
        self._estimates: list[Table] = []

    def note_estimates(self, rows: Table) -> None:
        self._estimates.append({name: rows[name] for name in ("stamp_ns", "arrival_ns", "pose", "frame")})

    def forget(self, arrived_before_ns: int) -> None:
        if self._estimates:
            rows = concatenate(self._estimates)
            self._estimates = [take(rows, rows["arrival_ns"] >= arrived_before_ns)]

    def original(self, sent: CommittedPose, arrival_ns: int) -> CommittedPose | None:
        """The estimate of which a committed pose is a copy, perhaps with a later stamp. None if there is none."""
        if not self._estimates:
            return None
        rows = concatenate(self._estimates)
        delay_ns = arrival_ns - rows["arrival_ns"]
        same = (delay_ns > -self._state.wait_ns) & (delay_ns < HISTORY_NS) & (rows["stamp_ns"] <= sent.stamp_ns)
        rows = take(rows, same & (np.abs(rows["pose"] - sent.pose) < SAME_POSE).all(axis=1))
        if not len(rows["stamp_ns"]):
            return None
        row = rows["stamp_ns"].argmax()
        return sent._replace(stamp_ns=int(rows["stamp_ns"][row]), frame=rows["frame"][row])

    def commit(self, sent: CommittedPose, arrival_ns: int, main_frame: str | None, is_own: bool) -> bool:
        """Makes a pose the newest. Returns whether its frame is connected to the fixed frame."""
        frame = sent.frame or main_frame or ""
        usual = self._chains.for_frame(frame if main_frame is None else main_frame)
        own = self._chains.for_frame(frame, usual.fixed)

        def at_stamp(chain: Chain | None) -> np.ndarray:
            if chain is None:
                return np.full((1, 7), np.nan)
            return chain.at(np.array([sent.stamp_ns]), np.array([arrival_ns]), self._state.wait_ns)

        pose = poses.normalise(sent.pose[None])
        self.newest = Commitment(
            sent.stamp_ns,
            usual.fixed,
            pose=poses.compose(at_stamp(own.to_fixed), poses.compose(at_stamp(own.to_frame), pose)),
            camera=poses.compose(at_stamp(usual.to_fixed), poses.invert(at_stamp(usual.to_camera))),
            truths=[at_stamp(chain) for chain in usual.fixed_truths],
            is_valid=bool(poses.is_valid(pose)[0]),
            is_own=is_own,
        )
        return own.to_fixed is not None and own.to_frame is not None
