"""Traffic for the live benchmarks: drills that move in front of a camera, as ready bytes that only need a stamp."""

import struct
from dataclasses import dataclass

import numpy as np

from pose_eval_ros.geometry.camera import Camera
from pose_eval_ros.io.messages import encoder
from pose_eval_ros.perception.faults import add_pose_noise
from pose_eval_ros.perception.scene import CAMERA_FRAME, VGA, Scene

POSE, IMAGE, INFO = "geometry_msgs/msg/PoseStamped", "sensor_msgs/msg/Image", "sensor_msgs/msg/CameraInfo"
LOOP_S = 2.0  # The motion swings out and back in this time.
LATENCY_NS = 30_000_000
FULL_HD = Camera(1400.0, 1400.0, 959.5, 539.5, 1920, 1080, frame=CAMERA_FRAME)
STAMP = struct.Struct("<4siI")


@dataclass(frozen=True)
class Stream:
    """Topics that all send the same payloads, in a loop."""

    topics: list[str]
    type: str
    rate_hz: int
    delay_ns: int
    payloads: list[bytes]

    def stamp_ns(self, index):
        return index * 10**9 // self.rate_hz

    def payload(self, index):
        template = self.payloads[index % len(self.payloads)]
        return STAMP.pack(template[:4], *divmod(self.stamp_ns(index), 10**9)) + template[STAMP.size :]

    def due(self, now_ns):
        """The first index that is not yet due."""
        return (now_ns - self.delay_ns) * self.rate_hz // 10**9 + 1


def make_streams(seed, objects=1, truth_hz=1000, estimate_hz=30, images=False, camera=VGA):
    scene, random = Scene(seed, camera=camera, occluder=False), np.random.default_rng(seed)

    def times(rate_hz):
        return 0.3 * (1 - np.cos(np.arange(round(LOOP_S * rate_hz)) / rate_hz * 2 * np.pi / LOOP_S))

    def poses(prefix, rate_hz, delay_ns, *noise):
        measured = add_pose_noise(scene.T_camera_object(times(rate_hz)), *noise, random)
        payloads = [encoder.pose_stamped(0, CAMERA_FRAME, pose) for pose in measured.tolist()]
        return Stream([f"/{prefix}/body{number}" for number in range(objects)], POSE, rate_hz, delay_ns, payloads)

    streams = [poses("truth", truth_hz, 0, 1e-4, 0.02), poses("estimate", estimate_hz, LATENCY_NS, 0.002, 0.5)]
    if images:
        from pose_eval_ros.perception.scene_images import SceneRenderer

        colors, depths = [], []
        for color, depth_m in map(SceneRenderer(scene).render, times(30)):
            colors.append(encoder.image(0, CAMERA_FRAME, color, "rgb8"))
            depths.append(encoder.image(0, CAMERA_FRAME, (depth_m * 1000).astype("<u2"), "16UC1"))
        streams += [
            Stream(["/info"], INFO, 30, 0, [encoder.camera_info(0, scene.camera)]),
            Stream(["/color"], IMAGE, 30, 0, colors),
            Stream(["/depth"], IMAGE, 30, 0, depths),
        ]
    return streams


def make_config(objects=1, mesh=None, images=False):
    names = [f"body{number}" for number in range(objects)]
    return {
        "objects": {name: {"mesh": str(mesh)} if mesh else {} for name in names},
        "estimators": {f"net_{name}": {"source": f"/estimate/{name}", "object": name} for name in names},
        "frames": [{"child": name, "source": f"/truth/{name}"} for name in names],
        "camera": {"info": "/info", "color": "/color", "depth": "/depth"} if images else {},
    }
