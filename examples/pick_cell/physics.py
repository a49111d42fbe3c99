"""The MuJoCo world: a gripper on a gantry, three objects, and the motions of one pick. Poses are 4×4 matrices."""

from collections.abc import Iterator
from pathlib import Path

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

OBJECTS = ("box", "can", "bracket")
STEP_NS = 20_000_000
OPEN_M, CLOSED_M = 0.04, 0.0
HOME = np.array([0, 0, 0.32, 0, 0, 0, OPEN_M])  # x, y, z, yaw, pitch, roll, finger
STANDOFF_M = 0.08
LIFT_M = 0.1


def pose_matrix(xyz: np.ndarray, rotation: np.ndarray) -> np.ndarray:
    pose = np.eye(4)
    pose[:3, 3], pose[:3, :3] = xyz, rotation.reshape(3, 3)
    return pose


class World:
    """Each motion is a generator that yields after every step of `STEP_NS`, so that the caller can publish."""

    def __init__(self) -> None:
        self.model = mujoco.MjModel.from_xml_path(str(Path(__file__).with_name("scene.xml")))
        self.data = mujoco.MjData(self.model)
        self.time_ns = 1_000_000_000  # ROS reads a time of zero as unset.
        self.data.ctrl[:] = HOME
        self.data.qpos[:8] = [*HOME, OPEN_M]
        mujoco.mj_forward(self.model, self.data)

    def pose(self, name: str) -> np.ndarray:
        """The pose in the world of an object, of `tool0` or of `camera`."""
        frame = self.data.body(name) if name in OBJECTS else self.data.site(name)
        return pose_matrix(frame.xpos, frame.xmat)

    def finger_position(self) -> float:
        return float(self.data.joint("finger_joint").qpos[0])

    def scatter(self, random: np.random.Generator) -> None:
        """Stands each object near its place on the table, turned at random."""
        for name in OBJECTS:
            joint, half_yaw = self.data.joint(name), random.uniform(0, np.pi)
            joint.qpos[:3] = self.model.body(name).pos + np.append(random.uniform(-0.02, 0.02, 2), 0)
            joint.qpos[3:], joint.qvel[:] = (np.cos(half_yaw), 0, 0, np.sin(half_yaw)), 0

    def look(self) -> Iterator[None]:
        """Sways the camera above the table, without end."""
        while True:
            for side in (1, -1):
                yield from self._move(HOME + side * np.array([0.01, 0.02, 0, 0.1, 0, 0, 0]), 0.8)

    def pick(self, T_world_tool: np.ndarray) -> Iterator[None]:
        """Approaches the pose along its z axis, closes the fingers, lifts, and holds still."""
        yaw, pitch, roll = Rotation.from_matrix(T_world_tool[:3, :3] * [1, -1, -1]).as_euler("ZYX")
        if abs(yaw) > np.pi / 2:  # The gripper is the same after half a turn, so the wrist takes the shorter way.
            yaw, pitch, roll = yaw - np.copysign(np.pi, yaw), -pitch, -roll
        at, angles = T_world_tool[:3, 3], (yaw, pitch, roll)
        yield from self._move([*at - STANDOFF_M * T_world_tool[:3, 2], *angles, OPEN_M], 0.4)
        yield from self._move([*at, *angles, OPEN_M], 0.4)
        yield from self._move(self.data.ctrl, 0.06)
        yield from self._move([*at, *angles, CLOSED_M], 0.3)
        yield from self._move([*at[:2], at[2] + LIFT_M, *angles, CLOSED_M], 0.4)
        yield from self._move(self.data.ctrl, 0.2)

    def holds(self, name: str) -> bool:
        """Whether the object touches both fingers and nothing else, so that it hangs in the gripper."""
        pairs = self.model.geom_bodyid[self.data.contact.geom]
        touched = {self.model.body(body).name for body in pairs[(pairs == self.model.body(name).id).any(axis=1)].flat}
        return touched - {name, "hand"} == {"left_finger", "right_finger"}

    def go_home(self) -> Iterator[None]:
        yield from self._move(HOME, 0.4)

    def _move(self, goal: np.ndarray | list[float], duration_s: float) -> Iterator[None]:
        start, goal = self.data.ctrl.copy(), np.array(goal)
        steps = round(duration_s * 1e9 / STEP_NS)
        for share in np.arange(1, steps + 1) / steps:
            self.data.ctrl[:] = start + (goal - start) * (1 - np.cos(np.pi * share)) / 2
            mujoco.mj_step(self.model, self.data, round(STEP_NS / 1e9 / self.model.opt.timestep))
            mujoco.mj_kinematics(self.model, self.data)  # A step leaves the poses as they were before it.
            self.time_ns += STEP_NS
            yield
