"""Bags of several instances of one object, with the track ids given frame by frame."""

import numpy as np

from pose_eval_ros.io.bags.recorder import Recorder
from pose_eval_ros.io.messages.definitions import definition_of
from pose_eval_ros.io.messages.raw import Messages, Topic
from pose_eval_ros.workflows.score import score
from support.courses import nanoseconds
from support.payloads import detection_array


def write_payloads(path, topics):
    """A bag, from each topic's type and its (arrival, payload) rows."""
    recorder, messages = Recorder(path), []
    for name, (kind, rows) in topics.items():
        arrival_ns, payloads = zip(*rows)
        messages.append(Messages.from_payloads(Topic(name, kind, definition_of(kind)), np.array(arrival_ns), payloads))
    recorder.write(messages)
    recorder.close()
    return path


def score_ids(folder, frames, instances):
    """Frames are 0.1 s apart. Each is a list of ids, by place: the instances', then places where nothing is.

    An id of None is no estimate.
    """
    rows = []
    for stamp_ns, ids in zip(nanoseconds(np.arange(len(frames)) / 10).tolist(), frames):
        seen = [("part", 1.0, name, [x, 0, 1, 0, 0, 0, 1]) for x, name in enumerate(ids) if name is not None]
        rows.append((stamp_ns + 1000, detection_array(stamp_ns, "camera", seen)))
    names = [f"part{x}" for x in range(instances)]
    config = {
        "objects": {"part": {"truth": names}},
        "estimators": {"tracker": {"source": "/poses"}},
        "frames": [{"child": name, "parent": "camera", "xyz": [x, 0, 1]} for x, name in enumerate(names)],
    }
    bag = write_payloads(folder / "bag", {"/poses": ("vision_msgs/msg/Detection3DArray", rows)})
    return score(bag, config).summary["tracks"][0]
