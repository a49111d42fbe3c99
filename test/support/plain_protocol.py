"""The tracking rules, one estimate and one instant at a time, with none of the package's code.

A pose is a 4×4 matrix, None is unknown, and times are integer nanoseconds.
"""

import itertools
import statistics
from bisect import bisect_left
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

MAX_GAP_NS = 150_000_000
REACH_M = 0.2


def matrix(pose):
    if not np.isfinite(pose).all() or not np.any(pose[3:]):
        return None
    result = np.eye(4)
    result[:3, :3], result[:3, 3] = Rotation.from_quat(pose[3:]).as_matrix(), pose[:3]
    return result


def distance(a, b):
    return float(np.linalg.norm(a[:3, 3] - b[:3, 3]))


def turn_deg(a, b):
    return float(np.degrees(Rotation.from_matrix(a[:3, :3].T @ b[:3, :3]).magnitude()))


class PlainEdge:
    """From (stamp, seven numbers) in order of arrival."""

    def __init__(self, samples, can_freeze=True, offset_ns=0):
        first = {}
        for stamp, pose in samples:
            first.setdefault(stamp, tuple(pose))
        self.stamps, self.offset_ns = sorted(first), offset_ns
        self.poses = [matrix(np.array(first[stamp])) for stamp in self.stamps]
        for _, run in itertools.groupby(range(len(first)), lambda index: first[self.stamps[index]]):
            held, *repeats = run
            long = repeats and self.stamps[repeats[-1]] - self.stamps[repeats[0]] > MAX_GAP_NS
            if can_freeze and long and self._was_moving(held):
                self.poses[repeats[0] : repeats[-1] + 1] = [None] * len(repeats)

    def _was_moving(self, index):
        before, now = self.poses[index - 1], self.poses[index]
        if index == 0 or before is None or now is None:
            return False
        seconds = (self.stamps[index] - self.stamps[index - 1]) / 1e9
        return distance(before, now) > 0.01 * seconds or turn_deg(before, now) > 2 * seconds

    def at(self, stamp):
        stamp += self.offset_ns
        after = bisect_left(self.stamps, stamp)
        if after < len(self.stamps) and self.stamps[after] == stamp:
            return self.poses[after]
        if after in (0, len(self.stamps)):
            return None
        (start, end), (a, b) = self.stamps[after - 1 : after + 1], self.poses[after - 1 : after + 1]
        if a is None or b is None or end - start > MAX_GAP_NS:
            return None
        fraction = (stamp - start) / (end - start)
        result = a + fraction * (b - a)
        step = Rotation.from_matrix(a[:3, :3].T @ b[:3, :3]).as_rotvec()
        result[:3, :3] = a[:3, :3] @ Rotation.from_rotvec(fraction * step).as_matrix()
        return result


@dataclass
class PlainEvaluator:
    """One object, seen by a camera. Every edge's parent is the world, and estimates are in the camera's frame."""

    camera: PlainEdge
    instances: dict  # Edges by name.
    symmetries: list
    intrinsics: dict | None
    tolerance: dict
    active: list | None  # (time, value) as sent.

    def __post_init__(self):
        self.records, self._last_ids, self._outputs = [], {}, []
        self._recent = list(self.instances)  # The one that was matched last comes first.
        self._hands = {name: [] for name in self.instances}

    def truth(self, name, stamp):
        camera, body = self.camera.at(stamp), self.instances[name].at(stamp)
        return None if camera is None or body is None else np.linalg.inv(camera) @ body

    def out_of_view(self, truth):
        if truth is None or self.intrinsics is None:
            return False
        (x, y, z), lens = truth[:3, 3], self.intrinsics
        u, v = lens["fx"] * x / z + lens["cx"], lens["fy"] * y / z + lens["cy"]
        return not (z > 0 and -0.5 <= u < lens["width"] - 0.5 and -0.5 <= v < lens["height"] - 0.5)

    def errors(self, estimate, truth):
        nearest = min((truth @ symmetry for symmetry in self.symmetries), key=lambda pose: turn_deg(pose, estimate))
        x, y, z = estimate[:3, 3] - nearest[:3, 3]
        return {
            "translation_m": distance(estimate, nearest),
            "rotation_deg": turn_deg(estimate, nearest),
            "rotation_raw_deg": turn_deg(estimate, truth),
            "lateral_m": np.hypot(x, y),
            "depth_m": abs(z),
        }

    def is_ok(self, estimate, truth):
        errors = self.errors(estimate, truth)
        return errors["translation_m"] < 0.05 and errors["rotation_deg"] < 5

    def receive(self, arrival, stamp, detections):
        """One message, with (track id, seven numbers) for each estimate. Their scores are all equal."""
        truths = {name: self.truth(name, stamp) for name in self.instances}
        known = {name: truth for name, truth in truths.items() if truth is not None}
        estimates = [matrix(pose) for _, pose in detections]
        pairs = self._match(estimates, [track_id for track_id, _ in detections], known)
        max_age, excuses, taken, wrong, invalid = self._max_age(arrival), len(truths) - len(known), {}, [], []
        for index, estimate in enumerate(estimates):
            record = {"stamp_ns": stamp, "arrival_ns": arrival, "latency_s": (arrival - stamp) / 1e9, "ok": False}
            if estimate is None:
                record |= {"status": "invalid"}
                invalid.append((record, detections[index][0]))
            elif name := pairs.get(index):
                record |= {"status": "scored", "instance": name, "ok": self.is_ok(estimate, known[name])}
                record |= self.errors(estimate, known[name]) | self._consumed(estimate, name, stamp, arrival)
                track_id, taken[name] = detections[index][0], (record, self.camera.at(stamp) @ estimate)
                self._last_ids = {other: last for other, last in self._last_ids.items() if last != track_id}
                self._last_ids[name] = track_id
                self._recent = [name, *(other for other in self._recent if other != name)]
            elif excuses or not known:
                record |= {"status": "no_truth", "excused": True}
                excuses, camera = excuses - bool(excuses), self.camera.at(stamp)
                in_world = camera @ estimate if camera is not None and len(truths) == 1 else None
                taken |= dict.fromkeys(truths.keys() - known.keys(), (record, in_world))
            else:
                record |= {"status": "unmatched"}
                by_distance = sorted(known, key=lambda name: distance(estimate, known[name]))
                wrong += [] if self.is_ok(estimate, known[by_distance[0]]) else [(record, by_distance)]
            self.records.append(record)

        for record, names in wrong:  # Each costs an instance that got no pose, or else one that got a right one.
            spared = [name for name in names if name not in taken] + [
                n for n in names if n in taken and taken[n][0]["ok"]
            ]
            taken |= dict.fromkeys(spared[:1], (record, None))
        left = [name for name in self._recent if name not in pairs.values() or len(truths) == 1]
        for record, track_id in invalid:
            names = ([name for name in left if track_id and self._last_ids.get(name) == track_id] or left)[:1]
            left = [name for name in left if name not in names or len(truths) == 1]
            record["excused"] = all(self.out_of_view(truths[name]) for name in names or truths)
            taken = dict.fromkeys([] if record["excused"] else names, (record, None)) | taken
        for name, (record, in_world) in taken.items():
            self._hands[name].append((record, in_world, max_age))

    def _match(self, estimates, ids, known):
        """Of all pairings: the last pairs that are still in tolerance, then the most pairs, then the nearest."""
        reach = REACH_M if len(self.instances) > 1 else np.inf
        options = [
            [None, *(name for name in known if estimate is not None and distance(estimate, known[name]) <= reach)]
            for estimate in estimates
        ]
        keepable = {
            (index, name)
            for index, names in enumerate(options)
            for name in names[1:]
            if ids[index] and self._last_ids.get(name) == ids[index] and self.is_ok(estimates[index], known[name])
        }
        pairings = [{index: name for index, name in enumerate(names) if name} for names in itertools.product(*options)]

        def cost(pairs):
            total_m = sum(distance(estimates[index], known[name]) for index, name in pairs.items())
            return -len(keepable & pairs.items()), -len(pairs), total_m

        return min((pairs for pairs in pairings if len(set(pairs.values())) == len(pairs)), key=cost)

    def _consumed(self, estimate, name, stamp, arrival):
        now = self.instances[name].at(arrival)
        errors = {} if now is None else self.errors(self.camera.at(stamp) @ estimate, now)
        return {f"consumed_{column}": errors.get(column, np.nan) for column in ("translation_m", "rotation_deg")}

    def _max_age(self, arrival):
        self._outputs.append(arrival)
        if "max_age_s" in self.tolerance:
            return self.tolerance["max_age_s"] * 1e9
        return max(0.5e9, 3 * statistics.median_low(np.diff(self._outputs).tolist() or [0]))

    def state(self, name, time, start):
        """`ok`, a kind of failure, or the reason why the instant is not judged."""
        if self.active is not None and not [False, *(value for at, value in self.active if at <= time)][-1]:
            return "inactive"
        if (truth := self.instances[name].at(time)) is None:
            return "no_truth"
        held = [hand for hand in self._hands[name] if hand[0]["arrival_ns"] <= time]
        record, in_world, max_age = held[-1] if held else (None, None, 0)
        if not held or record["status"] == "invalid" or time - record["arrival_ns"] > max_age:
            if self.intrinsics and ((seen := self.truth(name, time)) is None or self.out_of_view(seen)):
                return "no_truth" if seen is None else "out_of_view"
            starting = not held and time - start < min(self.tolerance.get("max_age_s", 0.5), 2) * 1e9
            return "starting" if starting else "lost"
        if record["status"] != "no_truth" and not record["ok"]:
            return "error"
        if record["ok"] and record["latency_s"] > self.tolerance.get("max_latency_s", np.inf):
            return "late"
        if in_world is not None and not self.is_ok(in_world, truth):
            return "stale"
        return "ok" if record["ok"] else "no_truth"

    def precision(self):
        return np.mean([record["ok"] for record in self.records if not record.get("excused")])
