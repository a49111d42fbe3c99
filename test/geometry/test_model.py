import numpy as np
import pytest
from scipy.spatial.distance import pdist
from support.shapes import potato

from pose_eval_ros.errors import InputError
from pose_eval_ros.geometry.model import ObjectModel

CLOUDS = {
    "blob": lambda points: points,
    "sphere": lambda points: points / np.linalg.norm(points, axis=1, keepdims=True),
    "dome": lambda points: np.abs(points) / np.linalg.norm(points, axis=1, keepdims=True),
    "cone": lambda points: np.vstack([points * (1, 1, 0) / np.hypot(*points.T[:2])[:, None], [[0, 0, 1.7]]]),
    "flat": lambda points: points * (1, 1, 0),
    "line": lambda points: points[:, :1] * (1, 2, 3),
    "pair": lambda points: points[:2],
    "one": lambda points: points[:2] * 0,
}


@pytest.mark.parametrize("shape", CLOUDS)
@pytest.mark.parametrize("seed", range(3))
def test_the_diameter_is_the_largest_distance_of_all_pairs(shape, seed):
    points = CLOUDS[shape](np.random.default_rng(seed).normal(size=(700, 3))) + 5
    assert ObjectModel.from_points(points).diameter_m == pytest.approx(pdist(points).max(), rel=1e-12)


def test_a_cylinder_of_very_many_facets_is_prepared():
    angles = np.linspace(0, 2 * np.pi, 20000, endpoint=False)
    rings = [np.column_stack([0.04 * np.cos(angles), 0.04 * np.sin(angles), 0 * angles + z]) for z in (0, 0.06)]
    assert ObjectModel.from_points(np.concatenate(rings)).diameter_m == pytest.approx(0.1, abs=1e-8)


def test_loose_triangles_merge_into_the_same_points_and_keep_their_corners():
    mesh = potato()
    loose = mesh.triangles.reshape(-1, 3)
    model = ObjectModel.from_points(loose, np.arange(len(loose)).reshape(-1, 3))
    np.testing.assert_array_equal(model.points, ObjectModel.from_points(mesh.vertices).points)
    assert sorted(model.points[model.faces].tolist()) == sorted(mesh.triangles.tolist())
    assert len(ObjectModel.from_points(loose, merge=False).points) == len(loose)


@pytest.mark.parametrize(
    ("points", "faces"), [(np.empty((0, 3)), None), (np.full((3, 3), np.nan), None), (np.eye(3), [[0, 1, 3]])]
)
def test_a_model_that_is_empty_or_broken_is_refused(points, faces):
    with pytest.raises(InputError):
        ObjectModel.from_points(points, faces)
