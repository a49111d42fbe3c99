"""Listens to the running system for `init`, `doctor` and `calibrate`. It publishes nothing."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

from pose_eval_ros.errors import Finding
from pose_eval_ros.evaluation.config import Config
from pose_eval_ros.inputs.input_decoder import InputDecoder
from pose_eval_ros.inputs.recording import Recording, recording_from_messages
from pose_eval_ros.io.messages.raw import Messages, Topic
from pose_eval_ros.ros.adaptive_subscription import AdaptiveSubscription, resolve
from pose_eval_ros.ros.message_types import installed_definition
from pose_eval_ros.ros.startup import StopSignal, ros_node
from pose_eval_ros.ros.topic_poller import TopicPoller, published_topics
from pose_eval_ros.workflows.setup.survey import Survey

TICK_S = 0.1


def survey_live(seconds: float) -> Survey:
    with ros_node("pose_eval_init") as node:
        survey = Survey(Topic(name, kind, installed_definition(kind)) for name, kind in published_topics(node).items())
        for messages in chain.from_iterable(_listen(TopicPoller(node, survey.decoders), seconds)):
            survey.add(messages)
    return survey


def record_live(config: Config, seconds: float) -> Recording:
    """Records the config's topics for `seconds`, with findings for silent topics and incompatible QoS."""
    with ros_node("pose_eval_doctor") as node:
        resolved = partial(resolve, node)
        input_decoder = InputDecoder(config, resolved)
        published = published_topics(node)
        poller = TopicPoller(node, [name for name in input_decoder.scored_topics() if name in input_decoder.topics])
        recording = recording_from_messages(config, _listen(poller, seconds), resolved)
        needed = [
            subscription
            for name, subscription in poller.subscriptions.items()
            if name in input_decoder.topics and not input_decoder.topics[name].optional
        ]
        findings = [
            *_qos_mismatches(node, sorted({*published, *poller.subscriptions})),
            *filter(None, map(_silence_finding, needed)),
        ]
    return replace(recording, findings=[*findings, *recording.findings])


def _listen(poller: TopicPoller, seconds: float) -> Iterator[list[Messages]]:
    print(f"Listening for {seconds:g} s. Keep the object moving; Ctrl-C ends it early.", file=sys.stderr)
    with StopSignal() as stop:
        for _ in stop.ticks(TICK_S, seconds):
            yield poller.drain()
    poller.close()


def _silence_finding(subscription: AdaptiveSubscription) -> Finding | None:
    if subscription.problem:
        return Finding(
            "topic_silent", f"{subscription.name} cannot be heard: {subscription.problem}", "Check the topic's type."
        )
    if not subscription.publishers and not subscription.received:
        fix = "Check the topic's name, ROS_DOMAIN_ID, and that its node is running."
        return Finding("topic_silent", f"{subscription.name} has no publisher.", fix)
    if not subscription.received:
        fix = "Check that its node is active, and that it gets its own input."
        return Finding("topic_silent", f"{subscription.name} has a publisher, which sent nothing.", fix)
    return None


def _qos_mismatches(node: Any, topics: list[str]) -> Iterator[Finding]:
    """Findings for other nodes' subscriptions with incompatible QoS, such as an estimator's to its camera."""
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
