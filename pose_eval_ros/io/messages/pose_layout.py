"""Reads the poses of a message type: many messages a column at a time, and a live tick's few a row at a time."""

import math
from collections.abc import Callable
from operator import itemgetter
from struct import Struct, calcsize
from typing import Any, NamedTuple

import numpy as np

from pose_eval_ros.evaluation.config import Fields
from pose_eval_ros.evaluation.samples import NOTHING_SEEN, Body, PoseRows
from pose_eval_ros.io.messages.layouts import Layout
from pose_eval_ros.io.messages.locator import Located
from pose_eval_ros.io.messages.pose_fields import find_pose_fields
from pose_eval_ros.io.messages.raw import Messages
from pose_eval_ros.io.messages.schema import Field
from pose_eval_ros.io.messages.shapes import ABSENT, MAX_SHAPES, Shape

_LABELS = ("frame", "outer_frame", "name", "track_id")
_FEW_ROWS = 64  # Up to here, NumPy's cost for each call outweighs Python's for each row.
_BLANKS = (0, math.nan)  # What an absent time and an absent number read as.


class _Row(NamedTuple):
    # From a message's numbers and _BLANKS: two times as seconds and nanoseconds, the score, and the pose.
    pick: Callable[[tuple[Any, ...]], tuple[Any, ...]]
    body: Body | None
    track_id: str


class _Template(NamedTuple):
    """Reads any message of one shape."""

    numbers: Struct
    rows: list[_Row]


class PoseLayout(Layout):
    def __init__(self, schema: Field, encoding: str, given: Fields | None) -> None:
        fields = find_pose_fields(schema, given or Fields.model_construct())
        paths = {slot: vector.first for slot, vector in fields.vectors.items()} | fields.others
        super().__init__(schema, encoding, paths, _LABELS, fields.row_lists)
        self._kind, self._vectors = fields.kind, fields.vectors
        self._has_score, self._has_box = "score" in paths, "box_position" in paths
        self._has_ros_times = all(self.is_ros_time(slot) for slot in ("stamp", "outer_stamp") if slot in paths)
        self._templates: dict[Shape, _Template] = {}

    def read(self, rows: Located, messages: Messages) -> PoseRows:
        bodies: dict[Body, int] = {}
        codes = [bodies.setdefault(_body(label), len(bodies)) if label else NOTHING_SEEN for label in rows.labels]
        body = np.array(codes, np.int64)[rows.label]
        # An empty TFMessage says nothing, where an empty listing says that nothing was seen.
        kept = body != NOTHING_SEEN if self._kind == "tf" and NOTHING_SEEN in codes else slice(None)
        score = track_id = None
        if self._has_score:
            score = rows.numbers("score", self.code("score")).astype(float)
            score[rows.offsets["score"] == ABSENT] = np.nan
            score = score[kept]
        if any(track_ids := [label[3] if label else "" for label in rows.labels]):
            track_id = np.array(track_ids, object)[rows.label[kept]]
        stamp_ns, arrival_ns, pose = self.stamps_ns(rows), messages.arrival_ns[rows.message], self._poses(rows)
        return PoseRows(
            stamp_ns[kept], arrival_ns[kept], pose[kept], body[kept], tuple(bodies), score, track_id, self._kind
        )

    def read_few(self, messages: Messages) -> PoseRows | None:
        """What `read` gives, at a fraction of its fixed cost. None unless the rows are few, and of known shapes."""
        count, data = len(messages.start), messages.data
        if not (self._has_ros_times and 0 < count <= _FEW_ROWS):
            return None
        shapes = self.locator.shapes.recall(messages)
        if len(shapes) < count or count * len(shapes[0].labels) > _FEW_ROWS:
            return None
        bodies: dict[Body, int] = {}
        stamps_ns, arrivals_ns, codes, scores, track_ids, poses = [], [], [], [], [], []
        for shape, start, arrival_ns in zip(shapes, messages.start.tolist(), messages.arrival_ns.tolist()):
            numbers, rows = self._templates.get(shape) or self._template(shape)
            values = numbers.unpack_from(data, start) + _BLANKS
            for pick, body, track_id in rows:
                sec, nanosec, outer_sec, outer_nanosec, score, *pose = pick(values)
                if self._has_box and body and (math.isnan(pose[0]) or not any(pose[:6])):
                    return None
                stamps_ns.append(sec * 1_000_000_000 + nanosec or outer_sec * 1_000_000_000 + outer_nanosec)
                arrivals_ns.append(arrival_ns)
                codes.append(bodies.setdefault(body, len(bodies)) if body else NOTHING_SEEN)
                scores.append(score)
                track_ids.append(track_id)
                poses.append(pose)
        if not poses:
            return None
        return PoseRows(
            np.array(stamps_ns, np.int64),
            np.array(arrivals_ns, np.int64),
            np.array(poses, float),
            np.array(codes, np.int64),
            tuple(bodies),
            np.array(scores, float) if self._has_score else None,
            np.array(track_ids, object) if any(track_ids) else None,
            self._kind,
        )

    def _poses(self, rows: Located) -> np.ndarray:
        poses = self._vectors_at(rows, "position", "orientation")
        if self._has_box:
            # Some detectors give the pose as their box's centre, and leave the hypothesis's as it was made.
            unset = np.flatnonzero(~poses[:, :6].any(axis=1) | (rows.offsets["position"] == ABSENT))
            if len(unset):
                boxes = self._vectors_at(rows, "box_position", "box_orientation")[unset]
                placed = boxes[:, :3].any(axis=1)
                poses[unset[placed]] = boxes[placed]
        return poses

    def _vectors_at(self, rows: Located, position: str, orientation: str) -> np.ndarray:
        poses = np.empty((len(rows.message), 7))
        for slot, part in ((position, poses[:, :3]), (orientation, poses[:, 3:])):
            first, order = self._vectors[slot]
            values = rows.numbers(slot, self.code(slot), len(order))
            part[:] = values if order == sorted(order) else values[:, order]
            if any(field.is_list for field in first):
                part[rows.offsets[slot] == ABSENT] = np.nan
        return poses

    def _template(self, shape: Shape) -> _Template:
        by_row = [self._numbers_in(dict(zip(self.locator.slots, offsets))) for offsets in shape.offsets.T.tolist()]
        codes = dict(sorted({number for numbers in by_row for number in numbers if number[0] != ABSENT}))
        form, end = "<", 0
        for offset, code in codes.items():
            form, end = f"{form}{offset - end}x{code}", offset + calcsize(code)
        place = {offset: index for index, offset in enumerate(codes)}
        blanks = [-2] * 4 + [-1] * 8  # Places in _BLANKS, which follows the numbers.
        rows = []
        for label, numbers in zip(shape.labels, by_row):
            pick = itemgetter(*(place.get(offset, blank) for (offset, _), blank in zip(numbers, blanks)))
            if label or self._kind != "tf":
                rows.append(_Row(pick, _body(label), label[3]) if label else _Row(pick, None, ""))
        if len(self._templates) == MAX_SHAPES:
            self._templates.clear()
        return self._templates.setdefault(shape, _Template(Struct(form), rows))

    def _numbers_in(self, offsets: dict[str, int]) -> list[tuple[int, str]]:
        """The offset and the struct code of each number that a `_Row` picks, from the offsets of its slots."""

        def number(slot: str, place: int = 0, code: str = "") -> tuple[int, str]:
            if offsets.get(slot, ABSENT) == ABSENT:
                return ABSENT, ""
            return offsets[slot] + place * calcsize(self.code(slot)), code or self.code(slot)

        times = [
            number(slot, place, code)
            for slot in ("stamp", "outer_stamp")
            for place, code in enumerate((self.seconds_code, "I"))
        ]
        pose = [number(slot, place) for slot in ("position", "orientation") for place in self._vectors[slot].order]
        return [*times, number("score"), *pose]


def _body(label: tuple[str, ...]) -> Body:
    frame, outer_frame, name, _ = label
    # ROS 1 frames may lead with a slash, which tf ignores.
    return Body((frame or outer_frame).lstrip("/"), name.lstrip("/"))
