"""The way between two frames where it leads through a frame that changes its parent."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np

from pose_eval_ros.geometry.edge import ALWAYS, NEVER, Edge

if TYPE_CHECKING:
    from pose_eval_ros.geometry.frame_graph import Chain


class ParentSwitch:
    """One chain for each parent of `edge`, or None where that parent is not connected.

    Each stamp is looked up along the chain of the parent at that stamp, so the other parents need not be known then.
    The methods answer for the whole way what those of `Edge` answer for one edge.
    """

    def __init__(self, edge: Edge, chains: Mapping[str, Chain | None]) -> None:
        self.edge, self._chains = edge, chains
        self.moving = tuple(dict.fromkeys(own for chain in chains.values() if chain for own in chain.moving))

    def at(self, stamp_ns: np.ndarray, query_time_ns: np.ndarray | None = None, wait_ns: int = 0) -> np.ndarray:
        result = np.full((len(stamp_ns), 7), np.nan)
        for chain, rows in self._rows_by_chain(stamp_ns):
            result[rows] = chain.at(stamp_ns[rows], None if query_time_ns is None else query_time_ns[rows], wait_ns)
        return result

    def is_settled(self, stamp_ns: np.ndarray, now_ns: int) -> np.ndarray:
        """For each stamp, whether no later arrival can change its answer."""
        settled = np.zeros(len(stamp_ns), bool)
        for chain, rows in self._rows_by_chain(stamp_ns):
            settled[rows] = stamp_ns[rows] <= chain.settled_until(now_ns)
            for switch in chain.switches:
                settled[rows] &= switch.is_settled(stamp_ns[rows], now_ns)
        return settled

    def settled_until(self, now_ns: int) -> int:
        """The last stamp that is settled. One under an earlier parent may still not be: ask `is_settled`."""
        for index in reversed(range(len(self.edge.parents.names))):
            chain, start_ns, end_ns = self._period(index)
            if chain and (until_ns := chain.settled_until(now_ns)) >= start_ns:
                return min(until_ns, end_ns - 1)
        return ALWAYS

    def is_overdue(self, now_ns: int, slack_ns: int) -> bool:
        chain = self._chains[self.edge.parents.latest]
        return chain is None or any(part.is_overdue(now_ns, slack_ns) for part in chain.sources)

    def unknown_until(self, start_ns: int) -> int:
        for chain, first_ns, end_ns in self._periods(start_ns, NEVER):
            if chain and (until_ns := chain.unknown_until(first_ns)) < end_ns:
                return until_ns
        return NEVER

    def coverage(
        self, start_ns: int, end_ns: int, deadline: Callable[[np.ndarray], np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        all_times, all_known = [np.array([ALWAYS])], [np.array([False])]
        for chain, first_ns, last_ns in self._periods(start_ns, end_ns):
            coverages = [part.coverage(first_ns, last_ns, deadline) for part in chain.sources] if chain else []
            times = np.unique(np.concatenate([[first_ns], *(own[own > first_ns] for own, _ in coverages)]))
            known = np.full(len(times), chain is not None)
            for own_times, own_known in coverages:
                known &= own_known[own_times.searchsorted(times, "right") - 1]
            all_times.append(times)
            all_known.append(known)
        times, known = np.concatenate(all_times), np.concatenate(all_known)
        keep = np.append(True, known[1:] != known[:-1])
        return times[keep], known[keep]

    def steps(self) -> Iterator[tuple[Edge, bool]]:
        """The edges of all its chains, each with whether it is walked against its direction. Some come twice."""
        for link, inverted in (step for chain in self._chains.values() if chain for step in chain.links):
            yield from link.steps() if isinstance(link, ParentSwitch) else [(link, inverted)]

    def skips(self, step: tuple[Edge, bool], stamp_ns: np.ndarray) -> np.ndarray:
        """For each stamp, whether its chain is connected and does not have this step."""
        skipped = np.zeros(len(stamp_ns), bool)
        for chain, rows in self._rows_by_chain(stamp_ns):
            skipped[rows] = step not in chain.links
            for switch in chain.switches:
                skipped[rows] &= switch.skips(step, stamp_ns[rows])
        return skipped

    def is_connected(self, stamp_ns: np.ndarray) -> np.ndarray:
        """For each stamp, whether the parents at that stamp connect the two frames."""
        connected = np.zeros(len(stamp_ns), bool)
        for chain, rows in self._rows_by_chain(stamp_ns):
            connected[rows] = np.all([switch.is_connected(stamp_ns[rows]) for switch in chain.switches], axis=0)
        return connected

    def _rows_by_chain(self, stamp_ns: np.ndarray) -> Iterator[tuple[Chain, np.ndarray]]:
        """Each chain that some of the stamps take, with a mask of those."""
        parents = self.edge.parents
        indices, inverse = np.unique(parents.indices(stamp_ns + self.edge.offset_ns), return_inverse=True)
        names = [parents.names[index] for index in indices]
        for parent in dict.fromkeys(names):
            if chain := self._chains[parent]:
                yield chain, np.array([name == parent for name in names])[inverse]

    def _period(self, index: int) -> tuple[Chain | None, int, int]:
        """The chain between two changes of parent, with its first stamp and its end."""
        parents, offset_ns = self.edge.parents, self.edge.offset_ns
        start_ns = parents.changes_ns[index - 1] - offset_ns if index else ALWAYS
        end_ns = parents.changes_ns[index] - offset_ns if index < len(parents.changes_ns) else NEVER
        return self._chains[parents.names[index]], start_ns, end_ns

    def _periods(self, start_ns: int, end_ns: int) -> Iterator[tuple[Chain | None, int, int]]:
        """The periods that overlap a window, cut to it."""
        first, last = self.edge.parents.indices(np.array([start_ns, end_ns - 1]) + self.edge.offset_ns)
        for chain, own_start_ns, own_end_ns in map(self._period, range(first, last + 1)):
            yield chain, max(own_start_ns, start_ns), min(own_end_ns, end_ns)
