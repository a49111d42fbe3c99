"""One motion, and its traffic as each common estimator and mocap driver shapes it."""

import numpy as np
from scipy.spatial.transform import Rotation

from support.traffic import START_NS, header, hypothesis, transform

SECONDS = 4
OFFSET_M = 0.01  # Of every estimate, along the camera's x axis.
LATENCY_NS = 30_000_000
TRUTH_NS = START_NS + np.arange(-10, SECONDS * 100 + 10) * 10_000_000
IMAGE_NS = START_NS + np.arange(SECONDS * 10) * 100_000_000 + 3_000_000
LOST = slice(15, 27)  # Images in which a system that can lose the object does.
HIDDEN_NS = IMAGE_NS[10] - 20_000_000, IMAGE_NS[19] + 20_000_000  # Ten images in which mocap is occluded.
ELSEWHERE = [0.4, 0.3, 2.0, 0, 0, 0, 1]
POSE, TF = "geometry_msgs/PoseStamped", "tf2_msgs/TFMessage"
ARRAY_3D, ARRAY_2D = "vision_msgs/Detection3DArray", "vision_msgs/Detection2DArray"


def true_pose(stamp_ns, shift_m=0.0):
    """Steady in speed and in turn, so that interpolation is exact."""
    seconds = (stamp_ns - START_NS) / 1e9
    turn = Rotation.from_rotvec(np.array([0.1, 0.2, 0.3]) * (1 + seconds)).as_quat()
    return [0.05 * seconds - 0.1, 0.02 * seconds + shift_m, 1.0, *turn]


def seen_pose(stamp_ns, shift_m=0.0):
    x, *rest = true_pose(stamp_ns, shift_m)
    return [x + OFFSET_M, *rest]


def stamped(stamp_ns, pose, frame="camera"):
    return {"header": header(stamp_ns, frame), "pose": pose}


def detection(stamp_ns, label, score, pose, track_id=""):
    return {"header": header(stamp_ns, "camera"), "results": [hypothesis(label, score, pose)], "id": track_id}


def tf(*edge):
    return {"transforms": [transform(*edge)]}


def estimates(type_name, make, topic="/estimate"):
    """Bag rows from `make(stamp, pose, lost)`, which gives a message, several, or None."""
    made = [(at, make(int(at), seen_pose(at), at in IMAGE_NS[LOST])) for at in IMAGE_NS]
    return [
        (at + LATENCY_NS + index, topic, type_name, value)
        for at, values in made
        for index, value in enumerate(values if isinstance(values, list) else [values] * bool(values))
    ]


def truth(type_name=POSE, make=lambda at, pose, hidden: stamped(at, pose), topic="/truth"):
    """Bag rows from `make(stamp, pose, hidden)`, which gives a message or None."""
    made = [(at, make(int(at), true_pose(at), HIDDEN_NS[0] < at < HIDDEN_NS[1])) for at in TRUTH_NS]
    return [(at + 1_000_000, topic, type_name, value) for at, value in made if value]


def plain_estimates():
    return estimates(POSE, lambda at, pose, lost: stamped(at, pose))


def listing(stamp_ns, **fields):
    return {"header": header(stamp_ns, "camera"), **fields}
