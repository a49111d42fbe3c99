"""Measures a printed marker's or board's pose in an image, for ground truth. A doubtful detection gives no pose."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np

from pose_eval_ros.errors import Finding
from pose_eval_ros.evaluation.config import Fiducial
from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.camera import Camera
from pose_eval_ros.perception import patterns

MIN_BOARD_CORNERS = 6
# Four corners are too few to estimate their noise, so a prior level counts as this many observations.
PRIOR_NOISE_PX, PRIOR_NOISE_WEIGHT = 0.15, 6
MAX_ROTATION_STD_RAD = np.radians(1.0)
SAME_POSE_RAD = np.radians(2.0)
MIN_MIRROR_EVIDENCE = 14.0  # Twice the log of a likelihood ratio of a thousand.
MAX_GAP_SHARE = 0.2

# The reasons why an image gives no pose, each with its fix.
GAPS = {
    "it was not seen": "Check the dictionary, the id and the squares, and keep a white margin around the pattern.",
    "its id was seen twice": "Use each marker id once in the scene.",
    "the image had another size than its camera info": "Use the camera info of the colour image.",
    "it fitted poorly": "Check the camera's calibration, and that the pattern is flat, sharp and uncovered.",
    "its tilt was ambiguous": "Use a larger pattern or a ChArUco board, or view it from closer or more aslant.",
}
NOT_SEEN, SEEN_TWICE, WRONG_CAMERA, POOR_FIT, AMBIGUOUS = GAPS

DetectedMarkers = dict[
    str, tuple[Sequence[Any], list[int]]
]  # By dictionary, the outlines and ids of all markers in an image.


@dataclass(frozen=True)
class FiducialDetection:
    gap: str  # A key of GAPS, or "" for a pose that can be trusted.
    T_camera_pattern: np.ndarray = field(default_factory=lambda: np.full(7, np.nan))
    reprojection_px: float = np.nan  # The root mean square over the corners.


class FiducialDetector:
    def __init__(self, fiducial: Fiducial) -> None:
        self.fiducial = fiducial
        self.outcomes: Counter[str] = Counter()
        self._dictionary = patterns.dictionary_of(fiducial)
        self._markers = cv2.aruco.ArucoDetector(self._dictionary, cv2.aruco.DetectorParameters())
        layouts = [] if not fiducial.squares else [False] if fiducial.squares[1] % 2 else [False, True]
        self._boards = [cv2.aruco.CharucoDetector(patterns.charuco_board(fiducial, legacy)) for legacy in layouts]

    def detect(self, image: np.ndarray, camera: Camera, found: DetectedMarkers | None = None) -> np.ndarray:
        """Returns the (7,) `T_camera_pattern` in an 8-bit grey or colour image, or NaN if there is no reliable pose.

        Pass the same dict as `found` to all detectors of an image, so that it is searched once for each dictionary.
        """
        detection = self.measure(image, camera, found)
        self.outcomes[detection.gap] += 1
        return detection.T_camera_pattern

    def findings(self, frame: str) -> list[Finding]:
        """Returns a finding with the reasons if too many images gave no pose. `frame` names the fiducial in it."""
        images = self.outcomes.total()
        gaps = [(reason, count) for reason, count in self.outcomes.most_common() if reason]
        if sum(count for _, count in gaps) <= MAX_GAP_SHARE * images:
            return []
        reasons = "; ".join(f"{reason} in {count}" for reason, count in gaps)
        message = f"The fiducial {frame} gave a pose in {self.outcomes['']} of {images} images: {reasons}."
        return [Finding("truth_quality", message, GAPS[gaps[0][0]])]

    def measure(self, image: np.ndarray, camera: Camera, found: DetectedMarkers | None = None) -> FiducialDetection:
        """Like `detect`, but also returns the reprojection error and any reason for failure, and counts nothing."""
        if image.shape[:2] != (camera.height, camera.width):
            return FiducialDetection(WRONG_CAMERA)
        # Green carries most of the brightness, and is the middle channel in both RGB and BGR.
        grey = image if image.ndim == 2 else cv2.extractChannel(image, 1)
        outlines, ids = self._own_markers(grey, {} if found is None else found)
        if not ids:
            return FiducialDetection(NOT_SEEN)
        if len(set(ids)) < len(ids):
            return FiducialDetection(SEEN_TWICE)
        if not self._boards:
            points = np.array([[-1, 1, 0], [1, 1, 0], [1, -1, 0], [-1, -1, 0]]) * self.fiducial.size_m / 2
            rays = _marker_corners(grey, outlines[0].reshape(4, 2), self._dictionary.markerSize + 2, camera)
            return _solve_pose(points, rays, camera, self.fiducial.max_reprojection_px)
        detection = FiducialDetection(NOT_SEEN)
        for board in self._boards:
            if detection.gap in (NOT_SEEN, POOR_FIT) and (corners := self._board_corners(board, grey, outlines, ids)):
                detection = _solve_pose(corners[0], camera.rays(corners[1]), camera, self.fiducial.max_reprojection_px)
        return detection

    def _own_markers(self, grey: np.ndarray, found: DetectedMarkers) -> tuple[list[np.ndarray], list[int]]:
        if self.fiducial.dictionary not in found:
            outlines, numbers, _ = self._markers.detectMarkers(grey)
            found[self.fiducial.dictionary] = outlines, [] if numbers is None else [*map(int, numbers.ravel())]
        outlines, ids = found[self.fiducial.dictionary]
        wanted = patterns.marker_ids(self.fiducial)
        own = [index for index, marker_id in enumerate(ids) if marker_id in wanted]
        return [outlines[index] for index in own], [ids[index] for index in own]

    def _board_corners(
        self, board: Any, grey: np.ndarray, outlines: list[np.ndarray], ids: list[int]
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """The chessboard corners as (N, 3) pattern points and (N, 2) pixels. None if they do not determine a pose."""
        pixels, numbers, _, _ = board.detectBoard(grey, markerCorners=outlines, markerIds=np.array(ids, np.int32))
        if numbers is None or len(numbers) < MIN_BOARD_CORNERS:
            return None
        if board.getBoard().checkCharucoCornersCollinear(numbers):
            return None
        # Some OpenCV versions give these corners half a pixel off. The window stays clear of the markers.
        side_px = np.median(np.linalg.norm(np.diff(np.reshape(outlines, (-1, 4, 2)), axis=1), axis=2).min(axis=1))
        margin_px = side_px * ((self.fiducial.square_m or 0) / self.fiducial.size_m - 1) / 2
        half_window = int(np.clip(margin_px - 1, 2, 10))
        criteria = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 20, 0.01)
        pixels = cv2.cornerSubPix(grey, pixels, (half_window, half_window), (-1, -1), criteria)
        points = patterns.from_board_frame(self.fiducial, board.getBoard().getChessboardCorners())
        return points[numbers.ravel()], pixels.reshape(-1, 2).astype(float)


def _marker_corners(grey: np.ndarray, outline: np.ndarray, cells: int, camera: Camera) -> np.ndarray:
    """Refines a marker's corners by intersecting lines fitted to its undistorted edges. Returns (4, 3) rays."""
    corners = camera.rays(outline.astype(float))
    for _ in range(2):
        lines = np.array([_edge_line(grey, np.roll(corners, -side, axis=0), cells, camera) for side in range(4)])
        corners = np.cross(np.roll(lines, 1, axis=0), lines)
        with np.errstate(all="ignore"):
            corners /= corners[:, 2:]
        if not np.isfinite(corners).all():
            break
    return corners


def _edge_line(grey: np.ndarray, corners: np.ndarray, cells: int, camera: Camera) -> np.ndarray:
    """The homogeneous line of the dark-to-light edge between the first two of four clockwise corner rays."""
    start, end = corners[:2]
    outward = np.cross(end - start, [0, 0, 1])
    outward /= np.linalg.norm(outward)
    cell_px = ((start - corners[2:]) @ outward).min() * camera.fx / cells
    offsets = np.linspace(-1, 1, 33) * np.clip(0.6 * cell_px, 1.5, 6.0) / camera.fx
    along = start + np.linspace(0.1, 0.9, 48)[:, None] * (end - start)
    pixels = camera.project(along[:, None] + offsets[:, None] * outward).astype(np.float32)
    profiles = cv2.remap(grey, pixels[..., 0], pixels[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    gradients = np.clip(np.diff(profiles.astype(float), axis=1), 0, None) ** 2
    clear = gradients.sum(axis=1) > 0.25 * np.median(gradients.sum(axis=1))
    if clear.sum() < 8:
        return np.full(3, np.nan)
    edge_offsets = gradients[clear] @ (offsets[1:] + offsets[:-1]) / 2 / gradients[clear].sum(axis=1)
    found_px = (along[clear] + edge_offsets[:, None] * outward)[:, :2] * camera.fx
    dx, dy, x, y = cv2.fitLine(found_px.astype(np.float32), cv2.DIST_HUBER, 0.3, 1e-3, 1e-5).ravel()
    return np.cross([x / camera.fx, y / camera.fx, 1], [dx, dy, 0])


def _solve_pose(points: np.ndarray, rays: np.ndarray, camera: Camera, max_reprojection_px: float) -> FiducialDetection:
    """Solves PnP for a planar pattern. Of its two mirrored solutions, one must fit clearly better than the other."""
    if not np.isfinite(rays).all():
        return FiducialDetection(POOR_FIT)
    pinhole = np.ascontiguousarray(rays @ camera.matrix[:2].T)
    _, rvecs, tvecs, _ = cv2.solvePnPGeneric(points, pinhole, camera.matrix, np.zeros(4), flags=cv2.SOLVEPNP_IPPE)
    starts = [start for start in zip(rvecs, tvecs) if np.isfinite(start).all()]
    fits = [_refine_pose(points, pinhole, camera.matrix, *start) for start in starts]
    if not fits:
        return FiducialDetection(POOR_FIT)
    (squares, pose, jacobian), *mirrors = sorted(fits, key=lambda fit: fit[0])
    residuals_px = camera.project(poses.transform(pose, points)) - camera.project(rays)
    reprojection_px = float(np.sqrt(np.mean(np.sum(residuals_px**2, axis=1))))
    if not reprojection_px < max_reprojection_px:
        return FiducialDetection(POOR_FIT, reprojection_px=reprojection_px)
    variance = (squares + PRIOR_NOISE_WEIGHT * PRIOR_NOISE_PX**2) / (pinhole.size - 6 + PRIOR_NOISE_WEIGHT)
    rotation_std = np.sqrt(variance * np.trace(np.linalg.pinv(jacobian.T @ jacobian)[:3, :3]))
    mirror_fits_too = any(
        poses.angle(poses.between(pose, mirror)) > SAME_POSE_RAD and other - squares < MIN_MIRROR_EVIDENCE * variance
        for other, mirror, _ in mirrors
    )
    if mirror_fits_too or rotation_std > MAX_ROTATION_STD_RAD:
        return FiducialDetection(AMBIGUOUS, reprojection_px=reprojection_px)
    return FiducialDetection("", pose, reprojection_px)


def _refine_pose(
    points: np.ndarray, pixels: np.ndarray, matrix: np.ndarray, rvec: np.ndarray, tvec: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """Refines a pose by least squares. Returns the sum of squares, the pose, and its (2N, 6) Jacobian."""
    rvec, tvec = cv2.solvePnPRefineLM(points, pixels, matrix, np.zeros(4), rvec, tvec)
    pose = poses.from_rotation_vector(rvec.ravel(), tvec.ravel())
    projected, jacobian = cv2.projectPoints(poses.rotate(pose, points), np.zeros(3), tvec, matrix, np.zeros(4))
    return float(np.sum((projected.reshape(-1, 2) - pixels) ** 2)), pose, jacobian[:, :6]
