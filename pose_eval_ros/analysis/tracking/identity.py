"""Whether track ids stay with their instances: switches and fragmentation (CLEAR MOT), and IDF1 (Ristani et al.)."""

from collections import Counter
from typing import Any

import numpy as np

from pose_eval_ros.analysis.distributions import ratio
from pose_eval_ros.analysis.tracking.series import PoseSeries
from pose_eval_ros.analysis.tracking.timing import distinct
from pose_eval_ros.analysis.tracking.track_results import SegmentKey, TrackResults, time_within
from pose_eval_ros.tables import Table, group_rows, pick


def identity(track: TrackResults, series: PoseSeries) -> dict[str, Any]:
    """Computes the identity scores from the evaluator's matches. Without track ids, there are no switches or IDF1."""
    has_ids = track.has_truth and bool((track.records["track_id"] != "").any())
    totals: Counter[str] = Counter()
    for key in track.timelines if track.has_truth else ():
        totals.update(_segment_counts(track, series, key, has_ids))
    estimates = len(series) + int(track.has_status("unmatched").sum())
    return {
        "id_switches": totals["switches"] if track.has_truth else None,
        "fragmentations": totals["fragmentations"] if len(series) else None,
        "idf1": ratio(2 * totals["kept"], estimates + len(series) + totals["missed"]) if has_ids else None,
    }


def _segment_counts(track: TrackResults, series: PoseSeries, key: SegmentKey, has_ids: bool) -> Counter[str]:
    rows = track.segments[key]
    frames = _frames(track, rows[~track.has_status("invalid", rows)])
    counts: Counter[str] = Counter()
    matches: list[dict[str, int]] = []
    for instance, spans in track.timelines[key].items():
        own = series.rows[series.streams.get((*key, instance), slice(0))]
        matched = frames["stamp_ns"].searchsorted(track.records["stamp_ns"][own])
        skipped = _skipped_frames(frames, spans, matched)
        counts.update(fragmentations=int(np.count_nonzero(np.diff(skipped.searchsorted(matched)))))
        if has_ids:
            counts.update(missed=len(skipped) + _silent_frames(track, key, frames, spans))
            ids = pick(track.records, "track_id", own)
            ids = ids[ids != ""]
            counts.update(switches=int(np.count_nonzero(ids[1:] != ids[:-1])))
            matches.append({name: len(found) for (name,), found in group_rows({"id": ids}, "id")})
    counts.update(kept=_id_true_positives(matches))
    return counts


def _frames(track: TrackResults, rows: np.ndarray) -> Table:
    """Returns the distinct stamps that have an estimate, each with the time at which an estimate for it took effect."""
    stamps_ns = track.records["stamp_ns"][rows]
    frames_ns = distinct(stamps_ns)
    held_ns = np.empty_like(frames_ns)
    held_ns[frames_ns.searchsorted(stamps_ns)] = track.records["held_ns"][rows]
    return {"stamp_ns": frames_ns, "held_ns": held_ns}


def _skipped_frames(frames: Table, spans: Table, matched: np.ndarray) -> np.ndarray:
    """Returns the indices of the frames that have estimates, but none for this instance although one was expected."""
    others = np.delete(np.arange(len(frames["held_ns"])), matched)
    held_ns = frames["held_ns"][others]
    return others[time_within(spans, _expects_estimate(spans), held_ns, held_ns + 1) > 0]


def _silent_frames(track: TrackResults, key: SegmentKey, frames: Table, spans: Table) -> int:
    """How many frames would have come at the usual rate in the silences that are longer than `max_age_s`."""
    if len(frames["held_ns"]) < 2:
        return 0
    start_ns, end_ns = track.extent_ns(key)
    edges_ns = np.concatenate([[start_ns], frames["held_ns"], [end_ns]])
    gaps = np.flatnonzero(np.diff(edges_ns) > track.max_age_s * 1e9)
    silent_ns = time_within(spans, _expects_estimate(spans), edges_ns[gaps], edges_ns[gaps + 1])
    periods = np.rint(silent_ns / np.median(np.diff(frames["stamp_ns"])))
    # A gap between two frames is one period longer than the frames that are missing from it.
    return int(np.maximum(periods - ((gaps > 0) & (gaps < len(edges_ns) - 2)), 0).sum())


def _expects_estimate(spans: Table) -> np.ndarray:
    return (spans["state"] != "unjudged") | (spans["reason"] == "starting")


def _id_true_positives(matches: list[dict[str, int]]) -> int:
    """Returns the most matches that a one-to-one assignment of track ids to instances can keep (IDTP)."""
    favourites = [Counter(counts).most_common(len(matches)) for counts in matches if counts]
    if len({ranked[0][0] for ranked in favourites}) == len(favourites):
        return sum(ranked[0][1] for ranked in favourites)
    from scipy.optimize import linear_sum_assignment

    ids = list({name for ranked in favourites for name, _ in ranked})
    table = np.array([[counts.get(name, 0) for name in ids] for counts in matches])
    return int(table[linear_sum_assignment(table, maximize=True)].sum())
