from dataclasses import replace

import numpy as np
import pytest
import trimesh
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from pose_eval_ros.geometry import poses
from pose_eval_ros.perception.scene import VGA, Scene, downscale_camera
from pose_eval_ros.perception.scene_images import SceneRenderer
from pose_eval_ros.perception.scene_mesh import drill_mesh

RADIUS_M = 0.145  # No vertex of the drill is farther from its origin.
TIMES_S = np.arange(0, 60, 0.05)


@pytest.mark.parametrize("cell_m", [0.01, 0.006])
def test_the_drill_is_closed_and_faces_outward(cell_m):
    mesh = trimesh.Trimesh(*drill_mesh(cell_m), process=False)
    assert mesh.is_watertight and mesh.is_winding_consistent and mesh.volume > 0
    assert np.linalg.norm(mesh.vertices, axis=1).max() < RADIUS_M
    assert len(mesh.vertices) == pytest.approx(0.09 / cell_m**2, rel=0.1)


def test_no_large_turn_maps_the_drill_onto_itself():
    points = drill_mesh()[0]
    points -= points.mean(axis=0)
    turns = Rotation.random(300, random_state=0)
    tree = cKDTree(points)
    assert min(tree.query(turn.apply(points))[0].max() for turn in turns[turns.magnitude() > 0.7]) > 0.03


@pytest.mark.parametrize("seed", range(8))
def test_the_drill_stays_in_view_and_never_rests(seed):
    scene, vertices = Scene(seed, camera_moves=seed % 2 == 1), drill_mesh()[0][::10]
    assert scene.camera.sees(poses.transform(scene.T_camera_object(TIMES_S)[:, None], vertices)).all()
    assert scene.camera.sees(Scene(seed).T_camera_object(TIMES_S, body=1)[:, :3]).all()
    path = scene.T_world_object(TIMES_S)
    turns = Rotation.from_quat(path[:, 3:])
    steps = (turns[1:] * turns[:-1].inv()).as_rotvec() / 0.05
    assert np.linalg.norm(np.diff(path[:, :3], axis=0), axis=1).min() / 0.05 > 0.03
    assert np.linalg.norm(steps, axis=1).min() > np.radians(5)
    assert np.linalg.svd(steps / len(steps) ** 0.5)[1].min() > 0.15  # About all three axes.
    assert path[:, 2].min() > RADIUS_M


def test_a_scene_depends_on_its_seed_and_the_time_alone():
    np.testing.assert_allclose(Scene(3).T_camera_object(TIMES_S)[40], Scene(3).T_camera_object(2.0), atol=1e-12)
    assert np.abs(Scene(3).T_camera_object(2.0) - Scene(4).T_camera_object(2.0)).max() > 0.01
    assert np.ptp(Scene(3, speed=0).T_world_object(TIMES_S), axis=0).max() == 0


@pytest.mark.parametrize("seed", range(4))
def test_the_panel_hides_the_whole_drill_when_the_scene_says_so(seed):
    scene = Scene(seed, camera=downscale_camera(VGA, 4), camera_moves=seed == 3)
    blocked, clear = (SceneRenderer(replace(scene, occluder=on), depth_noise_m=0) for on in (True, False))
    empty = SceneRenderer(replace(scene, occluder=False, bodies=0), depth_noise_m=0)
    for time_s in (1.0, 4.0, 4.5, 5.0, 7.0, 12.0, 13.0, 20.4):
        drill = clear.render(time_s)[1] < empty.render(time_s)[1]
        visible = (blocked.render(time_s)[1] == clear.render(time_s)[1])[drill].mean()
        assert drill.sum() > 150 and visible == (0 if scene.hidden(time_s) else 1)


@pytest.mark.parametrize("camera_moves", [False, True])
def test_depth_lies_on_the_drill_the_table_or_a_wall(camera_moves):
    scene = Scene(1, camera=downscale_camera(VGA, 4), occluder=False, camera_moves=camera_moves)
    depth_m = SceneRenderer(scene, depth_noise_m=0).render(2.5)[1]
    rows, columns = np.indices(depth_m.shape)
    pixels = np.stack([columns, rows, np.ones_like(rows)], -1).reshape(-1, 3)
    world = poses.transform(
        scene.T_world_camera(2.5), pixels @ np.linalg.inv(scene.camera.matrix).T * depth_m.reshape(-1, 1)
    )
    room = (np.abs(world[:, 2]) < 1e-4) | (np.abs(np.abs(world[:, :2]).max(axis=1) - 1.3) < 1e-4)
    surface = poses.transform(scene.T_world_object(2.5), drill_mesh(0.005)[0])
    assert 150 < (~room).sum() < 1500 and cKDTree(surface).query(world[~room])[0].max() < 0.006


def test_depth_noise_has_the_stated_size_and_changes_with_each_frame():
    scene = Scene(speed=0, camera=downscale_camera(VGA, 4), occluder=False)
    exact, renderer = SceneRenderer(scene, depth_noise_m=0).render(0)[1], SceneRenderer(scene, depth_noise_m=0.002)
    first, second = (((renderer.render(time_s)[1] - exact) / exact**2).ravel() for time_s in (0, 1 / 30))
    assert first.std() == pytest.approx(0.002, rel=0.05) and abs(np.corrcoef(first, second)[0, 1]) < 0.05
