"""A camera's topics frame by frame, to be written as a bag or published live."""

import numpy as np

from pose_eval_ros.io.bags.recorder import Recorder
from pose_eval_ros.io.messages import encoder
from pose_eval_ros.io.messages.definitions import definition_of
from pose_eval_ros.io.messages.raw import Messages, Topic
from support.rigs import stamps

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
    recorder = Recorder(path)
    topics = {name: Topic(name, kind, definition_of(kind)) for name, kind in TYPES.items()}
    for time_s in times_s:
        stamp_ns = int(stamps(time_s))
        payloads = frame_at(stamp_ns, time_s).items()
        recorder.write([Messages.from_payloads(topics[name], [stamp_ns + 10**7], [data]) for name, data in payloads])
    recorder.close()
    return path
