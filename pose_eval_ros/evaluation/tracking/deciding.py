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
from pose_eval_ros.evaluation.tracking.verdicts import judge
from pose_eval_ros.tables import length, take, text


def decide(context: Context, tracks: Iterable[Track], neighbours: Neighbours, now_ns: int, output: Output) -> None:
    """A track whose estimates change frame takes one round for each change, so that they stay in order."""
    while tracks := [track for track in tracks if track.may_be_due(now_ns)]:
        alike: dict[Hashable, list[Member]] = defaultdict(list)
        for track in tracks:
            rows = track.waiting.first_run()
            route = track.route(rows["frame"][0])
            alike[route.shape].append(Member(track, route, rows))
        tracks = [track for members in alike.values() for track in _round(context, members, neighbours, now_ns, output)]


def _round(context: Context, members: list[Member], neighbours: Neighbours, now_ns: int, output: Output) -> list[Track]:
    """Gives the tracks of which all these rows were settled."""
    cohort = Cohort(context, members)
    counts = cohort.settled_counts(now_ns)
    finished = [member.track for member, count in zip(members, counts) if count == length(member.rows)]
    if any(counts):
        if len(finished) < len(members):
            settled = [own._replace(rows=take(own.rows, slice(count))) for own, count in zip(members, counts) if count]
            cohort = Cohort(context, settled)
        _hand_out(cohort, score(cohort, neighbours), output)
    return finished


def _hand_out(cohort: Cohort, scored: Scored, output: Output) -> None:
    rows, groups, absent = cohort.rows, cohort.groups, cohort.rows["absent"]
    latency_limits_s = cohort.lanes.spread([track.target.tolerance.max_latency_s or np.inf for track in cohort.tracks])
    states = row_states(scored.records, latency_limits_s)
    held_by = rows_held(scored.matches, scored.known)
    held_ns, some_absent = cohort.context.timebase.held(rows["stamp_ns"], rows["arrival_ns"]), absent.any()
    for (track, lane), route, own_groups in zip(cohort, cohort.routes, groups.lanes.slices):
        count = lane.stop - lane.start
        track.waiting.drop(count)
        records = track.key_columns(count) | take(scored.records, lane)
        records["instance"], records["frame"] = track.instance_names[scored.matches[lane]], text(route.frame, count)
        records["held_ns"] = track.hold(records["stamp_ns"], held_ns[lane], states[lane], held_by[lane])
        if length(records := take(records, ~absent[lane]) if some_absent else records):
            output.records.append(records)
            track.note_unconnected(route)

        newest = slice(int(groups.starts[own_groups.stop - 1]), lane.stop)
        state, reason = judge(scored, newest, bool(some_absent and absent[newest].all()), track)
        stamp_ns, arrival_ns = int(rows["stamp_ns"][newest.start]), int(rows["arrival_ns"][lane.stop - 1])
        expires_ns = arrival_ns + track.max_age.latest_ns
        output.verdicts.append(Verdict(track.estimator, track.target.name, state, reason, stamp_ns, expires_ns))
