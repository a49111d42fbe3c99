"""An estimator none of whose poses ever reached the truth was not measured, so it has not failed."""

import numpy as np

from pose_eval_ros.evaluation.records import RunTables
from pose_eval_ros.tables import group_rows, length, pick, with_columns


def without_set_up_errors(tables: RunTables) -> RunTables:
    """Tracks that have unplaced poses and no placed one lose those failures: the poses, and that time, had no truth.

    Offline such input is refused. The monitor cannot know before the run ends, and its findings name the cause.
    """
    records, timeline = tables.records, tables.timeline
    if not length(records) or not length(timeline) or not (records["status"] == "unplaced").any():
        return tables
    status, states, reasons = records["status"].copy(), timeline["state"].copy(), timeline["reason"].copy()
    spans_of = dict(group_rows(timeline, "estimator", "object"))
    for track, rows in group_rows(records, "estimator", "object"):
        if not (found := set(pick(records, "status", rows))) & {"scored", "unmatched"} and "unplaced" in found:
            status[rows[status[rows] == "unplaced"]] = "no_truth"
            spans = spans_of.get(track, np.empty(0, int))
            failing = spans[states[spans] == "error"]
            states[failing], reasons[failing] = "unjudged", "no_truth"
    return tables._replace(
        records=with_columns(records, {"status": status}), timeline=timeline | {"state": states, "reason": reasons}
    )
