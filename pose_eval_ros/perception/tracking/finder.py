"""Fits the model to one depth image: from a pose, near a pose, or anywhere. Poses are 4×4 matrices here."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from pose_eval_ros.errors import InputError
from pose_eval_ros.evaluation.depth.pinhole import Pinhole
from pose_eval_ros.evaluation.depth.support import depth_support, tolerance_at
from pose_eval_ros.geometry.camera import Camera
from pose_eval_ros.geometry.model import ObjectModel
from pose_eval_ros.geometry.render import Patch
from pose_eval_ros.perception.tracking.alignment import align
from pose_eval_ros.perception.tracking.registration import Registration
from pose_eval_ros.perception.tracking.search import Side, Sweep, sides_of
from pose_eval_ros.perception.tracking.views import centre_of, lens_of, view_of

SAMPLES = 600
GATES = np.array([3.0, 2.0, *[1.5] * 8])  # For each step of ICP, in tolerances of the depth support.
OUTLINE_WEIGHT = 0.05  # Real sensors measure outlines poorly, so they only hold what the surface cannot.
MIN_RADIUS, MAX_RADIUS = 0.5, 2.0  # Of a search near a pose, in diameters.
MAX_SEEDS_NEARBY, MAX_SEEDS_ANYWHERE = 80, 1500
SEEDS_PER_BAND = 150
POINTS_ACROSS = 160
VERIFIED = 8
HALF_TURN_PENALTY = 0.05


class Bar(NamedTuple):
    """The least of each that a fit must have."""

    support: float
    agreeing: float
    in_view: float


# Much more is asked of a new pose than of one that follows from the last: a corner alone fits almost anything.
TO_KEEP, TO_FIND = Bar(0.5, 0.2, 0.0), Bar(0.7, 0.5, 0.8)


class Fit(NamedTuple):
    T: np.ndarray
    support: float
    agreeing: float  # The share of its pixels that agree with the image.
    in_view: float  # The share of the model that is inside the image.
    patch: Patch  # The model, rendered at T.

    def clears(self, bar: Bar) -> bool:
        return self.support >= bar.support and self.agreeing >= bar.agreeing and self.in_view >= bar.in_view


def check_trackable(model: ObjectModel) -> None:
    if model.faces is None:
        raise InputError("The tracker renders its model, and this one is a cloud of points. Give a mesh with faces.")


class Finder:
    def __init__(self, model: ObjectModel, camera: Camera) -> None:
        check_trackable(model)
        self._model, self._pinhole = model, Pinhole(camera)
        self._camera = self._pinhole.camera
        self._centre = np.append(centre_of(model), 1)
        self._probes = model.points[:: max(len(model.points) // 64, 1)]
        self._random = np.random.default_rng(0)

    def look_at(self, depth_m: np.ndarray) -> None:
        """Makes this the image that the other methods work on."""
        real = self._pinhole.real
        if depth_m.shape != (real.height, real.width):
            raise InputError(
                f"The depth image has the shape {depth_m.shape}, not the camera's {real.height, real.width}."
            )
        self._image = self._pinhole.image(depth_m)

    def fit(self, T: np.ndarray, rounds: int, like: Fit | None = None) -> Fit:
        """ICP from a pose. Each round needs to know what of the model is visible: at first, what was in `like`."""
        T_seen, patch = (like.T, like.patch) if like else (T, self._pinhole.render(self._model, T))
        for _ in range(rounds):
            view, gates_m = view_of(patch, T_seen, self._camera, SAMPLES), GATES * tolerance_at(T[2] @ self._centre)
            T = T_seen = align(*view, T, self._image, lens_of(self._camera), gates_m, OUTLINE_WEIGHT)
            patch = self._pinhole.render(self._model, T)
        in_view = self._camera.sees(self._probes @ T[:3, :3].T + T[:3, 3])
        return Fit(T, *depth_support(patch, self._image), np.count_nonzero(in_view) / len(in_view), patch)

    def near(self, T_last: np.ndarray, moved_m: float) -> Fit | None:
        """The object in any orientation, if it has moved at most about that far."""
        if not self._sides:
            return None
        radius_m = min(MIN_RADIUS * self._model.diameter_m + moved_m, MAX_RADIUS * self._model.diameter_m)
        points, centre = self._points(), T_last[:3] @ self._centre
        near = points[np.linalg.norm(points - centre, axis=1) < radius_m]
        seeds = self._sweep.seeds(self._image, near)
        # Mostly the nearest, but with enough chance in it that repeated searches cover the whole region.
        ranks = np.linalg.norm(seeds - centre, axis=1) * self._random.lognormal(0, 0.25, len(seeds))
        return self._best(self._sweep_over(seeds[np.argsort(ranks)[:MAX_SEEDS_NEARBY]]), T_last)

    def anywhere(self, T_last: np.ndarray | None) -> Fit | None:
        if not self._sides:
            if T_last is None:
                raise InputError("The model is too thin to be searched for in depth images. Give a first pose.")
            return None
        points, proposals = self._registration.propose(self._points())
        seeds = self._random.permutation(self._sweep.seeds(self._image, points))[:MAX_SEEDS_ANYWHERE]
        # Each band of range has its own contest, or the coarse depth of far clutter would crowd out a near object.
        bands = np.array_split(seeds[np.argsort(seeds[:, 2])], len(seeds) // SEEDS_PER_BAND + 1)
        return self._best([*(T for band in bands for T in self._sweep_over(band)), *proposals], T_last)

    def _sweep_over(self, seeds: np.ndarray) -> list[np.ndarray]:
        """The few best poses that are unlike each other."""
        if not len(seeds):
            return []
        candidates = self._sweep.candidates(self._image, seeds)
        distinct: list[np.ndarray] = []
        while len(candidates) and len(distinct) < VERIFIED:
            distinct.append(candidates[0])
            change = (candidates - candidates[0])[:, :3]
            turned = np.abs(change[:, :, :3]).max(axis=(1, 2)) > 0.3
            shifted = np.linalg.norm(change @ self._centre, axis=1) > 0.1 * self._model.diameter_m
            candidates = candidates[turned | shifted]
        return distinct

    def _best(self, candidates: list[np.ndarray], T_last: np.ndarray | None) -> Fit | None:
        """Of like fits, as a nearly symmetric object gives, the one that is least turned from the last pose."""

        def merit(fit: Fit) -> float:
            kept = 0.0 if T_last is None else np.sum(fit.T[:3, :3] * T_last[:3, :3]) / 4  # Falls by 1 in a half turn.
            return fit.support + HALF_TURN_PENALTY * kept

        fits = [fit for T in candidates if (fit := self.fit(T, rounds=2)).clears(TO_FIND)]
        if fits and T_last is not None:  # The search may have given just one of a symmetric object's like poses.
            unturned = T_last.copy()
            unturned[:, 3] += (max(fits, key=merit).T - T_last) @ self._centre
            fits.append(self.fit(unturned, rounds=4))
        return max((fit for fit in fits if fit.clears(TO_FIND)), key=merit, default=None)

    def _points(self) -> np.ndarray:
        stride = max(self._camera.width // POINTS_ACROSS, 1)
        thinned = self._image[::stride, ::stride]
        rows, columns = np.nonzero((thinned > 0) & (thinned < 1000))
        return self._camera.rays(np.column_stack([columns, rows]) * stride) * thinned[rows, columns, None]

    @cached_property
    def _sides(self) -> list[Side]:
        return sides_of(self._model)

    @cached_property
    def _sweep(self) -> Sweep:
        return Sweep(self._sides, self._model.diameter_m, self._camera)

    @cached_property
    def _registration(self) -> Registration:
        return Registration(self._model, self._sweep.surface)
