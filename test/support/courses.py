"""Tracked motions with planted failures, made with SciPy alone so that they share nothing with the simulator.

Objects wander between random waypoints and may rest. Estimators have a bias, noise and uneven stamps.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.spatial.transform import Rotation

from pose_eval_ros.evaluation.config import Config
from pose_eval_ros.workflows.score import score

EPOCH_S = 1_700_000_000
CAUSES = ("frozen", "flip", "swap", "lag", "drift", "jump")


def nanoseconds(time_s):
    return EPOCH_S * 10**9 + np.round(np.asarray(time_s) * 1e9).astype(np.int64)


def write_tum(path, time_s, pose):
    rows = zip(nanoseconds(time_s).tolist(), pose.tolist())
    path.write_text("".join(f"{ns // 10**9}.{ns % 10**9:09d} {' '.join(map(repr, row))}\n" for ns, row in rows))
    return str(path)


def direction(random):
    vector = random.normal(size=3)
    return vector / np.linalg.norm(vector)


def moved(pose, shift=0.0, turn=(0.0, 0.0, 0.0)):
    """Poses shifted in their frame, and turned about their own axes by rotation vectors."""
    turned = Rotation.from_quat(pose[:, 3:]) * Rotation.from_rotvec(turn)
    return np.column_stack([pose[:, :3] + shift, turned.as_quat()])


def errors(estimate, truth):
    """Metres and degrees."""
    turn = Rotation.from_quat(truth[:, 3:]).inv() * Rotation.from_quat(estimate[:, 3:])
    return np.linalg.norm(estimate[:, :3] - truth[:, :3], axis=1), np.degrees(turn.magnitude())


def wander(random, seconds, speed=1.0, turning=1.0, centre=(0.0, 0.0, 1.0)):
    """A function from times to poses. At speed 1 it moves about 0.2 m/s and 20°/s."""
    knots_s = np.cumsum(random.uniform(0.8, 2.0, int(seconds * speed / 0.8) + 12)) - 5
    waypoints = random.normal(size=(len(knots_s), 6)) * np.repeat([0.12, 0.2 * turning], 3)
    path, start = PchipInterpolator(knots_s, waypoints), Rotation.from_rotvec(random.normal(size=3))

    def at(time_s):
        values = path(np.asarray(time_s) * speed)
        return np.column_stack([values[:, :3] + centre, (Rotation.from_rotvec(values[:, 3:]) * start).as_quat()])

    return at


@dataclass
class Course:
    """`estimate` starts as the truth at `time_s`. Change it, add `noise`, and `score` it."""

    seed: int = 0
    seconds: float = 12.0
    rate_hz: float = 30.0
    speed: float = 1.0
    turning: float = 1.0
    uneven: float = 0.1  # Of the stamps, as a share of the period.
    bodies: dict = field(default_factory=dict)

    def __post_init__(self):
        self.random = np.random.default_rng(self.seed)
        self.truth = self.bodies.setdefault("part", wander(self.random, self.seconds, self.speed, self.turning))
        count = int(self.seconds * self.rate_hz)
        self.time_s = 0.02 + (np.arange(count) + self.random.uniform(0, self.uneven, count)) / self.rate_hz
        self.estimate = self.truth(self.time_s)

    def noise(self, sigma_m=0.001, sigma_deg=0.2, rows=slice(None)):
        """Gaussian, with these deviations along each axis."""
        shift, turn = self.random.normal(size=(2, *self.estimate[rows, :3].shape))
        self.estimate[rows] = moved(self.estimate[rows], shift * sigma_m, turn * np.radians(sigma_deg))
        return self

    def during(self, start_s, end_s):
        return (self.time_s >= start_s) & (self.time_s < end_s)

    def drop(self, rows):
        self.time_s, self.estimate = self.time_s[~rows], self.estimate[~rows]

    def plant(self, cause, start_s, end_s):
        """A failure of random size and direction. Returns its rows."""
        rows, random = self.during(start_s, end_s), self.random
        time_s, pose = self.time_s[rows], self.estimate[rows]
        shift, turn = direction(random), direction(random)
        shifts, turns = [(1, 0), (0, 1), (1, 1)][random.integers(3)]
        if cause == "frozen":
            pose[:] = pose[0]
        elif cause == "flip":
            pose = moved(pose, shift * random.uniform(0, 0.02), turn * np.radians(random.choice([90, 120, 180])))
        elif cause == "swap":
            other = wander(random, self.seconds, self.speed * random.integers(2), centre=(0.7, 0.0, 1.0))
            pose = self.bodies.setdefault("other", other)(time_s)
        elif cause == "lag":
            pose = self.truth(time_s - random.uniform(0.25, 0.8))
        elif cause == "drift":
            growth = (time_s - start_s)[:, None] / (end_s - start_s) * random.uniform(1.3, 3)
            pose = moved(pose, shift * growth * 0.05 * shifts, turn * growth * np.radians(5) * turns)
        elif cause == "jump":
            size = random.uniform(1.4, 5)
            pose = moved(pose, shift * size * 0.05 * shifts, turn * size * np.radians(5) * turns)
        self.estimate[rows] = pose
        return rows

    def wrong(self):
        """Which estimates are out of the default tolerance."""
        translation_m, rotation_deg = errors(self.estimate, self.truth(self.time_s))
        return (translation_m >= 0.05) | (rotation_deg >= 5)

    def score(self, folder, part=None, truth_gap_s=(0, 0), **settings):
        truth_s = np.arange(0, self.time_s[-1] + 0.02, 0.01)
        truth_s = truth_s[(truth_s <= truth_gap_s[0]) | (truth_s >= truth_gap_s[1])]
        frames = [
            {"child": name, "parent": "camera", "source": write_tum(folder / f"{name}.tum", truth_s, at(truth_s))}
            for name, at in self.bodies.items()
        ]
        source = write_tum(folder / "estimate.tum", self.time_s, self.estimate)
        config = {
            "objects": {**{name: {} for name in self.bodies}, "part": part or {}},
            "estimators": {"tracker": {"source": source, "object": "part", "frame": "camera"}},
            "frames": frames,
        }
        return score(config=Config.model_validate(config | settings))

    def track(self, folder, **settings):
        return self.score(folder, **settings).summary["tracks"][0]


def planted_course(seed, cause):
    """One failure in a course of random rate, speed, noise and bias. Returns the course and the failure's rows."""
    random = np.random.default_rng([seed, CAUSES.index(cause) if cause else 9])
    moving = cause in ("frozen", "lag") or random.random() < 0.8
    course = Course(
        int(random.integers(1 << 30)),
        seconds=16.0,
        rate_hz=random.choice([10, 30, 60]),
        speed=random.uniform(0.5, 2) * moving,
        turning=random.choice([0, 1, 1]),
    )
    start_s = random.uniform(3, 5)
    end_s = start_s + (random.uniform(1.5, 10) if cause == "drift" else random.uniform(0.3, 3))
    rows = course.plant(cause, start_s, end_s)
    course.estimate = moved(course.estimate, direction(random) * random.uniform(0, 0.01))
    exact = rows & (cause == "frozen" and random.random() < 0.5)
    course.noise(random.uniform(0, 0.003), random.uniform(0, 0.5), ~exact)
    return course, rows


def drifting_course(seed, reset_s=np.inf, m_per_s=0.001, deg_per_s=0.1, seconds=60.0):
    """The error grows in a new random direction after each reset, under 2 mm and 0.2° of noise along each axis."""
    course = Course(seed, seconds)
    spell, elapsed_s = np.divmod(course.time_s, reset_s)
    ways = np.array([[direction(course.random) for _ in "st"] for _ in range(int(spell[-1]) + 1)])[spell.astype(int)]
    growth = ways * elapsed_s[:, None, None]
    course.estimate = moved(course.estimate, growth[:, 0] * m_per_s, growth[:, 1] * np.radians(deg_per_s))
    return course.noise(0.002, 0.2)
