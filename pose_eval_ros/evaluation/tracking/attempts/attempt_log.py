"""Judges each attempt against its target, and writes it to the events table."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from pose_eval_ros.errors import Finding
from pose_eval_ros.evaluation.records import Output
from pose_eval_ros.evaluation.samples import Event
from pose_eval_ros.evaluation.tracking.attempts.candidate import Candidate, Judgement
from pose_eval_ros.evaluation.tracking.attempts.schedule import AttemptSchedule, Moment
from pose_eval_ros.evaluation.tracking.attempts.targeting import nearest_to_commitment, nearest_to_tool, tool_positions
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

    def moments(self, until_ns: int, is_last: bool) -> Iterator[Moment]:
        """The moments up to a time, before which no more input can come. Call `judge` for each before the next."""
        start_ns = max(self._state.timebase.start_ns, self._state.window.first_ns)
        for time_ns, event in self._state.events.take_actions(until_ns):
            if event.kind == "committed":
                self._commit(event)
            yield from (moment for moment in self._schedule.moments(time_ns, event) if moment.time_ns > start_ns)
        if is_last and until_ns > start_ns:
            yield from self._schedule.unfinished(until_ns)

    def judge(self, moment: Moment, output: Output, neighbours: Neighbours) -> None:
        """Finds an attempt's target, and judges each estimator's pose of it. The timelines must have come this far."""
        candidates = [
            Candidate(self._state, track, index, moment)
            for track in self._tracks
            for index, instance in enumerate(track.instances)
            if not moment.target or moment.target in instance.charged.names
        ]
        targets = self._targets(candidates, moment)
        if candidates and not targets:
            output.events.append(self._row(moment, "empty_closing"))
            return
        self._schedule.note_attempt(moment)
        by_track: dict[Track, list[tuple[Candidate, Judgement]]] = defaultdict(list)
        for candidate in targets:
            judgement = candidate.judge()
            by_track[candidate.track].append((candidate, judgement))
            track = candidate.track
            track.settle_request(candidate.index, judgement.state, judgement.is_unanswered, output, neighbours)
        output.events += [self._judged_row(moment, *min(own, key=_worst_first)) for own in by_track.values()]
        if not by_track:  # It is still an attempt, so that its outcome goes to no other.
            output.events.append(self._row(moment, "attempt"))
        for track in self._tracks:
            track.note_attempt(moment.time_ns, [candidate.index for candidate, _ in by_track.get(track, ())])

    def _targets(self, candidates: list[Candidate], moment: Moment) -> list[Candidate]:
        """The candidates of one instance, or all of them if nothing tells which. None for a closing near nothing."""
        gripper, name = self._state.config.gripper, None
        if candidates and gripper and gripper.tool:
            tool = tool_positions(self._state, gripper.tool, candidates, moment.time_ns)
            if np.isnan(tool).all():
                self.findings["tool"] = unknown_tool_finding(gripper.tool, candidates[0].chains.of_track.fixed)
            elif (name := nearest_to_tool(candidates, tool, gripper.reach_m)) is None and moment.is_closing:
                return []
        if name is None and len({candidate.track.target.name for candidate in candidates}) == 1:
            name = nearest_to_commitment(candidates)
        return [candidate for candidate in candidates if name in (None, candidate.name)]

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


def _worst_first(judged: tuple[Candidate, Judgement]) -> tuple[int, float]:
    judgement = judged[1]
    return _WORST_FIRST.index(judgement.state), -judgement.errors["translation_m"][0] if judgement.errors else 0
