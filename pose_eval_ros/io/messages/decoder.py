"""The one decoder: raw messages to poses, cameras, images and plain values, live and from bags."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pose_eval_ros.errors import InputError
from pose_eval_ros.evaluation.config import Fields
from pose_eval_ros.evaluation.samples import NOTHING_SEEN, Body, PoseRows
from pose_eval_ros.geometry.camera import Camera
from pose_eval_ros.io.messages.camera_info import CAMERA_FIELDS, camera_from_info
from pose_eval_ros.io.messages.definitions import definition_of, known_layouts
from pose_eval_ros.io.messages.encoder import encode
from pose_eval_ros.io.messages.images import LazyImage
from pose_eval_ros.io.messages.locator import ABSENT, Located, Locator, as_text
from pose_eval_ros.io.messages.pose_fields import PoseFields, Vector, find_pose_fields
from pose_eval_ros.io.messages.raw import Messages, Topic
from pose_eval_ros.io.messages.schema import Field, FieldPath, parse_schema
from pose_eval_ros.io.messages.walk import CDR_HEADER_BYTES, Plan

__all__ = ["Decoder", "LazyImage", "definition_of", "encode"]

_POSE_LABELS = ("frame", "outer_frame", "name", "track_id")
_HEADER = {"stamp": "header.stamp", "frame": "header.frame_id"}
_IMAGE = {name: name for name in ("encoding", "height", "width", "is_bigendian", "step", "data")}
_COMPRESSED_IMAGE = {"encoding": "format", "data": "data"}


@dataclass(frozen=True)
class _Layout:
    """One definition of the topic's type, prepared for reading one kind of thing."""

    locator: Locator
    paths: dict[str, FieldPath]
    pose_fields: PoseFields | None = None


class Decoder:
    """Reads one topic. A type that does not hold what is asked for is an InputError, even with no messages.

    A malformed message is skipped, counted in `malformed` and described in `last_problem`.
    """

    def __init__(self, topic: Topic, fields: Fields | None = None) -> None:
        self.topic, self._fields = topic, fields
        self.malformed, self.last_problem = 0, ""
        self._layouts: dict[str, list[_Layout]] = {}
        self._last_info: tuple[Any, Camera | str] = None, ""
        if topic.encoding not in ("cdr", "ros1"):
            raise InputError(f"{topic.name} is stored as {topic.encoding[:40]!r}. Record it as ROS messages (cdr).")
        try:
            definitions = [topic.definition] if topic.definition.strip() else known_layouts(topic.type)
            self._schemas = [parse_schema(topic.type, definition, topic.encoding) for definition in definitions]
        except InputError as error:
            raise InputError(f"{topic.name}: {error}") from None

    @property
    def kind(self) -> str:
        """What the type holds: "poses", "camera_info", "image", "value", or "" for none of them."""
        for kind in _PREPARE:
            try:
                self._prepared(kind)
            except InputError:
                continue
            return kind
        return ""

    def poses(self, messages: Messages) -> PoseRows:
        layout, rows = self._locate("poses", messages)
        fields = layout.pose_fields
        assert fields is not None
        bodies: dict[Body, int] = {}
        codes = [bodies.setdefault(_body(*label[:3]), len(bodies)) if label else NOTHING_SEEN for label in rows.labels]
        body = np.array(codes, np.int64)[rows.label]
        score = track_id = None
        if "score" in layout.paths:
            score = rows.numbers("score", layout.paths["score"][-1].code).astype(float)
            score[rows.offsets["score"] == ABSENT] = np.nan
        if any(label and label[3] for label in rows.labels):
            track_id = np.array([label[3] if label else "" for label in rows.labels], object)[rows.label]
        stamp_ns, arrival_ns, pose = self._stamps(layout, rows), messages.arrival_ns[rows.message], _poses(rows, fields)
        if fields.kind == "tf" and NOTHING_SEEN in codes:
            sent = body != NOTHING_SEEN
            return PoseRows(stamp_ns[sent], arrival_ns[sent], pose[sent], body[sent], tuple(bodies), kind="tf")
        return PoseRows(stamp_ns, arrival_ns, pose, body, tuple(bodies), score, track_id, fields.kind)

    def cameras(self, messages: Messages, rectified: bool = False) -> list[tuple[int, int, Camera]]:
        """Each message's arrival, stamp and camera: that of the raw images, or of the rectified ones."""
        layout, rows = self._locate("camera_info", messages)
        ends = (messages.start + messages.size)[rows.message].tolist()
        cameras = []
        for row, (start, (arrival_ns, stamp_ns, label)) in enumerate(
            zip(rows.offsets["height"].tolist(), self._each_row(layout, rows, messages))
        ):
            content = (
                rectified,
                label,
                rows.data[start : ends[row]],
            )  # All but the stamp, and so nearly always as before.
            if content != self._last_info[0]:
                self._last_info = content, self._camera(rows, row, messages, rectified)
            if isinstance(camera := self._last_info[1], str):
                self._report(camera)
            else:
                cameras.append((arrival_ns, stamp_ns, camera))
        return cameras

    def images(self, messages: Messages) -> list[LazyImage]:
        """The images, with their pixels left as they are until asked for."""
        layout, rows = self._locate("image", messages)
        sizes = [slot for slot in ("height", "width", "step", "is_bigendian") if slot in layout.paths]
        shapes = list(zip(*(rows.numbers(slot, layout.paths[slot][-1].code).tolist() for slot in sizes)))
        images = []
        for row, (arrival_ns, stamp_ns, (frame, encoding)) in enumerate(self._each_row(layout, rows, messages)):
            data, shape = rows.block("data", row), shapes[row] if sizes else None
            images.append(LazyImage(stamp_ns, arrival_ns, frame.lstrip("/"), encoding, data, shape, self._report))
        return images

    def values(self, messages: Messages) -> list[tuple[int, Any]]:
        """Each message's arrival and only field: a bool, a number, a string, or a time in nanoseconds."""
        arrival_ns, values = self.value_columns(messages)
        return list(zip(arrival_ns.tolist(), values.tolist()))

    def value_columns(self, messages: Messages) -> tuple[np.ndarray, np.ndarray]:
        """As `values`, in two arrays."""
        layout, rows = self._locate("value", messages)
        field = layout.paths["value"][0]
        if field.type == "string":
            values = np.array([as_text(rows.block("value", row)) for row in range(len(rows.message))], object)
        elif field.type == "bool":
            values = rows.numbers("value", "B") != 0
        else:
            values = rows.numbers("value", field.code) if field.code else self._time(layout, rows, "value")
        return messages.arrival_ns[rows.message], values

    def _camera(self, rows: Located, row: int, messages: Messages, rectified: bool) -> Camera | str:
        """The camera, or what is wrong with it."""
        origin = int(messages.start[rows.message[row]]) + CDR_HEADER_BYTES if self.topic.encoding == "cdr" else None
        numbers = {slot: rows.row(slot, row, *form) for slot, form in CAMERA_FIELDS.items()}
        frame, model = rows.labels[rows.label[row]] or ("", "")
        others = {"d": rows.block("d", row, "d", origin).tolist(), "distortion_model": model, "frame": frame}
        try:
            return camera_from_info(numbers | others, rectified)
        except InputError as error:
            return str(error)

    def _report(self, problem: str, count: int = 1) -> None:
        self.malformed += count
        self.last_problem = problem

    def _prepared(self, kind: str) -> list[_Layout]:
        if kind not in self._layouts:
            try:
                self._layouts[kind] = [_PREPARE[kind](self, schema) for schema in self._schemas]
            except InputError as error:
                raise InputError(f"{self.topic.name}: {error}") from None
        return self._layouts[kind]

    def _locate(self, kind: str, messages: Messages) -> tuple[_Layout, Located]:
        """The rows under the definition that fits most messages."""
        layouts = self._prepared(kind)
        layout, rows = layouts[0], layouts[0].locator.locate(messages)
        for other in layouts[1:] if rows.misfits else ():
            if (other_rows := other.locator.locate(messages)).misfits < rows.misfits:
                layout, rows = other, other_rows
        if layout is not layouts[0]:
            layouts.sort(key=lambda candidate: candidate is not layout)
        if rows.misfits:
            problem = f"a message is not a whole {self.topic.type}; check that its publisher has the same definition"
            self._report(problem, rows.misfits)
        return layout, rows

    def _each_row(self, layout: _Layout, rows: Located, messages: Messages) -> list[tuple[int, int, Any]]:
        labels = [rows.labels[code] for code in rows.label.tolist()]
        return list(zip(messages.arrival_ns[rows.message].tolist(), self._stamps(layout, rows).tolist(), labels))

    def _stamps(self, layout: _Layout, rows: Located) -> np.ndarray:
        """An item's own stamp, or where that is unset its message's. Zero if there is neither."""
        if "stamp" not in layout.paths:
            return np.zeros(len(rows.message), np.int64)
        own = self._time(layout, rows, "stamp")
        if "outer_stamp" in layout.paths and not own.all():
            return np.where(own == 0, self._time(layout, rows, "outer_stamp"), own)
        return own

    def _time(self, layout: _Layout, rows: Located, slot: str) -> np.ndarray:
        field = layout.paths[slot][-1]
        if field.name == "sec" and field.code == "i":
            parts = rows.numbers(slot, "i" if self.topic.encoding == "cdr" else "I", 2).astype(np.int64)
            time_ns = parts[:, 0] * 1_000_000_000 + (parts[:, 1] & 0xFFFFFFFF)
        elif field.code == "d":
            seconds = rows.numbers(slot, "d")
            time_ns = np.rint(np.where(np.abs(seconds) < 4.6e9, seconds, 0) * 1e9).astype(np.int64)
        else:
            time_ns = rows.numbers(slot, "q")
        time_ns[rows.offsets[slot] == ABSENT] = 0
        return time_ns

    def _layout(
        self, schema: Field, paths: dict[str, FieldPath], labels: tuple[str, ...], fields: PoseFields | None = None
    ) -> _Layout:
        # A time is found by its first number.
        paths = {slot: (*path, *path[-1].members[:1]) for slot, path in paths.items()}
        plan = Plan(schema, self.topic.encoding, paths, fields.row_lists if fields else (), whole=("data", "d"))
        return _Layout(Locator(plan, labels), paths, fields)

    def _prepare_poses(self, schema: Field) -> _Layout:
        fields = find_pose_fields(schema, self._fields or Fields.model_construct())
        paths = {slot: vector.first for slot, vector in fields.vectors.items()} | fields.others
        return self._layout(schema, paths, _POSE_LABELS, fields)

    def _prepare_camera_info(self, schema: Field) -> _Layout:
        wanted = _HEADER | {name: name for name in (*CAMERA_FIELDS, "d", "distortion_model")}
        paths = _standard_paths(schema, wanted, "sensor_msgs/msg/CameraInfo")
        return self._layout(schema, paths, ("frame", "distortion_model"))

    def _prepare_image(self, schema: Field) -> _Layout:
        if schema.member("format"):
            paths = _standard_paths(schema, _HEADER | _COMPRESSED_IMAGE, "sensor_msgs/msg/CompressedImage")
        else:
            paths = _standard_paths(schema, _HEADER | _IMAGE, "sensor_msgs/msg/Image")
        return self._layout(schema, paths, ("frame", "encoding"))

    def _prepare_value(self, schema: Field) -> _Layout:
        field = schema.members[0] if len(schema.members) == 1 else None
        if not field or field.is_list or not (field.code or field.type == "string" or field.type.endswith("/Time")):
            raise InputError(f"{schema.type} is not a single value. Choose a topic such as a std_msgs/msg/Bool.")
        return self._layout(schema, {"value": (field,)}, ())


_PREPARE: dict[str, Callable[[Decoder, Field], _Layout]] = {
    "poses": Decoder._prepare_poses,
    "camera_info": Decoder._prepare_camera_info,
    "image": Decoder._prepare_image,
    "value": Decoder._prepare_value,
}


def _standard_paths(schema: Field, wanted: dict[str, str], standard_type: str) -> dict[str, FieldPath]:
    """The path of each slot, where the fields must be of the types that they have in a standard message."""
    standard = parse_schema(standard_type, definition_of(standard_type))
    paths = {}
    for slot, text in wanted.items():
        path, model = [schema], standard
        for name in text.split("."):
            field, model = path[-1].member(name), model.member(name) or model
            if not field or (field.type, field.is_list, field.length) != (model.type, model.is_list, model.length):
                raise InputError(f"it is a {schema.type}. Choose a topic of type {standard_type}.")
            path.append(field)
        paths[slot] = tuple(path[1:])
    return paths


def _body(frame: str, outer_frame: str, name: str) -> Body:
    # ROS 1 frames may lead with a slash, which tf ignores.
    return Body((frame or outer_frame).lstrip("/"), name.lstrip("/"))


def _poses(rows: Located, fields: PoseFields) -> np.ndarray:
    poses = _read_poses(rows, fields.vectors, "")
    if "box_position" in fields.vectors:
        # Some detectors give the pose as their box's centre, and leave the hypothesis's as it was made.
        unset = np.flatnonzero(~poses[:, :6].any(axis=1) | (rows.offsets["position"] == ABSENT))
        if len(unset):
            boxes = _read_poses(rows, fields.vectors, "box_")[unset]
            placed = boxes[:, :3].any(axis=1)
            poses[unset[placed]] = boxes[placed]
    return poses


def _read_poses(rows: Located, vectors: dict[str, Vector], prefix: str) -> np.ndarray:
    poses = np.empty((len(rows.message), 7))
    for slot, part in ((f"{prefix}position", poses[:, :3]), (f"{prefix}orientation", poses[:, 3:])):
        first, order = vectors[slot]
        values = rows.numbers(slot, first[-1].code, len(order))
        part[:] = values if order == sorted(order) else values[:, order]
        if any(field.is_list for field in first):
            part[rows.offsets[slot] == ABSENT] = np.nan
    return poses
