"""Keeps a set-up error from counting as failure: a track that never connected to its ground truth was not measured."""

import numpy as np

from pose_eval_ros.evaluation.records import RunTables
from pose_eval_ros.tables import LazyTable, Rows, group_rows, has_value, length, pick, with_columns


def without_set_up_errors(tables: RunTables) -> RunTables:
    """For tracks with unplaced poses and no placed one, relabels those poses and their error time as `no_truth`.

    Offline, such input is refused. The monitor cannot know before the run ends, and its findings name the cause.
    """
    records, timeline = tables.records, tables.timeline
    if not length(records) or not length(timeline) or not (excused := has_value(records, "status", "unplaced")).any():
        return tables
    states, reasons = timeline["state"].copy(), timeline["reason"].copy()
    events = tables.events | ({"state": tables.events["state"].copy()} if "state" in tables.events else {})
    spans_of = dict(group_rows(timeline, "estimator", "object"))
    for track, rows in group_rows(records, "estimator", "object"):
        if not (found := set(pick(records, "status", rows))) & {"scored", "unmatched"} and "unplaced" in found:
            spans = spans_of.get(track, np.empty(0, int))
            failing = spans[states[spans] == "error"]
            states[failing], reasons[failing] = "unjudged", "no_truth"
            if "state" in events:  # Of attempts.
                is_own = (events["estimator"] == track[0]) & (events["object"] == track[1])
                events["state"][is_own & (events["state"] == "error")] = "unjudged"
        else:
            excused[rows] = False

    def status(name: str, rows: Rows) -> np.ndarray:
        return np.where(excused[rows], np.array("no_truth", object), pick(records, name, rows))

    return tables._replace(
        records=with_columns(records, LazyTable(["status"], status, range(length(records)))),
        timeline=timeline | {"state": states, "reason": reasons},
        events=events,
    )
