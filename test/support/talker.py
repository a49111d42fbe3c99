"""A publisher in a process of its own: `python -m support.talker TOPIC [options]`.

It waits for a subscriber, sends the numbers from 0 as Int64 messages, prints "sent" and stays.
"""

import argparse

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from std_msgs.msg import Int64

from pose_eval_ros.ros.startup import StopSignal, ros_node


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("topic")
    parser.add_argument("--count", type=int, default=10**9)
    parser.add_argument("--period", type=float, default=0.01)
    parser.add_argument("--best-effort", action="store_true")
    parser.add_argument("--latched", action="store_true", help="and send at once")
    parser.add_argument("--first", type=int, default=0)
    options = parser.parse_args()
    qos = QoSProfile(
        depth=4000,
        reliability=ReliabilityPolicy.BEST_EFFORT if options.best_effort else ReliabilityPolicy.RELIABLE,
        durability=DurabilityPolicy.TRANSIENT_LOCAL if options.latched else DurabilityPolicy.VOLATILE,
    )
    with StopSignal() as stop, ros_node("talker", []) as node:
        publisher = node.create_publisher(Int64, options.topic, qos)
        for _ in stop.ticks(0.02):
            if options.latched or publisher.get_subscription_count():
                break
        for number, _ in zip(range(options.count), stop.ticks(options.period)):
            publisher.publish(Int64(data=options.first + number))
        print("sent", flush=True)
        for _ in stop.ticks(0.05):
            pass


if __name__ == "__main__":
    main()
