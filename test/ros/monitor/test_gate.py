"""Gating a grasp: no pose that is wrong or old is ever vouched for."""

import json
import signal
import sys
import time

import numpy as np
import pytest
from support.live import MUG, Monitor, Mug, await_subscribers, publisher
from support.ros import needs_ros, ros_domain

from pose_eval_ros.io.messages import encoder

pytestmark = needs_ros
RIGHT, FLIPPED = [0.001, 0, 1, 0, 0, 0, 1], [0.001, 0, 1, 0, 0, 1, 0]
FIXTURE = MUG | {"frames": [{"parent": "camera", "child": "mug", "xyz": [0, 0, 1]}]}
TRACK = "/pose_eval/net/mug"


def patched(code):
    """`pose-eval`, with a fault planted by this code."""
    return sys.executable, "-c", f"{code}\nfrom pose_eval_ros.cli.main import main\nraise SystemExit(main())"


def stamp_of(message):
    return message.header.stamp.sec * 10**9 + message.header.stamp.nanosec


def send(estimate, pose):
    estimate.publish(encoder.pose_stamped(stamp_ns := time.time_ns(), "camera", pose))
    return stamp_ns


def test_checked_forwards_only_right_poses_and_check_answers_for_the_newest(tmp_path):
    from geometry_msgs.msg import PoseStamped
    from std_srvs.srv import Trigger

    with ros_domain(tmp_path) as ros:
        config = MUG | {"active": "/active", "tolerance": {"max_age_s": 60}}  # No attempt is ever under way.
        monitor, mug = Monitor(ros, tmp_path, config), Mug(ros)
        checked, client = (
            ros.collect(PoseStamped, f"{TRACK}/checked"),
            ros.node.create_client(Trigger, f"{TRACK}/check"),
        )
        ros.until(lambda: checked and client.service_is_ready(), mug)
        mug.error_m, sent, answers = None, {}, {}
        for pose in [RIGHT, FLIPPED, FLIPPED] * 10:
            mug()
            sent[stamp_ns := send(mug.estimate, pose)] = pose
            call = client.call_async(Trigger.Request())  # At once, as from a grasp node's pose callback.
            ros.until(call.done, mug)
            answers[stamp_ns] = call.result().success, json.loads(call.result().message)
        ros.pause(0.2)
        monitor.finish()
    forwarded = [message for message in checked if stamp_of(message) in sent]
    assert len({stamp_of(message) for message in checked}) == len(checked) and len(forwarded) >= 5
    for message in forwarded:
        assert sent[stamp_of(message)] is RIGHT
        assert (message.header.frame_id, message.pose.position.x, message.pose.orientation.w) == ("camera", 0.001, 1)
    assert [answer["stamp_ns"] for _, answer in answers.values()] == list(sent)
    passed = [stamp_ns for stamp_ns, (success, _) in answers.items() if success]
    assert len(passed) >= 5 and all(sent[stamp_ns] is RIGHT for stamp_ns in passed)
    assert any(answer["reason"].startswith("rotation_deg is 180") for _, answer in answers.values())


def test_each_right_instance_is_forwarded_though_another_is_wrong(tmp_path):
    from geometry_msgs.msg import PoseStamped

    frames = [{"parent": "camera", "child": f"mug{number}", "xyz": [number, 0, 1]} for number in range(3)]
    config = FIXTURE | {"objects": {"mug": {"truth": ["mug0", "mug1", "mug2"]}}, "frames": frames}
    poses = [[0, 0, 1, 0, 0, 0, 1], [1, 0, 1, 0, 0, 1, 0], [2, 0, 1, 0, 0, 0, 1]]
    with ros_domain(tmp_path) as ros:
        monitor, estimate = Monitor(ros, tmp_path, config), publisher(ros, "/estimate", "geometry_msgs/msg/PoseArray")
        checked = ros.collect(PoseStamped, f"{TRACK}/checked")

        def send_all():
            header = encoder.header(time.time_ns(), "camera")
            estimate.publish(encoder.encode("geometry_msgs/msg/PoseArray", header=header, poses=poses))

        ros.until(lambda: len(checked) >= 20, send_all)
        monitor.finish()
    assert {message.pose.position.x for message in checked} == {0, 2}


LONG_TICK = """
import os, time
from pose_eval_ros.workflows.run import Run
feed = Run.feed
def slow(*arguments):
    output = feed(*arguments)
    if os.path.exists({0!r}):
        os.remove({0!r})
        time.sleep(1.5)
    return output
Run.feed = slow
"""


@pytest.mark.parametrize("fault", ["long tick", "SIGSTOP"])
def test_an_old_pose_is_not_vouched_for_after_a_stall(tmp_path, fault):
    from geometry_msgs.msg import PoseStamped
    from std_msgs.msg import Bool

    trigger = tmp_path / "stall"
    with ros_domain(tmp_path) as ros:
        monitor = Monitor(ros, tmp_path, FIXTURE, program=patched(LONG_TICK.format(str(trigger))))
        estimate = publisher(ros, "/estimate")
        ok, checked = ros.collect(Bool, f"{TRACK}/ok"), ros.collect(PoseStamped, f"{TRACK}/checked")
        ros.until(lambda: checked and ok and ok[-1].data, lambda: send(estimate, RIGHT))
        if fault == "SIGSTOP":
            monitor.process.send_signal(signal.SIGSTOP)
        else:
            trigger.touch()
            ros.until(lambda: not trigger.exists(), lambda: send(estimate, RIGHT))
        send(estimate, RIGHT)  # The last pose. It expires during the stall.
        ros.pause(0.8)
        ok.clear(), checked.clear()
        monitor.process.send_signal(signal.SIGCONT)
        ros.until(lambda: len(ok) >= 10)
        assert not any(message.data for message in ok) and not checked
        ros.until(lambda: checked and ok[-1].data, lambda: send(estimate, RIGHT))
        monitor.finish()


WITHOUT_RECEIVE_TIMES = """
import time
from pose_eval_ros.ros.subscription import PolledSubscription
take = PolledSubscription.take
PolledSubscription.take = lambda *given: [(data, info | {{"received_timestamp": {0}}}) for data, info in take(*given)]
"""


@pytest.mark.parametrize("receive_time", ["0", "time.time_ns()"], ids=["Cyclone on Humble", "Cyclone on Jazzy"])
def test_unstamped_truth_is_dated_by_its_send_time_where_there_is_no_receive_time(tmp_path, receive_time):
    def pose_now():
        return [time.time_ns() % 10**12 / 1e9, 0, 1, 0, 0, 0, 1]  # 1 m/s, so a tick is 20 mm.

    with ros_domain(tmp_path) as ros:
        monitor = Monitor(ros, tmp_path, MUG, program=patched(WITHOUT_RECEIVE_TIMES.format(receive_time)))
        truth, estimate = publisher(ros, "/truth"), publisher(ros, "/estimate")
        await_subscribers(ros, truth, estimate)
        for number in range(500):
            truth.publish(encoder.pose_stamped(0, "camera", pose_now()))
            if number % 5 == 2:
                send(estimate, pose_now())
            time.sleep(0.004)
        ros.pause(0.3)
        track = monitor.finish().summary["tracks"][0]
    assert track["counts"]["scored"] > 80 and track["errors"]["translation_m"]["median"] < 0.002
    assert np.isfinite(track["latency_s"]["median"]) and track["latency_s"]["median"] < 0.003
