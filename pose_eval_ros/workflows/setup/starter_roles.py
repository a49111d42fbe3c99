"""Guesses which streams are estimates, and the ground truth of each, from names, types, frames and motion."""

import re
from dataclasses import dataclass

from pose_eval_ros.workflows.setup.starter_instances import identical_bodies
from pose_eval_ros.workflows.setup.starter_motion import camera_carrier, copies_of, motion_m, motion_similarity
from pose_eval_ros.workflows.setup.survey import TRUTH_WORDS, Stream, Survey

_ESTIMATE = re.compile(r"estimat|detect|track|dope|foundation|pose_?cnn|happypose|aruco|tag\d*|slam|amcl|output|result")
_CAMERA = re.compile(r"cam|optical|realsense|kinect|zed|rgb")
_COMMAND = re.compile(r"goal|initialpose|target_pose|setpoint|command|\bplan|particle|\bpath")
_FILLER = {"pose", "poses", "stamped", "output", "odom", "transform", "tf", "node", "client", "vrpn", "mocap", "vicon"}
_FILLER |= {"truth", "ground", "groundtruth", "gt", "estimate", "estimated", "markers", "body", "rigid", "true"}
MAX_ESTIMATES = 100  # As many estimators as a config takes.


@dataclass(frozen=True)
class Roles:
    pairs: list[tuple[Stream, Stream | None]]  # Each stream of estimates, and its truth.
    instances: dict[Stream, list[Stream]]  # All the truths of each stream that is of several identical objects.
    camera_body: Stream | None  # A tracked body that seems to carry the camera.
    only_truth: bool  # Even the streams that were taken for estimates look like truth.
    left_out: int  # Streams of estimates beyond the limit.
    truth_copies: list[Stream]  # If the likeliest estimate has a ground-truth name: the streams that copy it.


def guess_roles(survey: Survey) -> Roles:
    streams = survey.streams.values()
    moving = [stream for stream in streams if not stream.static and not _COMMAND.search(_words(stream))]
    moving = [stream for stream in moving if stream.kind != "tf" or (stream.body.name and stream.body.frame)]
    estimate_score = {stream: _estimate_score(stream, survey) for stream in moving}
    # A TF frame with children is probably a robot link, not an object.
    parents = {stream.body.frame for stream in streams if stream.kind == "tf"}
    leaves = [stream for stream in moving if stream.kind == "tf" and stream.body.name not in parents]

    found = _estimates(estimate_score, leaves)
    estimates, used = found[:MAX_ESTIMATES], {stream.topic.name for stream in found if stream.kind != "tf"}
    others = [
        each for each in moving if estimate_score[each] <= 0 and each not in found and each.topic.name not in used
    ]
    # Keep a ground-truth stream even if an estimator copies it, so that `score` reports the copy.
    no_estimator = all(map(_is_named_as_truth, estimates))
    copies = copies_of(estimates, [each for each in others if no_estimator or not _is_named_as_truth(each)])
    truths, camera = _without_camera([each for each in others if each not in copies], estimates)

    kinds = {truth: (estimate_score[truth] < 0, truth.kind != "tf", truth in leaves) for truth in truths}
    motion = {truth: motion_m(truth) for truth in truths}
    likelihood = {
        (estimate, truth): (_name_similarity(estimate, truth), kinds[truth], similarity, motion[truth])
        for estimate in estimates
        for truth, similarity in zip(truths, motion_similarity(estimate, truths, camera))
    }
    instances = _instances(estimates, kinds)
    truth_of = _assign(sorted(likelihood, key=likelihood.__getitem__, reverse=True), instances)
    pairs = [(each, truth_of.get(each)) for each in estimates]
    only_truth = all(estimate_score[each] < -1 for each in estimates)
    return Roles(pairs, instances, camera, only_truth, len(found) - len(estimates), copies if no_estimator else [])


def _estimates(estimate_score: dict[Stream, float], leaves: list[Stream]) -> list[Stream]:
    """The likely estimate streams on topics, or else those on TF, or else the single best candidate."""
    on_topics = [stream for stream in estimate_score if stream.kind != "tf"]
    for streams in (on_topics, leaves):
        if likely := [stream for stream in streams if estimate_score[stream] > 0]:
            return likely
    candidates = on_topics or leaves or list(estimate_score)
    return [max(candidates, key=lambda stream: (estimate_score[stream], -stream.rate_hz))] if candidates else []


def _without_camera(others: list[Stream], estimates: list[Stream]) -> tuple[list[Stream], Stream | None]:
    """Splits streams into possible objects and the body that carries the camera, found by name or else by motion."""
    bodies = [stream for stream in others if stream.kind != "tf"]
    cameras = [body for body in bodies if _CAMERA.search(short_name(body).lower())]
    if not cameras and (carrier := camera_carrier(estimates, bodies)):
        cameras = [carrier]
    truths = [stream for stream in others if stream not in cameras]
    return (truths, cameras[0]) if truths and cameras else (others, None)


def could_be_estimator(survey: Survey, topic: str) -> bool:
    """Whether a topic that gave no poses may be an estimator's."""
    words = f"{topic} {survey.topics[topic].type}".lower().replace("/", " ")
    other = topic.endswith(("/tf", "/tf_static")) or TRUTH_WORDS.search(words) or _COMMAND.search(words)
    return survey.decoders[topic].kind == "poses" and not other


def _instances(estimates: list[Stream], kinds: dict[Stream, tuple[bool, bool, bool]]) -> dict[Stream, list[Stream]]:
    """The bodies of each list that is of identical objects. Only the likeliest kind of ground truth is considered."""
    likeliest = max(kinds.values(), default=None)
    names = {truth: short_name(truth) for truth, kind in kinds.items() if kind == likeliest}
    found: dict[Stream, list[Stream]] = {}
    for estimate in sorted((each for each in estimates if each.kind == "listing"), key=lambda it: -it.most_at_once):
        taken = {body for other, bodies in found.items() if other.topic == estimate.topic for body in bodies}
        if bodies := identical_bodies(estimate, {body: name for body, name in names.items() if body not in taken}):
            found[estimate] = bodies
    return found


def _assign(
    likeliest_first: list[tuple[Stream, Stream]], instances: dict[Stream, list[Stream]]
) -> dict[Stream, Stream]:
    """Greedily assigns each estimate a ground truth. Different bodies on one topic never get the same one."""
    truth_of = {estimate: bodies[0] for estimate, bodies in instances.items()}
    # The body name assigned to each (topic, truth).
    taken = {(it.topic.name, body): it.body.name for it, bodies in instances.items() for body in bodies}
    for estimate, truth in likeliest_first:
        name = estimate.body.name
        if estimate not in truth_of and taken.setdefault((estimate.topic.name, truth), name) == name:
            truth_of[estimate] = truth
    return truth_of


def _name_similarity(estimate: Stream, truth: Stream) -> int:
    """2 if the estimate's topic or class holds the truth's whole name, 1 if a part of it, and else 0."""
    name, words = short_name(truth).lower(), f"{estimate.topic.name} {estimate.body.name}".lower()
    if name.isdigit():  # Mocap and estimators each have their own numbering.
        return 0
    if name in words and re.search(rf"(?<![a-z\d]){re.escape(name)}(?![a-z\d])", words):
        return 2
    return int(any(name[start : start + 4] in words for start in range(max(len(name) - 3, 1))))


def short_name(stream: Stream) -> str:
    """The body's name, or else the last part of its topic's name without generic words such as "pose"."""
    if stream.body.name:
        return stream.body.name
    parts = [[word for word in part.split("_") if word.lower() not in _FILLER] for part in stream.topic.name.split("/")]
    return next(("_".join(words) for words in reversed(parts) if any(words)), "object")


def _words(stream: Stream) -> str:
    return f"{stream.topic.name} {stream.body.name} {stream.topic.type}".lower().replace("/", " ")


def _is_named_as_truth(stream: Stream) -> bool:
    words = _words(stream)
    return bool(TRUTH_WORDS.search(words) or TRUTH_WORDS.search(words.replace("_", " ")))


def _estimate_score(stream: Stream, survey: Survey) -> float:
    """Positive if the stream looks like an estimator's output, and negative if it looks like ground truth."""
    words = _words(stream)
    truth = _is_named_as_truth(stream) or bool(TRUTH_WORDS.search(stream.body.frame.lower()))
    in_camera = _CAMERA.search(stream.body.frame.lower()) or any(
        stream.body.frame == sensor.frame != "" for sensor in survey.sensors.values()
    )
    return bool(_ESTIMATE.search(words)) + bool(in_camera) - 2.5 * truth - 0.5 * (stream.rate_hz > 70)
