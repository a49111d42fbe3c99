"""Judges each attempt against its target, and writes it to the events table."""

from collections.abc import Iterator

import numpy as np

from pose_eval_ros.errors import Finding
from pose_eval_ros.evaluation.records import Output
from pose_eval_ros.evaluation.samples import Event
from pose_eval_ros.evaluation.tracking.attempts.candidate import Candidate, Judgement
from pose_eval_ros.evaluation.tracking.attempts.grips import Attempt, is_parking, which_is_the_grasp
from pose_eval_ros.evaluation.tracking.attempts.last_seen import LastSeen
from pose_eval_ros.evaluation.tracking.attempts.schedule import AttemptSchedule, Moment
from pose_eval_ros.evaluation.tracking.attempts.targeting import (
    Aim,
    nearest_to_commitment,
    nearest_to_tool,
    tool_positions,
)
from pose_eval_ros.evaluation.tracking.findings import committed_frame_finding, unknown_tool_finding
from pose_eval_ros.evaluation.tracking.judge import STATE_NAMES, State
from pose_eval_ros.evaluation.tracking.neighbours import Neighbours
from pose_eval_ros.evaluation.tracking.segment_state import SegmentState
from pose_eval_ros.evaluation.tracking.track import Track
from pose_eval_ros.tables import Table

_FAILING = (State.LOST, State.ERROR, State.STALE, State.LATE)
_WORST_FIRST = (*_FAILING, State.NO_TRUTH, State.UNCHECKED, State.OK, State.UNVERIFIED, State.OUT_OF_VIEW)


class AttemptLog:
    """Works through a segment's attempts in the order of time, keeping pace with its timelines."""

    def __init__(self, state: SegmentState, tracks: list[Track]) -> None:
        self.findings: dict[str, Finding] = {}  # By subject.
        self._state, self._tracks, self._schedule = state, tracks, AttemptSchedule(state.config)
        self._seen = LastSeen(state, tracks)
        self._last: Attempt | None = None

    def moments(self, until_ns: int, is_last: bool) -> Iterator[Moment]:
        """The moments up to a time, before which no more input can come. Call `judge` for each before the next."""
        start_ns = max(self._state.timebase.start_ns, self._state.window.first_ns)
        for time_ns, event in self._state.events.take_actions(until_ns):
            if event.kind == "committed":
                self._commit(event)
            yield from (moment for moment in self._schedule.moments(time_ns, event) if moment.time_ns > start_ns)
        if is_last and until_ns > start_ns:
            yield from self._schedule.unfinished(until_ns)
        self._look_until(until_ns)

    def judge(self, moment: Moment, output: Output, neighbours: Neighbours) -> None:
        """Finds an attempt's target, and judges each estimator's pose of it. The timelines must have come this far."""
        candidates = self._candidates(moment)
        aim, last = self._aim(candidates, moment), self._last
        is_parked = moment.is_closing and last and is_parking(self._state, last, aim, moment.time_ns)
        is_empty = bool(candidates) and (not aim.targets or is_parked)
        if moment.is_idle and not is_empty:
            output.events.append(self._row(moment, "idle_closing"))
        elif is_empty and not (moment.is_idle or moment.is_further):
            output.events.append(self._row(moment, "empty_closing"))
        if moment.is_idle or is_empty:
            return
        judged = [(it, _judgement(it, aim, moment)) for it in aim.targets]
        worst = {each[0].track: each for each in sorted(judged, key=_worst_first)[::-1]}
        attempt, replaces_ns = Attempt(moment, candidates, aim, worst), 0
        if moment.is_further and last:
            grasp = which_is_the_grasp(self._state, last, attempt)
            is_new = self._schedule.awaits_moment or (grasp == "second" and self._schedule.has_outcome)
            if grasp == "first" or (grasp == "unsure" and not is_new and not _take_the_worse(last, attempt)):
                return
            replaces_ns = 0 if is_new else last.moment.time_ns
        self._schedule.note_attempt(moment)
        self._last = attempt
        for it, judgement in () if replaces_ns else judged:
            it.track.settle_request(it.index, judgement.state, judgement.is_unanswered, output, neighbours)
        rows = [self._judged_row(moment, *worst[track]) for track in self._tracks if track in worst]
        # With no track it is still an attempt, so that its outcome goes to no other.
        for row in rows or [self._row(moment, "attempt")]:
            output.events.append(row | {"replaces_ns": np.array([replaces_ns])})
        for track in self._tracks:
            track.note_attempt(moment.time_ns, [it.index for it in aim.targets if it.track is track])

    def _candidates(self, moment: Moment) -> list[Candidate]:
        self._look_until(moment.time_ns)
        is_same_attempt = moment.is_further and not self._schedule.awaits_moment
        earlier = {(it.track, it.index): it for it in self._last.candidates} if self._last and is_same_attempt else {}
        return [
            Candidate(self._state, track, index, moment, self._seen, earlier.get((track, index)))
            for track in self._tracks
            for index, instance in enumerate(track.instances)
            if not moment.target or moment.target in instance.charged.names
        ]

    def _look_until(self, time_ns: int) -> None:
        if (gripper := self._state.config.gripper) and gripper.tool:
            self._seen.advance(time_ns)

    def _aim(self, candidates: list[Candidate], moment: Moment) -> Aim:
        gripper, name = self._state.config.gripper, None
        if candidates and gripper and gripper.tool:
            tool = tool_positions(self._state, candidates, moment.time_ns)
            if np.isnan(tool).all():
                self.findings["tool"] = unknown_tool_finding(gripper.tool, candidates[0].chains.of_track.fixed)
            else:
                aim = nearest_to_tool(candidates, tool, gripper.reach_m)
                if moment.is_closing or (aim.targets and not aim.is_guess):
                    return aim
        if len({candidate.track.target.name for candidate in candidates}) == 1:
            name = nearest_to_commitment(candidates)
        return Aim([candidate for candidate in candidates if name in (None, candidate.name)], name)

    def _commit(self, event: Event) -> None:
        """Gives a committed pose to the track whose estimate it is a copy of, or else to all of its estimator's."""
        tracks = [track for track in self._tracks if track.estimator == event.value.estimator]
        sent = event.value._replace(stamp_ns=event.value.stamp_ns or self._state.timebase.now(event.arrival_ns))
        originals = [track.commitments.original(sent, event.arrival_ns) for track in tracks]
        newest_ns = max((original.stamp_ns for original in originals if original), default=None)
        for track, original in zip(tracks, originals):
            if newest_ns is None or (original and original.stamp_ns == newest_ns):
                is_own = original is not None
                if not track.commitments.commit(original or sent, event.arrival_ns, track.main_frame, is_own):
                    self.findings[f"committed {sent.estimator}"] = committed_frame_finding(sent.estimator, sent.frame)

    def _judged_row(self, moment: Moment, candidate: Candidate, judgement: Judgement) -> Table:
        track, commitment = candidate.track, candidate.commitment
        state = "lost" if judgement.state == State.OUT_OF_VIEW else STATE_NAMES[judgement.state]
        texts = {
            "estimator": track.estimator,
            "object": track.target.name,
            "instance": candidate.name,
            "state": state if track.target.instances else "unjudged",
            "pose": "committed" if commitment else "held",
        }
        numbers = {
            "value": judgement.state == State.OK,
            "committed_stamp_ns": commitment.stamp_ns if commitment else 0,
            "truth_age_s": judgement.truth_age_s,
        }
        row = self._row(moment, "attempt") | {name: np.array([value], object) for name, value in texts.items()}
        return row | {name: np.array([value]) for name, value in numbers.items()} | judgement.errors

    def _row(self, moment: Moment, kind: str) -> Table:
        row = self._state.events.table([(moment.time_ns, kind, False, "")])
        return row | {"target": np.array([moment.target], object), "closing": np.array([moment.is_closing])}


def _judgement(candidate: Candidate, aim: Aim, moment: Moment) -> Judgement:
    """A good pose at a span's end does not vouch for an earlier closing on air, so that attempt is unjudged."""
    judgement = candidate.judge()
    is_unknown = aim.is_guess or (moment.follows_empty_closing and judgement.state == State.OK)
    return Judgement(State.NO_TRUTH, {}) if is_unknown else judgement


def _worst_first(judged: tuple[Candidate, Judgement]) -> tuple[int, float]:
    judgement = judged[1]
    return _WORST_FIRST.index(judgement.state), -judgement.errors["translation_m"][0] if judgement.errors else 0


def _take_the_worse(first: Attempt, second: Attempt) -> bool:
    """Gives the second closing each track's worse judgement. Returns whether any is worse than at the first closing."""

    def rank(judged: tuple[Candidate, Judgement] | None) -> int:
        state = judged[1].state if judged else State.OK
        return 0 if state in (*_FAILING, State.OUT_OF_VIEW) else 1 if state >= State.STARTING else 2

    is_worse = any(rank(judged) < rank(first.judged.get(track)) for track, judged in second.judged.items())
    second.judged.update({track: it for track, it in first.judged.items() if rank(it) < rank(second.judged.get(track))})
    return is_worse
