"""What the estimator gets wrong: small noise always, and spells of one planted fault each."""

from dataclasses import dataclass

import numpy as np
from physics import pose_matrix
from scipy.spatial.transform import Rotation

SHARES = {"none": 0.4, "shift": 0.35, "yaw": 0.1, "flip": 0.1, "dropout": 0.05}
MAX_SHIFT_M = 0.04
MAX_YAW_DEG = 60
NOISE_M, NOISE_DEG = 0.001, 0.5
MEAN_SPELL_S = 1.0


@dataclass(frozen=True)
class Fault:
    kind: str
    T_true_estimated: np.ndarray
    duration_s: float


def draw_fault(random: np.random.Generator) -> Fault:
    """Shifts have any direction. The sizes of shifts and yaw errors are uniform from zero, so many are borderline."""
    kind = str(random.choice(list(SHARES), p=list(SHARES.values())))
    shift, yaw_deg = np.zeros(3), 0.0
    if kind == "shift":
        direction = random.normal(size=3)
        shift = direction / np.linalg.norm(direction) * random.uniform(0, MAX_SHIFT_M)
    elif kind == "yaw":
        yaw_deg = random.uniform(-MAX_YAW_DEG, MAX_YAW_DEG)
    elif kind == "flip":
        yaw_deg = random.choice([90, 180, 270])
    turn = Rotation.from_euler("z", yaw_deg, degrees=True).as_matrix()
    return Fault(kind, pose_matrix(shift, turn), random.exponential(MEAN_SPELL_S))


def draw_noise(random: np.random.Generator) -> np.ndarray:
    turn = Rotation.from_rotvec(random.normal(0, np.radians(NOISE_DEG), 3)).as_matrix()
    return pose_matrix(random.normal(0, NOISE_M, 3), turn)
