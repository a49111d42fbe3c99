"""The waiting estimates of many tracks, joined.

A tick brings each track a row or two, and NumPy takes hardly longer for all tracks' rows than for one's. So tracks
that are scored by the same steps, whatever their edges, meshes and limits, are scored in one pass.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pose_eval_ros.evaluation.tracking.context import Context
from pose_eval_ros.evaluation.tracking.matching import GATHER_NS, Groups
from pose_eval_ros.evaluation.tracking.route import Route
from pose_eval_ros.evaluation.tracking.track import Track
from pose_eval_ros.geometry.moments import Lanes, Moments
from pose_eval_ros.tables import Table, concatenate, length


class Member(NamedTuple):
    """A track's next estimates, all sent in one frame."""

    track: Track
    route: Route
    rows: Table


class Cohort:
    """Its members' routes have one `shape`."""

    def __init__(self, context: Context, members: Sequence[Member]) -> None:
        self.context = context
        self.tracks: tuple[Track, ...]
        self.routes: tuple[Route, ...]
        self.tracks, self.routes, tables = zip(*members)
        self.instances, self.camera = len(self.routes[0].truths), self.tracks[0].camera
        self.rows, self.lanes = concatenate(tables), Lanes(list(map(length, tables)))
        self.groups = groups = Groups.of(self.rows, self.lanes)
        # A group's truth is asked for when its first row arrives.
        stamp_ns, self.group_asked_ns = self.rows["stamp_ns"], self.rows["arrival_ns"][groups.starts]
        self.asked_ns = self.group_asked_ns[groups.of_row]
        self.per_group = Moments(stamp_ns[groups.starts], self.group_asked_ns, context.wait_ns, groups.lanes)
        self.per_row = Moments(stamp_ns, self.asked_ns, context.wait_ns, self.lanes)

    def settled_counts(self, now_ns: int) -> Sequence[int]:
        """How many of each member's first rows no later input can change. A group is decided whole."""
        context, groups = self.context, self.groups
        stamp_ns, asked_ns = self.per_group.stamp_ns, self.group_asked_ns
        last_stamps_ns, last_arrivals_ns = zip(*(route.settled_until(now_ns) for route in self.routes))
        settled = (stamp_ns <= groups.lanes.spread(last_stamps_ns)) & (
            asked_ns <= groups.lanes.spread(last_arrivals_ns)
        )
        for route, lane in zip(self.routes, groups.lanes.slices):
            for switch, at_arrival in route.switches:
                settled[lane] &= switch.is_settled((asked_ns if at_arrival else stamp_ns)[lane], now_ns)
        overdue = asked_ns < now_ns - context.wait_ns
        if self.uses_depth:
            for group in (settled & ~overdue).nonzero()[0]:
                settled[group] = self.camera.depth.settled(int(stamp_ns[group]), int(asked_ns[group]), now_ns)
        # An empty message needs no truth.
        gone = np.logical_and.reduceat(self.rows["absent"], groups.starts)
        ready = (settled | overdue | gone) & (self.rows["arrival_ns"][groups.ends - 1] < now_ns - GATHER_NS)
        if ready.all():
            return self.lanes.counts
        rows_ready = ready[groups.of_row].tolist()
        return [self._whole_messages(lane, [*rows_ready[lane], False].index(False)) for lane in self.lanes.slices]

    def _whole_messages(self, lane: slice, count: int) -> int:
        """The largest count of a member's first rows, up to this one, that splits no message and no group."""
        end, arrival_ns = lane.start + count, self.rows["arrival_ns"]
        while lane.start < end < lane.stop and arrival_ns[end - 1] == arrival_ns[end]:
            end = int(self.groups.starts[self.groups.of_row[end - 1]])
        return end - lane.start

    @property
    def uses_depth(self) -> bool:
        return bool(self.tracks[0].target.model and self.camera.settings.depth)

    @property
    def limits(self) -> dict[str, Any]:
        """Each row's limit on each error that has one."""
        return {
            name: self.lanes.spread([track.limits[name] for track in self.tracks]) for name in self.tracks[0].limits
        }

    def each(self, function: Callable[..., Any], *arrays: np.ndarray) -> list[Any]:
        """A function of each member's track and of its rows of the arrays."""
        return [function(track, *(array[lane] for array in arrays)) for track, lane in self]

    def __iter__(self) -> Iterator[tuple[Track, slice]]:
        return zip(self.tracks, self.lanes.slices)
