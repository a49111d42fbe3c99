"""Overlay pictures of the worst moments, on the bag's own colour images where it has them."""

import base64
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pose_eval_ros.analysis.results import Results
from pose_eval_ros.evaluation.config import Config
from pose_eval_ros.evaluation.target import Target
from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.camera import Camera
from pose_eval_ros.io.bags.bag import Bag
from pose_eval_ros.io.messages.decoder import Decoder, LazyImage
from pose_eval_ros.report.appearance import FAILING_RGB, GOOD_RGB
from pose_eval_ros.report.moments import worst_moments
from pose_eval_ros.tables import Table
from pose_eval_ros.workflows.streams.recording import load_recording, monitor_settings, topic_resolver
from pose_eval_ros.workflows.targets import load_targets

SAME_FRAME_NS = 50_000_000
BEFORE_NS, AFTER_NS = 3_000_000_000, 1_000_000_000  # Where, around an estimate's arrival, its image is looked for.
WIDTH_PX = 560
JPEG_QUALITY = 80
BLANK = 40


@dataclass
class Shot:
    row: int
    stamp_ns: int
    arrival_ns: int
    camera: Camera | None
    image: LazyImage | None = None


def take_pictures(results: Results, bag: Path | None) -> dict[str, str]:
    """A JPEG in base64 by the number of the record. With neither an image nor a mesh there is nothing to see."""
    config, records = results.config, results.records
    if not config or not (config.camera.color or any(entry.mesh for entry in config.objects.values())):
        return {}
    camera = config.camera.intrinsics.camera() if config.camera.intrinsics else None
    rows = [moment.row for moments in worst_moments(results).values() for moment in moments]
    shots = [Shot(row, int(records["stamp_ns"][row]), int(records["arrival_ns"][row]), camera) for row in rows]
    if bag and shots:
        _look_in_bag(config, bag, shots)
    if not (shots := [shot for shot in shots if shot.camera]):
        return {}

    targets, placed = load_targets(config), zip(shots, _camera_poses(results, config, bag, shots))
    drawn = {str(shot.row): _draw(shot, records, targets, T_camera_frame) for shot, T_camera_frame in placed}
    return {row: _jpeg(image) for row, image in drawn.items() if image is not None}


def _draw(shot: Shot, records: Table, targets: dict[str, Target], T_camera_frame: np.ndarray) -> np.ndarray | None:
    from pose_eval_ros.report.overlay import Figure, draw_overlay

    target, image = targets[records["object"][shot.row]], shot.image.color() if shot.image else None
    if not (shot.camera and poses.is_valid(T_camera_frame)):
        return None
    size = shot.camera.height, shot.camera.width, 3
    if image is None or image.shape != size:
        if not target.model:
            return None
        image = np.full(size, BLANK, np.uint8)

    def seen(name: str) -> np.ndarray:
        return poses.compose(T_camera_frame, poses.normalise(records[name][shot.row]))

    figures = [Figure(target, seen("estimate"), GOOD_RGB if records["ok"][shot.row] else FAILING_RGB)]
    figures += [Figure(target, seen("truth"), dashed=True)] if "truth" in records else []
    return draw_overlay(image, shot.camera, figures)


def _look_in_bag(config: Config, path: Path, shots: list[Shot]) -> None:
    """Gives each shot the camera of its time, and the image with its stamp."""
    with Bag(path) as bag:
        resolve = topic_resolver(monitor_settings(bag))
        info, color = (resolve(name) if name else "" for name in (config.camera.info, config.camera.color))
        for block in bag.read([info]):
            for arrival_ns, _, camera in Decoder(block[0].topic).cameras(block[0]):
                for shot in shots:
                    shot.camera = camera if arrival_ns <= shot.arrival_ns or not shot.camera else shot.camera
        for shot in shots:
            shot.image = _image_of(shot, bag, color)


def _image_of(shot: Shot, bag: Bag, topic: str) -> LazyImage | None:
    found, nearest_ns = None, SAME_FRAME_NS
    for [messages] in bag.read([topic], shot.arrival_ns - BEFORE_NS):
        for image in Decoder(messages.topic).images(messages):
            if abs(image.stamp_ns - shot.stamp_ns) < nearest_ns:
                found, nearest_ns = image, abs(image.stamp_ns - shot.stamp_ns)
        if nearest_ns == 0 or messages.arrival_ns[-1] > shot.arrival_ns + AFTER_NS:
            break
    return found


def _camera_poses(results: Results, config: Config, bag: Path | None, shots: list[Shot]) -> list[np.ndarray]:
    """`T_camera_frame` for each record's frame. The truth is read again only for estimates in another frame."""
    found, segments = [], None
    for shot in shots:
        frame, own = results.records["frame"][shot.row], shot.camera.frame if shot.camera else ""
        if own in ("", frame):
            found.append(poses.IDENTITY)
            continue
        segments = segments or (load_recording(config, bag).segments if bag else [])
        chains = filter(None, (segment.graph.chain(own, frame) for segment in segments))
        placed = [chain.at(np.array([shot.stamp_ns]))[0] for chain in chains]
        found.append(next(filter(poses.is_valid, placed), np.full(7, np.nan)))
    return found


def _jpeg(rgb: np.ndarray) -> str:
    import cv2

    size = WIDTH_PX, max(round(rgb.shape[0] * WIDTH_PX / rgb.shape[1]), 1)
    small = cv2.resize(rgb, size, interpolation=cv2.INTER_AREA)[..., ::-1]
    return base64.b64encode(cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()).decode()
