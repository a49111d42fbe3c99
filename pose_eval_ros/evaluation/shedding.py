"""Which estimates keep their deferred errors when a live monitor cannot compute them all.

Wrong poses take longest, so keeping whatever was finished in time would flatter the estimator. Instead a hash of the
timestamp puts each sample in a random order, and the statistics use the same leading share of it over the whole run.
"""

import numpy as np

from pose_eval_ros.errors import Finding
from pose_eval_ros.evaluation.config import Config
from pose_eval_ros.evaluation.depth import COLUMNS as DEPTH_COLUMNS
from pose_eval_ros.evaluation.records import RunTables
from pose_eval_ros.evaluation.target import Target
from pose_eval_ros.evaluation.tracking.deferred import deferrable_metrics, verdict_needs_depth
from pose_eval_ros.tables import Columns, LazyTable, Rows, group_rows, length, nulls_like, pick


def is_kept(time_ns: np.ndarray, share: float) -> np.ndarray:
    """Chooses about `share` of the timestamps, by SplitMix64's hash. A smaller share chooses a subset."""
    mixed = time_ns.astype(np.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return (mixed >> np.uint64(11)) < share * 2.0**53


def sample_times_ns(table: Columns) -> np.ndarray:
    """The timestamps of records or of missed samples."""
    return table["stamp_ns" if "stamp_ns" in table else "time_ns"]


def mark_shed(config: Config, targets: dict[str, Target], tables: RunTables, share: float) -> RunTables:
    """Marks the rows outside the final share as `shed`, and makes their deferred columns null.

    That includes rows from before the share was lowered, which would otherwise outweigh the rest of the run.
    """
    if share == 1:
        return tables
    records, missed = (_marked(config, targets, table, share) for table in (tables.records, tables.missed))
    return tables._replace(records=records, missed=missed)


def shed_findings(share: float) -> list[Finding]:
    if share == 1:
        return []
    message = (
        "The monitor could not keep up with the mesh, depth and plugin errors, so they cover a random "
        f"1 in {1 / share:.0f} of the estimates. The other records are marked as shed. No verdict was affected."
    )
    return [Finding("errors_shed", message, "Record the run with --record. Scoring the bag gives them all.")]


def _marked(config: Config, targets: dict[str, Target], table: Columns, share: float) -> Columns:
    if not (count := length(table)):
        return table
    left_out = ~is_kept(sample_times_ns(table), share)
    shed = np.zeros(count, bool)
    shed_by_column: dict[str, np.ndarray] = {}
    for (estimator, name), rows in group_rows(table, "estimator", "object"):
        for column in _deferred_columns(config, estimator, targets[name]):
            shed[rows] = left_out[rows]
            if column in table:
                shed_by_column.setdefault(column, np.zeros(count, bool))[rows] = left_out[rows]

    def read(column: str, rows: Rows) -> np.ndarray:
        if column == "shed":
            return shed[rows]
        values = pick(table, column, rows)
        if column not in shed_by_column:
            return values
        return np.where(
            shed_by_column[column][rows], "shed" if column == "depth_note" else nulls_like(values, 1), values
        )

    marked = LazyTable([*table, "shed"], read, range(count))
    return marked if isinstance(table, LazyTable) else dict(marked)


def _deferred_columns(config: Config, estimator: str, target: Target) -> list[str]:
    camera = config.all_cameras()[config.camera_of(config.estimators[estimator])]
    defers_depth = target.model and camera.depth and not verdict_needs_depth(target)
    return [*deferrable_metrics(target), *((*DEPTH_COLUMNS, "depth_note") if defers_depth else ())]
