import numpy as np
import pytest
import trimesh
from support import reference_errors as plain
from support.shapes import matrix, model_of, potato

from pose_eval_ros.errors import InputError
from pose_eval_ros.geometry.camera import Camera
from pose_eval_ros.geometry.model import ObjectModel
from pose_eval_ros.geometry.render import render, render_depth


def open_bowl():
    mesh = potato(900)
    return trimesh.Trimesh(mesh.vertices, mesh.faces[mesh.triangles_center[:, 2] < 0.01])


SCENES = {
    "closed": (potato, (0, 0, 0.3), 0.03),
    "open": (open_bowl, (0, 0, 0.25), 0.02),
    "partly out of the image": (potato, (0.14, -0.1, 0.3), 0.01),
    "across the camera plane": (lambda: trimesh.creation.box((0.05, 0.3, 0.4)), (0.08, 0, 0.06), 0.01),
    "around the camera": (potato, (0, 0, 0), 0.004),
    "slivers": (lambda: trimesh.creation.cylinder(0.04, 0.2, 300), (0, 0, 0.3), 0.03),
    "triangles under a pixel": (lambda: potato(20000), (0, 0, 0.9), 0.05),
}


@pytest.mark.parametrize("scene", SCENES)
@pytest.mark.parametrize("offset", [0, 0.5])
def test_the_renderer_agrees_with_open3d(scene, offset):
    open3d = pytest.importorskip("open3d")
    make, centre, spread = SCENES[scene]
    rng, mesh = np.random.default_rng(1), make()
    camera = Camera(300, 305, 161.3, 118.7, 320, 240, pixel_offset=offset, skew=2.0)
    placed = [matrix(rng.normal(0, 100, 3), rng.normal(centre, spread)) for _ in range(3)]
    caster = open3d.t.geometry.RaycastingScene(nthreads=1)
    for T in placed:
        caster.add_triangles(plain.placed(T, np.array(mesh.vertices)).astype(np.float32), mesh.faces.astype(np.uint32))
    v, u = np.indices((240, 320)) + offset
    rays = np.stack([u, v, np.ones_like(u)], axis=-1) @ np.linalg.inv(camera.matrix).T
    expected = caster.cast_rays(np.dstack([0 * rays, rays]).astype(np.float32), nthreads=1)["t_hit"].numpy()
    expected[np.isinf(expected)] = 0
    depth = render_depth([(model_of(mesh), T) for T in placed], camera)
    assert (expected > 0).sum() > 1000
    assert (np.abs(depth - expected) > 2e-5).sum() <= 2  # Open3D's float32 can put an edge on the other side of a ray.


def test_the_renderer_agrees_with_plain_ray_casting():
    mesh, camera, T = open_bowl(), Camera(150, 150, 80, 60, 160, 120), matrix((140, 20, 0), (0.12, 0, 0.3))
    expected = plain.depth_image(np.array(mesh.vertices), mesh.faces, T, camera)
    assert expected[:, -1].any()
    np.testing.assert_allclose(render_depth([(model_of(mesh), T)], camera), expected, atol=1e-7)


def test_a_floor_that_runs_behind_the_camera_has_its_closed_form_and_no_crack():
    floor = ObjectModel.from_points([[-90, 1, -9], [90, 1, -9], [90, 1, 120], [-90, 1, 120]], [[0, 1, 2], [0, 2, 3]])
    depth = render_depth([(floor, np.eye(4))], Camera(100, 100, 32, 24, 64, 48))
    assert not depth[:25].any()
    np.testing.assert_allclose(depth[25:], np.tile(100 / np.arange(1, 24)[:, None], 64), rtol=1e-6)


def test_a_patch_is_no_larger_than_the_object_and_edges_on_pixels_count_once():
    square = ObjectModel.from_points([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]], [[0, 1, 2], [0, 2, 3]])
    patch = render(square, matrix(xyz=(0, 0, 2)), Camera(16, 16, 20, 10, 64, 48))
    assert (patch.left, patch.top) == (20, 10)
    np.testing.assert_array_equal(patch.depth_m, np.full((8, 8), 2))


@pytest.mark.parametrize(
    "xyz", [(0, 0, -1), (50, 0, 1), (0, 0, 1e300), (1e308, 0, 0.01), (np.nan, 0, 1), (0, 0, np.nan)]
)
def test_an_object_out_of_view_shows_nothing(xyz):
    with np.errstate(all="ignore"):
        assert not render_depth([(model_of(potato()), matrix(xyz=xyz))], Camera(100, 100, 32.5, 24.5, 64, 48)).any()


def test_points_cannot_be_rendered():
    with pytest.raises(InputError, match="faces"):
        render(ObjectModel.from_points(np.eye(3)), np.eye(4), Camera(100, 100, 32, 24, 64, 48))
