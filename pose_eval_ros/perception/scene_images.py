"""Renders colour and depth images of the simulated scene, with an ideal pinhole camera and noisy depth."""

import cv2
import numpy as np

from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.model import ObjectModel
from pose_eval_ros.geometry.render import DepthPatch, render
from pose_eval_ros.perception.scene import PANEL_HALF_SIZE_M, Scene
from pose_eval_ros.perception.scene_mesh import drill_mesh

ROOM_HALF_WIDTH_M = 1.3
TILE_M = 0.1
DRILL_RGB, PANEL_RGB = (130, 140, 128), (112, 100, 122)
ROOM_RGB = np.array([(92, 80, 68), (84, 73, 62), (66, 70, 78)], np.uint8)  # Two kinds of tile, and the walls.
LIGHT = np.array([-0.36, -0.48, -0.8], np.float32)  # Towards the lamp, in the camera frame.


class SceneRenderer:
    """`depth_noise_m` is the standard deviation at 1 m. It grows with the square of depth, as in a stereo camera."""

    def __init__(self, scene: Scene, model: ObjectModel | None = None, depth_noise_m: float = 0.0015) -> None:
        if scene.camera.lens:
            raise ValueError("the simulated camera has no lens distortion")
        self.scene, self.model = scene, model or ObjectModel.from_points(*drill_mesh())
        corners = np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]]) * PANEL_HALF_SIZE_M
        self._panel = ObjectModel.from_points(corners, np.array([[0, 1, 2], [0, 2, 3]]))
        height, width = scene.camera.height, scene.camera.width
        self._rays = scene.camera.rays(np.stack(np.meshgrid(range(width), range(height)), -1)).astype(np.float32)
        # New noise for each frame would cost more than the rendering, so each takes a slice of one array.
        self._noise = np.random.default_rng(scene.seed).normal(0, depth_noise_m, 2 * height * width).astype(np.float32)
        self._still_room = None if scene.camera_moves else self._room(0.0)

    def render(self, time_s: float) -> tuple[np.ndarray, np.ndarray]:
        """Returns the (H, W, 3) uint8 RGB image and the (H, W) float32 depth image in metres."""
        scene = self.scene
        color, depth_m = (image.copy() for image in self._still_room or self._room(time_s))
        things = [(self.model, scene.T_camera_object(time_s, body), DRILL_RGB) for body in range(scene.bodies)]
        if scene.occluder:
            things.append((self._panel, scene.T_camera_panel(time_s), PANEL_RGB))
        for model, pose, rgb in things:
            patch = render(model, poses.to_matrix(pose), scene.camera)
            if patch.depth_m.size:
                nearest = ((patch.depth_m > 0) & (patch.depth_m < depth_m[patch.window])).view(np.uint8)
                cv2.copyTo(patch.depth_m, nearest, depth_m[patch.window])
                cv2.copyTo(self._shaded(patch, rgb), nearest, color[patch.window])
        start = round(time_s * 1e3) * 7919 % depth_m.size
        depth_m += depth_m * depth_m * self._noise[start : start + depth_m.size].reshape(depth_m.shape)
        return color, depth_m

    def _room(self, time_s: float) -> tuple[np.ndarray, np.ndarray]:
        """Renders the colour and depth of the background: a tiled table and four walls."""
        T_world_camera = poses.to_matrix(self.scene.T_world_camera(time_s)).astype(np.float32)
        x, y, z = np.tensordot(T_world_camera[:3, :3], self._rays, (1, 2))
        at_x, at_y, at_z = T_world_camera[:3, 3]
        with np.errstate(divide="ignore"):
            table_m = at_z / np.maximum(-z, np.float32(1e-6))
            wall_x, wall_y = ((np.copysign(ROOM_HALF_WIDTH_M, ray) - at) / ray for ray, at in ((x, at_x), (y, at_y)))
        depth_m = np.minimum(table_m, np.minimum(wall_x, wall_y)).astype(np.float32)
        tile = (np.floor((at_x + x * depth_m) / TILE_M) + np.floor((at_y + y * depth_m) / TILE_M)).astype(int) & 1
        return ROOM_RGB.take(np.where(depth_m < table_m, 2, tile), axis=0), depth_m

    def _shaded(self, patch: DepthPatch, rgb: tuple[int, int, int]) -> np.ndarray:
        """Matt shading, with normals from the slope of the depth."""
        across, down = (cv2.Sobel(patch.depth_m, -1, dx, 1 - dx, scale=self.scene.camera.fx / 8) for dx in (1, 0))
        facing = LIGHT[0] * across + LIGHT[1] * down - LIGHT[2] * patch.depth_m
        facing /= np.sqrt(across * across + down * down + patch.depth_m * patch.depth_m + np.float32(1e-9))
        brightness = 0.45 + 0.75 * np.maximum(facing, 0)
        return cv2.merge([cv2.convertScaleAbs(brightness, alpha=channel) for channel in rgb])
