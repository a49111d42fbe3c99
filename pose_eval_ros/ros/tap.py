"""A raw subscription to one topic, which follows its publishers' type and QoS, and is drained instead of spun."""

from typing import Any

import yaml
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.exceptions import InvalidTopicNameException
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from pose_eval_ros.errors import InputError
from pose_eval_ros.io.messages.raw import Topic
from pose_eval_ros.ros.loss import LossCounter
from pose_eval_ros.ros.message_types import installed_definition, message_class

IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
# Their last value holds, so a latched one is wanted. A latched pose is not: it would arrive stale.
STATE_TYPES = ("sensor_msgs/msg/CameraInfo", "std_msgs/msg/Bool")
QUEUE_DEPTH = 4000
IMAGE_QUEUE_DEPTH = 30


class Undispatched(ReentrantCallbackGroup):
    """Keeps its entities, and their QoS event handlers, out of any executor that spins the node."""

    def can_execute(self, entity: Any) -> bool:
        return False


def resolve(node: Any, name: str) -> str:
    """A topic's full name, after the node's namespace and remapping."""
    try:
        return node.resolve_topic_name(name)
    except (RuntimeError, ValueError, InvalidTopicNameException):
        raise InputError(f"{name!r} is not a ROS topic name. Use letters, digits, _ and /, as in /mug/pose.") from None


class Tap:
    def __init__(self, node: Any, name: str) -> None:
        self._node, self._asked = node, name  # rclpy remaps the name again in every call.
        self.name = resolve(node, name)
        self.topic: Topic | None = None  # Known from the first publisher on.
        self.publishers = 0
        self.reliable = False
        self.paused = False  # Set it while the messages are of no use, to spare the robot from sending them.
        self.received = 0
        self.lost = 0
        self.problem = ""  # Why some publisher cannot be heard.
        self._profiles: list[QoSProfile] = []
        self._subscriptions: list[Any] = []
        self._losses: list[LossCounter] = []
        self._taken: list[tuple[bytes, dict]] = []

    def match(self) -> None:
        """Subscribes, or subscribes anew, so that every publisher there is now is heard as well as it can be."""
        offers = self._node.get_publishers_info_by_topic(self._asked)
        self.publishers, self.problem = len(offers), ""
        if self.paused:
            self.close()
        if self.paused or not offers:
            return
        type_name = self.topic.type if self.topic else offers[0].topic_type
        if others := {offer.topic_type for offer in offers} - {type_name}:
            self.problem = f"it is read as {type_name}, but is published as {min(others)}. Use one type, and restart."
        offers = [offer for offer in offers if offer.topic_type == type_name]
        profiles = self._profiles_for(offers) if offers else self._profiles
        try:
            if profiles != self._profiles:
                self._subscribe(offers[0], profiles)
        except InputError as error:
            self.problem = str(error)

    def take(self) -> list[tuple[bytes, dict]]:
        """Each queued message with its info. `take_message` is rclpy's private API, and is used only here."""
        taken, self._taken = self._taken, []
        for subscription, losses in zip(self._subscriptions, self._losses):
            first, kind = len(taken), subscription.msg_type
            with subscription.handle:
                take_message = subscription.handle.take_message
                for _ in range(subscription.qos_profile.depth):  # A flood must not hold the loop.
                    if (message := take_message(kind, True)) is None:
                        break
                    taken.append(message)
            if len(taken) > first:
                self.received += len(taken) - first
                self.lost += losses.count([info.get("publication_sequence_number") for _, info in taken[first:]])
        return taken

    def close(self) -> None:
        for subscription in self._subscriptions:
            self._node.destroy_subscription(subscription)
        self._subscriptions, self._profiles = [], []

    def _profiles_for(self, offers: list[Any]) -> list[QoSProfile]:
        """A reliable subscriber hears no best-effort publisher, and a best-effort one loses most large images."""
        type_name = offers[0].topic_type
        depth = IMAGE_QUEUE_DEPTH if type_name in IMAGE_TYPES else QUEUE_DEPTH
        latched = [offer for offer in offers if offer.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL]
        static = "tf_static" in self.name or "tf_static" in self._asked
        if len(latched) == len(offers) and (static or type_name in STATE_TYPES):
            return [_profile(offers, depth, DurabilityPolicy.TRANSIENT_LOCAL)]
        profiles = [_profile(offers, depth, DurabilityPolicy.VOLATILE)]
        if latched and static:  # No one subscription hears both kinds, and a static transform may come twice.
            profiles.append(_profile(latched, depth, DurabilityPolicy.TRANSIENT_LOCAL))
        return profiles

    def _subscribe(self, offer: Any, profiles: list[QoSProfile]) -> None:
        kind = message_class(offer.topic_type)
        self.topic = self.topic or _describe(self.name, offer, profiles)
        self._taken = self.take()
        self.close()
        self._subscriptions = [
            self._node.create_subscription(
                kind, self._asked, lambda _: None, profile, callback_group=Undispatched(), raw=True
            )
            for profile in profiles
        ]
        self._losses = [LossCounter(self._publisher_ids) for _ in profiles]
        self._profiles = profiles
        self.reliable = profiles[0].reliability == ReliabilityPolicy.RELIABLE

    def _publisher_ids(self) -> set[bytes]:
        return {bytes(offer.endpoint_gid) for offer in self._node.get_publishers_info_by_topic(self._asked)}


def _profile(offers: list[Any], depth: int, durability: DurabilityPolicy) -> QoSProfile:
    reliable = all(offer.qos_profile.reliability == ReliabilityPolicy.RELIABLE for offer in offers)
    reliability = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
    return QoSProfile(depth=depth, reliability=reliability, durability=durability)


def _describe(name: str, offer: Any, profiles: list[QoSProfile]) -> Topic:
    type_hash = str(getattr(offer, "topic_type_hash", ""))  # Humble has none.
    definition = installed_definition(offer.topic_type)
    qos = yaml.safe_dump([_as_in_bags(profiles[-1])], sort_keys=False)
    return Topic(name, offer.topic_type, definition, qos=qos, type_hash=type_hash if "RIHS" in type_hash else "")


def _as_in_bags(profile: QoSProfile) -> dict[str, Any]:
    """What `ros2 bag play` needs to latch a topic again, in the integers of rosbag2's metadata version 8."""
    policies = {name: int(getattr(profile, name)) for name in ("history", "depth", "reliability", "durability")}
    limits = {name: {"sec": 0, "nsec": 0} for name in ("deadline", "lifespan", "liveliness_lease_duration")}
    return {**policies, **limits, "liveliness": 0, "avoid_ros_namespace_conventions": False}
