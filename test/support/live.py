"""Drives the monitor: its session with messages in memory, or its process over real topics."""

import json
import time
from importlib.util import find_spec

import numpy as np

from pose_eval_ros.io.messages import encoder
from pose_eval_ros.io.results import read_results
from pose_eval_ros.ros.message_types import message_class
from pose_eval_ros.workflows.score import score
from support.commands import POSE_EVAL
from support.stand_in_types import stand_in

POSE = "geometry_msgs/msg/PoseStamped"
MUG = {
    "objects": {"mug": {}},
    "estimators": {"net": {"source": "estimate", "object": "mug"}},
    "frames": [{"child": "mug", "source": "truth"}],
    "max_gap_s": 5,  # A test's own process may be kept waiting.
    "max_wait_s": 1,
}


def windows(messages, tick_ns=20_000_000):
    """The start, and then each tick's messages with its end."""
    start_ns = min(int(each.arrival_ns[0]) for each in messages)
    ends_ns = range(start_ns + tick_ns, max(int(each.arrival_ns[-1]) for each in messages) + tick_ns + 1, tick_ns)
    parts = (
        [each.take(slice(*each.arrival_ns.searchsorted([end - tick_ns, end]))) for each in messages] for end in ends_ns
    )
    # As live, each window owns its bytes.
    owned = ([p.from_payloads(p.topic, p.arrival_ns, p.payloads()) for p in part if len(p)] for part in parts)
    return start_ns, zip(owned, ends_ns)


def play(session, messages, each=lambda: None, waits=True):
    """Feeds faster than real time. It `waits` for the session's threads after each tick, so that nothing is shed."""
    start_ns, ticks = windows(messages)
    session.start(start_ns)
    for window, until_ns in ticks:
        session.step(window, until_ns)
        if waits:
            session.flush()
        each()
    session.stop()
    return session.progress().results()


def assert_same_results(live, offline):
    for name in ("records", "timeline", "episodes"):
        ours, theirs = getattr(live, name), getattr(offline, name)
        assert ours.keys() == theirs.keys(), name
        for column in ours:
            np.testing.assert_array_equal(ours[column], theirs[column], err_msg=f"{name}.{column}")
    assert live.summary["tracks"] == offline.summary["tracks"]


def assert_same_but_for_shed(live, offline):
    """Each column is the bag's, or null in exactly the records that are marked as shed. Returns those columns."""
    shed, thinned = live.records["shed"], []
    for name, theirs in offline.records.items():
        ours = live.records[name]
        np.testing.assert_array_equal(ours[~shed], theirs[~shed], err_msg=name)
        if name == "depth_note" and "shed" in ours:
            assert (ours[shed] == "shed").all()
        elif theirs.dtype == float and np.isnan(ours[shed]).all() and not np.isnan(theirs[shed]).all():
            thinned.append(name)
        else:
            np.testing.assert_array_equal(ours, theirs, err_msg=name)
    np.testing.assert_equal(dict(live.timeline), dict(offline.timeline))
    return sorted(thinned)


class Monitor:
    """`pose-eval monitor`, recording into a folder, and what it says on /diagnostics."""

    def __init__(self, ros, folder, config, *arguments, program=POSE_EVAL, **options):
        from diagnostic_msgs.msg import DiagnosticArray

        self.ros, self.config, self.bag, self.out = ros, folder / "config.yaml", folder / "bag", folder / "out"
        self.config.write_text(json.dumps(config))
        self._diagnostics = ros.collect(DiagnosticArray, "/diagnostics")
        files = "-c", self.config, "--record", self.bag, "--out", self.out
        self.process = ros.start(*program, "monitor", *files, *arguments, **options)

    def status(self, part):
        """The newest level, message and values of the status whose name ends so."""
        for array in self._diagnostics[-1:]:
            status = next(status for status in array.status if status.name.endswith(part))
            return status.level[0], status.message, {pair.key: pair.value for pair in status.values}
        return None, "", {}

    def messages(self, topic):
        return int(self.status("inputs")[2].get(topic, "0").split()[0])

    def finish(self, *signal_number):
        """The live results, after checking that the bag gives the same."""
        self.process.finish(*signal_number)
        score(self.bag, self.config, out=self.out.with_name("offline"))
        live = read_results(self.out)
        assert_same_results(live, read_results(self.out.with_name("offline")))
        return live


def publisher(ros, topic, type_name=POSE, **qos):
    """A publisher of raw bytes."""
    from rclpy.qos import QoSProfile

    kind = message_class(type_name) if find_spec(type_name.split("/")[0]) else stand_in(type_name)
    return ros.node.create_publisher(kind, topic, QoSProfile(depth=4000, **qos))


def await_subscribers(ros, *publishers):
    ros.until(lambda: all(each.get_subscription_count() for each in publishers))
    ros.pause(0.2)  # The other side matches a moment later.


class Mug:
    """Each call publishes the mug's truth and an estimate that is `error_m` off. None stands for silence."""

    def __init__(self, ros, truth="/truth", estimate="/estimate"):
        self.truth, self.estimate = publisher(ros, truth), publisher(ros, estimate)
        self.error_m = 0.001

    def __call__(self):
        stamp_ns = time.time_ns()
        y = np.sin(stamp_ns / 1e9) / 100
        self.truth.publish(encoder.pose_stamped(stamp_ns, "camera", [0, y, 1, 0, 0, 0, 1]))
        if self.error_m is not None:
            self.estimate.publish(encoder.pose_stamped(stamp_ns, "camera", [self.error_m, y, 1, 0, 0, 0, 1]))
        return stamp_ns
