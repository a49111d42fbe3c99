"""Decodes serialised messages into poses, cameras, images and plain values, both live and from bags."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from pose_eval_ros.errors import InputError
from pose_eval_ros.evaluation.config import Fields
from pose_eval_ros.evaluation.samples import PoseRows
from pose_eval_ros.geometry.camera import Camera
from pose_eval_ros.io.messages.camera_info import CAMERA_FIELDS, camera_from_info
from pose_eval_ros.io.messages.definitions import known_definitions
from pose_eval_ros.io.messages.images import LazyImage
from pose_eval_ros.io.messages.layouts import LAYOUTS, Layout
from pose_eval_ros.io.messages.locator import LocatedFields, as_text
from pose_eval_ros.io.messages.pose_layout import PoseLayout
from pose_eval_ros.io.messages.raw import Messages, Topic
from pose_eval_ros.io.messages.scanner import CDR_HEADER_BYTES
from pose_eval_ros.io.messages.schema import Field, parse_schema


class JointRows(NamedTuple):
    """Each joint of each JointState message, in order. The position is NaN if the message has none."""

    message: np.ndarray  # Equal for the joints of one message.
    stamp_ns: np.ndarray
    arrival_ns: np.ndarray
    position: np.ndarray
    name: np.ndarray  # Indices into `names`.
    names: list[str]


class Decoder:
    """Decodes one topic. Asking for data that its type does not hold raises InputError, even with no messages.

    A malformed message is skipped, counted in `malformed` and described in `last_problem`.
    """

    def __init__(self, topic: Topic, fields: Fields | None = None) -> None:
        self.topic = topic
        self.malformed, self.last_problem = 0, ""
        self._layout_factories: dict[str, Callable[[Field, str], Layout]]
        self._layout_factories = {"poses": partial(PoseLayout, given=fields), **LAYOUTS}
        self._layouts: dict[str, list[Layout]] = {}
        self._last_info: tuple[Any, Camera | str] = None, ""
        if topic.encoding not in ("cdr", "ros1"):
            raise InputError(f"{topic.name} is stored as {topic.encoding[:40]!r}. Record it as ROS messages (cdr).")
        try:
            definitions = [topic.definition] if topic.definition.strip() else known_definitions(topic.type)
            self._schemas = [parse_schema(topic.type, definition, topic.encoding) for definition in definitions]
        except InputError as error:
            raise InputError(f"{topic.name}: {error}") from None

    @property
    def kind(self) -> str:
        """What the type holds: "poses", "camera_info", "image", "value", "joints", or "" for none of them."""
        for kind in self._layout_factories:
            try:
                self._layouts_for(kind)
            except InputError:
                continue
            return kind
        return ""

    def poses(self, messages: Messages) -> PoseRows:
        layout, rows = self._locate("poses", messages)
        return cast(PoseLayout, layout).read(rows, messages)

    def cameras(self, messages: Messages, rectified: bool = False) -> list[tuple[int, int, Camera]]:
        """Returns (arrival_ns, stamp_ns, camera) for each CameraInfo, for the raw or else the `rectified` images."""
        layout, rows = self._locate("camera_info", messages)
        starts, ends = rows.offsets["height"].tolist(), (messages.start + messages.size)[rows.message].tolist()
        cameras = []
        for row, (arrival_ns, stamp_ns, label) in enumerate(_each_row(layout, rows, messages)):
            # Everything but the timestamp. It rarely changes, so the last camera is reused.
            content = rectified, label, rows.data[starts[row] : ends[row]]
            if content != self._last_info[0]:
                self._last_info = content, self._camera(rows, row, messages, rectified)
            if isinstance(camera := self._last_info[1], str):
                self._report(camera)
            else:
                cameras.append((arrival_ns, stamp_ns, camera))
        return cameras

    def images(self, messages: Messages) -> list[LazyImage]:
        """Returns the images without decoding their pixels, which happens on demand."""
        layout, rows = self._locate("image", messages)
        sizes = [slot for slot in ("height", "width", "step", "is_bigendian") if slot in layout.paths]
        shapes = list(zip(*(rows.numbers(slot, layout.code(slot)).tolist() for slot in sizes)))
        images = []
        for row, (arrival_ns, stamp_ns, (frame, encoding)) in enumerate(_each_row(layout, rows, messages)):
            data, shape = rows.block("data", row), shapes[row] if sizes else None
            images.append(LazyImage(stamp_ns, arrival_ns, frame.lstrip("/"), encoding, data, shape, self._report))
        return images

    def joints(self, messages: Messages) -> JointRows:
        layout, rows = self._locate("joints", messages)
        position = layout.fill_absent(rows, "position", rows.numbers("position", "d"), np.nan)
        times_ns = layout.stamps_ns(rows), messages.arrival_ns[rows.message]
        return JointRows(rows.message, *times_ns, position, rows.label, [it[0] if it else "" for it in rows.labels])

    def values(self, messages: Messages) -> list[tuple[int, Any]]:
        """Returns (arrival_ns, value) for each single-field message: a bool, number, string or time in nanoseconds."""
        arrival_ns, values = self.value_columns(messages)
        return list(zip(arrival_ns.tolist(), values.tolist()))

    def value_columns(self, messages: Messages) -> tuple[np.ndarray, np.ndarray]:
        """Like `values`, but returns an array of arrival times and an array of values."""
        layout, rows = self._locate("value", messages)
        field = layout.paths["value"][0]
        if field.type == "string":
            values = np.array([as_text(rows.block("value", row)) for row in range(len(rows.message))], object)
        elif field.type == "bool":
            values = rows.numbers("value", "B") != 0
        else:
            values = rows.numbers("value", field.code) if field.code else layout.times_ns(rows, "value")
        return messages.arrival_ns[rows.message], values

    def _camera(self, rows: LocatedFields, row: int, messages: Messages, rectified: bool) -> Camera | str:
        """Returns one row's camera, or an error message if it is invalid."""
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

    def _layouts_for(self, kind: str) -> list[Layout]:
        """The cached layouts for reading `kind`, one for each candidate definition, the best match first."""
        if kind not in self._layouts:
            try:
                self._layouts[kind] = [
                    self._layout_factories[kind](schema, self.topic.encoding) for schema in self._schemas
                ]
            except InputError as error:
                raise InputError(f"{self.topic.name}: {error}") from None
        return self._layouts[kind]

    def _locate(self, kind: str, messages: Messages) -> tuple[Layout, LocatedFields]:
        """Locates the fields with the candidate definition that matches the most messages, and reports the rest."""
        layouts = self._layouts_for(kind)
        layout, rows = layouts[0], layouts[0].locator.locate(messages)
        for other in layouts[1:] if rows.malformed_count else ():
            if (other_rows := other.locator.locate(messages)).malformed_count < rows.malformed_count:
                layout, rows = other, other_rows
        if layout is not layouts[0]:
            layouts.sort(key=lambda candidate: candidate is not layout)
        if rows.malformed_count:
            problem = f"a message is not a whole {self.topic.type}; check that its publisher has the same definition"
            self._report(problem, rows.malformed_count)
        return layout, rows


def _each_row(layout: Layout, rows: LocatedFields, messages: Messages) -> list[tuple[int, int, Any]]:
    """Returns (arrival_ns, stamp_ns, label) for each row."""
    labels = [rows.labels[code] for code in rows.label.tolist()]
    return list(zip(messages.arrival_ns[rows.message].tolist(), layout.stamps_ns(rows).tolist(), labels))
