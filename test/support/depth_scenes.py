"""Generated depth images: an object in any orientation on a table, among boxes, with noise and holes."""

import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.camera import Camera
from pose_eval_ros.geometry.model import ObjectModel
from pose_eval_ros.geometry.render import render_depth
from pose_eval_ros.perception.scene_mesh import drill_mesh

CAMERA = Camera(525.0, 525.0, 319.5, 239.5, 640, 480, frame="camera")


def drill():
    return ObjectModel.from_points(*drill_mesh())


def box(*sides_m):
    mesh = trimesh.creation.box(sides_m)
    return ObjectModel.from_points(mesh.vertices, mesh.faces)


def at(x, y, z, turn=(0, 0, 0)):
    return poses.from_rotation_vector(np.array(turn, float), (x, y, z))


def depth_of(*placed, camera=CAMERA):
    """The exact depth image of (model, (7,) pose) pairs."""
    return render_depth([(model, poses.to_matrix(pose)) for model, pose in placed], camera)


def noisy(depth_m, random):
    """As a sensor gives it: 2 mm of noise at a metre, whole millimetres, and 2% holes."""
    measured = np.round(depth_m + 0.002 * depth_m**2 * random.standard_normal(depth_m.shape), 3)
    return np.where(random.random(depth_m.shape) < 0.02, 0, measured).astype(np.float32)


def table_scene(model, seed, present=True):
    """A depth image and `T_camera_object`. Six boxes stand around the object, and may hide part of it."""
    random, size_m = np.random.default_rng(seed), model.diameter_m
    tilt = np.radians(180 - random.uniform(20, 60))
    T_camera_table = at(0, 0, random.uniform(0.6, 1.0), (tilt, 0, 0))
    spot = random.uniform(-0.1, 0.1, 2)
    placed = [(box(3, 2, 0.02), at(0, 0.6, -0.01)), (box(3, 0.02, 2), at(0, 0.7, 1))]
    for angle in random.uniform(0, 2 * np.pi, 6):
        sides_m = random.uniform(0.03, 0.15, 3)
        place = spot + (0.5 * size_m + random.uniform(0.07, 0.2)) * np.array([np.cos(angle), np.sin(angle)])
        placed.append((box(*sides_m), at(*place, sides_m[2] / 2, (0, 0, random.uniform(0, np.pi)))))
    pose = np.array([*spot, 0, *Rotation.from_quat(random.standard_normal(4)).as_quat()])
    pose[2] = -poses.rotate(pose, model.points)[:, 2].min()
    placed += [(model, pose)] * present
    depth_m = depth_of(*((part, poses.compose(T_camera_table, place)) for part, place in placed))
    return noisy(depth_m, random), poses.compose(T_camera_table, pose)
