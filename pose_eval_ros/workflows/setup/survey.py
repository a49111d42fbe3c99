"""Surveys a bag or a running system for its pose streams, frames and cameras."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from pose_eval_ros.errors import InputError
from pose_eval_ros.evaluation.samples import Body, PoseRows
from pose_eval_ros.geometry import poses
from pose_eval_ros.inputs.bodies import named_by_index
from pose_eval_ros.io.bags.opening import open_bag
from pose_eval_ros.io.bags.source import BagSource
from pose_eval_ros.io.messages.decoder import Decoder
from pose_eval_ros.io.messages.raw import Messages, Topic

SURVEY_DURATION_NS = 120 * 10**9  # How long each topic is watched, from its first message.
SLOT_NS = 10**8  # Each stream is downsampled to one pose per time slot of this length.
MAX_STREAMS = 2000
USEFUL_KINDS = ("poses", "camera_info", "image")
MOST_SPACED = 30  # The detections of one message whose distances are kept.
TRUTH_WORDS = re.compile(
    r"mocap|vrpn|vicon|optitrack|qualisys|natnet|motive|truth|gazebo|rigid_?bod|namedpose|\bgt\b|\bref"
)


@dataclass(eq=False, kw_only=True)
class MessageCount:
    """A count of messages, with the first and last arrival times."""

    count: int = 0
    first_ns: int = 0
    last_ns: int = 0

    @property
    def rate_hz(self) -> float:
        return (self.count - 1) * 1e9 / (self.last_ns - self.first_ns) if self.last_ns > self.first_ns else 0.0

    def note(self, count: int, arrival_ns: np.ndarray) -> None:
        self.first_ns = self.first_ns if self.count else int(arrival_ns[0])
        self.count, self.last_ns = self.count + count, int(arrival_ns[-1])


@dataclass(eq=False)
class Stream(MessageCount):
    """The poses of one body on one topic."""

    topic: Topic
    body: Body
    kind: str  # As in PoseRows.
    most_at_once: int = 1
    slots: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    sampled_poses: np.ndarray = field(default_factory=lambda: np.empty((0, 7)))  # One valid pose per slot.
    spacings_m: dict[int, np.ndarray] = field(default_factory=dict)  # By slot: the distances within one message.

    @property
    def static(self) -> bool:
        return self.kind == "tf" and self.topic.name.endswith("tf_static")

    @property
    def on_tf(self) -> bool:
        """Whether it is on /tf or /tf_static. Transforms on other topics are used only if the config names them."""
        return self.kind == "tf" and self.topic.name in ("/tf", "/tf_static")

    def add(self, stamp_ns: np.ndarray, arrival_ns: np.ndarray, pose: np.ndarray) -> None:
        begins = np.append(True, (np.diff(stamp_ns) != 0) | (np.diff(arrival_ns) != 0))
        at_once = np.diff(np.flatnonzero(begins), append=len(begins))
        self.note(len(at_once), arrival_ns)
        self.most_at_once = max(self.most_at_once, int(at_once.max()))
        pose = poses.normalise(pose)
        valid = poses.is_valid(pose)
        for start, count in zip(np.flatnonzero(begins)[at_once > 1].tolist(), at_once[at_once > 1].tolist()):
            if (slot := int(arrival_ns[start]) // SLOT_NS) not in self.spacings_m:
                rows = slice(start, start + min(count, MOST_SPACED))
                if len(xyz := pose[rows][valid[rows], :3]) > 1:
                    self.spacings_m[slot] = poses.norm(xyz[:, None] - xyz)[np.triu_indices(len(xyz), 1)]
        self.slots, first = np.unique(np.append(self.slots, arrival_ns[valid] // SLOT_NS), return_index=True)
        self.sampled_poses = np.concatenate([self.sampled_poses, pose[valid]])[first]


@dataclass(eq=False)
class Sensor(MessageCount):
    """An image or CameraInfo topic."""

    name: str
    kind: str  # info, color or depth.
    frame: str


class Survey:
    def __init__(self, topics: Iterable[Topic]) -> None:
        self.topics = {topic.name: topic for topic in topics}
        self.decoders = {name: decoder for name, topic in self.topics.items() if (decoder := _useful_decoder(topic))}
        self.streams: dict[tuple[str, Body], Stream] = {}
        self.sensors: dict[str, Sensor] = {}
        self.first_ns: dict[str, int] = {}

    def add(self, messages: Messages) -> None:
        name = messages.topic.name
        if name not in self.decoders or not len(messages):
            return
        decoder, first_ns = self.decoders[name], self.first_ns.setdefault(name, int(messages.arrival_ns[0]))
        if decoder.kind != "poses":
            self._add_sensor(decoder, messages)
        elif messages.arrival_ns[0] < first_ns + SURVEY_DURATION_NS or name.endswith("tf_static"):
            self._add_poses(messages.topic, decoder.poses(messages))

    def _add_poses(self, topic: Topic, rows: PoseRows) -> None:
        if TRUTH_WORDS.search(topic.name.lower()):  # Ground truth in a PoseArray keeps its order.
            rows = named_by_index(rows)
        for index, body in enumerate(rows.bodies):
            own = np.flatnonzero(rows.body == index)
            if not len(own) or (len(self.streams) >= MAX_STREAMS and (topic.name, body) not in self.streams):
                continue
            stream = self.streams.setdefault((topic.name, body), Stream(topic, body, rows.kind))
            stream.add(rows.stamp_ns[own], rows.arrival_ns[own], rows.pose[own])

    def _add_sensor(self, decoder: Decoder, messages: Messages) -> None:
        name = messages.topic.name
        if name not in self.sensors:
            first = messages.take(slice(1))
            if decoder.kind == "camera_info":
                seen = [Sensor(name, "info", camera.frame) for _, _, camera in decoder.cameras(first)]
            else:
                seen = [Sensor(name, _image_kind(image.encoding), image.frame) for image in decoder.images(first)]
            self.sensors.update((name, sensor) for sensor in seen)
        if sensor := self.sensors.get(name):
            sensor.note(len(messages), messages.arrival_ns)


def _useful_decoder(topic: Topic) -> Decoder | None:
    try:
        decoder = Decoder(topic)
    except InputError:  # A type without a definition cannot be decoded.
        return None
    return decoder if decoder.kind in USEFUL_KINDS else None


def survey_bag(path: BagSource) -> Survey:
    """Surveys a bag. Reading stops once each topic has been seen for `SURVEY_DURATION_NS`."""
    with open_bag(path) as bag:
        survey = Survey(bag.topics.values())
        awaited = {name for name in survey.decoders if bag.counts.get(name, 1)}
        for block in bag.read(list(survey.decoders)):
            for messages in block:
                survey.add(messages)
            now_ns = max((int(messages.arrival_ns[-1]) for messages in block if len(messages)), default=0)
            if (
                awaited <= survey.first_ns.keys()
                and now_ns > max(survey.first_ns.values(), default=0) + SURVEY_DURATION_NS
            ):
                break
    return survey


def _image_kind(encoding: str) -> str:
    return "depth" if encoding.startswith(("16UC1", "32FC1")) else "color"
