"""A scenario: the true poses of some bodies, one estimator's poses of one of them, and the config that fits.

The object is "drill", and the estimator "sim". Truth is published on /mocap/BODY, and estimates on /estimate.
"""

from dataclasses import dataclass, field

import numpy as np
import yaml

from pose_eval_ros import score
from pose_eval_ros.inputs.recording import recording_from_messages
from pose_eval_ros.workflows.inputs import make_config
from support.scenario import batches, files, topics
from support.scenario.poses import compose, invert, moved, to_matrix, to_pose
from support.scenario.times import ns

ESTIMATE = "/estimate"
ALL = slice(None)


@dataclass
class Trajectory:
    """Stamped poses, as one publisher sends them. The methods that change it do so in place."""

    time_s: np.ndarray  # Of the stamps.
    pose: np.ndarray
    delay_s: float | np.ndarray = 0.0  # From stamp to arrival.
    frame: str = "camera"

    @property
    def stamp_ns(self):
        return ns(self.time_s)

    @property
    def arrival_s(self):
        return self.time_s + self.delay_s

    @property
    def arrival_ns(self):
        return ns(self.arrival_s)

    def during(self, start_s, end_s):
        """A mask of the rows stamped from the start until before the end."""
        return (self.time_s >= start_s) & (self.time_s < end_s)

    def keep(self, rows):
        self.delay_s = np.broadcast_to(self.delay_s, self.time_s.shape)[rows]
        self.time_s, self.pose = self.time_s[rows], self.pose[rows]

    def drop(self, rows):
        self.keep(np.delete(np.arange(len(self.time_s)), rows))

    def move(self, shift=0.0, turn=(0.0, 0.0, 0.0), rows=ALL):
        """Shifts the poses in their frame, and turns them about their own axes by rotation vectors."""
        self.pose[rows] = moved(self.pose[rows], shift, turn)

    def transform(self, left=None, right=None, rows=ALL):
        """Replaces each pose T by `left @ T @ right`, where both are 4×4 matrices."""
        left, right = (np.eye(4) if side is None else side for side in (left, right))
        self.pose[rows] = to_pose(left @ to_matrix(self.pose[rows]) @ right)

    def shift_stamps(self, offset_s):
        """The arrival times stay as they are."""
        self.time_s, self.delay_s = self.time_s + offset_s, self.delay_s - offset_s

    def topic(self):
        return topics.poses(self.time_s, self.pose, self.delay_s, self.frame)


@dataclass
class Scenario:
    motions: dict  # By body, its exact motion. A camera that moves is the body "camera".
    bodies: dict  # By body, the Trajectory that the ground truth reports.
    estimates: Trajectory  # In the camera frame.
    random: np.random.Generator  # Faults and mistakes draw from it.
    seconds: float
    rate_hz: float  # Of the camera.
    speed: float = 1.0  # The factor on the usual speed of the motion.
    camera: np.ndarray | None = None  # The pose of a fixed camera in the world, as the config gives it.
    settings: dict = field(default_factory=dict)  # Sections that replace those of the config.
    simulation: object = None  # The Simulation behind a simulated_scenario.

    @property
    def truth(self):
        return self.bodies["drill"]

    @property
    def motion(self):
        return self.motions["drill"]

    def true_poses(self, time_s, body="drill"):
        """What a perfect estimator would give."""
        return self._in_camera(time_s, self.motions[body](time_s))

    def config(self, mesh=None, images=False, **settings):
        """For the scenario's topics, as a dict."""
        frames = [{"child": name, "source": f"/mocap/{name}"} for name in self.bodies]
        if self.camera is not None:
            pose = self.camera.tolist()
            frames.append({"child": "camera", "parent": "world", "xyz": pose[:3], "quat_xyzw": pose[3:]})
        return {
            "objects": {name: {"mesh": str(mesh)} if mesh else {} for name in self._objects()},
            "estimators": {"sim": {"source": ESTIMATE, "object": "drill"}},
            "frames": frames,
            **(self.simulation.settings(images) if self.simulation else {}),
            **self.settings,
            **settings,
        }

    def write_config(self, folder, mesh=False, **settings):
        """Only a simulated scenario has a mesh."""
        if mesh:
            self.simulation.write_mesh(folder / "drill.ply")
        path = folder / "config.yaml"
        path.write_text(yaml.safe_dump(self.config("drill.ply" if mesh else None, **settings), sort_keys=False))
        return path

    def topics(self, images=False):
        """Only a simulated scenario has camera info and images."""
        sent = {f"/mocap/{name}": body.topic() for name, body in self.bodies.items()}
        return sent | {ESTIMATE: self.estimates.topic()} | (self.simulation.topics(images) if self.simulation else {})

    def messages(self, images=False):
        """As a `Run` or a `Session` is fed."""
        return topics.to_messages(self.topics(images))

    def recording(self, **settings):
        """The recording and the config, as `doctor` and `calibrate` take them."""
        config = make_config(self.config(**settings))
        return recording_from_messages(config, [self.messages()]), config

    def batch(self):
        """As the evaluator is fed."""
        edges = [
            batches.edge(body.time_s, body.pose, name, body.frame, arrival_s=body.arrival_s)
            for name, body in self.bodies.items()
        ]
        if self.camera is not None:
            edges.append(batches.edge([0.0], [self.camera], "camera", "world", "static"))
        sent = self.estimates
        estimates = batches.estimates(sent.time_s, sent.pose, sent.arrival_s, sent.frame, "sim", "drill")
        return batches.whole(max(sent.arrival_s.max(), self.truth.arrival_s.max()) + 1e-9, *edges, estimates)

    def write_bag(self, path, images=False):
        """Images take 1.5 MB a frame at 640×480: use `Scene(camera=smaller(VGA, 2))` or a short scenario."""
        return files.write_bag(path, self.topics(images))

    def write_files(self, folder):
        """Writes the drill's truth and the estimates as TUM files in the camera frame. Returns the two paths."""
        estimate = files.write_tum(folder / "estimate.tum", self.estimates.time_s, self.estimates.pose)
        return self._write_body(folder / "truth.tum", "drill"), estimate

    def score(self, folder, estimators=("sim",), target="drill", out=None, **settings):
        """The results from TUM files. Each of `estimators` gives the same poses, and `target` renames the drill."""
        folder.mkdir(parents=True, exist_ok=True)
        truth, estimate = self.write_files(folder)
        others = {name: self._write_body(folder / f"{name}.tum", name) for name in self._objects() if name != "drill"}
        sources = {target: truth, **others}
        config = {
            "objects": {name: {} for name in sources},
            "estimators": {name: {"source": str(estimate), "object": target, "frame": "camera"} for name in estimators},
            "frames": [{"child": name, "parent": "camera", "source": str(path)} for name, path in sources.items()],
        }
        return score(config=config | self.settings | settings, out=out)

    def track(self, folder, **settings):
        """The summary of the first track that `score` gives."""
        return self.score(folder, **settings).summary["tracks"][0]

    def _objects(self):
        return [name for name in self.bodies if name != "camera"]

    def _in_camera(self, time_s, pose):
        if self.truth.frame == "camera":
            return pose
        return compose(invert(self.motions["camera"](time_s) if self.camera is None else self.camera), pose)

    def _write_body(self, path, name):
        body = self.bodies[name]
        return files.write_tum(path, body.time_s, self._in_camera(body.time_s, body.pose))
