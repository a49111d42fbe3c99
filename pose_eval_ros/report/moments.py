"""The worst moments of each track: one record from each of its longest episodes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pose_eval_ros import tables
from pose_eval_ros.analysis.results import Results

PER_TRACK = 6
IN_ALL = 24


@dataclass(frozen=True)
class Moment:
    row: int  # In the records.
    episode: dict[str, Any] | None  # None for the largest error of a track that never failed.


def worst_moments(results: Results) -> dict[tuple[str, str], list[Moment]]:
    """By estimator and object. The tracks with most failures come first, if not all can have a moment."""
    tracks = sorted(results.summary["tracks"], key=lambda track: -len(track["episodes"]))[:IN_ALL]
    rows_of = dict(tables.group_rows(results.records, "estimator", "object"))
    count = min(PER_TRACK, IN_ALL // max(len(tracks), 1))
    found = {}
    for track in tracks:
        if (key := (track["estimator"], track["object"])) in rows_of:
            found[key] = _of_track(results.records, rows_of[key], track, count)
    return found


def _of_track(records: tables.Table, rows: np.ndarray, track: dict[str, Any], count: int) -> list[Moment]:
    rows = rows[records["status"][rows] != "invalid"]
    run, segment, held_ns, instance = (records[name][rows] for name in ("run", "segment", "held_ns", "instance"))
    limits = {name: limit for name, limit in track["tolerance"].items() if name in records}
    excess = np.fmax.reduce(
        [np.full(len(rows), -1.0), *(records[name][rows] / limit for name, limit in limits.items())]
    )
    moments = []
    for episode in _varied(track["episodes"]):
        same = (run == episode["run"]) & (segment == episode["segment"])
        same &= (instance == episode["instance"]) | (instance == "").all()
        if episode["kind"] == "lost":
            at = np.flatnonzero(same & (held_ns <= episode["start_ns"]))[-1:]
        else:
            at = np.flatnonzero(same & (held_ns >= episode["start_ns"]) & (held_ns < episode["end_ns"]))
        if len(at):
            moments.append(Moment(int(rows[at[excess[at].argmax()]]), episode))
        if len(moments) == count:
            break
    return moments or [Moment(int(rows[excess.argmax()]), None)] * bool((excess >= 0).any()) if len(rows) else []


def _varied(episodes: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The longest of each cause, and then the longest of the rest."""
    by_length = sorted(episodes, key=lambda episode: -episode["duration_s"])
    firsts = {episode["cause"] or episode["kind"]: index for index, episode in reversed(list(enumerate(by_length)))}
    order = dict.fromkeys([*sorted(firsts.values()), *range(min(len(by_length), 10 * PER_TRACK))])
    return [by_length[index] for index in order]
