"""Pose arithmetic and random poses, with SciPy. `random` is a NumPy generator."""

import numpy as np
from scipy.spatial.transform import Rotation


def matrix(rotation=None, xyz=(0, 0, 0)):
    """4×4 matrices from SciPy rotations and translations."""
    turned = np.eye(3) if rotation is None else rotation.as_matrix()
    result = np.zeros((*np.broadcast_shapes(turned.shape[:-2], np.shape(xyz)[:-1]), 4, 4))
    result[..., :3, :3], result[..., :3, 3], result[..., 3, 3] = turned, xyz, 1
    return result


def to_matrix(pose):
    return matrix(Rotation.from_quat(np.array(pose[..., 3:])), pose[..., :3])


def to_pose(matrices):
    return np.concatenate([matrices[..., :3, 3], Rotation.from_matrix(matrices[..., :3, :3]).as_quat()], axis=-1)


def compose(a, b):
    turn = Rotation.from_quat(a[..., 3:])
    return np.hstack([a[..., :3] + turn.apply(b[..., :3]), (turn * Rotation.from_quat(b[..., 3:])).as_quat()])


def invert(pose):
    back = Rotation.from_quat(pose[..., 3:]).inv()
    return np.hstack([-back.apply(pose[..., :3]), back.as_quat()])


def moved(pose, shift=0.0, turn=(0.0, 0.0, 0.0)):
    """Poses shifted in their frame, and turned about their own axes by rotation vectors."""
    turned = Rotation.from_quat(pose[:, 3:]) * Rotation.from_rotvec(turn)
    return np.column_stack([pose[:, :3] + shift, turned.as_quat()])


def errors(estimate, truth):
    """Metres and degrees between each pair of poses."""
    turn = Rotation.from_quat(truth[:, 3:]).inv() * Rotation.from_quat(estimate[:, 3:])
    return np.linalg.norm(estimate[:, :3] - truth[:, :3], axis=1), np.degrees(turn.magnitude())


def random_direction(random):
    vector = random.normal(size=3)
    return vector / np.linalg.norm(vector)


def random_offset(random, metres, degrees):
    """A 4×4 matrix whose translation and angle are drawn from these ranges."""
    turn = Rotation.from_rotvec(random_direction(random) * np.radians(random.uniform(*degrees)))
    return matrix(turn, random_direction(random) * random.uniform(*metres))


def random_poses(random, count, spread_m=1.0):
    xyz = random.normal(0, spread_m, (count, 3))
    return np.column_stack([xyz, Rotation.random(count, random_state=random).as_quat()])


def noisy(pose, metres=0.001, radians=0.003, seed=0):
    """Poses with Gaussian noise along each axis of their frame."""
    random = np.random.default_rng(seed)
    turn = Rotation.from_rotvec(random.normal(0, radians, (len(pose), 3))) * Rotation.from_quat(pose[:, 3:])
    return np.column_stack([pose[:, :3] + random.normal(0, 1, (len(pose), 3)) * metres, turn.as_quat()])


def noisy_matrices(random, matrices, sigma_m, sigma_deg):
    """4×4 matrices with Gaussian noise along each of their own axes."""
    turns = Rotation.from_rotvec(random.normal(0, np.radians(sigma_deg), (len(matrices), 3)))
    return matrices @ matrix(turns, random.normal(0, sigma_m, (len(matrices), 3)))
