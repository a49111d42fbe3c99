"""Selects the moments that the report shows: the longest episodes of the worst tracks, each with a held pose."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pose_eval_ros import tables
from pose_eval_ros.analysis.reloads import entry_key
from pose_eval_ros.analysis.results import Results
from pose_eval_ros.report.track_text import worst_first

MAX_TRACKS = 40  # How many tracks a report shows in detail.
PER_TRACK = 6
IN_ALL = 24  # Or one for each track, if that is more.


@dataclass(frozen=True)
class WorstMoment:
    row: int | None  # In the records. None for an episode with no valid pose in it or before it.
    episode: dict[str, Any] | None  # None for the largest error of a track that never failed.

    @property
    def can_be_drawn(self) -> bool:
        """Whether a picture is useful. At its own stamp a stale pose looks right, and an unplaced one has no truth."""
        episode = self.episode or {}
        return self.row is not None and episode.get("kind") != "stale" and episode.get("cause") != "unplaced"


def worst_moments(results: Results) -> dict[tuple[Any, ...], list[WorstMoment]]:
    """Returns the moments to show for each of the worst tracks, by `entry_key`."""
    tracks = worst_first(results.summary["tracks"])[:MAX_TRACKS]
    count = int(np.clip(IN_ALL // max(len(tracks), 1), 1, PER_TRACK))
    shown, found = {entry_key(track): track for track in tracks}, {}
    for names, rows in tables.group_rows(results.records, "estimator", "object"):
        for key, track in shown.items():
            if key[:2] == names:
                own = (
                    np.isin(tables.pick(results.records, "run", rows), track["runs"])
                    if "runs" in track
                    else slice(None)
                )
                found[key] = _of_track(results.records, rows[own], track, count)
    return {
        key: found[key] if key in found else _of_track({}, np.empty(0, int), track, count)
        for key, track in shown.items()
    }


def _of_track(records: tables.Columns, rows: np.ndarray, track: dict[str, Any], count: int) -> list[WorstMoment]:
    episodes = _varied(track["episodes"])[:count]
    if len(rows):
        rows = rows[tables.pick(records, "status", rows) != "invalid"]
    if "taken" in records:  # Results that were stored under the first rules have no such column.
        rows = rows[tables.pick(records, "taken", rows)]
    if not len(rows):
        return [WorstMoment(None, episode) for episode in episodes]
    run, segment, held_ns, instance = (
        tables.pick(records, name, rows) for name in ("run", "segment", "held_ns", "instance")
    )
    never_matched = (instance == "").all()
    excess = np.full(len(rows), -1.0)  # The largest error, as a share of its limit.
    for name, limit in track["tolerance"].items():
        if name in records:
            excess = np.fmax(excess, tables.pick(records, name, rows) / limit)

    moments: list[WorstMoment] = []
    for episode in episodes:
        own = (run == episode["run"]) & (segment == episode["segment"])
        at = np.flatnonzero(own & (never_matched | (instance == episode["instance"])))
        # The pose held when the episode began, and those that arrived during it.
        first = max(held_ns[at].searchsorted(episode["start_ns"], "right") - 1, 0)
        until_ns = episode["start_ns"] + 1 if episode["kind"] in ("lost", "stale") else episode["end_ns"]
        at = at[first : held_ns[at].searchsorted(until_ns)]
        moments.append(WorstMoment(int(rows[at[excess[at].argmax()]]) if len(at) else None, episode))
    if not moments and excess.max() >= 0:
        return [WorstMoment(int(rows[excess.argmax()]), None)]
    return moments


def _varied(episodes: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Orders episodes for display: the longest of each cause, and then the longest of the rest."""
    by_length = sorted(episodes, key=lambda episode: -episode["duration_s"])
    longest_of: dict[str, int] = {}
    for index, episode in enumerate(by_length):
        longest_of.setdefault(episode["cause"] or episode["kind"], index)
    order = dict.fromkeys([*longest_of.values(), *range(min(len(by_length), PER_TRACK))])
    return [by_length[index] for index in order]
