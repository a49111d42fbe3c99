"""A recording as a BOP dataset with a results file for each estimator.

A segment is a scene. Its images are the stamps at which an estimator spoke, even if only to list nothing, and
those at which it should have.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pose_eval_ros.errors import InputError, listing
from pose_eval_ros.evaluation.config import Config, camera_key
from pose_eval_ros.evaluation.depth.frames import STAMP_TOLERANCE_NS
from pose_eval_ros.evaluation.samples import DepthFrame
from pose_eval_ros.evaluation.target import Target
from pose_eval_ros.evaluation.tracking.camera_state import CameraState
from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.camera import Camera
from pose_eval_ros.inputs.recording import Recording, monitor_settings, topic_resolver
from pose_eval_ros.io.bags.source import BagSource, open_bag
from pose_eval_ros.io.bop import writer as bop_writer
from pose_eval_ros.io.messages.decoder import Decoder
from pose_eval_ros.io.messages.images import LazyImage
from pose_eval_ros.progress import progress
from pose_eval_ros.tables import Table, column, concatenate, length, take
from pose_eval_ros.workflows.export_tracks import ScoredTrack, distinct_names


def write_bop(
    root: Path,
    config: Config,
    targets: dict[str, Target],
    recording: Recording,
    tracks: list[ScoredTrack],
    bag: BagSource | None,
) -> dict[str, Any]:
    numbers = _write_models(root, targets)
    tracks = [track for track in tracks if track.target.name in numbers]
    scenes = _scenes(config, tracks)
    estimates: dict[str, list[Table]] = defaultdict(list)
    wanted: dict[str, list[Table]] = defaultdict(list)
    stamps, with_depth = {}, True
    for scene, own in scenes.items():
        camera = _calibration(own[0].camera)
        depth = [frame for frame in recording.segments[own[0].segment].depth if frame.camera == own[0].camera.name]
        due_ns = [np.append(track.spoken_ns, _silent_stamps(track, depth)) for track in own]
        stamps[scene] = stamp_ns = np.unique(np.concatenate(due_ns))
        instances = _instances(own, numbers, stamp_ns, scene)
        for track, own_due_ns in zip(own, due_ns):
            of_object = take(instances, instances["object"] == numbers[track.target.name])
            due = np.isin(stamp_ns[of_object["image"]], own_due_ns)
            wanted[track.estimator].append(take(of_object, due & of_object["wanted"]))
            estimates[track.estimator].append(_estimates(track, stamp_ns, of_object, scene, numbers))
        is_aligned = own[0].camera.depth_info == camera
        depth_units_mm = _write_depth(root, scene, depth, camera, stamp_ns) if is_aligned else {}
        with_depth &= depth_units_mm.keys() >= set(instances["image"].tolist())
        bop_writer.write_scene(root, scene, camera, stamp_ns, instances, depth_units_mm)
    if not bop_writer.write_targets(root / "test_targets_bop19.json", [t for own in wanted.values() for t in own]):
        raise InputError("No estimate has a known true pose in front of the camera. Run pose-eval doctor.")
    for name, settings in config.all_cameras().items():
        own_stamps = {scene: stamps[scene] for scene, own in scenes.items() if own[0].camera.name == name}
        if bag and settings.color and own_stamps:
            _write_color(root, bag, settings.color, own_stamps)

    results = []
    for name, estimator in zip(distinct_names([name.replace("_", "-") for name in estimates]), estimates):
        entry = {"estimator": estimator, "file": f"{name}_recording-test.csv", "targets": "test_targets_bop19.json"}
        if len(estimates) > 1:  # Each answers only for its own stamps.
            entry["targets"] = f"test_targets_of_{name}.json"
            bop_writer.write_targets(root / entry["targets"], wanted[estimator])
        table = concatenate(estimates[estimator])
        bop_writer.write_results(root / entry["file"], table)
        total = sum(length(track.records) for track in tracks if track.estimator == estimator)
        results.append({**entry, "estimates": length(table), "left_out": total - length(table)})
    images = sum(map(len, stamps.values()))
    return {"objects": numbers, "images": images, "has_depth": with_depth, "results": results}


def _write_models(root: Path, targets: dict[str, Target]) -> dict[str, int]:
    """Gives the BOP id of each object that has a truth."""
    models = {}
    for name, target in targets.items():
        if target.instances and not target.model:
            raise InputError(f"A BOP dataset needs a mesh of {name}. Give --mesh, or mesh: in the config.")
        if target.instances and target.model:
            models[name] = target.model.with_symmetry(target.symmetry)
    bop_writer.write_models(root, list(models.values()))
    return {name: number for number, name in enumerate(models, 1)}


def _scenes(config: Config, tracks: list[ScoredTrack]) -> dict[int, list[ScoredTrack]]:
    """The tracks by scene: one for each segment and camera, numbered from 1."""
    names, scenes = list(config.all_cameras()), defaultdict(list)
    for track in tracks:
        scenes[track.segment * len(names) + names.index(track.camera.name) + 1].append(track)
    sizes = {track.camera.name: (info.width, info.height) for track in tracks if (info := track.camera.info)}
    if len(set(sizes.values())) > 1:
        raise InputError(
            f"A BOP dataset has one image size, and the cameras {listing(sizes)} differ in it. "
            "Export once for each camera, with only its estimators in the config."
        )
    return dict(sorted(scenes.items()))


def _calibration(camera: CameraState) -> Camera:
    if camera.info:
        return camera.info
    key = camera_key(camera.name)
    raise InputError(f"A BOP dataset needs a camera. Set {key}.info or {key}.intrinsics in a config.")


def _silent_stamps(track: ScoredTrack, depth: list[DepthFrame]) -> np.ndarray:
    """Stamps at the estimator's usual rate while it had lost the object and said nothing. BOP counts only images."""
    if not length(track.lost):
        return np.zeros(0, np.int64)
    spoken_ns = np.unique(track.spoken_ns)
    period_ns = max(int(np.median(np.diff(spoken_ns))), 10**6) if len(spoken_ns) > 1 else 10**9
    spans_ns = zip(track.lost["start_ns"].tolist(), track.lost["end_ns"].tolist())
    # Whole periods, so that the spans of several instances give the same stamps.
    stamp_ns = np.concatenate([np.arange(-(-start // period_ns), end // period_ns + 1) for start, end in spans_ns])
    stamp_ns *= period_ns
    if depth:  # Each image needs its depth.
        taken_ns = np.unique([frame.stamp_ns for frame in depth])
        stamp_ns = taken_ns[taken_ns.searchsorted(stamp_ns).clip(max=len(taken_ns) - 1)]
    near_ns = period_ns * 3 // 4
    is_silent = spoken_ns.searchsorted(stamp_ns - near_ns) == spoken_ns.searchsorted(stamp_ns + near_ns)
    return np.unique(stamp_ns[is_silent])


def _instances(tracks: list[ScoredTrack], numbers: dict[str, int], stamp_ns: np.ndarray, scene: int) -> Table:
    """Each true instance in each image where it is known. It is wanted if it is in view, or was scored."""
    tables = []
    for name, track in {track.target.name: track for track in reversed(tracks)}.items():
        to_camera = track.to_camera_at(stamp_ns)
        for index, instance in enumerate(track.target.instances):
            pose = poses.compose(to_camera, track.truth_at(index, stamp_ns))
            scored_ns = [
                records["stamp_ns"][(records["instance"] == instance) & (records["status"] == "scored")]
                for records in (other.records for other in tracks if other.target.name == name)
            ]
            table = {
                "scene": np.full(len(pose), scene),
                "image": np.arange(len(pose)),
                "object": np.full(len(pose), numbers[name]),
                "instance": np.full(len(pose), index),
                "pose": pose,
                "wanted": track.camera.sees(pose[:, :3]) | np.isin(stamp_ns, np.concatenate(scored_ns)),
            }
            tables.append(take(table, poses.is_valid(pose)))
    return concatenate(tables)


def _estimates(
    track: ScoredTrack, stamp_ns: np.ndarray, instances: Table, scene: int, numbers: dict[str, int]
) -> Table:
    """Those with no truth are left out. So are invalid ones, whose targets then count as missed."""
    records = track.records
    image, score = stamp_ns.searchsorted(records["stamp_ns"]), column(records, "score")
    pose = poses.compose(track.to_camera_at(records["stamp_ns"]), records["estimate"])
    table = {
        "scene": np.full(len(image), scene),
        "image": image,
        "object": np.full(len(image), numbers[track.target.name]),
        "score": np.where(np.isfinite(score), score, 1.0),
        "pose": pose,
    }
    judged = (records["status"] == "scored") | (records["status"] == "unmatched")
    return take(table, judged & poses.is_valid(pose) & np.isin(image, instances["image"]))


def _nearest(stamps_ns: list[int], stamp_ns: int) -> int | None:
    """The place of the stamp that is of the same moment, if any is."""
    after = bisect_left(stamps_ns, stamp_ns)
    near = range(max(after - 1, 0), min(after + 1, len(stamps_ns)))
    place = min(near, key=lambda place: abs(stamps_ns[place] - stamp_ns), default=None)
    return place if place is not None and abs(stamps_ns[place] - stamp_ns) <= STAMP_TOLERANCE_NS else None


def _write_depth(
    root: Path, scene: int, depth: list[DepthFrame], camera: Camera, stamp_ns: np.ndarray
) -> dict[int, float]:
    """Writes depth images that are aligned to the camera, and gives the unit of each."""
    if not depth:
        return {}
    units_mm, taken_ns = {}, [frame.stamp_ns for frame in depth]
    with progress("Writing depth", len(stamp_ns)) as advance:
        for image, at_ns in enumerate(stamp_ns.tolist()):
            place = _nearest(taken_ns, at_ns)
            metres = None if place is None else depth[place].metres()
            if metres is not None and metres.shape == (camera.height, camera.width):
                units_mm[image] = bop_writer.write_depth(root, scene, image, metres)
            advance(1)
    return units_mm


def _write_color(root: Path, bag: BagSource, topic: str, stamps: dict[int, np.ndarray]) -> None:
    """Gives each image the picture nearest its stamp. Where stamps come round again, scenes take theirs in turn."""
    scenes = {scene: stamp_ns.tolist() for scene, stamp_ns in stamps.items()}
    misses_ns: dict[tuple[int, int], int] = {}
    with progress("Writing colour", sum(map(len, scenes.values()))) as advance:
        for picture in _pictures(bag, topic):
            for scene, stamps_ns in scenes.items():
                if (image := _nearest(stamps_ns, picture.stamp_ns)) is None:
                    continue
                miss_ns = abs(stamps_ns[image] - picture.stamp_ns)
                if miss_ns < misses_ns.get((scene, image), np.inf) and (pixels := picture.color()) is not None:
                    bop_writer.write_color(root, scene, image, pixels)
                    advance((scene, image) not in misses_ns)
                    misses_ns[scene, image] = miss_ns
                    break


def _pictures(path: BagSource, topic: str) -> Iterator[LazyImage]:
    with open_bag(path) as bag:
        name = topic_resolver(monitor_settings(bag))(topic)
        if name in bag.topics:
            decoder = Decoder(bag.topics[name])
            yield from (image for (part,) in bag.read([name]) for image in decoder.images(part))
