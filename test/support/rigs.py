"""Simulated rigs with known answers, as arrays, messages, bags and TUM files.

    rig = make_rig(seed=3, faults=["flip", "lost"])
    bag, config = rig.write_bag(tmp_path / "bag"), rig.write_config(tmp_path)
    rig.episodes()  # What scoring should find.

The tables of a rig are plain arrays: change them before writing to plant a mistake of your own.
Bags are written by rosbags, so they do not depend on the package's own encoder or recorder.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import yaml
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore
from scipy.spatial.transform import Rotation

from pose_eval_ros.geometry.poses import between
from pose_eval_ros.perception.faults import FAULT_SIZES, Fault, SimulatedEstimator, add_pose_noise
from pose_eval_ros.perception.scene import CAMERA_FRAME, WORLD_FRAME, Scene
from pose_eval_ros.perception.scene_mesh import write_drill

EPOCH_NS = 1_750_000_000 * 10**9  # The stamp of the scene's time zero.
ESTIMATE, INFO, COLOR, DEPTH = "/estimate", "/camera/camera_info", "/camera/color", "/camera/depth"
BODIES = ("drill", "spare")
MAX_LATENCY_S = 0.2
MAX_AGE_S = 0.5


def stamps(time_s):
    return EPOCH_NS + np.round(np.asarray(time_s) * 1e9).astype(np.int64)


def plant(kinds, seed=0, pause_s=3.0):
    """One fault of each kind in turn, each after a clean pause, with random lengths, sizes and directions."""
    random = np.random.default_rng(seed)
    faults = []
    for kind in kinds:
        start_s = (faults[-1].end_s if faults else 0.0) + pause_s + random.uniform(0, 0.5)
        length_s = random.uniform(1.0, 2.0) + (1.5 if kind == "drift" else 0.0)
        size = FAULT_SIZES[kind] * random.uniform(0.85, 1.0 if kind == "flip" else 1.25)
        x, y, z = random.normal(size=3).tolist()
        faults.append(Fault(kind, start_s, start_s + length_s, size, (x, y, z)))
    return faults


def make_rig(
    seed=0,
    seconds=None,
    faults=(),
    *,
    scene=None,
    speed=1.0,
    rate_hz=30,
    truth_hz=120,
    truth_noise=(0.0001, 0.02),
    **estimator,
):
    """`faults` holds Faults, or kinds to plant in turn. `estimator` is noise_m, noise_deg and latency_s.

    At full `speed` the drill now and then turns too far between two right poses. At half of it, none goes stale.
    """
    faults = plant(faults, seed) if all(isinstance(fault, str) for fault in faults) else list(faults)
    seconds = seconds or max((fault.end_s + 3 for fault in faults), default=10)
    scene = scene or Scene(seed, speed=speed, bodies=1 + any(fault.kind == "swap" for fault in faults))
    frame_s = np.arange(0.05, seconds - 0.05, 1 / rate_hz)
    rows = SimulatedEstimator(scene, faults, seed=seed, **estimator).estimate(frame_s)
    estimates = {**rows, "stamp_ns": stamps(rows["time_s"]), "arrival_ns": stamps(rows["arrival_s"])}

    truth_s, random = np.arange(0, seconds + 0.1, 1 / truth_hz), np.random.default_rng([seed, 2])
    moving = {name: scene.T_world_object(truth_s, body) for body, name in enumerate(BODIES[: scene.bodies])}
    if scene.camera_moves:
        moving[CAMERA_FRAME] = scene.T_world_camera(truth_s)
    truth = {
        name: {
            "stamp_ns": stamps(truth_s),
            "arrival_ns": stamps(truth_s + 0.003),
            "pose": add_pose_noise(T_world_body, *truth_noise, random),
        }
        for name, T_world_body in moving.items()
    }
    return Rig(scene, faults, frame_s, truth, estimates)


@dataclass
class Rig:
    scene: Scene
    faults: list
    frame_s: np.ndarray  # When the camera took its frames.
    truth: dict  # By body: stamp_ns, arrival_ns and pose in the world. Published on /mocap/BODY.
    estimates: dict  # stamp_ns, arrival_ns, pose in the camera frame, fault, time_s and arrival_s.

    def config(self, mesh=None, images=False, **settings):
        """As a dict. The estimator is "sim", and the object "drill"."""
        frames = [{"child": name, "source": f"/mocap/{name}"} for name in self.truth]
        if not self.scene.camera_moves:
            pose = self.scene.T_world_camera().tolist()
            frames.append({"child": CAMERA_FRAME, "parent": WORLD_FRAME, "xyz": pose[:3], "quat_xyzw": pose[3:]})
        return {
            "objects": {name: {"mesh": str(mesh)} if mesh else {} for name in BODIES[: self.scene.bodies]},
            "estimators": {"sim": {"source": ESTIMATE, "object": "drill"}},
            "frames": frames,
            "camera": {"info": INFO, **({"color": COLOR, "depth": DEPTH} if images else {})},
            "tolerance": {"max_latency_s": MAX_LATENCY_S},
            **settings,
        }

    def write_config(self, folder, mesh=False, **settings):
        if mesh:
            write_drill(folder / "drill.ply")
        path = folder / "config.yaml"
        path.write_text(yaml.safe_dump(self.config("drill.ply" if mesh else None, **settings), sort_keys=False))
        return path

    def write_tum(self, folder):
        """Writes the first body's truth and the estimates, both in the camera frame. Returns the two paths."""
        truth = self.truth["drill"]
        T_world_camera = self.scene.T_world_camera((truth["stamp_ns"] - EPOCH_NS) / 1e9)
        tables = {
            "truth.tum": {**truth, "pose": between(T_world_camera, truth["pose"])},
            "estimate.tum": self.estimates,
        }
        for name, rows in tables.items():
            lines = zip(rows["stamp_ns"].tolist(), rows["pose"].tolist())
            text = "".join(f"{ns // 10**9}.{ns % 10**9:09d} {' '.join(map(repr, pose))}\n" for ns, pose in lines)
            (folder / name).write_text(text)
        return folder / "truth.tum", folder / "estimate.tum"

    def topics(self, images=False):
        """By topic: its type, the arrival times, and the CDR bytes of each message."""
        topics = {f"/mocap/{name}": _pose_topic(rows, WORLD_FRAME) for name, rows in self.truth.items()}
        topics[ESTIMATE] = _pose_topic(self.estimates, CAMERA_FRAME)
        frame_ns, arrival_ns = stamps(self.frame_s).tolist(), stamps(self.frame_s + 0.01)
        infos = [_camera_info(stamp_ns, self.scene.camera) for stamp_ns in frame_ns]
        topics[INFO] = ("sensor_msgs/msg/CameraInfo", arrival_ns, infos)
        if images:
            from pose_eval_ros.perception.scene_images import SceneRenderer

            renderer, colors, depths = SceneRenderer(self.scene), [], []
            for time_s, stamp_ns in zip(self.frame_s, frame_ns):
                color, depth_m = renderer.render(time_s)
                colors.append(_image(stamp_ns, color, "rgb8"))
                depths.append(_image(stamp_ns, np.round(depth_m * 1000).astype("<u2"), "16UC1"))
            topics[COLOR] = ("sensor_msgs/msg/Image", arrival_ns, colors)
            topics[DEPTH] = ("sensor_msgs/msg/Image", arrival_ns, depths)
        return topics

    def messages(self, images=False):
        """One `Messages` for each topic, as a `Run` is fed."""
        from pose_eval_ros.io.messages.raw import Messages, Topic

        return [
            Messages.from_payloads(Topic(name, kind, _types().generate_msgdef(kind, 2)[0]), arrival_ns, payloads)
            for name, (kind, arrival_ns, payloads) in self.topics(images).items()
        ]

    def write_bag(self, path, images=False, storage="mcap"):
        """Images take 1.5 MB a frame at 640×480: use `Scene(camera=smaller(VGA, 2))` or a short rig."""
        with Writer(path, version=8, storage_plugin=StoragePlugin[storage.upper()]) as writer:
            rows = []
            for name, (kind, arrival_ns, payloads) in self.topics(images).items():
                connection = writer.add_connection(name, kind, typestore=_types())
                rows += [(connection, *message) for message in zip(arrival_ns.tolist(), payloads)]
            for row in sorted(rows, key=lambda row: row[1]):
                writer.write(*row)
        return path

    def episodes(self):
        """What each fault should give under `config()`, on the arrival clock: kind, cause, start_ns and end_ns.

        The cause is "" except for an `error`. Errors come from SciPy and the scene, not from the evaluator.
        """
        rows, episodes = self.estimates, []
        valid = np.isfinite(rows["pose"]).all(axis=1)
        time_s, arrival_ns, pose = rows["time_s"][valid], rows["arrival_ns"][valid], rows["pose"][valid]
        truth = self.scene.T_camera_object(time_s)
        turn = (Rotation.from_quat(pose[:, 3:]) * Rotation.from_quat(truth[:, 3:]).inv()).magnitude()
        wrong = (np.linalg.norm(pose[:, :3] - truth[:, :3], axis=1) >= 0.05) | (turn >= np.radians(5))
        late = arrival_ns - stamps(time_s) > MAX_LATENCY_S * 1e9
        for fault in self.faults:
            first, after = np.searchsorted(time_s, [fault.start_s, fault.end_s])
            if fault.kind in ("lost", "invalid"):
                episode = "lost", "", arrival_ns[first - 1] + int(MAX_AGE_S * 1e9)
                if fault.kind == "invalid":
                    episode = "lost", "", rows["arrival_ns"][rows["time_s"].searchsorted(fault.start_s)]
            elif fault.kind == "late":
                episode = "late", "", arrival_ns[first]
                after += np.argmin(late[after:])
            else:
                episode = "error", fault.kind, arrival_ns[first + np.argmax(wrong[first:after])]
            episodes.append(dict(zip(("kind", "cause", "start_ns", "end_ns"), (*episode, arrival_ns[after]))))
        return episodes


@cache
def _types():
    return get_typestore(Stores.ROS2_JAZZY)


def _new(kind, *fields):
    return _types().types[kind.replace("/", "/msg/")](*fields)


def _stamped(kind, stamp_ns, frame, *fields):
    header = _new("std_msgs/Header", _new("builtin_interfaces/Time", *divmod(stamp_ns, 10**9)), frame)
    message = _new(kind, header, *fields)
    return bytes(_types().serialize_cdr(message, message.__msgtype__))


def _pose_topic(rows, frame):
    payloads = []
    for stamp_ns, pose in zip(rows["stamp_ns"].tolist(), rows["pose"].tolist()):
        parts = _new("geometry_msgs/Point", *pose[:3]), _new("geometry_msgs/Quaternion", *pose[3:])
        payloads.append(_stamped("geometry_msgs/PoseStamped", stamp_ns, frame, _new("geometry_msgs/Pose", *parts)))
    return "geometry_msgs/msg/PoseStamped", rows["arrival_ns"], payloads


def _camera_info(stamp_ns, camera):
    matrices = camera.matrix.ravel(), np.eye(3).ravel(), (camera.matrix @ np.eye(3, 4)).ravel()
    lens = camera.distortion_model, np.array(camera.distortion or [0] * 5, float), *matrices
    whole = _new("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
    return _stamped("sensor_msgs/CameraInfo", stamp_ns, CAMERA_FRAME, camera.height, camera.width, *lens, 0, 0, whole)


def _image(stamp_ns, pixels, encoding):
    data = np.frombuffer(pixels.tobytes(), np.uint8)
    layout = *pixels.shape[:2], encoding, 0, len(data) // len(pixels)
    return _stamped("sensor_msgs/Image", stamp_ns, CAMERA_FRAME, *layout, data)
