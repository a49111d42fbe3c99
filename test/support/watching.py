"""Plays messages through a `Run` tick by tick, as the monitor does, and reads what the displays send."""

import numpy as np
from rosbags.typesys import Stores, get_typestore

from pose_eval_ros.report.recent_poses import RecentPoses
from pose_eval_ros.ros.display.markers import Markers
from pose_eval_ros.ros.display.overlay import Overlay
from pose_eval_ros.workflows.inputs import make_config
from pose_eval_ros.workflows.run import Run
from pose_eval_ros.workflows.targets import load_targets
from support.scenario.simulator import COLOR
from support.scenario.times import EPOCH_NS, ns

TICK_NS = 20_000_000
TYPES = get_typestore(Stores.ROS2_JAZZY)


class Watcher:
    def __init__(self, config, messages):
        self.config = make_config(config)
        self.targets = load_targets(self.config)
        self.run, self.recent_poses = Run(self.config, self.targets), RecentPoses(self.config, self.targets)
        self._markers, self.overlay = Markers(self.recent_poses), Overlay(self.recent_poses, COLOR)
        self._messages, self._now_ns = messages, EPOCH_NS
        self.records = []

    def ticks(self, until_s):
        """Each tick's output and colour messages."""
        while self._now_ns < ns(until_s):
            window = self._now_ns, self._now_ns + TICK_NS
            self._now_ns += TICK_NS
            due = [each.take(slice(*each.arrival_ns.searchsorted(window))) for each in self._messages]
            output = self.run.feed([each for each in due if len(each)], self._now_ns)
            self.records += output.records
            yield output, [each for each in due if len(each) and each.topic.name == COLOR]

    def play(self, until_s, watched=True):
        """Gives each overlay that was sent meanwhile, as its stamp and its pixels."""
        sent = []
        for output, color in self.ticks(until_s):
            self.recent_poses.add(output, watched)
            for messages in color:
                self.overlay.add(messages)
            if (draw := self.overlay.prepare(self.run.evaluator)) and (payload := draw()):
                image = TYPES.deserialize_cdr(payload, "sensor_msgs/msg/Image")
                stamp_ns = image.header.stamp.sec * 10**9 + image.header.stamp.nanosec
                sent.append((stamp_ns, image.data.reshape(image.height, image.width, 3)))
        return sent

    def markers(self):
        """The markers of the next message, as rosbags reads them, after the checks that rviz2 makes."""
        payload = self._markers.prepare(self.run.evaluator)()
        markers = TYPES.deserialize_cdr(payload, "visualization_msgs/msg/MarkerArray").markers
        assert len({(marker.ns, marker.id) for marker in markers}) == len(markers)
        for marker in markers:
            assert np.isfinite(np.float32([*pose_of(marker), *points_of(marker).ravel()])).all()
            assert abs(np.linalg.norm(pose_of(marker)[3:]) - 1) < 1e-6
            assert marker.header.frame_id and marker.text.isascii()
            assert (
                marker.type != marker.TRIANGLE_LIST or marker.action or len(marker.points) % 3 == 0 < len(marker.points)
            )
        return markers

    def shown(self):
        """By namespace, the markers that are added."""
        shown = {}
        for marker in self.markers():
            if marker.action == marker.ADD:
                shown.setdefault(marker.ns, []).append(marker)
        return shown


def pose_of(marker):
    position, turn = marker.pose.position, marker.pose.orientation
    return np.array([position.x, position.y, position.z, turn.x, turn.y, turn.z, turn.w])


def points_of(marker):
    return np.array([(point.x, point.y, point.z) for point in marker.points]).reshape(-1, 3)
