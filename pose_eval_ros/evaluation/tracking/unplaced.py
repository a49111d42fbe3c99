"""Tells a pose whose truth is missing from one that the estimator put where or when no truth could be."""

import numpy as np

from pose_eval_ros.evaluation.tracking.cohort import Cohort
from pose_eval_ros.evaluation.tracking.context import Context
from pose_eval_ros.evaluation.tracking.route import Route
from pose_eval_ros.evaluation.tracking.track import Track
from pose_eval_ros.geometry import poses


def unplaced(cohort: Cohort, uncompared: np.ndarray, truths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of the poses that could not be compared: those that fail, and those that are left over from before a clock jump.

    A pose fails if its frame is unconnected or its stamp is outside the run. `truths` is (groups, instances, 7).
    """
    if not uncompared.any():
        return uncompared, uncompared
    context, times_ns = cohort.context, (cohort.rows["stamp_ns"], cohort.asked_ns)
    outside = context.timebase.is_outside(*times_ns, context.wait_ns)
    outside &= uncompared & ~poses.is_valid(truths)[cohort.groups.of_row].any(axis=1)
    left_over = outside & context.timebase.is_left_over(*times_ns, context.earlier_end_ns)
    failing = outside & ~left_over
    for (track, lane), route in zip(cohort, cohort.routes):
        if not route.is_connected:
            failing[lane] = not _may_yet_connect(context, track, route, cohort.rows["frame"][lane.start])
    return failing & uncompared, left_over


def _may_yet_connect(context: Context, track: Track, route: Route, sent_frame: str) -> bool:
    """Whether the rig, and not the estimator, may be what is missing: as when a driver starts after the monitor."""
    if track.has_been_connected:
        return False
    edges = context.graph.edges_above(track.target.instances)
    truth_streams = any(edge.kind != "static" for edge in edges)
    named = context.graph.frames() | context.announced | {track.camera.frame}
    return not truth_streams or bool({sent_frame, route.frame} & named)
