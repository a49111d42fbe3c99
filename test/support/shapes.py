"""Generated meshes in metres, and pairs of poses as matrices."""

import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

from pose_eval_ros.geometry.model import ObjectModel


def model_of(mesh):
    return ObjectModel.from_points(mesh.vertices, mesh.faces)


def matrix(turn_deg=(0, 0, 0), xyz=(0, 0, 0)):
    """From a rotation vector in degrees."""
    T = np.eye(4)
    T[:3, :3], T[:3, 3] = Rotation.from_rotvec(np.radians(turn_deg)).as_matrix(), xyz
    return T


def revolved(radius_at, vertices):
    """A closed surface of about that many vertices, 120 mm tall, from its radius at (polar angle, azimuth)."""
    count = round(np.sqrt(vertices))
    polar, azimuth = np.meshgrid(np.linspace(0, np.pi, count + 2), 2 * np.pi * np.arange(count) / count, indexing="ij")
    radius = radius_at(polar, azimuth) * np.sin(polar).round(12)
    points = np.stack([radius * np.cos(azimuth), radius * np.sin(azimuth), 0.06 * np.cos(polar)], axis=-1)
    index = np.arange(polar.size).reshape(polar.shape)
    a, b, c, d = index[:-1], index[1:], np.roll(index[1:], -1, 1), np.roll(index[:-1], -1, 1)
    faces = np.concatenate([np.stack([a, b, c], -1)[:-1].reshape(-1, 3), np.stack([a, c, d], -1)[1:].reshape(-1, 3)])
    return trimesh.Trimesh(points.reshape(-1, 3), faces)


def potato(vertices=400):
    """Has hollows, and no symmetry."""
    return revolved(lambda p, a: 0.04 + 0.012 * np.sin(3 * p + 2 * a) + 0.007 * np.cos(a + p * p), vertices)


def vase(vertices=400):
    """Round about z, and different at its two ends."""
    return revolved(lambda p, a: 0.04 + 0.012 * np.sin(4 * p), vertices)


def pose_pairs(rng, count, noise_deg=5.0, noise_m=0.008):
    """Estimates and true poses, about 0.9 m in front of a camera."""
    true = np.array([matrix(rng.normal(0, 120, 3), rng.normal((0, 0, 0.9), 0.08)) for _ in range(count)])
    return np.array([T @ matrix(rng.normal(0, noise_deg, 3), rng.normal(0, noise_m, 3)) for T in true]), true
