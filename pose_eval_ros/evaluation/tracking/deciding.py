"""Scores every waiting estimate that no later input can change, and hands each track its share."""

from collections import defaultdict
from collections.abc import Hashable, Iterable

import numpy as np

from pose_eval_ros.evaluation.records import Output
from pose_eval_ros.evaluation.tracking.cohort import Cohort, Member
from pose_eval_ros.evaluation.tracking.context import Context
from pose_eval_ros.evaluation.tracking.neighbours import Neighbours
from pose_eval_ros.evaluation.tracking.scoring import Scored, score
from pose_eval_ros.evaluation.tracking.track import Track
from pose_eval_ros.evaluation.tracking.window import WHOLE
from pose_eval_ros.tables import length, take, text


class Decider:
    def __init__(self, context: Context, tracks: Iterable[Track]) -> None:
        self._context, self._neighbours = context, Neighbours(context)
        self._names = {
            track: np.array([*track.names, "" if track.target.instances else track.target.name], object)
            for track in tracks
        }

    def decide(self, now_ns: int, output: Output) -> None:
        """A track whose estimates change frame takes one round for each change, so that they stay in order."""
        tracks = list(self._names)
        while tracks := [track for track in tracks if track.may_be_due(now_ns)]:
            alike: dict[Hashable, list[Member]] = defaultdict(list)
            for track in tracks:
                rows = track.waiting.first_run()
                route = track.route(rows["frame"][0])
                alike[route.shape].append(Member(track, route, rows))
            tracks = [track for members in alike.values() for track in self._round(members, now_ns, output)]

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
        kept = ~(cohort.rows["absent"] | cohort.rows.get("repeat", np.False_))
        if (window := self._context.window) != WHOLE:
            kept &= window.contains(self._context.timebase.time_of(cohort.rows))
        keeps_all = kept.all()
        for (track, lane), route in zip(cohort, cohort.routes):
            count = lane.stop - lane.start
            sent = track.waiting.pop(count)
            records = track.key_columns(count) | take(scored.records, lane)
            records["instance"], records["frame"] = self._names[track][scored.instance[lane]], text(route.frame, count)
            records["held_ns"] = track.hold(route, sent, records, take(scored.held, lane), scored.taken[lane])
            if length(records := records if keeps_all else take(records, kept[lane])):
                output.records.append(records)
                track.note_unconnected(route)
