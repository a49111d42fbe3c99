"""Draws overlays of the worst moments for the report, on the bag's colour images if it has them."""

import base64
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pose_eval_ros import tables
from pose_eval_ros.analysis.reloads import was_reloaded
from pose_eval_ros.analysis.results import Results
from pose_eval_ros.evaluation.config import CameraTopics, Config
from pose_eval_ros.evaluation.target import Target
from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.camera import Camera
from pose_eval_ros.inputs.recording import load_recording, monitor_settings, topic_resolver
from pose_eval_ros.io.bags.bag import Bag
from pose_eval_ros.io.bags.opening import open_bag
from pose_eval_ros.io.bags.source import BagSource
from pose_eval_ros.io.messages.camera_info import is_rectified
from pose_eval_ros.io.messages.decoder import Decoder
from pose_eval_ros.io.messages.images import LazyImage
from pose_eval_ros.io.messages.raw import Messages
from pose_eval_ros.report.appearance import FAILING_RGB, GOOD_RGB
from pose_eval_ros.report.worst_moments import worst_moments
from pose_eval_ros.workflows.targets import load_targets

COLUMNS = ("estimator", "object", "segment", "stamp_ns", "arrival_ns", "frame", "ok", "estimate", "truth")
SAME_FRAME_NS = 50_000_000
BEFORE_NS, AFTER_NS = 3_000_000_000, 1_000_000_000  # The search range for an image, around the estimate's arrival.
WIDTH_PX = 560
JPEG_QUALITY = 80
BLANK = 40


@dataclass
class Shot:
    record: dict[str, Any]
    camera: Camera | None = None
    image: LazyImage | None = None


def take_pictures(results: Results, bag: BagSource | None) -> dict[str, str]:
    """Returns base64 JPEGs by record row. A record with neither an image nor a mesh gets none."""
    config = results.config
    if not config:
        return {}
    has_mesh = any(entry.mesh for entry in config.objects.values())
    cameras = {
        name: camera
        for name, camera in config.all_cameras().items()
        if (camera.color or has_mesh) and (camera.intrinsics or (bag and camera.info))
    }
    if not cameras:
        return {}
    rows = [moment.row for moments in worst_moments(results).values() for moment in moments if moment.can_be_drawn]
    if rows and was_reloaded(results.protocol):  # `config` has the meshes and cameras of the last runs only.
        first_run = results.protocol["rules"]["sequence"][-1]["runs"][0]
        rows = [row for row, run in zip(rows, tables.pick(results.records, "run", np.array(rows))) if run >= first_run]
    if not rows:
        return {}
    columns = {name: tables.pick(results.records, name, np.array(rows)) for name in COLUMNS if name in results.records}
    shots = [Shot(dict(zip(columns, values))) for values in zip(*columns.values())]
    for name, camera in cameras.items():
        own = [shot for shot in shots if shot.record["estimator"] in config.estimators_on(name)]
        for shot in own:
            shot.camera = camera.intrinsics.camera() if camera.intrinsics else None
        if bag and own:
            _load_images(camera, bag, own)

    targets, placed = load_targets(config), zip(rows, shots, _camera_poses(config, bag, shots))
    drawn = ((row, _draw(shot, targets[shot.record["object"]], T_camera_frame)) for row, shot, T_camera_frame in placed)
    return {str(row): _jpeg(image) for row, image in drawn if image is not None}


def _draw(shot: Shot, target: Target, T_camera_frame: np.ndarray) -> np.ndarray | None:
    if not (shot.camera and poses.is_valid(T_camera_frame)):
        return None
    image, size = shot.image.color() if shot.image else None, (shot.camera.height, shot.camera.width, 3)
    if image is None or image.shape != size:
        if not target.model:
            return None
        image = np.full(size, BLANK, np.uint8)

    from pose_eval_ros.report.overlay import OverlayObject, draw_overlay

    def seen(name: str) -> np.ndarray:
        return poses.compose(T_camera_frame, poses.normalise(shot.record[name]))

    figures = [OverlayObject(target, seen("estimate"), GOOD_RGB if shot.record["ok"] else FAILING_RGB)]
    if "truth" in shot.record:
        figures.append(OverlayObject(target, seen("truth"), dashed=True))
    return draw_overlay(image, shot.camera, figures)


def _load_images(camera: CameraTopics, path: BagSource, shots: list[Shot]) -> None:
    """Finds in the bag each shot's image, by stamp, and the camera calibration at that time."""
    with open_bag(path) as bag:
        resolve = topic_resolver(monitor_settings(bag))
        info, color = (resolve(name) if name else "" for name in (camera.info, camera.color))
        unplaced = []
        for shot in shots:
            # After a clock jump, or with simulated time, the arrival time is not the bag's log time.
            arrival_ns = int(shot.record["arrival_ns"])
            if shot.record["segment"] == 0 and bag.start_ns <= arrival_ns <= bag.end_ns:
                _match_images([shot], _messages_between(bag, color, arrival_ns - BEFORE_NS, arrival_ns + AFTER_NS))
            else:
                unplaced.append(shot)
        if unplaced:
            _match_images(unplaced, _messages_between(bag, color, 0, bag.end_ns))
        for shot in shots:
            logged_ns = shot.image.arrival_ns if shot.image else int(shot.record["arrival_ns"])
            shot.camera = _camera_at(bag, info, logged_ns, is_rectified(color)) or shot.camera


def _messages_between(bag: Bag, topic: str, start_ns: int, end_ns: int) -> Iterator[Messages]:
    """Yields the topic's messages logged in this range, and possibly some outside it."""
    for [messages] in bag.read([topic], start_ns):
        yield messages
        if messages.arrival_ns[-1] > end_ns:
            return


def _match_images(shots: list[Shot], parts: Iterable[Messages]) -> None:
    """Gives each shot the image nearest its stamp, or none if the clock went back and that stamp occurs twice."""
    stamps_ns, ambiguous = np.array([shot.record["stamp_ns"] for shot in shots]), set()
    for messages in parts:
        for image in Decoder(messages.topic).images(messages):
            for index in np.flatnonzero(np.abs(stamps_ns - image.stamp_ns) < SAME_FRAME_NS):
                earlier, stamp_ns = shots[index].image, stamps_ns[index]
                if earlier and image.stamp_ns <= earlier.stamp_ns and image.arrival_ns > earlier.arrival_ns + AFTER_NS:
                    ambiguous.add(index)
                if not earlier or abs(image.stamp_ns - stamp_ns) < abs(earlier.stamp_ns - stamp_ns):
                    shots[index].image = replace(image, data=image.data.copy())  # A view would keep its whole block.
    for index in ambiguous:
        shots[index].image = None


def _camera_at(bag: Bag, topic: str, logged_ns: int, rectified: bool) -> Camera | None:
    """The last CameraInfo logged by `logged_ns`, or else the first. Some drivers publish it only once."""
    first = last = None
    for start_ns in (logged_ns - BEFORE_NS, 0):
        first = None
        for messages in _messages_between(bag, topic, start_ns, logged_ns):
            for arrival_ns, _, camera in Decoder(messages.topic).cameras(messages, rectified):
                first, last = first or camera, camera if arrival_ns <= logged_ns else last
        if last:
            break
    return last or first


def _camera_poses(config: Config, bag: BagSource | None, shots: list[Shot]) -> list[np.ndarray]:
    """`T_camera_frame` for each record's frame. The truth is read again only for estimates in another frame."""
    found, segments = [], None
    for shot in shots:
        frame, own = shot.record["frame"], shot.camera.frame if shot.camera else ""
        if own in ("", frame):
            found.append(poses.IDENTITY)
            continue
        segments = segments or (load_recording(config, bag).segments if bag else [])
        chains = filter(None, (segment.graph.chain(own, frame) for segment in segments))
        placed = [chain.at(np.array([shot.record["stamp_ns"]]))[0] for chain in chains]
        for segment in segments:
            segment.release()
        known = list(filter(poses.is_valid, placed))  # Several, if the stamp occurs in several segments.
        found.append(known[0] if known and np.allclose(known, known[0]) else np.full(7, np.nan))
    return found


def _jpeg(rgb: np.ndarray) -> str:
    import cv2

    size = WIDTH_PX, max(round(rgb.shape[0] * WIDTH_PX / rgb.shape[1]), 1)
    small = cv2.resize(rgb, size, interpolation=cv2.INTER_AREA)[..., ::-1]
    return base64.b64encode(cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()).decode()
