"""Topics made from arrays, scored both ways: from a bag of another recorder, and live with the verdict at each tick.

A topic is its type and its (arrival, payload) rows. Times are seconds.
"""

import numpy as np

from pose_eval_ros import score
from pose_eval_ros.io.messages import encoder
from pose_eval_ros.io.messages.definitions import definition_of
from pose_eval_ros.io.messages.raw import Messages, Topic
from pose_eval_ros.ros.monitor.session import Session
from pose_eval_ros.workflows.inputs import make_config
from pose_eval_ros.workflows.targets import load_targets
from support.identities import write_payloads
from support.live import assert_same_results, windows
from support.payloads import detection_array, tf_message
from support.streams import ns, seconds

CONFIG = {
    "objects": {"mug": {}},
    "estimators": {"net": {"source": "/poses", "object": "mug"}},
    "frames": [{"child": "mug", "source": "/mug"}],
}


def _topic(kind, arrival_s, payloads):
    return kind, sorted(zip(ns(arrival_s).tolist(), payloads), key=lambda row: row[0])


def poses(time_s, pose, delay_s=0.002, frame="camera", stamp_s=None):
    """`frame` is one name, or one for each pose."""
    stamps, frames = ns(time_s if stamp_s is None else stamp_s).tolist(), np.broadcast_to(frame, len(time_s)).tolist()
    payloads = map(encoder.pose_stamped, stamps, frames, pose)
    return _topic("geometry_msgs/msg/PoseStamped", np.add(time_s, delay_s), payloads)


def detections(time_s, lists, delay_s=0.03, frame="camera"):
    """Each list holds the (score, pose) of a frame's detections."""
    payloads = [
        detection_array(stamp, frame, [("mug", float(score), "", pose) for score, pose in seen])
        for stamp, seen in zip(ns(time_s).tolist(), lists)
    ]
    return _topic("vision_msgs/msg/Detection3DArray", np.add(time_s, delay_s), payloads)


def transforms(time_s, parent, child, pose, delay_s=0.002):
    payloads = [tf_message(stamp, [(parent, child, row)]) for stamp, row in zip(ns(time_s).tolist(), pose)]
    return _topic("tf2_msgs/msg/TFMessage", np.add(time_s, delay_s), payloads)


def flags(time_s, values):
    return _topic("std_msgs/msg/Bool", time_s, [encoder.encode("std_msgs/msg/Bool", data=bool(it)) for it in values])


def clock(time_s):
    kind = "rosgraph_msgs/msg/Clock"
    return _topic(
        kind, time_s, [encoder.encode(kind, clock=encoder.header(at, "")["stamp"]) for at in ns(time_s).tolist()]
    )


def joined(*topics):
    """Several publishers on one topic."""
    return topics[0][0], sorted((row for _, rows in topics for row in rows), key=lambda row: row[0])


def from_bag(folder, topics, start_s=None, end_s=None, **settings):
    bag = folder / "bag" if (folder / "bag").exists() else write_payloads(folder / "bag", topics)
    return score(bag, CONFIG | settings, start_s=start_s, end_s=end_s)


class Live:
    """The monitor's results, and at each tick its time, the first track's verdict, and whether `ok` was true."""

    def __init__(self, folder, topics, simulated=False, **settings):
        self.config, self.bag = make_config(CONFIG | settings), folder / "recording"
        session = Session(self.config, load_targets(self.config))
        session.record(self.bag)
        messages = [
            Messages.from_payloads(Topic(name, kind, definition_of(kind)), *map(list, zip(*rows)))
            for name, (kind, rows) in topics.items()
        ]
        start_ns, ticks = windows(messages)
        session.start(start_ns, simulated)
        outputs = [session.step(window, until_ns) for window, until_ns in ticks]
        session.stop()
        self.results = session.progress().results()
        self.track = self.results.summary["tracks"][0]
        self.time_s = seconds([output.now_ns for output in outputs if output.verdicts])
        self.verdicts = [output.verdicts[0] for output in outputs if output.verdicts]
        self.ok = np.array([verdict.state == "good" for verdict in self.verdicts])


def both_ways(folder, topics, **settings):
    """The first track of the bag's summary and of the live one, and the live run. Its recording must score the same."""
    live = Live(folder, topics, **settings)
    assert_same_results(live.results, score(live.bag, live.config))
    return [from_bag(folder, topics, **settings).summary["tracks"][0], live.track], live
