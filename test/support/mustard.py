"""YCBInEOAT's mustard0 (Wen et al.): real depth of a bottle in a robot's hands, with FoundationPose's poses.

Its licence keeps it out of this repository. POSE_EVAL_MUSTARD names a folder with `cam_K.txt`,
`mesh/textured_simple.obj`, `rgb/`, `depth/` and `poses/` (float32 4×4 `.bin` files, one for each colour image).
"""

import os
from pathlib import Path

import cv2
import numpy as np

from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.camera import Camera
from pose_eval_ros.io.meshes import load_model

VARIABLE = "POSE_EVAL_MUSTARD"


class Mustard:
    def __init__(self, folder):
        self.mesh = folder / "mesh" / "textured_simple.obj"
        self.model = load_model(self.mesh)
        (fx, _, cx), (_, fy, cy), _ = np.loadtxt(folder / "cam_K.txt").tolist()
        self.camera = Camera(fx, fy, cx, cy, 640, 480, frame="camera")
        self.files = [folder / "depth" / path.name for path in sorted((folder / "rgb").iterdir())]
        self.stamps_ns = [int(path.stem) for path in self.files]
        matrices = [np.fromfile(path, np.float32).reshape(4, 4) for path in sorted((folder / "poses").iterdir())]
        self.poses = poses.from_matrix(np.array(matrices))

    def depth_m(self, index):
        return cv2.imread(str(self.files[index]), cv2.IMREAD_UNCHANGED) * np.float32(0.001)


def load_mustard():
    """The sequence, or None where it is absent."""
    return Mustard(Path(os.environ[VARIABLE])) if os.environ.get(VARIABLE) else None
