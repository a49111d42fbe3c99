import numpy as np
import pytest
import trimesh
from scipy.spatial import cKDTree

from pose_eval_ros.evaluation.config import Tolerance
from pose_eval_ros.evaluation.target import Target
from pose_eval_ros.geometry.model import ObjectModel
from pose_eval_ros.geometry.symmetry import Symmetry
from pose_eval_ros.report.coarse_meshes import coarsened, for_drawing


def test_a_large_mesh_is_coarsened_and_keeps_its_shape():
    mesh = trimesh.creation.icosphere(6, 0.1)
    triangles = coarsened(mesh.vertices, mesh.faces, 2000)
    assert 800 < len(triangles) <= 2000
    assert np.linalg.norm(triangles, axis=2).min() > 0.098
    assert cKDTree(triangles.reshape(-1, 3)).query(mesh.vertices)[0].max() < 0.02
    slivers = np.repeat(np.random.default_rng(0).random((500, 3)), 3, axis=0)
    assert 0 < len(coarsened(slivers, np.arange(1500).reshape(-1, 3), 100)) <= 100


def test_a_scan_is_drawn_from_a_lighter_copy():
    mesh = trimesh.creation.box((0.2, 0.1, 0.05)).subdivide(iterations=6)
    target = Target("box", (), ObjectModel.from_points(mesh.vertices, mesh.faces), Symmetry(), Tolerance())
    drawn = for_drawing(target).model
    assert len(drawn.faces) <= 20_000 < len(target.model.faces)
    assert np.ptp(drawn.points, axis=0) == pytest.approx((0.2, 0.1, 0.05), abs=1e-4)
