"""One instance of one track at an attempt's moment: where it is, and whether the robot's pose of it is good."""

from typing import NamedTuple

import numpy as np

from pose_eval_ros.evaluation.metrics import METRICS
from pose_eval_ros.evaluation.tracking.attempts.commitments import Commitment
from pose_eval_ros.evaluation.tracking.attempts.last_seen import LastSeen
from pose_eval_ros.evaluation.tracking.attempts.recent_truth import recent_truth
from pose_eval_ros.evaluation.tracking.attempts.schedule import Moment
from pose_eval_ros.evaluation.tracking.frames.chains import HeldFrames
from pose_eval_ros.evaluation.tracking.judge import State, holds_nothing, states_without_pose
from pose_eval_ros.evaluation.tracking.segment_state import SegmentState
from pose_eval_ros.evaluation.tracking.track import Track
from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.edge import NEVER
from pose_eval_ros.tables import Table


class Judgement(NamedTuple):
    state: int
    errors: Table  # One row, against the truth at the moment. Empty if there was no pose, or no truth.
    truth_age_s: float = np.nan
    is_unanswered: bool = False  # The robot had no pose at all, not even an invalid one.


class Candidate:
    """An instance that an attempt may have been after. Its poses are (1, 7), in its track's fixed frame."""

    def __init__(
        self, state: SegmentState, track: Track, index: int, moment: Moment, seen: LastSeen, earlier: "Candidate | None"
    ) -> None:
        """If the fingers only close further, `earlier` is this instance at their last closing. Its poses serve on."""
        self.track, self.index, self.name = track, index, track.instances[index].name
        self.commitment: Commitment | None = track.commitments.newest or (earlier.commitment if earlier else None)
        self._state, self._time_ns = state, moment.time_ns
        frames, self.held = track.instances[index].held.last_before(moment.time_ns)
        if self.commitment and frames and frames.fixed != self.commitment.fixed:
            frames = HeldFrames(frames.sent, self.commitment.fixed)
        self.chains = track.instance_chains(index, frames)
        self.truth = recent_truth(state, self.chains.in_fixed, moment.time_ns, state.config.objects[track.target.name])
        self.is_hidden = bool(track.target.instances) and not poses.is_valid(self.truth.pose)[0]
        self.last_truth = seen.pose(self.name, self.chains.of_track.fixed) if self.is_hidden else self.truth.pose
        is_answered = track.instances[index].charged.is_answered(int(self.held["held_ns"][0]), moment.is_closing)
        self.holds_pose: bool = bool(
            self.held["state"][0] != State.STARTING
            and moment.time_ns <= self.held["expires_ns"][0]
            and (is_answered or (earlier and earlier.holds_pose))
        )

    def judge(self) -> Judgement:
        """Judges the committed pose, or if there is none the held pose, against the truth at the moment."""
        if not self.track.target.instances:
            return Judgement(State.UNVERIFIED if self.holds_pose or self.commitment else State.LOST, {})
        if not (self.commitment or self.holds_pose):
            return Judgement(self._state_without_pose(), {}, is_unanswered=True)
        held = self._committed(self.commitment) if self.commitment else self._held()
        states, _ = self.track.judge.states(held, self._time_ns - 1, self.truth.pose)
        if holds_nothing(held["state"])[0]:
            return Judgement(State.LOST, {})
        if states[0] >= State.STARTING:
            return Judgement(int(states[0]), {})
        return Judgement(int(states[0]), self.track.judge.errors(held, self.truth.pose), self.truth.age_s)

    def _state_without_pose(self) -> int:
        if not self.chains.in_camera:
            return State.LOST
        time_ns = np.array([self._time_ns])
        seen = self.chains.in_camera.at(time_ns, self._state.timebase.arrival_at(time_ns), self._state.wait_ns)
        state = states_without_pose(np.array([State.LOST]), self.track.camera, seen)[0]
        return State.OUT_OF_VIEW if state == State.OUT_OF_VIEW else State.LOST

    def _held(self) -> Table:
        """The held pose. One that came while the resting object was hidden is judged by the recent truth instead."""
        held, target = self.held, self.track.target
        needs_image = any(METRICS[name].in_image for name in self.track.limits)
        if held["state"][0] != State.NO_TRUTH or not self.truth.age_s > 0 or needs_image:
            return held
        pose = held["pose"]
        # It was not matched to an instance. It is of this one if it is near, and of any other hidden one if not.
        if "unmatched_pose" in held and poses.separation(held["unmatched_pose"], self.truth.pose)[0][0] < target.size_m:
            pose = held["unmatched_pose"]
        return self._judged_at_stamp(held | {"pose": pose}, self.truth.pose)

    def _committed(self, commitment: Commitment) -> Table:
        held = {"pose": commitment.pose, "camera": commitment.camera, "expires_ns": np.array([NEVER])}
        if not commitment.is_valid:
            return held | {"state": np.array([State.LOST])}
        held = self._judged_at_stamp(held, self.truth.pose)
        at_stamp = commitment.truths[self.index]
        if held["state"][0] == State.ERROR and self._judged_at_stamp(held, at_stamp)["state"][0] == State.OK:
            held["state"] = np.array([State.STALE])  # It was right, and the object has moved since.
        return held

    def _judged_at_stamp(self, held: Table, truth: np.ndarray) -> Table:
        """Gives a pose that has no record the columns that the `Judge` needs, with its state against a true pose."""
        held = held | {"state": np.array([State.OK]), "truth": held["pose"], "adds_m": np.array([np.nan])}
        states, _ = self.track.judge.states(held, self._time_ns - 1, truth)
        return held | {"state": np.where(states == State.STALE, State.ERROR, states)}
