import numpy as np
import pytest
import trimesh
from support.shapes import matrix, model_of, potato, revolved, vase
from trimesh import creation

from pose_eval_ros.geometry.model import ObjectModel
from pose_eval_ros.geometry.surface_distance import Surface
from pose_eval_ros.geometry.symmetry import Symmetry
from pose_eval_ros.geometry.symmetry_search import SymmetrySearch, bop_tolerance_m, find_symmetries
from pose_eval_ros.io.meshes import load_model

ASKEW = matrix((31, -47, 12), (0.1, 0.02, -0.3))


def keyed_shaft():
    return creation.cylinder(0.02, 0.1, sections=48) + creation.box((0.006, 0.004, 0.01), matrix(xyz=(0.02, 0, 0)))


SHAPES = {  # With the number of discrete symmetries, and of continuous axes.
    "potato": (potato, 1, 0),
    "block": (lambda: creation.box((0.12, 0.07, 0.05)), 4, 0),
    "cube": (lambda: creation.box((0.05, 0.05, 0.05)), 24, 0),
    "icosahedron": (lambda: creation.icosahedron().apply_scale(0.05), 60, 0),
    "nut": (lambda: creation.cylinder(0.04, 0.02, sections=6), 12, 0),
    "pyramid": (lambda: creation.cone(0.04, 0.1, sections=5), 5, 0),
    "twisted gear": (lambda: revolved(lambda p, a: 0.04 + 0.004 * np.cos(17 * a + 3 * p), 68**2), 34, 0),
    "keyed shaft": (keyed_shaft, 2, 0),
    "vase": (lambda: vase(900), 1, 1),
    "cylinder with a ball's inertia": (lambda: creation.cylinder(0.04, 0.083), 2, 1),
    "ball": (lambda: creation.icosphere(2, 0.04), 1, 3),
}


@pytest.mark.parametrize("name", SHAPES)
def test_the_group_is_found_about_any_axis_off_the_origin(name):
    make, discrete, continuous = SHAPES[name]
    model = model_of(make().apply_transform(ASKEW))
    symmetry = find_symmetries(model)
    assert (len(symmetry.discrete), len(symmetry.axes)) == (discrete, continuous)
    if continuous == 1:
        assert abs(symmetry.axes[0] @ ASKEW[:3, 2]) == pytest.approx(1)
        assert np.linalg.norm(np.cross(symmetry.through_m[0] - ASKEW[:3, 3], ASKEW[:3, 2])) < 1e-6
    if name in ("block", "cube", "icosahedron", "nut", "pyramid"):
        moved = model.points @ symmetry.discrete[:, :3, :3].swapaxes(1, 2) + symmetry.discrete[:, None, :3, 3]
        assert np.linalg.norm(moved[:, :, None] - model.points, axis=-1).min(axis=-1).max() < 1e-6


def test_bops_tolerance_gives_the_block_eight_symmetries_four_of_them_10_mm_off():
    model = model_of(creation.box((0.12, 0.07, 0.05)))
    search = SymmetrySearch(model, bop_tolerance_m(model))
    symmetry = Symmetry.about(search.generators())
    assert len(symmetry.discrete) == 8
    found = sorted((axis.order, round(axis.hausdorff_m, 6)) for axis in search.describe(symmetry))
    assert found == [(2, 0), (2, 0), (2, 0.01), (2, 0.01), (4, 0.01)]


def test_a_cloud_of_points_has_the_symmetries_of_its_points():
    assert len(find_symmetries(ObjectModel.from_points(creation.box((0.12, 0.05, 0.05)).vertices)).discrete) == 8


def test_a_scanned_can_that_is_nearly_round_gets_no_order_by_luck(data):
    can = load_model(data / "bop/ycbv/models_eval/obj_000001.ply", "mm")
    assert len(find_symmetries(can).discrete) <= 2
    assert SymmetrySearch(can, 0.003).generators()[0][1] == "continuous"


def test_distances_to_a_surface_agree_with_trimesh():
    mesh, points = potato(100), np.random.default_rng(0).normal(0, 0.05, (200, 3))
    expected = trimesh.proximity.closest_point_naive(mesh, points)[1]
    surface = Surface(model_of(mesh))
    np.testing.assert_allclose(surface.distances(points), expected, atol=1e-9)
    assert surface.farthest(points, np.eye(4)[None]) == pytest.approx(expected.max())
