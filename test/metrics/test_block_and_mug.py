"""A published worked example: a block and a mug, 600 mm away, before a wall.

Its figures come from exact shapes and 4,000 points hit by random rays. Ours come from meshes, so ADD and ADD-S differ
by the sampling, and MSSD and MSPD by how near the random points came to the corners.
"""

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation
from support.shapes import matrix, model_of

from pose_eval_ros import metrics
from pose_eval_ros.geometry.camera import Camera
from pose_eval_ros.geometry.model import ObjectModel
from pose_eval_ros.geometry.render import render_depth
from pose_eval_ros.geometry.symmetry import Symmetry

CAMERA = Camera(600, 600, 320, 240, 640, 480)
STEPS = np.arange(1, 11) / 20
ORIGIN = (0, 0, 0)


def placed(rotation):
    T = matrix(xyz=(0, 0, 0.6))
    T[:3, :3] = rotation
    return T


def check(mesh, surface_points, axes, est, true, expected):
    """`expected` is ADD, ADD-S and MSSD in mm, MSPD, VSD at 20 mm, and AR_VSD."""
    model, samples = model_of(mesh).with_symmetry(Symmetry.about(axes)), ObjectModel.from_points(surface_points)
    depth = render_depth([(model, true)], CAMERA)
    depth[depth == 0] = 0.9
    vsd = metrics.vsd(est, true, model, CAMERA, depth, [0.02, *(STEPS * model.diameter_m)])
    assert 1000 * metrics.add(est, true, samples) == pytest.approx(expected[0], rel=0.03)
    assert 1000 * metrics.adds(est, true, samples) == pytest.approx(expected[1], rel=0.06, abs=0.2)
    assert 1000 * metrics.mssd(est, true, model) == pytest.approx(expected[2], rel=0.02, abs=0.1)
    assert metrics.mspd(est, true, model, CAMERA) == pytest.approx(expected[3], rel=0.02, abs=0.1)
    assert vsd[0] == pytest.approx(expected[4], abs=0.005)
    assert (vsd[1:, None] < STEPS).mean() == pytest.approx(expected[5], abs=0.021)


def sampled(mesh, count):
    rng = np.random.default_rng(0)
    triangles = mesh.triangles[rng.choice(len(mesh.faces), count, p=mesh.area_faces / mesh.area)]
    return (rng.dirichlet([1, 1, 1], count)[..., None] * triangles).sum(axis=1)


@pytest.mark.parametrize(
    ("shift", "turn", "order", "expected"),
    [
        (ORIGIN, matrix((180, 0, 0)), 2, (64.4, 1.5, 0, 0, 0, 1)),
        (ORIGIN, matrix((0, 180, 0)), 2, (83.5, 1.5, 0, 0, 0, 1)),
        (ORIGIN, matrix((90, 0, 0)), 4, (45.5, 7.4, 0, 0, 0.318, 0.48)),
        (ORIGIN, matrix((90, 0, 0)), 2, (45.5, 7.4, 60.8, 58.6, 0.318, 0.48)),
        ((0.002, 0, 0), matrix((0, 0, 180)) @ matrix((3, 0, 0)), 2, (89.8, 2.0, 3.7, 3.3, 0.043, 0.99)),
        (ORIGIN, matrix((0, 0, 90)), 2, (63.5, 11.1, 98.2, 94.1, 0.620, 0.03)),
        ((0, 0, 0.02), matrix(), 2, (20, 11.0, 20, 2.4, 0.768, 0.67)),
        ((0.02, 0, 0), matrix(), 2, (20, 8.7, 20, 22.2, 0.468, 0.27)),
    ],
)
def test_the_block(shift, turn, order, expected):
    block = trimesh.creation.box((0.12, 0.07, 0.05))
    true = placed(Rotation.from_euler("xyz", (20, -30, 15), degrees=True).as_matrix())
    est = matrix(xyz=shift) @ true @ turn
    check(block, sampled(block, 4000), [("x", order, ORIGIN), ("z", 2, ORIGIN)], est, true, expected)


@pytest.mark.parametrize(
    ("handle_deg", "turn_deg", "expected"),
    [
        (0, 20, (13.0, 2.2, 20.3, 18.5, 0, 1)),
        (0, 40, (25.7, 2.5, 40.0, 36.1, 0, 1)),
        (0, 90, (53.1, 2.5, 82.8, 64.5, 0.114, 0.80)),
        (0, 180, (75.1, 2.5, 117.1, 80.0, 0, 0.96)),
        (90, 20, (13.0, 2.2, 20.3, 14.9, 0.003, 0.96)),
        (90, 40, (25.7, 2.5, 40.0, 29.2, 0.144, 0.89)),
        (90, 90, (53.1, 2.5, 82.8, 67.4, 0.114, 0.76)),
        (90, 180, (75.1, 2.5, 117.1, 116.0, 0.204, 0.60)),
    ],
)
def test_the_mug_with_its_handle_hidden_or_to_the_side(handle_deg, turn_deg, expected):
    handle = trimesh.creation.box((0.018, 0.016, 0.06), matrix(xyz=(0.049, 0, 0)))
    mug = trimesh.creation.cylinder(0.04, 0.1, sections=180) + handle
    points = sampled(mug, 4200)
    joint = (np.abs(points - (0.04, 0, 0)) < (0.001, 0.008, 0.03)).all(axis=1)
    true = placed([[0, -1, 0], [0, 0, -1], [1, 0, 0]]) @ matrix((0, 0, handle_deg))
    check(mug, points[~joint][:4000], [("x", 2, ORIGIN)], true @ matrix((0, 0, turn_deg)), true, expected)
