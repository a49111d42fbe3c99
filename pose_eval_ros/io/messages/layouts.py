"""Says which fields of a message type to read for camera info, an image, joint positions or a single value.

Each wanted field is a "slot", with a fixed name such as "stamp" or "frame" whatever its path in the message is.
"""

from collections.abc import Callable

import numpy as np

from pose_eval_ros.errors import InputError
from pose_eval_ros.io.messages.camera_info import CAMERA_FIELDS
from pose_eval_ros.io.messages.definitions import definition_of
from pose_eval_ros.io.messages.locator import FieldLocator, LocatedFields
from pose_eval_ros.io.messages.offset_cache import ABSENT
from pose_eval_ros.io.messages.scanner import ScanPlan
from pose_eval_ros.io.messages.schema import Field, FieldPath, parse_schema

_NANOSECONDS = np.array([1_000_000_000, 1], np.int64)
_HEADER = {"stamp": "header.stamp", "frame": "header.frame_id"}
_IMAGE = {name: name for name in ("encoding", "height", "width", "is_bigendian", "step", "data")}
_COMPRESSED_IMAGE = {"encoding": "format", "data": "data"}


class Layout:
    """The fields to read from one message type.

    `paths` maps each slot to its field. `labels` lists the slots that identify a row, such as its frame and name. Each
    item of the lists in `row_lists` becomes a row.
    """

    def __init__(
        self,
        schema: Field,
        encoding: str,
        paths: dict[str, FieldPath],
        labels: tuple[str, ...] = (),
        row_lists: tuple[FieldPath, ...] = (),
    ) -> None:
        # A time field is located by its first member, the seconds.
        self.paths = {slot: (*path, *path[-1].members[:1]) for slot, path in paths.items()}
        self.locator = FieldLocator(ScanPlan(schema, encoding, self.paths, row_lists, whole=("data", "d")), labels)
        self._seconds_code = "i" if encoding == "cdr" else "I"
        self._codes = {slot: path[-1].code for slot, path in self.paths.items()}
        self._in_lists = {slot for slot, path in paths.items() if any(field.is_list for field in path)}

    def code(self, slot: str) -> str:
        return self._codes[slot]

    def fill_absent(self, rows: LocatedFields, slot: str, values: np.ndarray, blank: float) -> np.ndarray:
        """Sets `values` to `blank` in the rows where the slot's field is absent because its list is empty."""
        if slot in self._in_lists and rows.has_absent:
            values[rows.offsets[slot] == ABSENT] = blank
        return values

    def stamps_ns(self, rows: LocatedFields) -> np.ndarray:
        """Each row's timestamp: its item's, or its message's if the item's is unset. Zero if there is neither."""
        if "stamp" not in self.paths:
            return np.zeros(len(rows.message), np.int64)
        own = self.times_ns(rows, "stamp")
        if "outer_stamp" in self.paths and np.count_nonzero(own) < len(own):
            return np.where(own == 0, self.times_ns(rows, "outer_stamp"), own)
        return own

    def times_ns(self, rows: LocatedFields, slot: str) -> np.ndarray:
        if self.code(slot) == "i":  # Seconds, then nanoseconds.
            time_ns = rows.numbers(slot, self._seconds_code, 2).dot(_NANOSECONDS)
        elif self.code(slot) == "d":
            seconds = rows.numbers(slot, "d")
            time_ns = np.rint(np.where(np.abs(seconds) < 4.6e9, seconds, 0) * 1e9).astype(np.int64)
        else:
            time_ns = rows.numbers(slot, "q")
        return self.fill_absent(rows, slot, time_ns, 0)


def _camera_info(schema: Field, encoding: str) -> Layout:
    wanted = _HEADER | {name: name for name in (*CAMERA_FIELDS, "d", "distortion_model")}
    paths = _standard_paths(schema, wanted, "sensor_msgs/msg/CameraInfo")
    return Layout(schema, encoding, paths, ("frame", "distortion_model"))


def _image(schema: Field, encoding: str) -> Layout:
    if schema.member("format"):
        paths = _standard_paths(schema, _HEADER | _COMPRESSED_IMAGE, "sensor_msgs/msg/CompressedImage")
    else:
        paths = _standard_paths(schema, _HEADER | _IMAGE, "sensor_msgs/msg/Image")
    return Layout(schema, encoding, paths, ("frame", "encoding"))


def _joints(schema: Field, encoding: str) -> Layout:
    wanted = {"stamp": "header.stamp", "name": "name", "position": "position"}
    paths = _standard_paths(schema, wanted, "sensor_msgs/msg/JointState")
    return Layout(schema, encoding, paths, ("name",), row_lists=(paths["name"], paths["position"]))


def _value(schema: Field, encoding: str) -> Layout:
    field = schema.members[0] if len(schema.members) == 1 else None
    if not field or field.is_list or not (field.code or field.type == "string" or field.type.endswith("/Time")):
        raise InputError(f"{schema.type} is not a single value. Choose a topic such as a std_msgs/msg/Bool.")
    return Layout(schema, encoding, {"value": (field,)})


# Each factory raises InputError if the message type does not hold that kind of data.
LAYOUTS: dict[str, Callable[[Field, str], Layout]] = {
    "camera_info": _camera_info,
    "image": _image,
    "value": _value,
    "joints": _joints,
}


def _standard_paths(schema: Field, wanted: dict[str, str], standard_type: str) -> dict[str, FieldPath]:
    """Resolves each slot's dotted path, and checks that the fields have the same types as in `standard_type`."""
    standard = parse_schema(standard_type, definition_of(standard_type))
    paths = {}
    for slot, text in wanted.items():
        path, expected = [schema], standard
        for name in text.split("."):
            field, expected = path[-1].member(name), expected.member(name) or expected
            if not field or (field.type, field.is_list, field.length) != (
                expected.type,
                expected.is_list,
                expected.length,
            ):
                raise InputError(f"it is a {schema.type}. Choose a topic of type {standard_type}.")
            path.append(field)
        paths[slot] = tuple(path[1:])
    return paths
