"""Follows one object through depth images, knows when it has lost it, and looks for it again."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.camera import Camera
from pose_eval_ros.geometry.model import ObjectModel
from pose_eval_ros.perception.tracking import registration
from pose_eval_ros.perception.tracking.finder import TO_FIND, TO_KEEP, Finder, Fit

MOMENTUM, MAX_PREDICTION_S = 0.7, 0.2
SEARCH_SPEED_M_PER_S = 0.25  # How fast the searched region grows.
POOR_SUPPORT, CLEARLY_BETTER = 0.6, 0.1
USUAL_SMOOTHING, SHARE_OF_USUAL = 0.15, 0.85
PERIODS_S = {"nearby": 0.15, "second look": 1.0, "everywhere": 1.0}  # Each search is made at most this often.
EVERYWHERE_AFTER_S = 3.0


@dataclass(frozen=True)
class Step:
    """What one image gave. `found` marks a pose that does not follow from the one before."""

    state: Literal["tracking", "found", "lost"]
    T_camera_object: np.ndarray | None = None  # (7,), or None while lost.
    confidence: float = 0.0  # The pose's depth support.


class Tracker:
    def __init__(self, model: ObjectModel, camera: Camera, initial: np.ndarray | None = None) -> None:
        """`initial` is a rough (7,) `T_camera_object`. Without one the whole image is searched, which needs Open3D."""
        self._finder = Finder(model, camera)
        self._T_last: np.ndarray | None = None  # The last pose that was held or suggested, as a matrix.
        self._last_pose, self._last_s = poses.IDENTITY, -np.inf
        self._searched_s: dict[str, float] = {}
        self._velocity = np.zeros((2, 3))  # Of rotation and of position, in the camera's frame.
        self._held: Fit | None = None  # The last image's fit, if it had one.
        self._suggested = False
        self._usual_support = 0.0
        if initial is not None:
            self.suggest(initial)

    def suggest(self, T_camera_object: np.ndarray) -> None:
        """Makes the next image start from this (7,) pose."""
        self._T_last, self._held, self._suggested = poses.to_matrix(T_camera_object), None, True

    def update(self, depth_m: np.ndarray, time_s: float) -> Step:
        """Takes the camera's next image, in metres with 0 for missing."""
        if self._suggested or time_s < self._last_s:
            self._last_s = time_s
        self._finder.look_at(depth_m)
        followed = self._follow(time_s)
        if followed:
            fit: Fit | None = self._second_look(followed, time_s)
        else:
            fit = self._search_nearby(time_s) or self._search_everywhere(time_s)
        tracking = self._held is not None and fit is followed
        if fit and not (tracking or self._suggested or self._as_good_as_before(fit, time_s)):
            fit = None
        self._held, self._suggested = fit, False
        if fit is None:
            return Step("lost")
        self._usual_support += (fit.support - self._usual_support) * USUAL_SMOOTHING
        return Step("tracking" if tracking else "found", self._remember(fit.T, time_s, tracking), fit.support)

    def _follow(self, time_s: float) -> Fit | None:
        if self._T_last is None:
            return None
        T = self._T_last.copy()
        if self._held and time_s - self._last_s < MAX_PREDICTION_S:
            turn, shift = MOMENTUM * (time_s - self._last_s) * self._velocity
            T[:3, :3] = poses.to_matrix(poses.from_rotation_vector(turn))[:3, :3] @ T[:3, :3]
            T[:3, 3] += shift
        fit = self._finder.fit(T, rounds=1 if self._held else 3, like=self._held)
        if self._held and not fit.clears(TO_FIND):  # The object may have moved more than one round can follow.
            fit = self._finder.fit(fit.T, rounds=1, like=fit)
        return fit if fit.clears(TO_KEEP if self._held or self._suggested else TO_FIND) else None

    def _second_look(self, fit: Fit, time_s: float) -> Fit:
        """A poor fit may be a local minimum, beside a better one."""
        if fit.support >= POOR_SUPPORT or not self._due("second look", time_s):
            return fit
        other = self._finder.near(fit.T, 0.0)
        return other if other and other.support > fit.support + CLEARLY_BETTER else fit

    def _search_nearby(self, time_s: float) -> Fit | None:
        if self._T_last is None or not (self._due("nearby", time_s) or self._held):
            return None
        return self._finder.near(self._T_last, SEARCH_SPEED_M_PER_S * (time_s - self._last_s))

    def _search_everywhere(self, time_s: float) -> Fit | None:
        if self._T_last is not None and (time_s - self._last_s < EVERYWHERE_AFTER_S or not registration.available()):
            return None
        return self._finder.anywhere(self._T_last) if self._due("everywhere", time_s) else None

    def _as_good_as_before(self, fit: Fit, time_s: float) -> bool:
        """Soon after a loss, a fit far below the usual ones is most likely a wrong pose of a half-seen object."""
        return fit.support >= SHARE_OF_USUAL * self._usual_support or time_s - self._last_s >= EVERYWHERE_AFTER_S

    def _due(self, search: str, time_s: float) -> bool:
        due = not 0 <= time_s - self._searched_s.get(search, -np.inf) < PERIODS_S[search]
        if due:
            self._searched_s[search] = time_s
        return due

    def _remember(self, T: np.ndarray, time_s: float, tracking: bool) -> np.ndarray:
        """Returns the pose as seven numbers."""
        pose = poses.from_matrix(T)
        if not tracking:
            self._velocity = np.zeros((2, 3))
        elif time_s > self._last_s:
            turn = poses.to_rotation_vector(poses.compose(pose, poses.invert(self._last_pose)))
            self._velocity = np.array([turn, pose[:3] - self._last_pose[:3]]) / (time_s - self._last_s)
        self._T_last, self._last_pose, self._last_s = T, pose, time_s
        return pose
