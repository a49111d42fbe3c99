"""The rviz markers: the true object as a blue ghost, each estimate as a solid, their error, trails and words."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from pose_eval_ros.evaluation.evaluator import Evaluator
from pose_eval_ros.evaluation.target import Target
from pose_eval_ros.geometry import poses
from pose_eval_ros.report.appearance import AXES, FAILING_RGB, TRUTH_RGB, Rgb, plain, state_rgb
from pose_eval_ros.report.sightings import HISTORY_NS, Sighting, Sightings
from pose_eval_ros.ros import marker_array as kinds
from pose_eval_ros.ros.marker_array import Marker, marker_array

FACES_IN_ALL = 20_000  # Every message carries its meshes, since rviz may run where the files are not.
FACES_EACH = (100, 2000)
TRAIL_POINTS = 60
MOST_SIGHTINGS = 200
FARTHEST_M = 1e7  # rviz works in float32, and an overflow there is as bad as NaN.


class Markers:
    def __init__(self, sightings: Sightings) -> None:
        self._sightings = sightings
        self._shapes: dict[str, Marker] = {}
        self._shown: dict[tuple[str, int], Marker] = {}
        meshes = 2 * sum(max(len(sightings.targets[name].instances), 1) for _, name in sightings.history)
        self._most_faces = int(np.clip(FACES_IN_ALL // meshes, *FACES_EACH))

    def message(self, evaluator: Evaluator) -> bytes:
        """All that is to be seen now, and the deletion of what no longer is."""
        counts: Counter[str] = Counter()
        earlier, self._shown = self._shown, {}
        for marker in self._markers(evaluator):
            self._shown[marker.namespace, counts[marker.namespace]] = replace(marker, id=counts[marker.namespace])
            counts[marker.namespace] += 1
        return marker_array(list(self._shown.values()), [earlier[key] for key in earlier.keys() - self._shown.keys()])

    def _markers(self, evaluator: Evaluator) -> Iterator[Marker]:
        labels: Counter[tuple[str, str]] = Counter()
        ghosts = set()
        for sighting in self._sightings.current(evaluator)[:MOST_SIGHTINGS]:
            if not sighting.stamp_ns and sighting.state != "no_truth":
                sighting = self._sightings.with_truth(sighting, evaluator)
            route, target = evaluator.route(*sighting.track, sighting.frame), self._sightings.targets[sighting.track[1]]
            in_fixed = bool(route and route.fixed and _drawable(sighting.T_fixed_frame))
            frame = route.fixed if route and in_fixed else sighting.frame or "world"
            pair = np.array([sighting.estimate, sighting.truth])
            estimate, truth = poses.compose(sighting.T_fixed_frame, pair) if in_fixed else pair
            name, rgb, key = plain(sighting.track[0]), state_rgb(sighting.state), (target.name, sighting.instance)
            estimated_trail, true_trail = self._trails(sighting) if in_fixed else (np.empty((0, 3)),) * 2

            if _drawable(truth) and key not in ghosts:
                ghosts.add(key)
                yield replace(self._shape(target), namespace="truth", frame=frame, pose=truth, alpha=0.5)
                yield from _line("truth/trail", frame, true_trail, TRUTH_RGB, target.size_m / 100)
            if _drawable(estimate):
                yield replace(self._shape(target), namespace=f"{name}/estimate", frame=frame, pose=estimate, rgb=rgb)
                yield from _dots(f"{name}/trail", frame, estimated_trail, rgb, target.size_m / 50)
            if _drawable(truth) and _drawable(estimate):
                ends = np.array([truth[:3], estimate[:3]])
                yield from _line(f"{name}/error", frame, ends, FAILING_RGB, target.size_m / 40)
            anchor = truth if _drawable(truth) else estimate if _drawable(estimate) else poses.IDENTITY
            yield _label(f"{name}/status", frame, anchor, sighting, target, labels[key])
            labels[key] += 1

    def _trails(self, newest: Sighting) -> tuple[np.ndarray, np.ndarray]:
        """Where an instance was lately, by the estimator and in truth, in the fixed frame."""
        since_ns = self._sightings.now_ns - HISTORY_NS
        history = self._sightings.history[newest.track]
        past = [each for each in history if each.instance == newest.instance and each.decided_ns >= since_ns]
        past = past[:: -(len(past) // TRAIL_POINTS + 1)]
        rows = np.array([(each.T_fixed_frame, each.estimate, each.truth) for each in past]).reshape(-1, 3, 7)
        points = poses.transform(rows[:, :1], rows[:, 1:, :3])
        known = _drawable(points)
        return points[known[:, 0], 0], points[known[:, 1], 1]

    def _shape(self, target: Target) -> Marker:
        if target.name not in self._shapes:
            self._shapes[target.name] = _shape(target, self._most_faces)
        return self._shapes[target.name]


def _drawable(values: np.ndarray) -> np.ndarray:
    return (np.abs(values) < FARTHEST_M).all(axis=-1)


def _line(namespace: str, frame: str, points: np.ndarray, rgb: Rgb, width_m: float) -> Sequence[Marker]:
    marker = Marker(namespace, 0, kinds.LINE_STRIP, frame, rgb, (width_m, 0, 0), points=points)
    return [marker] if len(points) > 1 else []


def _dots(namespace: str, frame: str, points: np.ndarray, rgb: Rgb, size_m: float) -> Sequence[Marker]:
    marker = Marker(namespace, 0, kinds.SPHERE_LIST, frame, rgb, (size_m, size_m, size_m), points=points)
    return [marker] if len(points) else []


def _label(namespace: str, frame: str, anchor: np.ndarray, sighting: Sighting, target: Target, row: int) -> Marker:
    """Stacked above the object. It has no spaces, which some releases of rviz2 draw a metre wide."""
    height_m = target.size_m / 9
    state, *errors = sighting.words()
    lines = [f"{sighting.track[0]}/{sighting.instance or target.name}:{state}", "/".join(errors)]
    text = "\n".join(plain(line).replace(" ", "_") for line in lines if line)
    above = np.array([*anchor[:2], anchor[2] + 0.7 * target.size_m + 2.4 * row * height_m, 0, 0, 0, 1])
    return Marker(namespace, 0, kinds.TEXT, frame, state_rgb(sighting.state), (0, 0, height_m), above, text=text)


def _shape(target: Target, most_faces: int) -> Marker:
    """The mesh, the points of a cloud, or else axes of which x is the longest and z the shortest."""
    model, size_m = target.model, target.size_m
    if model is None:
        ends = np.stack([np.zeros((3, 3)), np.diag(AXES) * size_m], axis=1).reshape(-1, 3)
        return Marker("", 0, kinds.LINE_LIST, "", TRUTH_RGB, (size_m / 25, 0, 0), points=ends)
    if model.faces is None:
        return _dots("", "", model.points[:: len(model.points) // most_faces + 1], TRUTH_RGB, size_m / 50)[0]
    corners = coarsened(model.points, model.faces, most_faces).reshape(-1, 3)
    return Marker("", 0, kinds.TRIANGLES, "", TRUTH_RGB, (1, 1, 1), points=corners)


def coarsened(points: np.ndarray, faces: np.ndarray, most_faces: int) -> np.ndarray:
    """(F, 3, 3) triangles. Vertices are merged within ever larger cells (Rossignac and Borrel, 1993)."""
    cell_m = np.ptp(points, axis=0).max() / np.sqrt(2 * most_faces)
    while len(faces) > most_faces:
        cells = ((points - points.min(axis=0)) / cell_m).astype(np.int64) @ [1, 1 << 20, 1 << 40]
        _, merged, counts = np.unique(cells, return_inverse=True, return_counts=True)
        kept = merged[faces]
        kept = kept[(kept != np.roll(kept, 1, axis=1)).all(axis=1)]
        if not len(kept):  # Slivers, all thinner than a cell.
            return points[faces[:: len(faces) // most_faces + 1]]
        faces = kept[np.unique(np.sort(kept, axis=1) @ [1, 1 << 20, 1 << 40], return_index=True)[1]]
        points = np.column_stack([np.bincount(merged, values) / counts for values in points.T])
        cell_m *= 1.2
    return points[faces]
