"""Errors that no verdict needs, left for the caller to compute later. Only a live monitor asks for this.

Such errors travel as jobs in extra columns of the records or the missed samples, so they follow their rows through
every split. A job owns all that it reads, and may run in any thread. It gives the bits that scoring at once would.
"""

from collections.abc import Callable

import numpy as np

from pose_eval_ros.evaluation.metrics import METRICS
from pose_eval_ros.evaluation.target import Target
from pose_eval_ros.tables import Table, length

Job = Callable[[np.ndarray], Table]  # Takes the numbers of some rows of one track, and returns their columns.
METRICS_JOB, DEPTH_JOB, JOB_ROW = "deferred_metrics", "deferred_depth", "deferred_row"


def deferrable_metrics(target: Target) -> frozenset[str]:
    """The metrics that may be slow and that no limit needs at once: those on the mesh, and the user's own.

    Depth is apart. A limit on ADD-S needs ADD, which is a cheap upper bound on it, and ADD-S only where that fails.
    """
    needed = {"add_m" if name == "adds_m" else name for name in target.tolerance.limits()}
    slow = (
        name
        for name, metric in METRICS.items()
        if metric.function and (target.model if "mesh" in metric.needs else metric.source_hash)
    )
    return frozenset(slow) - needed if target.instances else frozenset()


def verdict_needs_depth(target: Target) -> bool:
    """Whether VSD has a limit, or the object has no ground truth and is judged by its depth support."""
    return bool(target.model) and (not target.instances or "vsd" in target.tolerance.limits())


def job_columns(kind: str, job: Job, count: int) -> Table:
    """The columns that attach a METRICS_JOB or a DEPTH_JOB to a table of `count` rows."""
    return {kind: np.array([job] * count, object), JOB_ROW: np.arange(count)}


def has_jobs(table: Table) -> bool:
    return JOB_ROW in table


def without_jobs(table: Table) -> Table:
    """The columns that are final already. Beside a METRICS_JOB, `adds_m` may hold only an upper bound."""
    if not has_jobs(table):
        return table
    pending = (METRICS_JOB, DEPTH_JOB, JOB_ROW, "adds_m" if METRICS_JOB in table else "")
    return {name: values for name, values in table.items() if name not in pending}


def run_jobs(table: Table) -> Table:
    """Computes the deferred columns for rows of one table of an `Output`."""
    columns: Table = {}
    with np.errstate(invalid="ignore", over="ignore"):
        for kind in (METRICS_JOB, DEPTH_JOB):
            if kind in table and length(table):
                columns |= table[kind][0](table[JOB_ROW])
    return columns
