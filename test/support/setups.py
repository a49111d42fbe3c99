"""Set-ups with planted mistakes, for the doctor and calibration: a mocap body, a fixed camera and an estimator.

Motion, noise and mistakes are made with SciPy's rotations and 4×4 matrices, not with the code under test.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from pose_eval_ros.inputs.recording import recording_from_messages
from pose_eval_ros.io.messages.raw import Messages, Topic
from pose_eval_ros.workflows.inputs import make_config
from support.rigs import Rig, stamps

OPTICAL = Rotation.from_euler("xyz", [-90, 0, -90], degrees=True)  # An optical frame, in its camera's link frame.
CENTRE = np.array([0, 0, 0.3])
Y_UP = Rotation.from_euler("x", -90, degrees=True)


def matrix(rotation=None, xyz=(0, 0, 0)):
    turned = np.eye(3) if rotation is None else rotation.as_matrix()
    result = np.zeros((*np.broadcast_shapes(turned.shape[:-2], np.shape(xyz)[:-1]), 4, 4))
    result[..., :3, :3], result[..., :3, 3], result[..., 3, 3] = turned, xyz, 1
    return result


def to_pose(matrices):
    return np.concatenate([matrices[..., :3, 3], Rotation.from_matrix(matrices[..., :3, :3]).as_quat()], axis=-1)


def to_matrix(pose):
    return matrix(Rotation.from_quat(np.array(pose[..., 3:])), pose[..., :3])


def distance(pose, expected):
    """Millimetres and degrees between a pose and a matrix."""
    difference = np.linalg.inv(expected) @ to_matrix(np.asarray(pose))
    return 1e3 * np.linalg.norm(difference[:3, 3]), np.degrees(Rotation.from_matrix(difference[:3, :3]).magnitude())


def directions(random, *count):
    vectors = random.normal(size=(*count, 3))
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def offset(random, metres, degrees):
    """A transform whose two sizes are drawn from these ranges."""
    turn = Rotation.from_rotvec(directions(random) * np.radians(random.uniform(*degrees)))
    return matrix(turn, directions(random) * random.uniform(*metres))


def waved(random, reach_m=0.2, turn_deg=(40, 40, 40)):
    """T_world_object as a function of time: an object waved by hand, in motion that never repeats."""
    rates, phases = random.uniform(0.4, 2.2, (3, 6)), random.uniform(0, 7, (3, 6))
    sizes, rest = np.r_[[reach_m] * 3, np.radians(turn_deg)] / 2, offset(random, (0, 0), (0, 180))

    def motion(time_s):
        waves = np.sin(np.asarray(time_s)[:, None, None] * rates + phases).sum(axis=1) * sizes
        return matrix(Rotation.from_rotvec(waves[:, 3:]), waves[:, :3] + CENTRE) @ rest

    return motion


@dataclass
class Setup:
    """A sound set-up, until its tables are changed."""

    random: np.random.Generator
    motion: object
    camera: np.ndarray  # T_world_camera, as the config gives it.
    truth_s: np.ndarray
    truth: np.ndarray  # (N, 4, 4) T_world_markers.
    estimate_s: np.ndarray
    estimate: np.ndarray  # (N, 4, 4) T_camera_object.
    latency_s: float = 0.04
    rewrite: dict = field(default_factory=dict)  # For "truth" or "estimate": a change to its (N, 7) poses.
    settings: dict = field(default_factory=dict)  # Of the object, in the config.

    def rig(self):
        def table(name, time_s, latency_s):
            pose = self.rewrite.get(name, lambda pose: pose)(to_pose(getattr(self, name)))
            return {"stamp_ns": stamps(time_s), "arrival_ns": stamps(time_s + latency_s), "pose": pose}

        truth = {"drill": table("truth", self.truth_s, 0.003)}
        return PlantedRig(None, [], self.estimate_s, truth, table("estimate", self.estimate_s, self.latency_s), self)


@dataclass
class PlantedRig(Rig):
    setup: Setup = None

    def config(self, mesh=None, **settings):
        camera = to_pose(self.setup.camera).tolist()
        return {
            "objects": {"drill": {**self.setup.settings, **({"mesh": str(mesh)} if mesh else {})}},
            "estimators": {"sim": {"source": "/estimate", "object": "drill"}},
            "frames": [
                {"child": "drill", "source": "/mocap/drill"},
                {"child": "camera", "parent": "world", "xyz": camera[:3], "quat_xyzw": camera[3:]},
            ],
            **settings,
        }

    def topics(self, images=False):
        return {
            "/mocap/drill": pose_topic(self.truth["drill"], "world"),
            "/estimate": pose_topic(self.estimates, "camera"),
        }

    def load(self, **settings):
        """The recording and the config, as `doctor` and `calibrate` take them."""
        config = make_config(self.config() | settings)
        return recording_from_messages(config, [self.messages()]), config


def pose_topic(rows, frame):
    """PoseStamped in CDR, laid out directly, since a study needs millions of messages."""
    name = frame.encode() + b"\0"
    padded = len(name) + -(12 + len(name)) % 8
    layout = [("cdr", "S4"), ("stamp", "<i4", 2), ("size", "<u4"), ("frame", f"S{padded}"), ("pose", "<f8", 7)]
    table = np.zeros(len(rows["pose"]), layout)
    table["cdr"], table["size"], table["frame"], table["pose"] = b"\0\1", len(name), name, rows["pose"]
    table["stamp"] = np.transpose(np.divmod(rows["stamp_ns"], 10**9))
    return "geometry_msgs/msg/PoseStamped", rows["arrival_ns"], table.view(f"V{table.itemsize}").tolist()


def topic(name, time_s, matrices, frame):
    kind, arrival_ns, payloads = pose_topic(
        {"stamp_ns": stamps(time_s), "arrival_ns": stamps(time_s + 0.03), "pose": to_pose(matrices)}, frame
    )
    return Messages.from_payloads(Topic(name, kind), arrival_ns, payloads)


def shaken(random, matrices, sigma_m, sigma_deg):
    turns = Rotation.from_rotvec(random.normal(0, np.radians(sigma_deg), (len(matrices), 3)))
    return matrices @ matrix(turns, random.normal(0, sigma_m, (len(matrices), 3)))


def make_setup(seed, seconds=60, noise=(0.002, 0.5), outliers=0.1, motion=None, rate_hz=30, truth_hz=120):
    """`noise` is the estimator's standard deviation on each axis. Outliers are gross, flipped or stale, by seed."""
    random = np.random.default_rng(seed)
    motion = motion or waved(random)
    heading = Rotation.from_euler("ZY", [random.uniform(0, 360), random.uniform(10, 40)], degrees=True)
    camera = matrix(heading * OPTICAL, heading.apply([-random.uniform(0.7, 1.2), 0, 0]) + CENTRE)
    truth_s, estimate_s = np.arange(0, seconds, 1 / truth_hz), np.arange(0.011, seconds - 0.02, 1 / rate_hz)
    estimate = shaken(random, np.linalg.inv(camera) @ motion(estimate_s), *noise)

    bad = np.flatnonzero(random.random(len(estimate)) < outliers)
    if len(bad) and seed % 3 == 0:
        estimate[bad] = shaken(random, estimate[bad], 0.1, 30)
    elif len(bad) and seed % 3 == 1:
        estimate[bad] = estimate[bad] @ matrix(Rotation.from_euler("z", 180, degrees=True), [0, 0, 0.02])
    else:
        estimate[bad] = estimate[np.maximum(bad - random.integers(5, 40, len(bad)), 0)]
    truth = shaken(random, motion(truth_s), 0.0001, 0.02)
    return Setup(random, motion, camera, truth_s, truth, estimate_s, estimate)


def _side(setup):
    return str(setup.random.choice(["truth", "estimate"]))


def _units(setup):
    factor = setup.random.choice([1000, 100, 1 / 0.0254])
    getattr(setup, _side(setup))[:, :3, 3] *= factor


def _inverse_pose(setup):
    name = setup.random.choice(["truth", "estimate", "camera"])
    setattr(setup, name, np.linalg.inv(getattr(setup, name)))


def _quaternion_order(setup):
    setup.rewrite[_side(setup)] = lambda pose: pose[:, [0, 1, 2, 6, 3, 4, 5]]


def _axis_convention(setup):
    kind, mirror = setup.random.integers(5), np.diag([1.0, -1, 1, 1])
    if kind == 0:
        setup.estimate = matrix(OPTICAL) @ setup.estimate
    elif kind == 1:
        setup.truth = matrix(Y_UP) @ setup.truth
    elif kind == 2:
        setup.truth = matrix(Y_UP) @ setup.truth @ matrix(Y_UP.inv())
    elif kind == 3:
        setup.truth = setup.truth @ matrix(Rotation.from_euler("x", 180, degrees=True))
    else:
        setup.truth = mirror @ setup.truth @ mirror


def _object_offset(setup):
    setup.truth = setup.truth @ offset(setup.random, (0.015, 0.15), (0, setup.random.choice([3, 180])))


def _world_offset(setup):
    setup.camera = setup.camera @ offset(setup.random, (0.02, 0.5), (0, setup.random.choice([3, 180])))


def _clock_offset(setup):
    setup.truth_s = setup.truth_s + setup.random.choice([-1, 1]) * np.exp(setup.random.uniform(np.log(0.03), np.log(5)))


def _scale(setup):
    setup.estimate[:, :3, 3] *= setup.random.uniform(1.03, 1.6) ** setup.random.choice([-1, 1])


def _symmetry(setup):
    order = setup.random.choice([2, 4, 3600])
    turns = np.repeat(setup.random.integers(order, size=len(setup.estimate)), 15)[: len(setup.estimate)] / order
    axis = np.eye(3)[setup.random.integers(3)]
    setup.estimate = setup.estimate @ matrix(Rotation.from_rotvec(2 * np.pi * turns[:, None] * axis))


def _stamp_is_arrival(setup):
    delay_s = setup.random.uniform(0.04, 0.2) * setup.random.uniform(0.9, 1.1, len(setup.estimate_s))
    setup.estimate_s, setup.latency_s = np.maximum.accumulate(setup.estimate_s + delay_s), 0.0005


def _truth_quality(setup):
    kind, count = setup.random.integers(4), len(setup.truth)
    spell = (np.arange(count) + setup.random.integers(count)) % (count // 5) < count // 50
    if kind == 0:
        setup.truth = shaken(setup.random, setup.truth, 0.015, 1.5)
    elif kind == 1:
        setup.truth[spell] = setup.truth[spell] @ offset(setup.random, (0, 0), (30, 180))
    elif kind == 2:
        setup.rewrite["truth"] = lambda pose: pose * ~spell[:, None]
    else:
        setup.truth = setup.truth[np.maximum.accumulate(np.where(spell, 0, np.arange(count)))]


def _frame_missing(setup):
    setup.settings["truth"] = ["dril"]


MISTAKES = {
    plant.__name__[1:]: plant
    for plant in (
        _units,
        _inverse_pose,
        _quaternion_order,
        _axis_convention,
        _object_offset,
        _world_offset,
        _clock_offset,
        _scale,
        _symmetry,
        _stamp_is_arrival,
        _truth_quality,
        _frame_missing,
    )
}


def with_mistakes(seed, *codes, **options):
    setup = make_setup(seed, **options)
    for code in codes:
        MISTAKES[code](setup)
    return setup


def uncalibrated(seed, symmetry=None, **options):
    """A set-up with all three offsets wrong by any amount, and those offsets."""
    setup = make_setup(seed, **options)
    random, count = setup.random, len(setup.estimate)
    world, body = offset(random, (0, 1), (0, 180)), offset(random, (0, 0.2), (0, 180))
    time_s = random.uniform(-1, 1) * random.choice([0.1, 3, 1000])
    setup.camera, setup.truth, setup.truth_s = (
        setup.camera @ world,
        setup.truth @ np.linalg.inv(body),
        setup.truth_s + time_s,
    )
    if symmetry:
        order = 3600 if symmetry == "continuous" else symmetry
        turns = Rotation.from_rotvec(np.outer(random.integers(order, size=count) * 2 * np.pi / order, [0, 0, 1]))
        setup.estimate, setup.settings = setup.estimate @ matrix(turns), {"symmetry": {"axis": "z", "order": symmetry}}
    return setup, (time_s, world, body)


def as_pose(entry):
    return np.array([*entry["xyz"], *entry["quat_xyzw"]])


def covered(entry, expected):
    """Whether each of a fitted pose's six intervals holds the right value."""
    fitted = to_matrix(as_pose(entry))
    turn = Rotation.from_matrix(expected[:3, :3] @ fitted[:3, :3].T).as_rotvec()
    misses = np.abs([*(expected - fitted)[:3, 3], *np.degrees(turn)])
    return list(misses < [*entry["xyz_ci95_m"], *entry["rotation_ci95_deg"]])


def shah_held_out_mm(truth_file, estimate_file, time_s=0.0):
    """OpenCV's median miss over five contiguous folds, in the better of the two ways to hand it the poses."""
    import cv2

    truth, estimate = (np.loadtxt(path, delimiter=",") for path in (truth_file, estimate_file))
    truth = truth[np.unique(truth[:, 0], return_index=True)[1]]
    estimate = estimate[(estimate[:, 0] + time_s >= truth[0, 0]) & (estimate[:, 0] + time_s <= truth[-1, 0])]
    at = estimate[:, 0] + time_s
    xyz = np.transpose([np.interp(at, truth[:, 0], truth[:, axis]) for axis in (1, 2, 3)])
    seen, true = to_matrix(estimate[:, 1:]), matrix(Slerp(truth[:, 0], Rotation.from_quat(truth[:, 4:]))(at), xyz)
    fold = np.arange(len(at)) * 5 // len(at)

    def misses(index, inverted):
        sides = [np.linalg.inv(side[fold != index]) if inverted else side[fold != index] for side in (seen, true)]
        parts = [list(part.copy()) for side in sides for part in (side[:, :3, :3], side[:, :3, 3:])]
        found = cv2.calibrateRobotWorldHandEye(*parts, method=cv2.CALIB_ROBOT_WORLD_HAND_EYE_SHAH)
        x, z = (np.vstack([np.hstack(found[start : start + 2]), [0, 0, 0, 1]]) for start in (0, 2))
        world, body = (x, np.linalg.inv(z)) if inverted else (z, np.linalg.inv(x))
        return np.linalg.norm((world @ true[fold == index] @ body - seen[fold == index])[:, :3, 3], axis=1)

    return 1e3 * min(np.median(np.concatenate([misses(index, way) for index in range(5)])) for way in (False, True))
