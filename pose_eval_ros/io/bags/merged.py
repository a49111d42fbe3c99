"""Reads several bags as one, merged by log time. Conflicting topics or clocks are an error."""

from collections import Counter
from contextlib import ExitStack
from functools import cached_property
from itertools import combinations

import numpy as np

from pose_eval_ros.errors import Finding, InputError
from pose_eval_ros.io.bags.bag import Bag, Timing
from pose_eval_ros.io.bags.parts import PendingRead
from pose_eval_ros.io.bags.source import BagGroup
from pose_eval_ros.io.messages.decoder import Decoder

_TF_TYPES = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")
_UNEVEN_S = 1.0  # Bags that start or end further apart than this get a finding.
_REMOVE = "Remove it from one of them, as with `ros2 bag convert`."

_Transforms = dict[str, tuple[str, list[float]]]  # By child frame: its parent, and its latest pose.


class MergedBag(Bag):
    """Each topic comes from the bag that has its messages. Only a TF topic may have some in several."""

    def __init__(self, group: BagGroup) -> None:
        self.source = group
        with ExitStack() as resources:
            self._bags = [resources.enter_context(Bag(path)) for path in group.paths]
            _require_one_clock(self._bags)
            self._resources = resources.pop_all()
        self.topics = {name: topic for bag in self._bags for name, topic in bag.topics.items()}
        self._holders: dict[str, list[Bag]] = {}
        for name in self.topics:
            declaring = [bag for bag in self._bags if name in bag.topics]
            holders = [bag for bag in declaring if len(declaring) == 1 or bag.counts[name]] or declaring[:1]
            self._holders[name], self.topics[name] = holders, holders[0].topics[name]
        self._unchecked = {name for name, holders in self._holders.items() if len(holders) > 1}

    @cached_property
    def counts(self) -> dict[str, int]:
        counts: Counter[str] = Counter()
        for bag in self._bags:
            counts.update(bag.counts)
        return dict(counts)

    @property
    def findings(self) -> list[Finding]:
        return [finding for bag in self._bags for finding in bag.findings]

    def overlap_findings(self, start_s: float | None, end_s: float | None) -> list[Finding]:
        first_ns, last_ns = max(bag.start_ns for bag in self._bags), min(bag.end_ns for bag in self._bags)
        first_s, last_s, whole_s = ((at_ns - self.start_ns) / 1e9 for at_ns in (first_ns, last_ns, self.end_ns))
        if max(first_s - (start_s or 0), min(end_s or whole_s, whole_s) - last_s) <= _UNEVEN_S:
            return []
        message = (
            f"The bags all record for only {last_s - first_s:.1f} s of the run's {whole_s:.1f} s. "
            "Time in which the estimates were not recorded can count against the estimator."
        )
        fix = f"To score only the shared time, add --start {first_s:.2f} --end {last_s:.2f}."
        return [Finding("bags_overlap_partly", message, fix)]

    @cached_property
    def _timing(self) -> Timing:
        return Timing(min(bag.start_ns for bag in self._bags), max(bag.end_ns for bag in self._bags), [])

    def _pending_reads(self, numbers: dict[str, int], start_ns: int) -> list[PendingRead]:
        for name in sorted(self._unchecked & numbers.keys()):
            _require_no_conflict(name, self._holders[name])
            self._unchecked.remove(name)
        pending_reads = []
        for bag in self._bags:
            own = {name: number for name, number in numbers.items() if bag in self._holders[name]}
            pending_reads += bag._pending_reads(own, start_ns)
        return pending_reads


def _require_one_clock(bags: list[Bag]) -> None:
    """Raises unless each bag's log times never go back, and all the bags overlap in time."""
    for bag in bags:
        if not bag.end_ns and not any(bag.counts.values()):
            raise InputError(f"The bag {bag.source} has no messages. Leave it out, or record it again.")
        if bag.clock_steps:
            raise InputError(
                f"The log times of {bag.source} go back, so it cannot be merged with another bag by time. "
                "Record all topics into one bag, or start new recordings after each reset of the clock."
            )
    early, late = min(bags, key=lambda bag: bag.end_ns), max(bags, key=lambda bag: bag.start_ns)
    if late.start_ns > early.end_ns:
        raise InputError(
            f"{early.source} and {late.source} share no time: the first ends "
            f"{(late.start_ns - early.end_ns) / 1e9:,.1f} s before the second starts. Bags of one run must be logged "
            "on one clock. To record an estimator on a replayed bag, play with --clock and record with --use-sim-time."
        )


def _require_no_conflict(name: str, bags: list[Bag]) -> None:
    """Bags may share a TF topic, if each has its own frames. A static frame may be in several, with one value."""
    topics, both = [bag.topics[name] for bag in bags], f"both {bags[0].source} and {bags[1].source}"
    if any(topic.type not in _TF_TYPES for topic in topics):
        raise InputError(f"{name} has messages in {both}, so it is not clear which to use. {_REMOVE}")
    if len({topic.encoding for topic in topics}) > 1:
        raise InputError(
            f"{name} is in both a ROS 1 and a ROS 2 bag, of {BagGroup(tuple(bag.path for bag in bags))}. "
            "Convert the ROS 1 bag with `rosbags-convert`."
        )
    is_static = name.endswith("tf_static")
    for (one, ours), (other, theirs) in combinations([(bag, _transforms(bag, name)) for bag in bags], 2):
        for child in sorted(ours.keys() & theirs.keys()):
            if not (is_static and ours[child] == theirs[child]):
                raise InputError(
                    f"The frame '{child}' is on {name} in both {one.source} and {other.source}"
                    f"{', with different values' * is_static}, so it is not clear which to use. {_REMOVE}"
                )


def _transforms(bag: Bag, name: str) -> _Transforms:
    found, decoder = {}, Decoder(bag.topics[name])
    for (messages,) in bag.read([name]):
        rows = decoder.poses(messages)
        bodies, from_end = np.unique(rows.body[::-1], return_index=True)
        for body, pose in zip(bodies.tolist(), rows.pose[::-1][from_end].tolist()):
            if body >= 0:  # Not the row of an empty message.
                pose[3:] = max(pose[3:], [-value for value in pose[3:]])  # q and -q are one rotation.
                found[rows.bodies[body].name] = rows.bodies[body].frame, pose
    return found
