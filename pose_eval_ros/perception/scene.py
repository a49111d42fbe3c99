"""A simulated scene: drills that move above a table, a camera, and a panel that periodically occludes the first.

Everything is a function of the seed and of time in seconds, so processes that share a seed share a scene.
Times may be numbers or arrays, and poses have their shape. The world's z axis is up, and the table is z = 0.
"""

from dataclasses import dataclass, replace

import numpy as np

from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.camera import Camera

WORLD_FRAME = "world"
CAMERA_FRAME = "camera"
VGA = Camera(525.0, 525.0, 319.5, 239.5, 640, 480, frame=CAMERA_FRAME)

OCCLUSION_PERIOD_S = 8.0
HIDDEN_S = (4.0, 5.0)  # The part of each period in which the panel covers the first drill.
PANEL_HALF_SIZE_M = 0.105
_PANEL_RANGE_M = 0.42
_PANEL_SLIDE_S = 1.0
_PANEL_PARKED_M = 0.55

_CENTRE = np.array([0.0, 0.0, 0.22])
_ORBIT_M = 0.08
_SPACING_M = 0.5
_T_WORLD_CAMERA = poses.from_rpy(np.radians([-120, 0, -90]).tolist(), (-0.65, 0.0, 0.595))

Time = float | np.ndarray


def downscale_camera(camera: Camera, factor: int) -> Camera:
    """The same camera with its resolution divided by `factor`."""
    cx, cy = ((centre + 0.5) / factor - 0.5 for centre in (camera.cx, camera.cy))
    width, height = camera.width // factor, camera.height // factor
    return replace(camera, fx=camera.fx / factor, fy=camera.fy / factor, cx=cx, cy=cy, width=width, height=height)


@dataclass(frozen=True)
class Scene:
    """The poses of everything in the scene over time. At speed 1, a drill moves at about 8 cm/s and 35°/s."""

    seed: int = 0
    bodies: int = 1  # How many drills there are. The first stays in view, and so does the second's origin.
    speed: float = 1.0  # Scales the drills' motion. At 0 they stand still.
    camera: Camera = VGA
    camera_moves: bool = False
    occluder: bool = True

    def T_world_object(self, time_s: Time, body: int = 0) -> np.ndarray:
        time_s = np.asarray(time_s, float) * self.speed
        waves, starts = self._waves(time_s, stream=1 + body)
        orbit = starts[0] + 0.9 * time_s + 0.3 * waves[..., 0]
        position = np.stack([np.cos(orbit), np.sin(orbit), 0.5 * waves[..., 1]], axis=-1) * _ORBIT_M
        heading = (starts[1] + 0.5 * time_s + 0.2 * waves[..., 2])[..., None] * [0, 0, 1]
        centre = _CENTRE + body * _SPACING_M * np.array([0.8, -0.6, 0.0])
        tilt = poses.from_rotation_vector(waves[..., 3:] * [0.55, 0.55, 0])
        return poses.compose(poses.from_rotation_vector(heading, centre + position), tilt)

    def T_world_camera(self, time_s: Time = 0.0) -> np.ndarray:
        """The camera's pose. With `camera_moves`, it swings about the first drill and keeps it in view."""
        time_s = np.asarray(time_s, float)
        if not self.camera_moves:
            return np.tile(_T_WORLD_CAMERA, (*time_s.shape, 1))
        waves, _ = self._waves(time_s / 2, stream=0)
        swing = poses.from_rotation_vector(waves[..., :3] * [0.4, 0.3, 0.8], _CENTRE + 0.05 * waves[..., 3:])
        return poses.compose(swing, _T_WORLD_CAMERA - [*_CENTRE, 0, 0, 0, 0])

    def T_camera_object(self, time_s: Time, body: int = 0) -> np.ndarray:
        return poses.between(self.T_world_camera(time_s), self.T_world_object(time_s, body))

    def T_camera_panel(self, time_s: Time) -> np.ndarray:
        """The occluder's pose. Facing the camera, it enters from the left, covers the first drill and exits right."""
        phase_s = np.asarray(time_s, float) % OCCLUSION_PERIOD_S
        away = np.clip((phase_s - np.clip(phase_s, *HIDDEN_S)) / _PANEL_SLIDE_S, -1, 1)
        target = self.T_camera_object(time_s)[..., :3]
        aside = (away * np.abs(away) * _PANEL_PARKED_M)[..., None] * [1, 0, 0]
        return poses.from_rotation_vector(np.zeros(3), target * _PANEL_RANGE_M / target[..., 2:] + aside)

    def hidden(self, time_s: Time) -> np.ndarray:
        """Whether the first drill is fully occluded. It is partly occluded for about 0.6 s before and after."""
        phase_s = np.asarray(time_s, float) % OCCLUSION_PERIOD_S
        return self.occluder & (phase_s >= HIDDEN_S[0]) & (phase_s <= HIDDEN_S[1])

    def _waves(self, time_s: np.ndarray, stream: int) -> tuple[np.ndarray, np.ndarray]:
        """Six sines with unrelated periods of 4 to 9 s, and two starting angles."""
        random = np.random.default_rng([self.seed, stream])
        rates = random.permutation([0.7, 0.83, 0.97, 1.13, 1.31, 1.49]) * random.uniform(0.97, 1.03, 6)
        phases = random.uniform(0, 2 * np.pi, 8)
        return np.sin(time_s[..., None] * rates + phases[:6]), phases[6:]
