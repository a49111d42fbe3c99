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
from pose_eval_ros.evaluation.tracking.segment import Place, Segment
from pose_eval_ros.evaluation.tracking.timebase import Timebase
from pose_eval_ros.evaluation.tracking.track import Track
from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.edge import Edge
from pose_eval_ros.tables import Table, take

# Small enough to stay in the cache and to move a progress bar, large enough that Python's share vanishes.
ROWS_PER_PUSH = 8192
ROWS_PER_PUSH_WITH_DEPTH = 64
IMAGES_PER_PUSH = 32  # Depth images are read in order, and only the last few can be read again.
THINNEST_PATH_M = 0.002  # Any thinner, and noise would decide the turn about the line.
DAY_NS = 86_400 * 10**9
LONGEST_STILL_RUN_DAYS = 31  # A truth that is fixed is known at any time, so a stray stamp would add years to judge.


def evaluate(
    config: Config, targets: dict[str, Target], loaded: list[LoadedSegment], ledger: Ledger
) -> Iterator[Output]:
    for index, source in enumerate(loaded):
        segment = prepared_segment(config, targets, source, ledger.place)
        ends_run = index + 1 == len(loaded) or loaded[index + 1].begins_run
        if not (ends_run or source.estimates) and segment.is_stub(source.end_ns):
            continue
        for key, rows in source.estimates.items():
            if config.align == "se3" and targets[key[1]].instances:
                segment.tracks[key].alignment = _fit_positions(
                    segment.tracks[key], take(rows, segment.context.window.contains(rows["stamp_ns"]))
                )
        for batch in (*_batches(source), None):
            output = Output()
            with np.errstate(invalid="ignore", over="ignore"):
                segment.push(batch, output) if batch else segment.close(source.end_ns, output)
            source.release()
            yield output
        ledger.close(segment, ends_run)


def refuse_unscorable(config: Config, targets: dict[str, Target], loaded: list[LoadedSegment]) -> None:
    """Raises if a frame in use has two parents at once, or if an estimator's output meets the truth nowhere."""
    obstacles: dict[TrackKey, list[str]] = {}
    for source in loaded:
        segment = prepared_segment(config, targets, source)
        for key, rows in source.estimates.items():
            if targets[key[1]].instances and not rows["absent"].all():
                obstacles.setdefault(key, []).append(_obstacle(segment.tracks[key], rows, source))
                source.release()
        for child in segment.used_edges().keys() & source.truth.conflicts.keys():
            raise InputError(f"{source.truth.conflicts[child].message} {source.truth.conflicts[child].fix}")
    for found in obstacles.values():
        if all(found):
            raise InputError(found[0])


def prepared_segment(
    config: Config, targets: dict[str, Target], source: LoadedSegment, place: Place | None = None
) -> Segment:
    segment = Segment(config, targets, source.truth, source.start_ns, place or Place())
    context = segment.context
    for (camera, kind), calibration in source.calibrations.items():
        context.cameras[camera].calibrations.setdefault(kind, calibration)
    context.add_depth(source.depth)
    context.end_ns, context.by_frame = source.end_ns, source.by_frame
    for key, rows in source.estimates.items():
        if not rows["absent"].all():
            _choose_first_frame(segment.tracks[key], rows)
            source.release()
    segment.set_timebase(Timebase(source.start_ns, source.has_latency))
    return segment


def _choose_first_frame(track: Track, rows: Table) -> None:
    """The frame of the first pose that is connected to the truth, or else of the first pose."""
    track.first_frame = first = rows["frame"][rows["absent"].argmin()]
    frames = [first] if track.route(first).is_connected else dict.fromkeys(rows["frame"][~rows["absent"]])
    for frame in frames:
        if track.route(frame).is_connected:
            track.first_frame, track.has_been_connected = frame, True
            break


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
    if not truth.moving and (days := (source.end_ns - source.start_ns) / DAY_NS) > LONGEST_STILL_RUN_DAYS:
        return (
            f"The stamps of {track.estimator} run from {first_ns / 1e9:.3f} to {last_ns / 1e9:.3f} s, in a run of "
            f"{days:,.0f} days. The most is {LONGEST_STILL_RUN_DAYS}. Remove the poses whose stamps are wrong."
        )
    needed = [source if isinstance(source, Edge) else source.edge for source in truth.sources]
    for edge in (edge for edge in needed if edge.kind != "static"):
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
    if len(spread) < 3 or spread[1] <= max(1e-6 * spread[0], THINNEST_PATH_M * np.sqrt(len(true_xyz))):
        raise InputError(
            f"--align se3 cannot be fitted for {track.estimator}: the true positions lie on one line or one point, "
            f"to within {THINNEST_PATH_M * 1000:g} mm. Use --align origin, or record motion that leaves the line."
        )
    return poses.fit_points(true_xyz, estimate[paired, :3])


def _batches(source: LoadedSegment) -> Iterator[Batch]:
    step = ROWS_PER_PUSH_WITH_DEPTH if source.depth else ROWS_PER_PUSH
    # A sample of the arrivals is enough to place the cuts.
    every, last_ns = max(step // 8 // max(len(source.estimates), 1), 1), source.end_ns + 1
    sampled = [np.empty(0, np.int64)]
    for rows in source.estimates.values():
        sampled.append(rows["arrival_ns"][::every].copy())
        last_ns = max(last_ns, int(rows["arrival_ns"][-1]) + 1)
        source.release()
    cuts_ns = np.sort(np.concatenate(sampled))[step // every :: step // every].tolist()
    rest = Batch(last_ns, [], [Estimates(*key, rows) for key, rows in source.estimates.items()])
    events = [event for event in source.events if event.arrival_ns < last_ns]
    taken = 0
    images_ns = [
        frame.stamp_ns for frame in source.depth[::IMAGES_PER_PUSH] if source.start_ns < frame.stamp_ns < last_ns
    ]
    for until_ns in sorted({*cuts_ns, *images_ns, last_ns}):
        batch, rest = rest.cut(until_ns)
        count = bisect_left(events, until_ns, key=lambda event: event.arrival_ns)
        batch.events.extend(events[taken:count])
        taken = count
        yield batch
