"""Guesses, from names, types, frames and motion, which streams are estimates and which true body each is of."""

import re
from dataclasses import dataclass

from pose_eval_ros.workflows.setup.starter_motion import camera_carrier, copies_of, likeness, motion_m
from pose_eval_ros.workflows.setup.survey import Stream, Survey

_TRUTH = re.compile(r"mocap|vrpn|vicon|optitrack|qualisys|natnet|motive|truth|gazebo|rigid_?bod|namedpose|\bgt\b|\bref")
_ESTIMATE = re.compile(r"estimat|detect|track|dope|foundation|pose_?cnn|happypose|aruco|tag\d*|slam|amcl|output|result")
_CAMERA = re.compile(r"cam|optical|realsense|kinect|zed|rgb")
_COMMAND = re.compile(r"goal|initialpose|target_pose|setpoint|command|\bplan|particle|\bpath")
_FILLER = {"pose", "poses", "stamped", "output", "odom", "transform", "tf", "node", "client", "vrpn", "mocap", "vicon"}
_FILLER |= {"truth", "ground", "groundtruth", "gt", "estimate", "estimated", "markers", "body", "rigid", "true"}
MOST_ESTIMATES = 100  # As many estimators as a config takes.


@dataclass(frozen=True)
class Roles:
    pairs: list[tuple[Stream, Stream | None]]  # Each stream of estimates, and its truth.
    camera_body: Stream | None  # A tracked body that seems to carry the camera.
    only_truth: bool  # Even the streams that were taken for estimates look like truth.
    left_out: int  # Streams of estimates beyond the limit.
    truth_copies: list[Stream]  # Where the likeliest estimate is named as truth: the streams that repeat its poses.


def guess_roles(survey: Survey) -> Roles:
    streams = survey.streams.values()
    moving = [stream for stream in streams if not stream.static and not _COMMAND.search(_words(stream))]
    moving = [stream for stream in moving if stream.kind != "tf" or (stream.body.name and stream.body.frame)]
    leaning = {stream: _leaning(stream, survey) for stream in moving}
    # A tf frame with children is part of a robot, not the last word on an object.
    parents = {stream.body.frame for stream in streams if stream.kind == "tf"}
    leaves = [stream for stream in moving if stream.kind == "tf" and stream.body.name not in parents]

    found = _estimates(leaning, leaves)
    estimates, used = found[:MOST_ESTIMATES], {stream.topic.name for stream in found if stream.kind != "tf"}
    others = [each for each in moving if leaning[each] <= 0 and each not in found and each.topic.name not in used]
    # An estimator that copies a stream named as truth keeps it, so that `score` can say so.
    no_estimator = all(map(_is_named_as_truth, estimates))
    copies = copies_of(estimates, [each for each in others if no_estimator or not _is_named_as_truth(each)])
    truths, camera = _without_camera([each for each in others if each not in copies], estimates)

    kinds = {truth: (leaning[truth] < 0, truth.kind != "tf", truth in leaves) for truth in truths}
    motion = {truth: motion_m(truth) for truth in truths}
    likelihood = {
        (estimate, truth): (_named_alike(estimate, truth), kinds[truth], alike, motion[truth])
        for estimate in estimates
        for truth, alike in zip(truths, likeness(estimate, truths, camera))
    }
    truth_of = _assign(sorted(likelihood, key=likelihood.__getitem__, reverse=True))
    pairs = [(each, truth_of.get(each)) for each in estimates]
    only_truth = all(leaning[each] < -1 for each in estimates)
    return Roles(pairs, camera, only_truth, len(found) - len(estimates), copies if no_estimator else [])


def _estimates(leaning: dict[Stream, float], leaves: list[Stream]) -> list[Stream]:
    """Those on topics that look like estimates, else those on tf that do, else the one that comes nearest."""
    on_topics = [stream for stream in leaning if stream.kind != "tf"]
    for streams in (on_topics, leaves):
        if likely := [stream for stream in streams if leaning[stream] > 0]:
            return likely
    candidates = on_topics or leaves or list(leaning)
    return [max(candidates, key=lambda stream: (leaning[stream], -stream.rate_hz))] if candidates else []


def _without_camera(others: list[Stream], estimates: list[Stream]) -> tuple[list[Stream], Stream | None]:
    """The bodies that may be objects, and the one that carries the camera: by its name, or else by the motion."""
    bodies = [stream for stream in others if stream.kind != "tf"]
    cameras = [body for body in bodies if _CAMERA.search(short_name(body).lower())]
    if not cameras and (carrier := camera_carrier(estimates, bodies)):
        cameras = [carrier]
    truths = [stream for stream in others if stream not in cameras]
    return (truths, cameras[0]) if truths and cameras else (others, None)


def could_estimate(survey: Survey, topic: str) -> bool:
    """Whether a topic that gave no poses may be an estimator's."""
    words = f"{topic} {survey.topics[topic].type}".lower().replace("/", " ")
    other = topic.endswith(("/tf", "/tf_static")) or _TRUTH.search(words) or _COMMAND.search(words)
    return survey.decoders[topic].kind == "poses" and not other


def _assign(likeliest_first: list[tuple[Stream, Stream]]) -> dict[Stream, Stream]:
    """Each estimate's truth. Two classes or bodies on one topic are two things, and never share one."""
    truth_of: dict[Stream, Stream] = {}
    taken: dict[tuple[str, Stream], str] = {}  # By a topic and a truth, the name that has it.
    for estimate, truth in likeliest_first:
        name = estimate.body.name
        if estimate not in truth_of and taken.setdefault((estimate.topic.name, truth), name) == name:
            truth_of[estimate] = truth
    return truth_of


def _named_alike(estimate: Stream, truth: Stream) -> int:
    """2 if the estimate's topic or class holds the truth's whole name, 1 if a part of it, and else 0."""
    name, words = short_name(truth).lower(), f"{estimate.topic.name} {estimate.body.name}".lower()
    if name.isdigit():  # Mocap and estimators each have their own numbering.
        return 0
    if name in words and re.search(rf"(?<![a-z\d]){re.escape(name)}(?![a-z\d])", words):
        return 2
    return int(any(name[start : start + 4] in words for start in range(max(len(name) - 3, 1))))


def short_name(stream: Stream) -> str:
    """The body's own name, or the telling part of its topic's."""
    if stream.body.name:
        return stream.body.name
    parts = [[word for word in part.split("_") if word.lower() not in _FILLER] for part in stream.topic.name.split("/")]
    return next(("_".join(words) for words in reversed(parts) if any(words)), "object")


def _words(stream: Stream) -> str:
    return f"{stream.topic.name} {stream.body.name} {stream.topic.type}".lower().replace("/", " ")


def _is_named_as_truth(stream: Stream) -> bool:
    words = _words(stream)
    return bool(_TRUTH.search(words) or _TRUTH.search(words.replace("_", " ")))


def _leaning(stream: Stream, survey: Survey) -> float:
    """Above zero for what looks like an estimator's output, and below for what looks like truth."""
    words = _words(stream)
    truth = _is_named_as_truth(stream) or bool(_TRUTH.search(stream.body.frame.lower()))
    in_camera = _CAMERA.search(stream.body.frame.lower()) or any(
        stream.body.frame == sensor.frame != "" for sensor in survey.sensors.values()
    )
    return bool(_ESTIMATE.search(words)) + bool(in_camera) - 2.5 * truth - 0.5 * (stream.rate_hz > 70)
