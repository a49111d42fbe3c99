"""Scores loaded segments, after refusing those that cannot be scored at all."""

from bisect import bisect_left
from collections.abc import Iterator

import numpy as np

from pose_eval_ros.errors import InputError, listing
from pose_eval_ros.evaluation.config import Config
from pose_eval_ros.evaluation.records import Output
from pose_eval_ros.evaluation.samples import Batch, Estimates
from pose_eval_ros.evaluation.target import Target
from pose_eval_ros.evaluation.tracking.ledger import Ledger
from pose_eval_ros.evaluation.tracking.loaded import LoadedSegment, TrackKey
from pose_eval_ros.evaluation.tracking.problems import unconnected_finding, unshared_time
from pose_eval_ros.evaluation.tracking.segment import Segment
from pose_eval_ros.evaluation.tracking.timebase import Timebase
from pose_eval_ros.evaluation.tracking.track import Track
from pose_eval_ros.geometry import poses
from pose_eval_ros.tables import Table, take

# Small enough to stay in the cache and to move a progress bar, large enough that Python's share vanishes.
ROWS_PER_PUSH = 8192
ROWS_PER_PUSH_WITH_DEPTH = 64


def evaluate(
    config: Config, targets: dict[str, Target], loaded: list[LoadedSegment], ledger: Ledger
) -> Iterator[Output]:
    for index, source in enumerate(loaded):
        segment = prepared_segment(config, targets, source, ledger.numbers)
        ends_run = index + 1 == len(loaded) or loaded[index + 1].begins_run
        if not (ends_run or source.estimates) and segment.is_stub(source.end_ns):
            continue
        for key, rows in source.estimates.items():
            if config.align == "se3" and targets[key[1]].instances:
                segment.tracks[key].alignment = _fit_positions(segment.tracks[key], rows)
        for batch in (*_batches(source), None):
            output = Output()
            with np.errstate(invalid="ignore", over="ignore"):
                segment.push(batch, output) if batch else segment.close(source.end_ns, output)
            output.timeline = [_ended_by(spans, source.end_ns) for spans in output.timeline]
            yield output
        ledger.close(segment, ends_run)


def refuse_unscorable(config: Config, targets: dict[str, Target], loaded: list[LoadedSegment]) -> None:
    """Raises if a frame in use has two parents, or if an estimator's output meets the truth nowhere."""
    obstacles: dict[TrackKey, list[str]] = {}
    for source in loaded:
        segment = prepared_segment(config, targets, source, {})
        for key, rows in source.estimates.items():
            if targets[key[1]].instances and not rows["absent"].all():
                obstacles.setdefault(key, []).append(_obstacle(segment.tracks[key], rows, source))
        for child in segment.used_edges().keys() & source.truth.conflicts.keys():
            raise InputError(f"{source.truth.conflicts[child].message} {source.truth.conflicts[child].fix}")
    for found in obstacles.values():
        if all(found):
            raise InputError(found[0])


def prepared_segment(
    config: Config, targets: dict[str, Target], source: LoadedSegment, numbers: dict[str, int]
) -> Segment:
    segment = Segment(config, targets, source.truth, source.start_ns, **numbers)
    context = segment.context
    context.camera, context.depth_camera = context.camera or source.camera, source.depth_camera
    context.depth.add(source.depth)
    for key, rows in source.estimates.items():
        if not rows["absent"].all():
            segment.tracks[key].first_frame = rows["frame"][rows["absent"].argmin()]
    segment.set_timebase(Timebase(source.start_ns, source.has_latency))
    return segment


def _obstacle(track: Track, rows: Table, source: LoadedSegment) -> str:
    route = track.route(track.first_frame or "")
    truth = next(filter(None, route.truths), None)
    if truth is None or route.to_frame is None:
        missing = track.target.instances[0] if truth is None else str(track.first_frame)
        finding = unconnected_finding(source.graph, track.estimator, route.frame, missing)
        return f"{finding.message} {finding.fix}"
    if route.to_fixed is None:
        return f"fixed_frame: no path leads to '{route.fixed}'. Name one of {listing(source.graph.frames())}."
    stamp_ns = rows["stamp_ns"][~rows["absent"]]
    first_ns, last_ns = int(stamp_ns.min()), int(stamp_ns.max())
    for edge in truth.moving:
        true_first_ns, true_last_ns = (edge.samples()[0][[0, -1]] - edge.offset_ns).tolist()
        if not ((stamp_ns >= true_first_ns) & (stamp_ns <= true_last_ns)).any():
            if true_first_ns == true_last_ns:
                return f"'{edge.child}' has one sample only. If it stands still, give its pose as a fixed edge."
            return unshared_time(track.estimator, (first_ns, last_ns), edge.child, (true_first_ns, true_last_ns))
    return ""


def _fit_positions(track: Track, rows: Table) -> np.ndarray | None:
    route = track.route(track.first_frame or "")
    if route.truths[0] is None or route.to_frame is None:
        return None
    estimate = poses.compose(route.to_frame.at(rows["stamp_ns"]), poses.normalise(rows["pose"]))
    truth = route.truths[0].at(rows["stamp_ns"])
    paired = poses.is_valid(estimate) & poses.is_valid(truth)
    if not paired.any():
        return None
    true_xyz = truth[paired, :3]
    spread = np.linalg.svd(true_xyz - true_xyz.mean(axis=0), compute_uv=False)
    if len(spread) < 3 or spread[1] <= 1e-6 * max(spread[0], 1):
        raise InputError(
            f"--align se3 cannot be fitted for {track.estimator}: the true positions lie on one line or one point. "
            "Use --align origin, or record motion that leaves the line."
        )
    return poses.fit_points(true_xyz, estimate[paired, :3])


def _batches(source: LoadedSegment) -> Iterator[Batch]:
    arrivals_ns = np.sort(
        np.concatenate([[source.end_ns], *(rows["arrival_ns"] for rows in source.estimates.values())])
    )
    step = ROWS_PER_PUSH_WITH_DEPTH if source.depth else ROWS_PER_PUSH
    last_ns = int(arrivals_ns[-1]) + 1
    rest = Batch(last_ns, source.static_changes, [Estimates(*key, rows) for key, rows in source.estimates.items()])
    events = [event for event in source.events if event.arrival_ns < last_ns]
    taken = 0
    for until_ns in [*arrivals_ns[step::step].tolist(), last_ns]:
        batch, rest = rest.cut(until_ns)
        count = bisect_left(events, until_ns, key=lambda event: event.arrival_ns)
        batch.events.extend(events[taken:count])
        taken = count
        yield batch


def _ended_by(spans: Table, end_ns: int) -> Table:
    return take({**spans, "end_ns": np.minimum(spans["end_ns"], end_ns)}, spans["start_ns"] < end_ns)
