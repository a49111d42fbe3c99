"""Fits the model to one depth image: from a given pose, near a pose, or anywhere. Poses are 4×4 matrices here."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from pose_eval_ros.errors import InputError
from pose_eval_ros.evaluation.depth.pinhole import Pinhole
from pose_eval_ros.evaluation.depth.support import depth_support, tolerance_at
from pose_eval_ros.geometry.camera import Camera
from pose_eval_ros.geometry.model import ObjectModel
from pose_eval_ros.geometry.render import DepthPatch
from pose_eval_ros.perception.tracking.alignment import align
from pose_eval_ros.perception.tracking.registration import Registration
from pose_eval_ros.perception.tracking.search import Template, TemplateMatcher, render_templates
from pose_eval_ros.perception.tracking.views import centre_of, intrinsics_of, sample_view

SAMPLES = 600
GATES = np.array([3.0, 2.0, *[1.5] * 8])  # The largest residual in each ICP step, in depth support tolerances.
OUTLINE_WEIGHT = 0.05  # Low, since real sensors measure outlines poorly.
MIN_RADIUS, MAX_RADIUS = 0.5, 2.0  # The radius of a local search, in object diameters.
MAX_SEEDS_NEARBY, MAX_SEEDS_ANYWHERE = 80, 1500
SEEDS_PER_BAND = 150
POINTS_ACROSS = 160
MAX_VERIFIED = 8
HALF_TURN_PENALTY = 0.05


class FitThresholds(NamedTuple):
    """The minimum values with which a fit is accepted."""

    support: float
    agreeing: float
    in_view: float


# A new detection has stricter thresholds than a tracked pose, since a corner alone fits almost anything.
TRACKING_THRESHOLDS, DETECTION_THRESHOLDS = FitThresholds(0.5, 0.2, 0.0), FitThresholds(0.7, 0.5, 0.8)


class DepthFit(NamedTuple):
    """A pose `T` of the object in the camera frame, and how well it matches the depth image."""

    T: np.ndarray
    support: float
    agreeing: float  # The share of its pixels that agree with the image.
    in_view: float  # The share of the model that is inside the image.
    patch: DepthPatch  # The model, rendered at T.

    def passes(self, thresholds: FitThresholds) -> bool:
        return (
            self.support >= thresholds.support
            and self.agreeing >= thresholds.agreeing
            and self.in_view >= thresholds.in_view
        )


def check_trackable(model: ObjectModel) -> None:
    if model.faces is None:
        raise InputError("The tracker renders its model, and this one is a cloud of points. Give a mesh with faces.")


class PoseFinder:
    """Finds and refines the pose of one model in depth images from one camera."""

    def __init__(self, model: ObjectModel, camera: Camera) -> None:
        check_trackable(model)
        self._model, self._pinhole = model, Pinhole(camera)
        self._camera = self._pinhole.camera
        self._centre = np.append(centre_of(model), 1)
        self._visibility_points = model.points[:: max(len(model.points) // 64, 1)]
        self._random = np.random.default_rng(0)

    def set_image(self, depth_m: np.ndarray) -> None:
        """Sets the depth image, in metres, that the other methods work on."""
        real = self._pinhole.real
        if depth_m.shape != (real.height, real.width):
            raise InputError(
                f"The depth image has the shape {depth_m.shape}, not the camera's {real.height, real.width}."
            )
        self._image = self._pinhole.image(depth_m)

    def fit(self, T: np.ndarray, rounds: int, previous: DepthFit | None = None) -> DepthFit:
        """Runs `rounds` rounds of ICP from `T`, each on a rendering of the model. The first reuses `previous`'s."""
        T_seen, patch = (previous.T, previous.patch) if previous else (T, self._pinhole.render(self._model, T))
        for _ in range(rounds):
            view, gates_m = sample_view(patch, T_seen, self._camera, SAMPLES), GATES * tolerance_at(T[2] @ self._centre)
            T = T_seen = align(*view, T, self._image, intrinsics_of(self._camera), gates_m, OUTLINE_WEIGHT)
            patch = self._pinhole.render(self._model, T)
        in_view = self._camera.sees(self._visibility_points @ T[:3, :3].T + T[:3, 3])
        return DepthFit(T, *depth_support(patch, self._image), np.count_nonzero(in_view) / len(in_view), patch)

    def search_near(self, T_last: np.ndarray, moved_m: float) -> DepthFit | None:
        """Searches all orientations around the position of `T_last`, for an object that moved up to about `moved_m`."""
        if not self._templates:
            return None
        radius_m = min(MIN_RADIUS * self._model.diameter_m + moved_m, MAX_RADIUS * self._model.diameter_m)
        points, centre = self._points(), T_last[:3] @ self._centre
        near = points[np.linalg.norm(points - centre, axis=1) < radius_m]
        seeds = self._matcher.seeds(self._image, near)
        # Prefer near seeds, but randomly enough that repeated searches cover the whole region.
        ranks = np.linalg.norm(seeds - centre, axis=1) * self._random.lognormal(0, 0.25, len(seeds))
        return self._best(self._match_templates(seeds[np.argsort(ranks)[:MAX_SEEDS_NEARBY]]), T_last)

    def search_everywhere(self, T_last: np.ndarray | None) -> DepthFit | None:
        """Searches the whole image. `T_last` only breaks ties between equally good orientations."""
        if not self._templates:
            if T_last is None:
                raise InputError("The model is too thin to be searched for in depth images. Give a first pose.")
            return None
        points, proposals = self._registration.propose(self._points())
        seeds = self._random.permutation(self._matcher.seeds(self._image, points))[:MAX_SEEDS_ANYWHERE]
        # Each depth band is searched separately, or distant clutter would crowd out a near object.
        bands = np.array_split(seeds[np.argsort(seeds[:, 2])], len(seeds) // SEEDS_PER_BAND + 1)
        return self._best([*(T for band in bands for T in self._match_templates(band)), *proposals], T_last)

    def _match_templates(self, seeds: np.ndarray) -> list[np.ndarray]:
        """Returns the few best distinct poses that template matching finds at the (N, 3) seed points."""
        if not len(seeds):
            return []
        candidates = self._matcher.candidates(self._image, seeds)
        distinct: list[np.ndarray] = []
        while len(candidates) and len(distinct) < MAX_VERIFIED:
            distinct.append(candidates[0])
            change = (candidates - candidates[0])[:, :3]
            rotated = np.abs(change[:, :, :3]).max(axis=(1, 2)) > 0.3
            shifted = np.linalg.norm(change @ self._centre, axis=1) > 0.1 * self._model.diameter_m
            candidates = candidates[rotated | shifted]
        return distinct

    def _best(self, candidates: list[np.ndarray], T_last: np.ndarray | None) -> DepthFit | None:
        """Refines the candidates and returns the best acceptable fit. Near ties favour `T_last`'s orientation."""

        def rank_score(fit: DepthFit) -> float:
            kept = 0.0 if T_last is None else np.sum(fit.T[:3, :3] * T_last[:3, :3]) / 4  # Falls by 1 in a half turn.
            return fit.support + HALF_TURN_PENALTY * kept

        fits = [fit for T in candidates if (fit := self.fit(T, rounds=2)).passes(DETECTION_THRESHOLDS)]
        if fits and T_last is not None:  # For a symmetric object, also try the last orientation at the new position.
            T_same_rotation = T_last.copy()
            T_same_rotation[:, 3] += (max(fits, key=rank_score).T - T_last) @ self._centre
            fits.append(self.fit(T_same_rotation, rounds=4))
        return max((fit for fit in fits if fit.passes(DETECTION_THRESHOLDS)), key=rank_score, default=None)

    def _points(self) -> np.ndarray:
        stride = max(self._camera.width // POINTS_ACROSS, 1)
        thinned = self._image[::stride, ::stride]
        rows, columns = np.nonzero((thinned > 0) & (thinned < 1000))
        return self._camera.rays(np.column_stack([columns, rows]) * stride) * thinned[rows, columns, None]

    @cached_property
    def _templates(self) -> list[Template]:
        return render_templates(self._model)

    @cached_property
    def _matcher(self) -> TemplateMatcher:
        return TemplateMatcher(self._templates, self._model.diameter_m, self._camera)

    @cached_property
    def _registration(self) -> Registration:
        return Registration(self._model, self._matcher.surface)
