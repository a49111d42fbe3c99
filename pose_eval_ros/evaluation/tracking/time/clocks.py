"""Maps log times to the robot's clock, and cuts the input where that clock jumps or a run begins or ends."""

from bisect import insort
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from pose_eval_ros.evaluation.samples import EdgeSamples, Estimates, Event, InputBatch
from pose_eval_ros.geometry.edge import ALWAYS, HISTORY_NS, NEVER
from pose_eval_ros.tables import Table

JUMP_BACK_NS = 1_000_000_000  # A smaller step back is a message out of order.
JUMP_AHEAD_NS = 60_000_000_000  # Beyond what the arrival clock advanced.
MAX_STAMP_LEAD_NS = 5_000_000_000  # tf is often post-dated by a second or so.
CATCH_UP_NS = 5_000_000_000  # How long after a jump other streams may still send old stamps.
LONGEST_PAUSE_NS = 60_000_000_000  # Nothing is decided or forgotten while /clock stands, so then a segment ends.
MAX_STREAMS = 20_000  # More than a frame graph takes edges.
RUN_EVENTS = ("start", "reset", "stop")


def same_clock(delay_ns: Any) -> Any:
    """Whether arrival minus stamp can be a latency. If not, the two are on different clocks."""
    return (delay_ns > -MAX_STAMP_LEAD_NS) & (delay_ns < HISTORY_NS)


class _Jump(NamedTuple):
    log_ns: int
    stream: Hashable
    previous_log_ns: int
    rewind: tuple[str, int] | None  # For an edge that went back: its child, and the new stamp.
    may_cut: bool
    child: str | None = None  # Of an edge.


@dataclass
class _Stream:
    """The last stamp that a stream sent, and the stamp and log time of its last row that was really stamped."""

    sent_ns: int
    stamp_ns: int | None = None
    log_ns: int = 0


class ClockMapper:
    """Turns log times into arrival times, and finds the clock jumps.

    Messages are logged on a steady clock. A message's arrival time is what the robot's clock read at that moment: the
    latest `/clock` if there is one, and otherwise the log time plus the steps that the system clock has made.
    """

    def __init__(self, watched: Callable[[EdgeSamples], bool], live: bool = False) -> None:
        """A jump in a `watched` edge starts a segment, as does one in an estimator if no such edge streams.

        Any other edge whose stamps go back is only rewound.
        """
        self.never_stamped: set[Hashable] = set()  # Streams known beforehand to have no stamp but zero.
        self.restamped: Counter[str] = Counter()
        self.watched, self._live = watched, live
        self._truth_since_ns = NEVER  # The log time of the first sample of a watched edge.
        self._advanced_ns = NEVER  # The log time at which /clock last moved.
        self._mapping = np.array([[ALWAYS], [0], [1]])  # Rows of start, base, slope: arrival = base + slope × log time.
        self._streams: dict[Hashable, _Stream] = {}
        self._parents_ns: dict[str, list[int]] = {}  # By child: the log time at which each parent first came.
        self._cut_log_ns = ALWAYS
        self._jumped: set[Hashable] = set()

    def start_simulated(self, clock_ns: int) -> None:
        self._mapping = np.array([[ALWAYS], [clock_ns], [0]])

    def split(self, batch: InputBatch) -> Iterator[InputBatch | Event]:
        """Pieces of the batch, with a `start`, `reset`, `stop`, `jump` or `rewind` event between them."""
        cuts = [event for event in batch.events if event.kind in RUN_EVENTS]
        cuts += [Event(log_ns, "jump") for log_ns in self._extend_mapping(batch)]
        jumps = [_Jump(cut.arrival_ns, "clock", 0, None, True) for cut in cuts if cut.kind == "jump"]
        edges = [self._stamp_edge(edge, jumps) for edge in batch.edges]
        estimates = [self._stamp_estimates(estimates, jumps) for estimates in batch.estimates]
        events = [event for event in batch.events if event.kind not in (*RUN_EVENTS, "clock_step")]
        rest = InputBatch(batch.until_ns, edges, estimates, batch.depth, events)
        for cut in sorted(
            [*cuts, *self._events_for(jumps)], key=lambda event: (event.arrival_ns, event.kind == "rewind")
        ):
            piece, rest = rest.cut(cut.arrival_ns)
            yield self._with_arrival_times(piece)
            yield cut._replace(arrival_ns=int(self._arrival(cut.arrival_ns)))
        yield self._with_arrival_times(rest)
        self._mapping = self._mapping[:, -1:]
        self._mapping[0, 0] = ALWAYS

    def _extend_mapping(self, batch: InputBatch) -> list[int]:
        """Extends the map from log time to arrival, and returns the log times at which it jumps."""
        first_tick_ns = batch.clock["arrival_ns"][0] if batch.clock else batch.until_ns
        steps = [
            (event.arrival_ns, event.value, 1)
            for event in batch.events
            if event.kind == "clock_step" and self._mapping[2, -1] and event.arrival_ns < first_tick_ns
        ]
        if steps:
            self._mapping = np.concatenate([self._mapping, np.array(list(zip(*steps)))], axis=1)
        jumps, advances_ns = [log_ns for log_ns, _, _ in steps], []
        if batch.clock:
            log_ns, clock_ns = batch.clock["arrival_ns"], batch.clock["stamp_ns"]
            advance = np.diff(clock_ns, prepend=self._arrival(log_ns[0]))
            jumps += log_ns[(advance < 0) | (advance > JUMP_AHEAD_NS)].tolist()
            self._mapping = np.concatenate([self._mapping, [log_ns, clock_ns, 0 * log_ns]], axis=1)
            advances_ns = log_ns[advance != 0].tolist()
        return jumps + self._long_pauses(advances_ns, batch.until_ns) if self._live else jumps

    def _long_pauses(self, advances_ns: list[int], until_ns: int) -> list[int]:
        cuts_ns: list[int] = []
        for since_ns, next_ns in pairwise([self._advanced_ns, *advances_ns, until_ns]):
            cuts_ns += range(since_ns + LONGEST_PAUSE_NS, next_ns, LONGEST_PAUSE_NS)
        self._advanced_ns = max([*advances_ns[-1:], *cuts_ns[-1:]], default=self._advanced_ns)
        return cuts_ns

    def _arrival(self, log_ns: Any) -> Any:
        _, base, slope = self._mapping[:, self._mapping[0].searchsorted(log_ns, "right") - 1]
        return base + slope * log_ns

    def _with_arrival_times(self, piece: InputBatch) -> InputBatch:
        if self._mapping.shape[1] == 1 and self._mapping[1:, 0].tolist() == [0, 1]:
            return piece
        _, base, slope = self._mapping[:, self._mapping[0].searchsorted(piece.until_ns) - 1].tolist()
        return piece.with_arrivals(self._arrival, base + slope * piece.until_ns)

    def _stamp_edge(self, edge: EdgeSamples, jumps: list[_Jump]) -> EdgeSamples:
        key = f"{edge.child}\0{edge.parent}"  # A batch has the samples under each parent apart, so each is a stream.
        if edge.kind == "static" or (len(self._streams) >= MAX_STREAMS and key not in self._streams):
            return edge
        if key not in self._streams:
            self._streams[key] = _Stream(0 if edge.child in self.never_stamped else ALWAYS)
            insort(self._parents_ns.setdefault(edge.child, []), int(edge.rows["arrival_ns"][0]))
        rows, watched = self._restamp(key, edge.child, edge.rows), self.watched(edge)
        if watched and self._truth_since_ns > (first_ns := rows["arrival_ns"][0]):
            self._truth_since_ns = int(first_ns)
        for log_ns, previous_log_ns, stamp_ns, step_ns in self._jumps(key, rows):
            rewind = (edge.child, stamp_ns) if step_ns < 0 else None
            jumps.append(_Jump(log_ns, key, previous_log_ns, rewind, watched, edge.child))
        return edge if rows is edge.rows else replace(edge, rows=rows)

    def _stamp_estimates(self, estimates: Estimates, jumps: list[_Jump]) -> Estimates:
        key = (estimates.estimator, estimates.object)
        rows = self._restamp(key, estimates.estimator, estimates.rows)
        for log_ns, previous_log_ns, _, _ in self._jumps(key, rows):
            # Where truth streams, only that shows a clock jump. An estimator's stamp may just be wrong.
            jumps.append(_Jump(log_ns, key, previous_log_ns, None, may_cut=self._truth_since_ns >= log_ns))
        return estimates if rows is estimates.rows else replace(estimates, rows=rows)

    def _restamp(self, key: Hashable, name: str, rows: Table) -> Table:
        """Replaces stamps that stay at zero with the arrival time, and marks them `untimed`. A single zero is real."""
        sent_ns, log_ns = rows["stamp_ns"], rows["arrival_ns"]
        if key not in self._streams:
            self._streams[key] = _Stream(0 if key in self.never_stamped else ALWAYS)
        stream = self._streams[key]
        if not sent_ns.all():
            # Each row is compared with the message before its own.
            before = np.append(stream.sent_ns, sent_ns)[log_ns.searchsorted(log_ns)]
            arrival_ns = self._arrival(log_ns)
            stuck = (sent_ns == 0) & ((before == 0) | same_clock(arrival_ns - before)) & (arrival_ns != 0)
            self.restamped[name] += int((stuck & ~rows.get("absent", np.False_)).sum())
            rows = {**rows, "stamp_ns": np.where(stuck, arrival_ns, sent_ns), "untimed": stuck}
        stream.sent_ns = int(sent_ns[-1])
        return rows

    def _jumps(self, key: Hashable, rows: Table) -> list[tuple[int, int, int, int]]:
        """The jumps in a stream's stamps: for each its log time, the log time before it, its stamp and its size."""
        stream, stamp_ns, log_ns = self._streams[key], rows["stamp_ns"], rows["arrival_ns"]
        if "untimed" in rows:  # Only then can there be a zero, which an empty message often leaves unset.
            stamped = ~(rows.get("absent", np.False_) & (rows["untimed"] | (stamp_ns == 0)))
            stamp_ns, log_ns = stamp_ns[stamped], log_ns[stamped]
            if not len(stamp_ns):
                return []
        if stream.stamp_ns is None:
            stream.stamp_ns, stream.log_ns = int(stamp_ns[0]), int(log_ns[0])
        stamp_before, log_before = stream.stamp_ns, stream.log_ns
        stream.stamp_ns, stream.log_ns = int(stamp_ns[-1]), int(log_ns[-1])
        if len(stamp_ns) < 64:  # A live tick: a few integers are cheaper to check in Python.
            stamps = [stamp_before, *stamp_ns.tolist()]
            if max(stamps) - min(stamps) <= JUMP_BACK_NS:
                return []
        step, waited = np.diff(stamp_ns, prepend=stamp_before), np.diff(log_ns, prepend=log_before)
        found = (step < -JUMP_BACK_NS) | (step - waited > JUMP_AHEAD_NS)
        columns = (log_ns[found], (log_ns - waited)[found], stamp_ns[found], step[found])
        return list(zip(*(column.tolist() for column in columns)))

    def _events_for(self, jumps: list[_Jump]) -> Iterator[Event]:
        """The first stream to jump starts a segment. Those that jump soon after it are only catching up."""
        for jump in sorted(jumps, key=lambda jump: (jump.log_ns, jump.stream != "clock", str(jump.stream))):
            parents_ns = self._parents_ns.get(jump.child or "", [])
            if not jump.rewind and len(parents_ns) > 1 and parents_ns[1] < jump.log_ns:
                continue  # The stamps under one parent leap over the time that the frame spent under another.
            follows = jump.stream not in self._jumped and jump.previous_log_ns < self._cut_log_ns + CATCH_UP_NS
            if jump.stream == "clock" or (jump.may_cut and not follows):
                self._cut_log_ns, self._jumped = jump.log_ns, set()
                if jump.stream != "clock":
                    yield Event(jump.log_ns, "jump")
            elif jump.rewind:
                yield Event(jump.log_ns, "rewind", jump.rewind)
            self._jumped.add(jump.stream)
