"""Selects the rows of one body or class from a source that may carry several."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from pose_eval_ros.evaluation.samples import NOTHING_SEEN, Body, PoseRows


class BodySelector:
    """Selects rows by body name. Unless `strict`, it also selects unnamed rows, and the source's only body.

    Offline, `preview` shows whether the source has only one body. Live, a body that is alone in the first message is
    used until a wanted name appears.
    """

    def __init__(self, wanted: Iterable[str], strict: bool, others: Iterable[str] = (), unnamed: bool = False) -> None:
        """`others` are the names of other objects. `unnamed` selects unnamed rows even if `strict`."""
        self.wanted, self.strict = set(wanted), strict
        self.picked = 0
        self._others, self.takes_unnamed = set(others), unnamed or not strict
        self._fallback_names: set[str] | None = set() if strict else None
        self._wanted_seen = False

    def preview(self, names: set[str], is_file: bool = False) -> None:
        """Takes all of the source's body names in advance. A file's only body counts as unnamed, whatever its name."""
        if is_file and self.takes_unnamed and len(names - {""}) == 1:
            self.wanted |= names - self._others - {""}
        self._wanted_seen = bool(names & self.wanted)
        if not self.strict:
            candidates = names - self._others - {""}
            self._fallback_names = candidates if len(candidates) == 1 and not self._wanted_seen else set()

    def is_ambiguous(self, names: Iterable[str]) -> bool:
        return not self.strict and not self._wanted_seen and len(set(names) - self._others - {""}) > 1

    def pick(self, rows: PoseRows) -> np.ndarray:
        """A boolean mask of the selected rows."""
        names = [body.name for body in rows.bodies]
        picked = _where(rows, [name in self.wanted or (self.takes_unnamed and not name) for name in names])
        if not (self.strict or self._wanted_seen) and any(names):
            picked |= self._fallback_rows(rows, names)
        self.picked += int(np.count_nonzero(picked))
        return picked

    def _fallback_rows(self, rows: PoseRows, names: list[str]) -> np.ndarray:
        candidates = _where(rows, [bool(name) and name not in self._others for name in names])
        if self._fallback_names is None and candidates.any():
            first = candidates & (rows.arrival_ns == rows.arrival_ns[candidates.argmax()])
            first_names = {names[index] for index in rows.body[first].tolist()}
            self._fallback_names = first_names if len(first_names) == 1 else set()
        fallback = _where(rows, [name in (self._fallback_names or ()) for name in names])
        if (wanted := _where(rows, [name in self.wanted for name in names])).any():
            self._wanted_seen = True
            fallback &= rows.arrival_ns < rows.arrival_ns[wanted.argmax()]
        return fallback


def _where(rows: PoseRows, by_body: list[bool]) -> np.ndarray:
    return np.array([*by_body, False])[rows.body]  # The last entry serves NOTHING_SEEN.


def named_by_index(rows: PoseRows) -> PoseRows:
    """Names the poses of an unnamed list, such as a PoseArray, by their index from 0. Other rows are unchanged."""
    if rows.kind != "listing" or not rows.bodies or any(body.name for body in rows.bodies):
        return rows
    order = np.arange(len(rows.body))
    goes_on = (rows.arrival_ns[1:] == rows.arrival_ns[:-1]) & (rows.stamp_ns[1:] == rows.stamp_ns[:-1])
    place = order - np.maximum.accumulate(np.where(np.append(False, goes_on), 0, order))
    count = int(place.max()) + 1
    bodies = tuple(Body(body.frame, str(index)) for body in rows.bodies for index in range(count))
    return replace(
        rows, bodies=bodies, body=np.where(rows.body == NOTHING_SEEN, NOTHING_SEEN, rows.body * count + place)
    )
