"""A monitor beside a grasping stack that publishes its target, its committed pose and its gripper's joint."""

import time

from support.live import MUG, Monitor, Mug, await_subscribers, publisher
from support.ros import needs_ros, ros_domain

from pose_eval_ros.io.messages import encoder

pytestmark = needs_ros
STRING, JOINTS = "std_msgs/msg/String", "sensor_msgs/msg/JointState"


def test_grasps_are_judged_live_as_in_the_recording(tmp_path):
    config = MUG | {"active": "/target", "gripper": {"joint": "finger", "open": 0.04, "closed": 0}}
    config["estimators"] = {"net": {"source": "/estimate", "committed": "/committed"}}
    with ros_domain(tmp_path) as ros:
        monitor, mug = Monitor(ros, tmp_path, config), Mug(ros)
        target, joints = publisher(ros, "/target", STRING), publisher(ros, "/joint_states", JOINTS)
        committed = publisher(ros, "/committed")
        await_subscribers(ros, mug.truth, mug.estimate, target, joints, committed)

        def hold(position):
            for _ in range(20):
                header = encoder.header(mug(), "")
                joints.publish(encoder.encode(JOINTS, header=header, name=["arm", "finger"], position=[0, position]))
                ros.pause(0.02)

        for error_m in (0.0, 0.2, 0.0):
            hold(0.04)
            target.publish(encoder.encode(STRING, data="mug"))
            committed.publish(encoder.pose_stamped(time.time_ns(), "camera", [error_m, 0, 1, 0, 0, 0, 1]))
            hold(0.04)
            hold(0.01)
            target.publish(encoder.encode(STRING, data=""))
        hold(0.04)
        each = monitor.finish().summary["tracks"][0]["attempts"]["each"]
    assert [attempt["state"] for attempt in each] == ["ok", "error", "ok"]
    assert all(attempt["gripper_closed"] and attempt["pose"] == "committed" for attempt in each)
