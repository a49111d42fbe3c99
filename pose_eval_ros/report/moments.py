"""The worst moments of the worst tracks: one record from each of their longest episodes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pose_eval_ros import tables
from pose_eval_ros.analysis.results import Results
from pose_eval_ros.report.track_text import worst_first

MOST_TRACKS = 40  # That a report shows in detail.
PER_TRACK = 6
IN_ALL = 24  # Or one for each track, if that is more.


@dataclass(frozen=True)
class Moment:
    row: int  # In the records.
    episode: dict[str, Any] | None  # None for the largest error of a track that never failed.


def worst_moments(results: Results) -> dict[tuple[str, str], list[Moment]]:
    """By estimator and object."""
    tracks = worst_first(results.summary["tracks"])[:MOST_TRACKS]
    rows_of = dict(tables.group_rows(results.records, "estimator", "object"))
    count = int(np.clip(IN_ALL // max(len(tracks), 1), 1, PER_TRACK))
    found = {}
    for track in tracks:
        if (key := (track["estimator"], track["object"])) in rows_of:
            found[key] = _of_track(results.records, rows_of[key], track, count)
    return found


def _of_track(records: tables.Columns, rows: np.ndarray, track: dict[str, Any], count: int) -> list[Moment]:
    rows = rows[tables.pick(records, "status", rows) != "invalid"]
    if not len(rows):
        return []
    run, segment, held_ns, instance = (
        tables.pick(records, name, rows) for name in ("run", "segment", "held_ns", "instance")
    )
    never_matched = (instance == "").all()
    excess = np.full(len(rows), -1.0)  # The largest error, as a share of its limit.
    for name, limit in track["tolerance"].items():
        if name in records:
            excess = np.fmax(excess, tables.pick(records, name, rows) / limit)

    moments: list[Moment] = []
    for episode in _varied(track["episodes"]):
        lost, start_ns, end_ns = episode["kind"] == "lost", episode["start_ns"], episode["end_ns"]
        in_time = held_ns <= start_ns if lost else (held_ns >= start_ns) & (held_ns < end_ns)
        at = np.flatnonzero(in_time & (run == episode["run"]) & (segment == episode["segment"]))
        if not never_matched:
            at = at[instance[at] == episode["instance"]]
        if len(at):
            moments.append(Moment(int(rows[at[-1] if lost else at[excess[at].argmax()]]), episode))
        if len(moments) == count:
            break
    if not moments and excess.max() >= 0:
        return [Moment(int(rows[excess.argmax()]), None)]
    return moments


def _varied(episodes: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The longest of each cause, and then the longest of the rest."""
    by_length = sorted(episodes, key=lambda episode: -episode["duration_s"])
    longest_of: dict[str, int] = {}
    for index, episode in enumerate(by_length):
        longest_of.setdefault(episode["cause"] or episode["kind"], index)
    order = dict.fromkeys([*longest_of.values(), *range(min(len(by_length), 10 * PER_TRACK))])
    return [by_length[index] for index in order]
