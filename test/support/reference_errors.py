"""The pose errors in plain NumPy, one pose at a time, straight from their definitions."""

import numpy as np
from scipy.spatial import cKDTree


def placed(T, points):
    return points @ T[:3, :3].T + T[:3, 3]


def pinhole(K):
    return lambda points: points @ K[:2].T / points[:, 2:]


def gaps(est, true, points, project=lambda points: points):
    return np.linalg.norm(project(placed(est, points)) - project(placed(true, points)), axis=1)


def adds(est, true, points):
    return cKDTree(placed(est, points)).query(placed(true, points))[0].mean()


def least_largest(est, true, points, symmetries, project=lambda points: points):
    """MSSD, or with a projection MSPD."""
    return min(gaps(est, true @ symmetry, points, project).max() for symmetry in symmetries)


def depth_image(points, faces, T, camera):
    """Casts a ray through each pixel at each triangle. All of the model must be in front of the camera."""
    depth = np.full((camera.height, camera.width), np.inf)
    to_ray, corners = np.linalg.inv(camera.matrix), placed(T, points)
    pixels = pinhole(camera.matrix)(corners)[faces]
    size = camera.width, camera.height
    boxes = np.clip([pixels.min(axis=1) - 1, pixels.max(axis=1) + 1], 0, size).astype(int)
    for triangle, (left, top), (right, bottom) in zip(corners[faces], *boxes):
        v, u = np.mgrid[top:bottom, left:right] + camera.pixel_offset
        shares = np.stack([u, v, np.ones_like(u)], axis=-1) @ (np.linalg.inv(triangle.T) @ to_ray).T
        window = depth[top:bottom, left:right]
        np.minimum(window, np.where((shares >= 0).all(axis=-1), 1 / shares.sum(axis=-1), np.inf), out=window)
    return np.where(np.isinf(depth), 0, depth)


def vsd(est_depth, true_depth, measured, camera, taus, delta=0.015, missing_is_visible=True):
    v, u = np.indices(measured.shape)
    ray = np.sqrt(((u - camera.cx) / camera.fx) ** 2 + ((v - camera.cy) / camera.fy) ** 2 + 1)
    est, true = (
        (depth > 0) & np.where(measured > 0, (depth - measured) * ray <= delta, missing_is_visible)
        for depth in (est_depth, true_depth)
    )
    est |= true & (est_depth > 0)
    apart = (np.abs(est_depth - true_depth) * ray)[est & true]
    return np.array([1 - (apart < tau).sum() / max((est | true).sum(), 1) for tau in taus])
