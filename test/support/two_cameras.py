"""Two cameras side by side, 2 m apart, and a plate that slides from before one to before the other in 10 s.

The plate is 1 m ahead, at x = 0.2 m/s * t. `left` sees it until 2.5 s, and `right`, with a wider lens, from 5 s on.
Each has an estimator, which speaks only while its camera sees the plate, and is 1 cm off along x.
"""

import numpy as np
import trimesh

from pose_eval_ros.geometry.camera import Camera
from pose_eval_ros.io.messages import encoder
from support.scenario import files
from support.scenario.times import ns
from support.scenario.topics import to_messages

CAMERAS = {
    "left": Camera(160.0, 160.0, 79.5, 59.5, 160, 120, frame="left_optical"),
    "right": Camera(80.0, 80.0, 79.5, 59.5, 160, 120, frame="right_optical"),
}
CAMERA_X_M = {"left": 0.0, "right": 2.0}
SEEN_S = {"left": (0, 2.5), "right": (5, 10)}
GREY = {"left": 60, "right": 180}
DEPTH_MM = {"left": 1000, "right": 500}  # `left` sees a wall in the plate's plane, and `right` one that hides it.
ERROR_M = 0.01
POSE, IMAGE = "geometry_msgs/msg/PoseStamped", "sensor_msgs/msg/Image"
KINDS = {"info": "sensor_msgs/msg/CameraInfo", "color": IMAGE, "depth": IMAGE, "pose": POSE}
TYPES = {"/truth": POSE} | {f"/{name}/{part}": kind for name in CAMERAS for part, kind in KINDS.items()}


def config(folder, names=tuple(CAMERAS)):
    """The estimator `on_NAME` works on the camera NAME."""
    corners = [(-0.1, -0.1, 0), (0.1, -0.1, 0), (0.1, 0.1, 0), (-0.1, 0.1, 0)]
    trimesh.Trimesh(corners, [(0, 2, 1), (0, 3, 2)]).export(folder / "plate.ply")
    mounts = [{"child": it.frame, "parent": "world", "xyz": [CAMERA_X_M[name], 0, 0]} for name, it in CAMERAS.items()]
    return {
        "objects": {"plate": {"mesh": str(folder / "plate.ply")}},
        "estimators": {f"on_{name}": {"source": f"/{name}/pose", "object": "plate", "camera": name} for name in names},
        "frames": [{"child": "plate", "source": "/truth"}, *mounts],
        "cameras": {name: {part: f"/{name}/{part}" for part in ("info", "color", "depth")} for name in names},
        "tolerance": {"max_age_s": 0.15},
    }


def payloads(stamp_ns, x_m, speaking, error_m=ERROR_M, cameras=tuple(CAMERAS)):
    """One moment's messages by topic, with the plate at `x_m`."""
    sent = {"/truth": encoder.pose_stamped(stamp_ns, "world", [x_m, 0, 1, 0, 0, 0, 1])}
    for name in cameras:
        frame, size = CAMERAS[name].frame, (120, 160)
        sent[f"/{name}/info"] = encoder.camera_info(stamp_ns, CAMERAS[name])
        sent[f"/{name}/color"] = encoder.image(stamp_ns, frame, np.full(size, GREY[name], np.uint8), "mono8")
        sent[f"/{name}/depth"] = encoder.image(stamp_ns, frame, np.full(size, DEPTH_MM[name], "<u2"), "16UC1")
        if name in speaking:
            pose = [x_m - CAMERA_X_M[name] + error_m, 0, 1, 0, 0, 0, 1]
            sent[f"/{name}/pose"] = encoder.pose_stamped(stamp_ns, frame, pose)
    return sent


def topics(error_m=ERROR_M):
    """The whole slide at 10 Hz. The cameras take turns, so that they share no stamp."""
    rows = {topic: [] for topic in TYPES}
    for step in range(200):
        time_s, name = 0.025 + step / 20, list(CAMERAS)[step % 2]
        speaking = [name] if SEEN_S[name][0] < time_s < SEEN_S[name][1] else []
        for topic, payload in payloads(int(ns(time_s)), 0.2 * time_s, speaking, error_m, [name]).items():
            rows[topic].append((int(ns(time_s + (0.02 if topic.endswith("pose") else 0.001))), payload))
    return {topic: (kind, rows[topic]) for topic, kind in TYPES.items()}


def messages(error_m=ERROR_M):
    return to_messages(topics(error_m))


def write_bag(path, error_m=ERROR_M):
    return files.write_bag(path, topics(error_m))
