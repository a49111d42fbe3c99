"""An arm with a wrist camera that picks three objects in turn, nine times in all, as ROS topics.

Each pick takes 6 s. The arm looks at 0.5 s, comes down, starts to close at 3 s, carries the object to a new place,
and opens at 5 s. The estimator's error is planted for each pick, and holds from its start until the gripper has closed.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy.spatial.transform import Rotation

from pose_eval_ros.workflows.score import score
from support.scenario import topics
from support.scenario.files import write_bag
from support.scenario.times import ns, ticks
from support.traffic import header, serialise

PICK_S, LOOK_S, CLOSE_S, REPORT_S, END_S = 6.0, 0.5, 3.0, 5.5, 5.7
STARTS_S = 1 + PICK_S * np.arange(9)
SECONDS = 56
OPEN_M, GRIPPING_M = 0.04, 0.015
GRIPPER = {"joint": "finger", "open": OPEN_M, "closed": 0.0, "tool": "tool0"}
FLIP = "flip"


def joint_states(time_s, positions, stamped=True):
    """`positions` are by joint name."""
    rows = zip(ns(time_s).tolist(), np.transpose(list(positions.values())).tolist())
    values = ({"header": header(at * stamped, ""), "name": list(positions), "position": row} for at, row in rows)
    payloads = [serialise("sensor_msgs/JointState", value | {"velocity": [], "effort": []}) for value in values]
    return "sensor_msgs/msg/JointState", list(zip(ns(time_s + 0.003).tolist(), payloads))


def names(time_s, values):
    payloads = [serialise("std_msgs/String", {"data": value}) for value in values]
    return "std_msgs/msg/String", list(zip(ns(time_s).tolist(), payloads))


def _as_poses(xyz, yaw=0.0):
    quaternions = Rotation.from_rotvec(np.outer(np.broadcast_to(yaw, len(xyz)), [0, 0, 1])).as_quat()
    return np.column_stack([xyz, quaternions])


@dataclass
class Picks:
    """`errors` are by pick, from 0: metres along x, or FLIP. The arm goes where the estimate says."""

    errors: dict = field(default_factory=dict)
    bodies: tuple = ("mug", "box", "can")
    classes: tuple = ("mug", "box", "can")
    hidden_s: tuple = (0, 0)  # When in each pick the target's markers are hidden.
    belt_m_per_s: float = 0.0  # All objects move along y.

    def target(self, pick):
        return self.bodies[pick % 3]

    def shift_m(self, pick):
        return 0.0 if (error := self.errors.get(pick, 0.0)) == FLIP else error

    def position(self, body, time_s):
        """Each pick pushes its object by 8 cm as soon as the fingers touch it, and carries it 8 cm further."""
        index, time_s = self.bodies.index(body), np.asarray(time_s, float)
        moved = sum(
            np.interp(time_s - start, [3.25, 3.45, 4, 4.8], [0, 0.08, 0.08, 0.16]) for start in STARTS_S[index::3]
        )
        return np.column_stack([0.5 * index + 0 * time_s, moved + self.belt_m_per_s * time_s, 0 * time_s])

    def tool(self, time_s):
        times_s, places = [0.0], [[0.5, 0, 0.4]]
        for pick, start in enumerate(STARTS_S):
            grasp = self.position(self.target(pick), [start + CLOSE_S])[0] + [self.shift_m(pick), 0, 0]
            times_s += (start + np.array([0.3, 1, 2.5, 3.5, 5.5])).tolist()
            places += (grasp + np.outer([0.4, 0.4, 0, 0, 0.4], [0, 0, 1])).tolist()
        return np.column_stack([np.interp(time_s, times_s, axis) for axis in np.transpose(places)])

    def estimate(self, body, time_s, wrong_until_s=CLOSE_S + 0.5, frame="camera"):
        xyz, yaw = self.position(body, time_s), np.zeros(len(time_s))
        for pick, error in self.errors.items():
            wrong = (self.target(pick) == body) & (time_s >= STARTS_S[pick]) & (time_s < STARTS_S[pick] + wrong_until_s)
            xyz[wrong, 0] += self.shift_m(pick)
            yaw[wrong] = np.pi * (error == FLIP)
        return _as_poses(xyz - np.add(self.tool(time_s), [0, 0, 0.1]) * (frame == "camera"), yaw)

    def detections(self, time_s, only=None, **options):
        """All three objects at each time, or `only` one for each time."""
        seen = {body: self.estimate(body, time_s, **options) for body in self.bodies}
        payloads = []
        for row, stamp_ns in enumerate(ns(time_s).tolist()):
            found = [(label, 1.0, "", seen[body][row]) for body, label in zip(self.bodies, self.classes)]
            payloads.append(topics.detection_array(stamp_ns, "camera", found if only is None else [found[only[row]]]))
        return "vision_msgs/msg/Detection3DArray", list(zip(ns(time_s + 0.05).tolist(), payloads))

    def committed(self, frame="camera", restamped=False):
        """The pose of each look, published while the arm is already on its way."""
        looks_s = STARTS_S + LOOK_S
        sent = [self.estimate(self.target(pick), looks_s[[pick]], frame=frame)[0] for pick in range(9)]
        return topics.poses(looks_s + 1.5, np.array(sent), 0, frame, looks_s + 1.5 * restamped)

    def finger(self, time_s):
        knots_s = np.add.outer(STARTS_S, [CLOSE_S, CLOSE_S + 0.3, 5, 5.3]).ravel()
        return np.interp(time_s, knots_s, [OPEN_M, GRIPPING_M, GRIPPING_M, OPEN_M] * 9)

    def topics(self):
        time_s, spans_s = ticks(0, SECONDS, 50), np.add.outer(STARTS_S, [0, END_S]).ravel()
        found = {
            "/tool": topics.poses(time_s, _as_poses(self.tool(time_s)), frame="base"),
            "/detections": self.detections(ticks(0, SECONDS - 0.2, 10)),
            "/joint_states": joint_states(time_s, {"elbow": np.sin(time_s), "finger": self.finger(time_s)}),
            "/target": names(spans_s, [name for pick in range(9) for name in (self.target(pick), "")]),
            "/busy": topics.flags(spans_s, [True, False] * 9),
            "/succeeded": topics.flags(STARTS_S + REPORT_S, [pick not in self.errors for pick in range(9)]),
        }
        for index, body in enumerate(self.bodies):
            since_s = time_s[:, None] - STARTS_S[index::3]
            seen_s = time_s[~((since_s > self.hidden_s[0]) & (since_s < self.hidden_s[1])).any(axis=1)]
            found[f"/mocap/{body}"] = topics.poses(seen_s, _as_poses(self.position(body, seen_s)), frame="base")
        return found

    def config(self, net=None, **settings):
        truths = {name: [body for body, own in zip(self.bodies, self.classes) if own == name] for name in self.classes}
        return {
            "objects": {name: {"truth": bodies} for name, bodies in truths.items()},
            "estimators": {"net": {"source": "/detections", **(net or {})}},
            "frames": [
                {"child": "tool0", "source": "/tool", "holds": True},
                {"child": "camera", "parent": "tool0", "xyz": [0, 0, 0.1]},
                *({"child": body, "source": f"/mocap/{body}", "holds": True} for body in self.bodies),
            ],
            "tolerance": {"translation_m": 0.02},
            "outcomes": "/succeeded",
            **settings,
        }

    def score(self, folder, changed=None, net=None, out=None, **settings):
        """Scores a bag of the topics, with some `changed`."""
        bag = write_bag(folder / f"bag{len(list(folder.iterdir()))}", self.topics() | (changed or {}))
        return score(bag, self.config(net, **settings), out=out)


def each(results, name, section="attempts"):
    """One value of all tracks' attempts or outcomes, in the order of time."""
    entries = [entry for track in results.summary["tracks"] for entry in track[section]["each"]]
    return [entry[name] for entry in sorted(entries, key=lambda entry: entry["time_ns"])]


def codes(results):
    return {finding["code"] for finding in results.summary["findings"]}
