"""Runs the reference tracker on raw messages, for both the node and the offline command."""

from array import array
from collections import Counter
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pose_eval_ros.errors import InputError
from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.camera import Camera
from pose_eval_ros.geometry.model import ObjectModel
from pose_eval_ros.inputs.input_decoder import absolute
from pose_eval_ros.inputs.recording import require_topic
from pose_eval_ros.io.bags.opening import open_bag
from pose_eval_ros.io.bags.source import BagSource
from pose_eval_ros.io.messages.camera_info import is_rectified
from pose_eval_ros.io.messages.decoder import Decoder
from pose_eval_ros.io.messages.images import LazyImage
from pose_eval_ros.io.messages.raw import Messages
from pose_eval_ros.io.outputs.guard import staged
from pose_eval_ros.io.text.pose_files import write_tum_parts
from pose_eval_ros.perception.tracking import registration
from pose_eval_ros.perception.tracking.finder import check_trackable
from pose_eval_ros.perception.tracking.tracker import Tracker, TrackerResult
from pose_eval_ros.progress import progress
from pose_eval_ros.scratch import SpillingList

POSES_IN_MEMORY = 32_768  # Older ones wait on disk until they are saved.


@dataclass(frozen=True)
class TrackInputs:
    depth: str
    info: str
    model: ObjectModel
    initial: np.ndarray | None = None  # A rough (7,) T_camera_object.
    initial_from: str | None = None  # Another estimator's topic, with #NAME to pick one body.

    def __post_init__(self) -> None:
        check_trackable(self.model)
        if self.initial is not None and self.initial_from:
            raise InputError("Give --initial or --initial-from, not both.")
        if self.initial is None and not self.initial_from and not registration.available():
            raise InputError(f"{registration.problem()}, or give --initial or --initial-from.")

    def topics(self) -> dict[str, str]:
        """The topic for each role, in the order in which messages with equal arrival times are processed."""
        start = {"start": self.initial_from.partition("#")[0]} if self.initial_from else {}
        return {"info": self.info, **start, "depth": self.depth}


class TrackedFrame(NamedTuple):
    stamp_ns: int
    frame: str
    step: TrackerResult


class TrackerSession:
    """Feeds messages to a tracker. `topics` maps roles to full topic names. Unusable images are counted."""

    def __init__(self, inputs: TrackInputs, topics: dict[str, str], keep: bool) -> None:
        self.counts: Counter[str] = Counter()  # Images: by the tracker's state, `unusable`, or `skipped`.
        self.problem = ""
        self._inputs, self._topics, self._keep = inputs, topics, keep
        self._decoders: dict[str, Decoder] = {}
        self._camera: Camera | None = None
        self._tracker: Tracker | None = None
        self._start = inputs.initial  # The pose that the next tracker, or the next image, starts from.
        self._start_problem = f"no pose to start from has come on {inputs.initial_from}. Check that estimator."
        self._waiting = bool(inputs.initial_from)  # For a starting pose that matches the depth.
        self._last_pose = inputs.initial
        self._stamps_ns, self._poses = array("q"), array("d")
        self._older_poses: SpillingList[tuple[np.ndarray, np.ndarray]] = SpillingList()

    def feed(self, messages: list[Messages], newest_only: bool = False) -> list[TrackedFrame]:
        """Tracks each depth image, or only the last with `newest_only`. A topic of the wrong type raises InputError."""
        parts = [(role, part) for role, name in self._topics.items() for part in messages if part.topic.name == name]
        queue = [(int(at), role, part, row) for role, part in parts for row, at in enumerate(part.arrival_ns)]
        queue.sort(key=lambda entry: entry[0])
        left = sum(role == "depth" for _, role, _, _ in queue)
        tracked = []
        for _, role, part, row in queue:
            left -= role == "depth"
            if role == "depth" and newest_only and left:
                self.counts["skipped"] += 1
            elif result := self._read(role, part.take(slice(row, row + 1))):
                tracked.append(result)
        return tracked

    def summary(self) -> dict[str, Any]:
        counts = {name: self.counts[name] for name in ("found", "lost", "unusable", "skipped")}
        posed = self.counts["tracking"] + self.counts["found"]
        return {"images": self.counts.total(), "poses": posed, **counts, "problem": self.problem or None}

    def save(self, out: Path) -> None:
        """Writes the poses as a TUM file. An image in which the object was lost has no row."""
        with staged(out.parent, [out.name]) as scratch:
            write_tum_parts(scratch / out.name, chain(self._older_poses, [self._newest_poses()]))

    def _newest_poses(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array(self._stamps_ns, np.int64), np.array(self._poses).reshape(-1, 7)

    def _keep_pose(self, stamp_ns: int, pose: np.ndarray) -> None:
        if len(self._stamps_ns) == POSES_IN_MEMORY:
            self._older_poses.spill()
            self._older_poses.append(self._newest_poses())
            del self._stamps_ns[:], self._poses[:]
        self._stamps_ns.append(stamp_ns)
        self._poses.extend(pose)

    def _read(self, role: str, message: Messages) -> TrackedFrame | None:
        if role not in self._decoders:
            self._decoders[role] = Decoder(message.topic)
        decoder = self._decoders[role]
        if role == "depth":
            return self._track(decoder.images(message), decoder)
        if role == "info":
            for _, _, camera in decoder.cameras(message, is_rectified(self._topics["depth"])):
                if camera != self._camera:
                    self._camera, self._tracker = camera, None
                    self._start = self._start if self._last_pose is None else self._last_pose
        elif self._waiting:
            self._take_start(decoder, message)
        return None

    def _take_start(self, decoder: Decoder, message: Messages) -> None:
        rows, wanted = decoder.poses(message), (self._inputs.initial_from or "").partition("#")[2]
        for pose, body in zip(poses.normalise(rows.pose), rows.body):
            if body < 0 or not poses.is_valid(pose) or not self._camera or wanted not in ("", rows.bodies[body].name):
                continue
            frame = rows.bodies[body].frame
            if not frame or self._camera.frame in ("", frame):
                self._start = pose
                return
            self._start_problem = (
                f"the poses on {message.topic.name} are in {frame}, not in the depth camera's {self._camera.frame}. "
                "Use depth that is aligned to that camera, or give --initial."
            )

    def _track(self, images: list[LazyImage], decoder: Decoder) -> TrackedFrame | None:
        depth_m = images[0].depth_m() if images else None
        if depth_m is None:
            return self._unusable(f"a message on {self._topics['depth']} is unreadable: {decoder.last_problem}.")
        if not self._camera:
            info = self._decoders.get("info")
            cause = info.last_problem if info and info.last_problem else "check that it is published"
            return self._unusable(f"there is no camera info on {self._topics['info']}: {cause}.")
        image, camera = images[0], self._camera
        if depth_m.shape != (camera.height, camera.width) or (image.frame and camera.frame not in ("", image.frame)):
            return self._unusable(
                f"the depth is {depth_m.shape[1]}×{depth_m.shape[0]} in {image.frame!r}, and its camera info "
                f"{camera.width}×{camera.height} in {camera.frame!r}. Give the depth camera's own info."
            )
        if self._waiting and self._start is None and self._tracker is None:
            return self._unusable(self._start_problem)
        if self.problem == self._start_problem:
            self.problem = ""
        return self._step(image, depth_m, camera)

    def _step(self, image: LazyImage, depth_m: np.ndarray, camera: Camera) -> TrackedFrame:
        self._tracker = self._tracker or Tracker(self._inputs.model, camera)
        if self._start is not None:
            self._tracker.suggest(self._start)
        stamp_ns, self._start = image.stamp_ns or image.arrival_ns, None
        step = self._tracker.update(depth_m, stamp_ns / 1e9)
        self.counts[step.state] += 1
        if step.T_camera_object is not None:
            self._waiting, self._last_pose = False, step.T_camera_object
            if self._keep:
                self._keep_pose(stamp_ns, step.T_camera_object)
        return TrackedFrame(stamp_ns, image.frame or camera.frame, step)

    def _unusable(self, problem: str) -> TrackedFrame | None:
        self.counts["unusable"] += 1
        self.problem = problem
        return None


def track_bag(path: BagSource, inputs: TrackInputs) -> TrackerSession:
    """Tracks through every depth image of a bag."""
    topics = {role: absolute(name) for role, name in inputs.topics().items()}
    tracking = TrackerSession(inputs, topics, keep=True)
    with open_bag(path) as bag:
        for name in topics.values():
            require_topic(bag, name)
        # The first images may have been recorded before the first camera info.
        tracking.feed([part.take(slice(1)) for part in next(bag.read([topics["info"]]), [])])
        with progress("Tracking", bag.end_ns - bag.start_ns) as advance:
            reached_ns = bag.start_ns
            for block in bag.read(topics.values()):
                tracking.feed(block)
                before_ns, reached_ns = reached_ns, max(int(part.arrival_ns[-1]) for part in block)
                advance(reached_ns - before_ns)
        tracking.problem = tracking.problem or " ".join(finding.message for finding in bag.findings)
    if tracking.counts["unusable"] == tracking.counts.total():
        raise InputError(f"{path}: {tracking.problem or topics['depth'] + ' has no messages. Record the depth too.'}")
    return tracking
