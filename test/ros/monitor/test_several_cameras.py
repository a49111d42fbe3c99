"""The monitor with two cameras, over real topics."""

import time

import numpy as np
import pytest
from support import two_cameras
from support.live import Monitor, await_subscribers, publisher
from support.ros import needs_ros, ros_domain
from support.two_cameras import CAMERAS, ERROR_M, GREY, TYPES

from pose_eval_ros.io.bags.bag import Bag
from pose_eval_ros.report.appearance import GOOD_RGB

pytestmark = needs_ros


def test_each_camera_has_its_own_overlay_and_scores_and_the_bag_gives_the_same(tmp_path):
    from sensor_msgs.msg import Image

    config = two_cameras.config(tmp_path) | {"max_gap_s": 5, "max_wait_s": 1, "tolerance": {"max_age_s": 2}}
    with ros_domain(tmp_path) as ros:
        monitor = Monitor(ros, tmp_path, config)
        senders = {topic: publisher(ros, topic, kind) for topic, kind in TYPES.items()}
        overlays = {name: ros.collect(Image, f"/pose_eval/overlay/{name}", 1) for name in CAMERAS}
        await_subscribers(ros, *senders.values())

        def show_to(name, x_m):
            """Holds the plate before one camera, until that camera's overlay shows a good estimate."""

            def send():
                stamp_ns = time.time_ns()
                swaying_m = x_m + np.sin(stamp_ns / 1e9) / 100
                for topic, payload in two_cameras.payloads(stamp_ns, swaying_m, [name]).items():
                    senders[topic].publish(payload)
                ros.pause(0.05)

            def pixels():
                return np.reshape(overlays[name][-1].data, (480, 640, 3))

            ros.until(lambda: overlays[name] and (pixels()[100:] == GOOD_RGB).all(axis=2).any(), send)
            assert (overlays[name][-1].header.frame_id, np.median(pixels())) == (CAMERAS[name].frame, GREY[name])

        show_to("left", 0)
        show_to("right", 2)
        results = monitor.finish()

    for name, visibility in (("left", 1), ("right", 0)):
        own = (results.records["estimator"] == f"on_{name}") & np.isfinite(results.records["visibility"])
        assert own.any() and (results.records["visibility"][own] == visibility).all()
        assert results.records["mspd_px"][own] == pytest.approx(CAMERAS[name].fx * ERROR_M, rel=1e-4)
    with Bag(monitor.bag) as bag:
        assert set(TYPES) <= set(bag.topics)
