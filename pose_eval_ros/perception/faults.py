"""A simulated estimator. It uses no images: it adds noise, latency and injected faults to the ground truth."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pose_eval_ros.geometry import poses
from pose_eval_ros.perception.scene import Scene
from pose_eval_ros.tables import Table, take

# Each kind of fault with its default size, which is enough to exceed the default tolerance.
FAULT_SIZES = {
    "lost": 0.0,  # Nothing is sent.
    "frozen": 0.0,  # The pose at the fault's start is repeated with new timestamps.
    "flip": 180.0,  # Degrees about the object's z axis.
    "swap": 0.0,  # The pose of the scene's second body.
    "lag": 0.4,  # Seconds by which the pose is older than its timestamp.
    "drift": 0.04,  # Metres a second by which the error grows, until it is reset at the end.
    "jump": 0.09,  # Metres.
    "late": 0.3,  # Seconds of further latency.
    "invalid": 0.0,  # NaN is sent.
}


@dataclass(frozen=True)
class Fault:
    """A fault in the estimates of frames captured from `start_s` up to, but not including, `end_s`."""

    kind: str
    start_s: float
    end_s: float
    size: float | None = None  # In the unit that FAULT_SIZES gives.
    direction: tuple[float, float, float] = (0.8, -0.6, 0.0)  # Of a drift or a jump, in the camera frame.


def add_pose_noise(true_poses: np.ndarray, noise_m: float, noise_deg: float, random: np.random.Generator) -> np.ndarray:
    """Adds Gaussian noise to (..., 7) poses, with an RMS translation of `noise_m` and an RMS angle of `noise_deg`."""
    noise = random.normal(size=(*true_poses.shape[:-1], 6)) / np.sqrt(3)
    offsets = poses.from_rotation_vector(noise[..., 3:] * np.radians(noise_deg), noise[..., :3] * noise_m)
    return poses.compose(true_poses, offsets)


class SimulatedEstimator:
    """Estimates `T_camera_object` for each camera frame. The results do not depend on how frames are batched."""

    def __init__(
        self,
        scene: Scene,
        faults: Sequence[Fault] = (),
        *,
        noise_m: float = 0.002,
        noise_deg: float = 0.5,
        latency_s: float = 0.04,
        repeat_s: float = np.inf,  # The period with which the faults repeat.
        body: int = 0,
        seed: int = 0,
    ) -> None:
        self.scene, self.faults, self.body = scene, tuple(faults), body
        self.noise_m, self.noise_deg, self.latency_s, self.repeat_s = noise_m, noise_deg, latency_s, repeat_s
        self.faults_from_s = -np.inf  # A fault that would begin earlier is left out.
        self._random = np.random.default_rng([scene.seed, seed, body, 1])
        self._last_arrival_s = -np.inf

    def estimate(self, time_s: np.ndarray) -> Table:
        """Returns `time_s`, `arrival_s`, `pose` and `fault` (its kind, or "") for frames at increasing times.

        A lost frame has no row. Estimates arrive in order, so a period of extra latency ends in a burst.
        """
        rows = {
            "time_s": time_s,
            "arrival_s": time_s + self.latency_s,
            "pose": self.scene.T_camera_object(time_s, self.body),
            "fault": np.full(len(time_s), "", object),
        }
        phase_s = time_s % self.repeat_s
        for fault in self.faults:
            begun = (phase_s >= fault.start_s) & (time_s - phase_s + fault.start_s >= self.faults_from_s)
            during = np.flatnonzero(begun & (phase_s < fault.end_s))
            if len(during):
                rows["pose"][during] = self._faulty_poses(fault, time_s[during], phase_s[during] - fault.start_s)
                rows["arrival_s"][during] += _size(fault) * (fault.kind == "late")
                rows["fault"][during] = fault.kind
        moving = rows["fault"] != "frozen"
        rows["pose"][moving] = add_pose_noise(rows["pose"], self.noise_m, self.noise_deg, self._random)[moving]
        rows = take(rows, rows["fault"] != "lost")
        in_order = np.maximum.accumulate(np.append(self._last_arrival_s, rows["arrival_s"]))
        self._last_arrival_s = in_order[-1]
        return {**rows, "arrival_s": in_order[1:]}

    def _faulty_poses(self, fault: Fault, time_s: np.ndarray, elapsed_s: np.ndarray) -> np.ndarray:
        size, truth = _size(fault), self.scene.T_camera_object
        direction = np.append(fault.direction, np.zeros(4)) / np.linalg.norm(fault.direction)
        match fault.kind:
            case "frozen":
                return truth((time_s - elapsed_s).round(4), self.body)  # Rounded, so that repeats are exact.
            case "flip":
                return poses.compose(truth(time_s, self.body), poses.from_rpy((0, 0, np.radians(size))))
            case "swap":
                return truth(time_s, 0 if self.body else 1)
            case "lag":
                return truth(time_s - size, self.body)
            case "drift":
                return truth(time_s, self.body) + direction * size * elapsed_s[:, None]
            case "jump":
                return truth(time_s, self.body) + direction * size
            case "invalid":
                return np.full((len(time_s), 7), np.nan)
        return truth(time_s, self.body)


def _size(fault: Fault) -> float:
    default = FAULT_SIZES[fault.kind]
    return default if fault.size is None else fault.size
