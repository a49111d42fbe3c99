"""Guesses, from names, types, frames and motion, which streams are estimates and which true body each is of."""

import re
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import product

from pose_eval_ros.workflows.setup.survey import Stream, Survey

_TRUTH = re.compile(r"mocap|vrpn|vicon|optitrack|qualisys|natnet|motive|truth|gazebo|rigid_?bod|namedpose|\bgt\b|\bref")
_ESTIMATE = re.compile(r"estimat|detect|track|dope|foundation|pose_?cnn|happypose|aruco|tag\d*|slam|amcl|output|result")
_CAMERA = re.compile(r"cam|optical|realsense|kinect|zed|rgb")
_COMMAND = re.compile(r"goal|initialpose|target_pose|setpoint|command|\bplan|particle|\bpath")
_FILLER = {"pose", "poses", "stamped", "output", "odom", "transform", "tf", "node", "client", "vrpn", "mocap", "vicon"}
_FILLER |= {"truth", "ground", "groundtruth", "gt", "estimate", "estimated", "markers", "body", "rigid", "true"}
MOST_ESTIMATES = 12


@dataclass(frozen=True)
class Roles:
    pairs: list[tuple[Stream, Stream | None]]  # Each stream of estimates, and its truth.
    camera_body: Stream | None  # A tracked body that seems to carry the camera.
    only_truth: bool  # Even the streams that were taken for estimates look like truth.


def guess_roles(survey: Survey) -> Roles:
    parents = {stream.body.frame for stream in survey.streams.values() if stream.kind == "tf"}
    moving = [stream for stream in survey.streams.values() if not stream.static and not _COMMAND.search(_words(stream))]
    moving = [stream for stream in moving if stream.kind != "tf" or (stream.body.name and stream.body.frame)]
    leaning = {stream: _leaning(stream, survey) for stream in moving}
    on_topics = [stream for stream in moving if stream.kind != "tf"]
    # A tf frame with children is part of a robot, not the last word on an object.
    leaves = [stream for stream in moving if stream.kind == "tf" and stream.body.name not in parents]

    estimates = [stream for stream in on_topics if leaning[stream] > 0]
    estimates = estimates or [stream for stream in leaves if leaning[stream] > 0]
    if not estimates and (candidates := on_topics or leaves or [each for each in moving if each.body.name]):
        estimates = [max(candidates, key=lambda stream: (leaning[stream], -stream.rate_hz))]
    used = {stream.topic.name for stream in estimates if stream.kind != "tf"}
    others = [
        stream
        for stream in moving
        if leaning[stream] <= 0 and stream not in estimates and stream.topic.name not in used
    ]
    cameras = [stream for stream in others if stream.kind != "tf" and _CAMERA.search(short_name(stream).lower())]
    truths = [stream for stream in others if stream not in cameras]

    def likelihood(estimate: Stream, truth: Stream) -> tuple[float, ...]:
        kind = leaning[truth] < 0, truth.kind != "tf", truth in leaves
        return _named_alike(estimate, truth), *kind, estimate.likeness(truth), truth.motion

    estimates = estimates[:MOST_ESTIMATES]
    truth_of = _assign(sorted(product(estimates, truths or cameras), key=lambda pair: likelihood(*pair), reverse=True))
    pairs = [(each, truth_of.get(each)) for each in estimates]
    return Roles(pairs, cameras[0] if cameras and truths else None, all(leaning[each] < -1 for each in estimates))


def could_estimate(survey: Survey, topic: str) -> bool:
    """Whether a topic that gave no poses may be an estimator's."""
    words = f"{topic} {survey.topics[topic].type}".lower().replace("/", " ")
    other = topic.endswith(("/tf", "/tf_static")) or _TRUTH.search(words) or _COMMAND.search(words)
    return survey.decoders[topic].kind == "poses" and not other


def _assign(likeliest_first: list[tuple[Stream, Stream]]) -> dict[Stream, Stream]:
    """Each estimate's truth. Two classes or bodies on one topic are two things, and never share one."""
    truth_of: dict[Stream, Stream] = {}
    for estimate, truth in likeliest_first:
        rivals = [other for other, taken in truth_of.items() if taken is truth and other.topic == estimate.topic]
        if all(rival.body.name == estimate.body.name for rival in rivals):
            truth_of.setdefault(estimate, truth)
    return truth_of


def _named_alike(estimate: Stream, truth: Stream) -> bool:
    name = short_name(truth).lower()
    if name.isdigit():  # Mocap and estimators each have their own numbering.
        return False
    alike = SequenceMatcher(None, name, _words(estimate)).find_longest_match().size
    return alike >= min(4, len(name))


def short_name(stream: Stream, default: str = "object") -> str:
    """The body's own name, or the telling part of its topic's."""
    if stream.body.name:
        return stream.body.name
    parts = [[word for word in part.split("_") if word.lower() not in _FILLER] for part in stream.topic.name.split("/")]
    return next(("_".join(words) for words in reversed(parts) if any(words)), default)


def _words(stream: Stream) -> str:
    return f"{stream.topic.name} {stream.body.name} {stream.topic.type}".lower().replace("/", " ")


def _leaning(stream: Stream, survey: Survey) -> float:
    """Above zero for what looks like an estimator's output, and below for what looks like truth."""
    words = _words(stream)
    truth = bool(
        _TRUTH.search(words) or _TRUTH.search(words.replace("_", " ")) or _TRUTH.search(stream.body.frame.lower())
    )
    in_camera = _CAMERA.search(stream.body.frame.lower()) or any(
        stream.body.frame == sensor.frame != "" for sensor in survey.sensors.values()
    )
    return bool(_ESTIMATE.search(words)) + bool(in_camera) - 2.5 * truth - 0.5 * (stream.rate_hz > 70)
