import struct
import time

import numpy as np
import pytest
from support.ros import needs_ros, ros_domain

from pose_eval_ros.errors import InputError

pytestmark = needs_ros


class Listener:
    """Drains a poller, and checks each time that the arrival times lie in its window."""

    def __init__(self, ros, *topics):
        from pose_eval_ros.ros.topic_poller import TopicPoller

        self.ros, self.poller = ros, TopicPoller(ros.node, topics)
        self.numbers, self.arrivals, self.steps = [], [], []

    def drain(self):
        start_ns = self.poller.until_ns
        for messages in self.poller.drain():
            assert (np.diff([start_ns, *messages.arrival_ns, self.poller.until_ns - 1]) >= 0).all()
            self.numbers += [struct.unpack_from("<q", messages.payload(i), 4)[0] for i in range(len(messages))]
            self.arrivals += messages.arrival_ns.tolist()
        if self.poller.step_ns is not None:
            assert start_ns <= self.poller.step_ns < self.poller.until_ns
            self.steps.append(self.poller.clock.lead_ns)

    def until(self, condition):
        self.ros.until(condition, each=self.drain)

    def hear(self, first, count=10):
        """Waits for some more numbers from the talker that counts from `first`."""
        seen = len(self.numbers)
        self.until(lambda: sum(first <= number < first + 10**6 for number in self.numbers[seen:]) >= count)


def talker(ros, *arguments):
    return ros.start_module("support.talker", *arguments)


def test_publishers_that_come_late_restart_and_change_qos_are_all_heard(tmp_path):
    with ros_domain(tmp_path) as ros:
        listener = Listener(ros, "/numbers")
        subscription = listener.poller.subscriptions["/numbers"]
        listener.drain()
        assert (subscription.publishers, subscription.topic) == (0, None)

        first = talker(ros, "/numbers")
        listener.hear(0)
        first.finish()
        talker(ros, "/numbers", "--first", 10**6)
        listener.hear(10**6)
        assert subscription.reliable and subscription.lost == 0

        hasty = talker(ros, "/numbers", "--best-effort", "--first", 2 * 10**6)
        listener.hear(2 * 10**6)
        listener.hear(10**6)
        assert not subscription.reliable
        hasty.finish()
        listener.until(lambda: subscription.reliable)
        listener.hear(10**6)
        assert len(set(listener.numbers)) == len(listener.numbers)


def test_queue_overflow_is_counted_and_arrival_is_the_receive_time(tmp_path, monkeypatch):
    monkeypatch.setattr("pose_eval_ros.ros.qos.QUEUE_DEPTH", 20)
    with ros_domain(tmp_path) as ros:
        listener = Listener(ros, "/numbers")
        process = talker(ros, "/numbers", "--count", 200, "--period", 0.005)
        listener.hear(0, count=1)
        ros.until(lambda: "sent" in process.output())
        ros.pause(0.3)
        drained_ns, before = time.time_ns(), len(listener.numbers)
        listener.until(lambda: 199 in listener.numbers)
        missing = 200 - listener.numbers[0] - len(listener.numbers)
        assert listener.poller.subscriptions["/numbers"].lost == missing > 0
        assert listener.arrivals[before] < drained_ns


def test_a_reliable_stream_that_is_held_up_goes_on_by_best_effort_and_the_gap_is_counted(tmp_path, monkeypatch):
    from pose_eval_ros.ros.qos import is_reliable
    from pose_eval_ros.ros.subscription import PolledSubscription

    with ros_domain(tmp_path) as ros:
        listener, take = Listener(ros, "/numbers"), PolledSubscription.take
        talker(ros, "/numbers")
        listener.hear(0)
        monkeypatch.setattr(
            PolledSubscription, "take", lambda own, *limit: [] if is_reliable(own.profile) else take(own, *limit)
        )
        listener.hear(0, count=100)
        subscription, numbers = listener.poller.subscriptions["/numbers"], listener.numbers
        assert not subscription.reliable and (np.diff(numbers) > 0).all()
        assert subscription.lost == numbers[-1] + 1 - numbers[0] - len(numbers) > 0


def test_a_slow_publisher_is_not_taken_for_one_that_is_held_up(tmp_path):
    with ros_domain(tmp_path) as ros:
        listener = Listener(ros, "/numbers")
        process = talker(ros, "/numbers", "--period", 0.35)
        listener.hear(0, count=6)
        subscription = listener.poller.subscriptions["/numbers"]
        assert ros.node.count_subscribers("/numbers") == 2
        assert subscription.reliable and set(np.diff(listener.numbers)) == {1}
        process.finish()
        listener.until(lambda: ros.node.count_subscribers("/numbers") == 1)


def test_static_transforms_come_from_latched_and_plain_publishers_alike(tmp_path):
    with ros_domain(tmp_path, ["--ros-args", "-r", "__ns:=/robot", "-r", "/tf_static:=statics"]) as ros:
        latched = talker(ros, "/robot/statics", "--latched", "--count", 1)
        talker(ros, "/robot/statics", "--first", 10**6)
        ros.until(lambda: "sent" in latched.output() and ros.node.count_publishers("/robot/statics") == 2)
        listener = Listener(ros, "/tf_static")
        assert list(listener.poller.subscriptions) == ["/robot/statics"]
        listener.until(lambda: 0 in listener.numbers and max(listener.numbers) >= 10**6)


@pytest.mark.parametrize("step_s", [3600, -3600])
def test_a_step_of_the_system_clock_is_noticed_and_arrivals_run_on(tmp_path, monkeypatch, step_s):
    from pose_eval_ros.ros.adaptive_subscription import AdaptiveSubscription

    with ros_domain(tmp_path) as ros:
        listener = Listener(ros, "/numbers")
        talker(ros, "/numbers")
        listener.hear(0)
        take, time_ns, step_at_ns = AdaptiveSubscription.take, time.time_ns, time.time_ns()

        def stepped_take(subscription, now_ns):
            taken = take(subscription, now_ns)
            for _, info in taken:
                info["received_timestamp"] += step_s * 10**9 * (info["received_timestamp"] > step_at_ns)
            return taken

        monkeypatch.setattr(AdaptiveSubscription, "take", stepped_take)
        monkeypatch.setattr(time, "time_ns", lambda: time_ns() + step_s * 10**9)
        listener.hear(0, count=30)
        assert listener.steps == [pytest.approx(step_s * 1e9, abs=2e6)]
        assert step_at_ns < listener.arrivals[-1] < time_ns() + 2e6
        assert len(set(listener.arrivals[-20:])) > 15, "arrivals were clamped to the windows' edges"


def test_listing_listening_and_a_name_that_is_no_topic(tmp_path):
    from pose_eval_ros.ros.topic_poller import TopicPoller, published_topics

    with ros_domain(tmp_path) as ros:
        talker(ros, "/numbers")
        ros.until(lambda: published_topics(ros.node).get("/numbers") == "std_msgs/msg/Int64")
        heard = ros.until(TopicPoller(ros.node, ["numbers", "/absent"]).drain)
        assert {(messages.topic.name, messages.topic.definition) for messages in heard} == {
            ("/numbers", "int64 data\n")
        }
        with pytest.raises(InputError, match="not a ROS topic name"):
            TopicPoller(ros.node, ["/my mug/pose"])
