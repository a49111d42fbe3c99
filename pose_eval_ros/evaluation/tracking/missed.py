"""Describes the true object while the estimator has lost it, so that slices by range or speed count the misses."""

import numpy as np

from pose_eval_ros.evaluation.pose_pairs import distance_and_angle
from pose_eval_ros.evaluation.target import Target
from pose_eval_ros.evaluation.tracking.camera_state import CameraState
from pose_eval_ros.evaluation.tracking.deferred import DEPTH_JOB, job_columns
from pose_eval_ros.evaluation.tracking.frames.chains import InstanceChains
from pose_eval_ros.evaluation.tracking.segment_state import SegmentState
from pose_eval_ros.evaluation.viewpoint import size_px, viewpoint
from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.chain import Chain
from pose_eval_ros.tables import Table


def describe_misses(
    state: SegmentState,
    target: Target,
    camera: CameraState,
    chains: InstanceChains,
    time_ns: np.ndarray,
    earlier_ns: np.ndarray,
) -> tuple[Table, np.ndarray]:
    """The range, viewpoint, speed and visibility at each time, and the true poses in the estimates' frame.

    Speeds are taken since `earlier_ns`.
    """
    query_time_ns = state.timebase.arrival_at(time_ns)

    def at(chain: Chain | None, stamp_ns: np.ndarray = time_ns) -> np.ndarray:
        return chain.at(stamp_ns, query_time_ns, state.wait_ns) if chain else np.full((len(time_ns), 7), np.nan)

    truth = at(chains.in_frame)
    seen = at(chains.in_camera) if camera.info else truth
    moved_m, turned_deg = distance_and_angle(at(chains.in_frame, earlier_ns), truth)
    seconds = np.where(time_ns > earlier_ns, (time_ns - earlier_ns) / 1e9, np.nan)
    columns = {"speed_m_per_s": moved_m / seconds, "turn_rate_deg_per_s": turned_deg / seconds}
    columns |= viewpoint(seen)
    if target.model and camera.info:
        columns["size_px"] = size_px(target.model, camera.info, seen)
    if target.model and camera.settings.depth:
        rows = {"stamp_ns": time_ns, "arrival_ns": query_time_ns, "wanted": poses.is_valid(truth)}
        in_depth = poses.compose(at(chains.of_track.to_depth_camera), truth)
        job = camera.depth.job([target] * len(time_ns), rows, np.nan * truth, in_depth)
        job.only = ("visibility", "depth_valid")
        camera.depth.find_images(job, camera.depth_info)
        is_deferred = state.defers_errors and job.images
        columns |= job_columns(DEPTH_JOB, job, len(time_ns)) if is_deferred else job(np.arange(len(time_ns)))
    return columns, truth
