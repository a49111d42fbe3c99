"""Detects fiducials in one camera's colour images, and returns their poses as ground-truth edge samples."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from pose_eval_ros.errors import Finding
from pose_eval_ros.evaluation.config import Frame
from pose_eval_ros.evaluation.samples import EdgeSamples
from pose_eval_ros.geometry.camera import Camera
from pose_eval_ros.io.messages.images import LazyImage

if TYPE_CHECKING:
    from pose_eval_ros.perception.fiducials import DetectedMarkers, FiducialDetector


class FiducialEdges:
    def __init__(self, frames: list[Frame]) -> None:
        self._detectors: list[tuple[Frame, FiducialDetector]] = []
        for frame in frames:
            if frame.fiducial:
                from pose_eval_ros.perception import fiducials

                self._detectors.append((frame, fiducials.FiducialDetector(frame.fiducial)))

    def findings(self) -> list[Finding]:
        return [finding for frame, detector in self._detectors for finding in detector.findings(frame.child)]

    def detect(self, images: list[LazyImage], cameras: list[Camera | None]) -> Iterator[EdgeSamples]:
        """`cameras` has each image's calibration. An unreadable image or unreliable detection gives a NaN pose."""
        for camera, pairs in groupby(zip(images, cameras), key=lambda pair: pair[1]):
            if camera is None:
                continue
            own = [image for image, _ in pairs]
            found = np.full((len(self._detectors), len(own), 7), np.nan)
            for row, image in enumerate(own):
                if (pixels := image.color()) is not None:
                    markers: DetectedMarkers = {}  # Shared, so that each dictionary is searched for once.
                    found[:, row] = [detector.detect(pixels, camera, markers) for _, detector in self._detectors]
            times = {name: np.array([getattr(image, name) for image in own]) for name in ("stamp_ns", "arrival_ns")}
            for (frame, _), pose in zip(self._detectors, found):
                yield EdgeSamples(frame.parent or camera.frame, frame.child, "stream", {**times, "pose": pose})
