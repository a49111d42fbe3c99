"""A look at the running system, for `init`, `doctor` and `calibrate`. It publishes nothing."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

from pose_eval_ros.errors import Finding
from pose_eval_ros.evaluation.config import Config
from pose_eval_ros.inputs.intake import Intake
from pose_eval_ros.inputs.recording import Recording, recording_from_messages
from pose_eval_ros.io.messages.raw import Messages, Topic
from pose_eval_ros.ros.inbox import Inbox, published_topics
from pose_eval_ros.ros.message_types import installed_definition
from pose_eval_ros.ros.startup import Stop, ros_node
from pose_eval_ros.ros.tap import Tap, resolve
from pose_eval_ros.workflows.setup.survey import Survey

TICK_S = 0.1


def survey_live(seconds: float) -> Survey:
    with ros_node("pose_eval_init") as node:
        survey = Survey(Topic(name, kind, installed_definition(kind)) for name, kind in published_topics(node).items())
        for messages in chain.from_iterable(_listen(Inbox(node, survey.decoders), seconds)):
            survey.add(messages)
    return survey


def record_live(config: Config, seconds: float) -> Recording:
    """The config's topics over some seconds. Its findings say why a topic was silent, and who cannot hear whom."""
    with ros_node("pose_eval_doctor") as node:
        resolved = partial(resolve, node)
        intake = Intake(config, resolved)
        published = published_topics(node)
        inbox = Inbox(node, [name for name in intake.scored_topics() if name in intake.topics])
        recording = recording_from_messages(config, _listen(inbox, seconds), resolved)
        needed = [tap for name, tap in inbox.taps.items() if name in intake.topics and not intake.topics[name].optional]
        findings = [*_mismatches(node, sorted({*published, *inbox.taps})), *filter(None, map(_silence, needed))]
    return replace(recording, findings=[*findings, *recording.findings])


def _listen(inbox: Inbox, seconds: float) -> Iterator[list[Messages]]:
    print(f"Listening for {seconds:g} s. Keep the object moving; Ctrl-C ends it early.", file=sys.stderr)
    with Stop() as stop:
        for _ in stop.ticks(TICK_S, seconds):
            yield inbox.drain()
    inbox.close()


def _silence(tap: Tap) -> Finding | None:
    if tap.problem:
        return Finding("topic_silent", f"{tap.name} cannot be heard: {tap.problem}", "Check the topic's type.")
    if not tap.publishers and not tap.received:
        fix = "Check the topic's name, ROS_DOMAIN_ID, and that its node is running."
        return Finding("topic_silent", f"{tap.name} has no publisher.", fix)
    if not tap.received:
        fix = "Check that its node is active, and that it gets its own input."
        return Finding("topic_silent", f"{tap.name} has a publisher, which sent nothing.", fix)
    return None


def _mismatches(node: Any, topics: list[str]) -> Iterator[Finding]:
    """Other nodes' subscriptions that DDS will not connect, such as an estimator's to its camera."""
    from rclpy.qos import QoSCompatibility, qos_check_compatible

    for topic in topics:
        offers = node.get_publishers_info_by_topic(topic)
        for request in node.get_subscriptions_info_by_topic(topic):
            for offer in offers if request.node_name != node.get_name() else ():
                verdict, reason = qos_check_compatible(offer.qos_profile, request.qos_profile)
                if verdict == QoSCompatibility.ERROR:
                    yield Finding(
                        "qos_mismatch",
                        f"On {topic}, {request.node_name} hears nothing from {offer.node_name}: "
                        f"{reason.removeprefix('ERROR: ').split(';')[0].lower()}.",
                        "Make the subscriber ask for no more than is offered, as with the sensor data profile, "
                        "or make the publisher offer more.",
                    )
