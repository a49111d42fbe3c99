"""Chooses the subscription QoS that suits a topic's publishers, and formats it for a bag's metadata."""

from typing import Any

import yaml
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
# The last value of these types stays valid, so a latched one is useful. A latched pose would be stale.
STATE_TYPES = ("sensor_msgs/msg/CameraInfo", "std_msgs/msg/Bool", "std_msgs/msg/String")
QUEUE_DEPTH = 4000
IMAGE_QUEUE_DEPTH = 30


def profiles_for(offers: list[Any], static: bool) -> list[QoSProfile]:
    """The QoS profile of each subscription needed to receive from all of `offers`, a topic's publisher infos.

    It is reliable where possible: a reliable subscriber gets nothing from a best-effort publisher, but a best-effort
    one loses most large images.
    """
    latched = [offer for offer in offers if offer.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL]
    if len(latched) == len(offers) and (static or offers[0].topic_type in STATE_TYPES):
        return [_matching(offers, DurabilityPolicy.TRANSIENT_LOCAL)]
    profiles = [_matching(offers, DurabilityPolicy.VOLATILE)]
    if latched and static:  # No single subscription suits both kinds. Duplicates are harmless here.
        profiles.append(_matching(latched, DurabilityPolicy.TRANSIENT_LOCAL))
    return profiles


def best_effort() -> QoSProfile:
    return QoSProfile(
        depth=QUEUE_DEPTH, reliability=ReliabilityPolicy.BEST_EFFORT, durability=DurabilityPolicy.VOLATILE
    )


def is_reliable(profile: QoSProfile) -> bool:
    return profile.reliability == ReliabilityPolicy.RELIABLE


def to_bag_metadata(profile: QoSProfile) -> str:
    """The profile as `offered_qos_profiles` in rosbag2 metadata version 8, so that `ros2 bag play` latches again."""
    policies = {name: int(getattr(profile, name)) for name in ("history", "depth", "reliability", "durability")}
    limits = {name: {"sec": 0, "nsec": 0} for name in ("deadline", "lifespan", "liveliness_lease_duration")}
    offered = {**policies, **limits, "liveliness": 0, "avoid_ros_namespace_conventions": False}
    return yaml.safe_dump([offered], sort_keys=False)


def _matching(offers: list[Any], durability: DurabilityPolicy) -> QoSProfile:
    reliable = all(is_reliable(offer.qos_profile) for offer in offers)
    return QoSProfile(
        depth=IMAGE_QUEUE_DEPTH if offers[0].topic_type in IMAGE_TYPES else QUEUE_DEPTH,
        reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
        durability=durability,
    )
