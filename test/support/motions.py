"""A hand-held object's curved path, with noise, and as the text of a pose file."""

import numpy as np
from scipy.spatial.transform import Rotation

EPOCH_S = 1_700_000_000


def swing(time_s, shift_m=(0, 0, 0)):
    """About 0.8 m in front of a camera, at up to 0.25 m/s."""
    time_s = np.asarray(time_s, float)[:, None]
    xyz = np.sin(time_s * [1.1, 0.7, 1.9]) * [0.2, 0.1, 0.05] + [0, 0, 0.8] + shift_m
    return np.column_stack([xyz, Rotation.from_rotvec(np.sin(time_s * [0.9, 1.3, 0.5]) * 0.6 + 0.3).as_quat()])


def noisy(pose, metres=0.001, radians=0.003, seed=0):
    rng = np.random.default_rng(seed)
    turn = Rotation.from_rotvec(rng.normal(0, radians, (len(pose), 3))) * Rotation.from_quat(pose[:, 3:])
    return np.column_stack([pose[:, :3] + rng.normal(0, 1, (len(pose), 3)) * metres, turn.as_quat()])


def lines(time_s, pose, separator=" ", number="{:.6f}"):
    return [separator.join([f"{EPOCH_S + at:.4f}", *map(number.format, row)]) for at, row in zip(time_s, pose.tolist())]


def write_lines(path, rows):
    path.write_text("".join(f"{row}\n" for row in rows))
    return path
