"""The tracker and the monitor as processes of their own, fed images over real topics."""

import json
import time

import numpy as np
import pytest
from support.camera_traffic import TYPES, frame
from support.commands import POSE_EVAL
from support.depth_scenes import at, box, depth_of, drill
from support.live import Monitor, await_subscribers, publisher
from support.printed import MARKER, drawing, photograph
from support.ros import needs_ros, ros_domain

from pose_eval_ros.geometry import poses
from pose_eval_ros.perception.scene import VGA, downscale_camera
from pose_eval_ros.perception.scene_mesh import write_drill

pytestmark = needs_ros
CAMERA = downscale_camera(VGA, 2)
POSE, T_CAMERA_MARKER = at(0.02, 0.01, 0.7, (1.2, 0.3, 0.2)), at(0, 0, 0.35, (2.6, 0, 0))
DEPTH_M = depth_of((drill(), POSE), (box(4, 4, 0.02), at(0, 0, 1.2)), camera=CAMERA)


class Feed:
    """Each call publishes a frame of `content`, at most ten a second."""

    def __init__(self, ros, **content):
        self.content = {"camera": CAMERA, "depth_m": DEPTH_M, **content}
        self.publishers = {name: publisher(ros, name, TYPES[name]) for name in frame(0, **self.content)}
        self._due_s = 0

    def __call__(self):
        if time.monotonic() > self._due_s:
            self._due_s = time.monotonic() + 0.1
            for name, payload in frame(time.time_ns(), **self.content).items():
                self.publishers[name].publish(payload)


def test_the_tracker_publishes_poses_goes_silent_when_lost_and_names_bad_input(tmp_path):
    from diagnostic_msgs.msg import DiagnosticArray
    from geometry_msgs.msg import PoseStamped
    from std_msgs.msg import Float64

    write_drill(tmp_path / "drill.ply")
    with ros_domain(tmp_path) as ros:
        heard, confidence = (
            ros.collect(PoseStamped, "/left/tracker/pose"),
            ros.collect(Float64, "/left/tracker/confidence"),
        )
        reports = ros.collect(DiagnosticArray, "/diagnostics")
        inputs = "--depth", "/depth", "--info", "/info", "--mesh", tmp_path / "drill.ply", "--initial-from", "/estimate"
        output = "--json", "--out", tmp_path / "live.tum", "--ros-args", "-r", "__ns:=/left"
        process = ros.start(*POSE_EVAL, "track", *inputs, *output)

        def says(level, words, each=None):
            ros.until(lambda: reports and (s := reports[-1].status[0]).level[0] == level and words in s.message, each)

        says(2, "no depth on /depth: it has no publisher")
        feed = Feed(ros, estimate=POSE + np.array([0.02, 0, 0, 0, 0, 0, 0]))
        says(0, "tracking", feed)
        ros.until(lambda: heard and confidence and confidence[-1].data > 0.9, feed)
        position = heard[-1].pose.position
        assert [position.x, position.y, position.z] == pytest.approx(POSE[:3], abs=0.001)
        assert heard[-1].header.frame_id == "camera"

        feed.content["depth_m"] = np.full_like(DEPTH_M, 0.3)
        says(1, "lost", feed)
        hidden_ns = time.time_ns()
        ros.until(lambda: confidence[-1].data == 0, feed)
        feed.content |= {"depth_m": DEPTH_M, "camera": VGA}
        says(2, "the depth is 320×240", feed)
        assert all(pose.header.stamp.sec * 10**9 + pose.header.stamp.nanosec < hidden_ns for pose in heard)
        feed.content["camera"] = CAMERA
        says(0, "tracking", feed)
        assert json.loads(process.finish())["poses"] == len(np.loadtxt(tmp_path / "live.tum"))


def test_the_monitor_takes_truth_from_a_fiducial_and_health_from_depth_as_its_bag_does(tmp_path):
    from std_msgs.msg import Bool

    write_drill(tmp_path / "drill.ply")
    offset = poses.between(T_CAMERA_MARKER, POSE).tolist()
    config = {
        "objects": {"drill": {"mesh": "drill.ply"}, "unmarked": {"mesh": "drill.ply", "truth": []}},
        "estimators": {
            "a": {"source": "/estimate", "object": "drill"},
            "b": {"source": "/estimate", "object": "unmarked"},
        },
        "frames": [
            {"child": "marker", "fiducial": MARKER.model_dump(exclude_none=True)},
            {"child": "drill", "parent": "marker", "xyz": offset[:3], "quat_xyzw": offset[3:]},
        ],
        "camera": {"info": "/info", "color": "/color", "depth": "/depth"},
        "max_gap_s": 5,
    }
    grey = photograph(drawing(MARKER), T_CAMERA_MARKER, CAMERA, np.random.default_rng(0))
    with ros_domain(tmp_path) as ros:
        monitor, feed = Monitor(ros, tmp_path, config), Feed(ros, grey=grey, estimate=POSE)
        oks = [ros.collect(Bool, f"/pose_eval/{track}/ok") for track in ("a/drill", "b/unmarked")]
        await_subscribers(ros, *feed.publishers.values())
        ros.until(lambda: all(ok and ok[-1].data for ok in oks), feed)
        feed.content["estimate"] = POSE + np.array([0.06, 0, 0, 0, 0, 0, 0])
        ros.until(lambda: monitor.status("unmarked")[0] == 1 and "suspect" in monitor.status("unmarked")[1], feed)
        assert not oks[1][-1].data
        records = monitor.finish().records
    errors_m = records["translation_m"][records["status"] == "scored"]
    assert (errors_m.min(), errors_m.max()) == pytest.approx((0, 0.06), abs=0.002)
    assert np.nanmin(records["vsd"]) < 0.1 and np.nanmax(records["vsd"]) > 0.5
    assert "depth" in records["suspect"]
