"""Scores every waiting estimate that no later input can change, and hands each track its share."""

from collections import defaultdict
from collections.abc import Hashable, Iterable

import numpy as np

from pose_eval_ros.evaluation.records import Output, Verdict
from pose_eval_ros.evaluation.tracking.cohort import Cohort, Member
from pose_eval_ros.evaluation.tracking.context import Context
from pose_eval_ros.evaluation.tracking.holding import row_states, rows_held
from pose_eval_ros.evaluation.tracking.neighbours import Neighbours
from pose_eval_ros.evaluation.tracking.scoring import Scored, score
from pose_eval_ros.evaluation.tracking.track import Track
from pose_eval_ros.evaluation.tracking.verdicts import Referee
from pose_eval_ros.geometry.edge import NEVER
from pose_eval_ros.geometry.units import nanoseconds
from pose_eval_ros.tables import length, take, text

VERDICT_PATIENCE_S = 0.15  # A verdict does not outlast a newer pose that has waited so long, beyond any time offset.


class Decider:
    def __init__(self, context: Context, tracks: Iterable[Track]) -> None:
        self._context, self._neighbours = context, Neighbours(context)
        self._referees = {track: Referee(track.target) for track in tracks}
        self._patience_ns = nanoseconds(VERDICT_PATIENCE_S + context.config.wait_s - context.config.max_wait_s)

    def decide(self, now_ns: int, output: Output) -> None:
        """A track whose estimates change frame takes one round for each change, so that they stay in order."""
        tracks = list(self._referees)
        while tracks := [track for track in tracks if track.may_be_due(now_ns)]:
            alike: dict[Hashable, list[Member]] = defaultdict(list)
            for track in tracks:
                rows = track.waiting.first_run()
                route = track.route(rows["frame"][0])
                alike[route.shape].append(Member(track, route, rows))
            tracks = [track for members in alike.values() for track in self._round(members, now_ns, output)]
        output.verdicts += [
            Verdict(track.estimator, track.target.name, "unknown", "a newer pose waits to be checked", 0, NEVER)
            for track in self._referees
            if track.waiting.oldest_ns < now_ns - self._patience_ns
        ]

    def _round(self, members: list[Member], now_ns: int, output: Output) -> list[Track]:
        """Gives the tracks of which all these rows were settled."""
        cohort = Cohort(self._context, members)
        counts = cohort.settled_counts(now_ns)
        finished = [member.track for member, count in zip(members, counts) if count == length(member.rows)]
        if any(counts):
            if len(finished) < len(members):
                parts = [
                    own._replace(rows=take(own.rows, slice(count))) for own, count in zip(members, counts) if count
                ]
                cohort = Cohort(self._context, parts)
            self._hand_out(cohort, score(cohort, self._neighbours), output)
        return finished

    def _hand_out(self, cohort: Cohort, scored: Scored, output: Output) -> None:
        stamp_ns, arrival_ns, some_absent = cohort.rows["stamp_ns"], cohort.rows["arrival_ns"], scored.absent.any()
        limits_s = cohort.lanes.spread([track.target.tolerance.max_latency_s or np.inf for track in cohort.tracks])
        states, held_by = row_states(scored.records, limits_s), rows_held(scored.matches, scored.known)
        held_ns = self._context.timebase.held(stamp_ns, arrival_ns)
        for (track, lane), route in zip(cohort, cohort.routes):
            count, last = lane.stop - lane.start, lane.stop - 1
            track.waiting.drop(count)
            records = track.key_columns(count) | take(scored.records, lane)
            records["instance"], records["frame"] = track.instance_names[scored.matches[lane]], text(route.frame, count)
            records["held_ns"] = track.hold(stamp_ns[lane], held_ns[lane], states[lane], held_by[lane])
            if length(records := take(records, ~scored.absent[lane]) if some_absent else records):
                output.records.append(records)
                track.note_unconnected(route)

            state, reason = self._referees[track].judge(scored, lane)
            times_ns = int(stamp_ns[last]), int(arrival_ns[last]) + track.max_age.trusted_ns
            output.verdicts.append(Verdict(track.estimator, track.target.name, state, reason, *times_ns))
