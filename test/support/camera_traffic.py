"""A camera's topics frame by frame, to be written as a bag or published live."""

import numpy as np

from pose_eval_ros.io.messages import encoder
from support.scenario.files import write_bag
from support.scenario.times import ns

TYPES = {
    "/info": "sensor_msgs/msg/CameraInfo",
    "/depth": "sensor_msgs/msg/Image",
    "/color": "sensor_msgs/msg/Image",
    "/estimate": "geometry_msgs/msg/PoseStamped",
}


def frame(stamp_ns, camera, depth_m=None, grey=None, estimate=None):
    """The bytes of each topic's message."""
    payloads = {"/info": encoder.camera_info(stamp_ns, camera)}
    if depth_m is not None:
        payloads["/depth"] = encoder.image(stamp_ns, "camera", np.round(depth_m * 1000).astype("<u2"), "16UC1")
    if grey is not None:
        payloads["/color"] = encoder.image(stamp_ns, "camera", grey, "mono8")
    if estimate is not None:
        payloads["/estimate"] = encoder.pose_stamped(stamp_ns, "camera", estimate)
    return payloads


def write_frames(path, times_s, frame_at):
    """A bag of `frame_at(stamp_ns, time_s)` for each time."""
    sent = {}
    for time_s in times_s:
        stamp_ns = int(ns(time_s))
        for name, payload in frame_at(stamp_ns, time_s).items():
            sent.setdefault(name, (TYPES[name], []))[1].append((stamp_ns + 10**7, payload))
    return write_bag(path, sent)
