"""Messages and bags made by rosbags, which shares no code with the package's decoder or recorder."""

from functools import cache

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from pose_eval_ros.io.messages.raw import Messages, Topic

START_NS = 1_750_000_000_000_000_000

_H = "std_msgs/Header header;"
_COVARIANT = "geometry_msgs/PoseWithCovariance pose"
_COMMON = {
    "vision_msgs/BoundingBox3D": "geometry_msgs/Pose center; geometry_msgs/Vector3 size",
    "vision_msgs/BoundingBox2D": "geometry_msgs/Pose2D center; float64 size_x; float64 size_y",
    "vision_msgs/Detection2DArray": f"{_H} Detection2D[] detections",
    "vision_msgs/Detection3DArray": f"{_H} Detection3D[] detections",
    "mocap4r2_msgs/Marker": "int8 USE_NAME=0; int8 id_type; int32 marker_index; string marker_name;"
    "geometry_msgs/Point translation",
    "mocap4r2_msgs/RigidBody": "string rigid_body_name; Marker[] markers; geometry_msgs/Pose pose",
    "mocap4r2_msgs/RigidBodies": f"{_H} uint32 frame_number; RigidBody[] rigidbodies",
    "motion_capture_tracking_interfaces/NamedPose": "string name; geometry_msgs/Pose pose",
    "motion_capture_tracking_interfaces/NamedPoseArray": f"{_H} NamedPose[] poses",
    "ros2_aruco_interfaces/ArucoMarkers": f"{_H} int64[] marker_ids; geometry_msgs/Pose[] poses",
    "aruco_msgs/Marker": f"{_H} uint32 id; {_COVARIANT}; float64 confidence",
    "aruco_msgs/MarkerArray": f"{_H} Marker[] markers",
    "vicon_receiver/Position": "float32 x_trans; float32 y_trans; float32 z_trans; float32 x_rot; float32 y_rot;"
    "float32 z_rot; float32 w; string segment_name; string subject_name; int32 frame_number; string translation_type",
    "lab_msgs/Wxyz": "float32 w; float32 x; float32 y; float32 z",
    "lab_msgs/Part": "uint8 flag; string kind; uint16 serial; float32[3] centre; Wxyz attitude; float32 quality",
    "lab_msgs/Parts": "float64 seen_at; string camera; string[] notes; Part[] parts; float64[] spare",
    "lab_msgs/Plan": f"{_H} geometry_msgs/Pose start; geometry_msgs/Pose goal",
    "gazebo_msgs/ModelStates": "string[] name; geometry_msgs/Pose[] pose; geometry_msgs/Twist[] twist",
}
_RESULTS = f"{_H} ObjectHypothesisWithPose[] results;"
_BY_DISTRO = {
    "jazzy": {
        "vision_msgs/ObjectHypothesis": "string class_id; float64 score",
        "vision_msgs/ObjectHypothesisWithPose": f"ObjectHypothesis hypothesis; {_COVARIANT}",
        "vision_msgs/Detection2D": f"{_RESULTS} BoundingBox2D bbox; string id",
        "vision_msgs/Detection3D": f"{_RESULTS} BoundingBox3D bbox; string id",
    },
    "foxy": {
        "vision_msgs/ObjectHypothesisWithPose": f"string id; float64 score; {_COVARIANT}",
        "vision_msgs/Detection2D": f"{_RESULTS} BoundingBox2D bbox; sensor_msgs/Image source_img; bool is_tracking;"
        "string tracking_id",
        "vision_msgs/Detection3D": f"{_RESULTS} BoundingBox3D bbox; sensor_msgs/PointCloud2 source_cloud;"
        "bool is_tracking; string tracking_id",
    },
    "noetic": {
        "tf2_msgs/TFMessage": "geometry_msgs/TransformStamped[] transforms",
        "vision_msgs/ObjectHypothesisWithPose": f"int64 id; float64 score; {_COVARIANT}",
        "vision_msgs/Detection2D": f"{_RESULTS} BoundingBox2D bbox; sensor_msgs/Image source_img",
        "vision_msgs/Detection3D": f"{_RESULTS} BoundingBox3D bbox; sensor_msgs/PointCloud2 source_cloud",
    },
}


@cache
def typestore(distro):
    store = get_typestore(Stores.EMPTY)
    types = dict(get_typestore(Stores.ROS1_NOETIC if distro == "noetic" else Stores.ROS2_JAZZY).fielddefs)
    for name, text in (_COMMON | _BY_DISTRO[distro]).items():
        lines = "\n".join(line.strip() for line in text.split(";"))
        types |= get_types_from_msg(lines, name.replace("/", "/msg/"))
    store.register(types)
    return store


def build(store, type_name, value):
    """A message from a dict, from a flat list of its numbers, or for a time from nanoseconds. The rest is zero."""
    fields = store.fielddefs[type_name][1]
    if isinstance(value, int | np.integer):
        value = divmod(int(value), 10**9)
    if value is not None and not isinstance(value, dict):
        value = list(value)
        value = dict(zip((name for name, _ in fields), [value[:3], value[3:]] if len(value) == 7 else value))
    return store.types[type_name](*(_field(store, *form, (value or {}).get(name)) for name, form in fields))


def _field(store, node, details, value):
    if node.name == "NAME":
        return build(store, details, value)
    if node.name == "BASE":
        return value if value is not None else "" if details[0] == "string" else 0
    (inner_node, inner), length = details
    items = value if value is not None else [0] * length if node.name == "ARRAY" else []
    if inner_node.name == "BASE" and inner[0] != "string":
        return np.frombuffer(items, np.uint8) if isinstance(items, bytes) else np.array(items, inner[0]).ravel()
    return [_field(store, inner_node, inner, item) for item in items]


def serialise(type_name, value, distro="jazzy", little_endian=True):
    store, type_name = typestore(distro), type_name.replace("/", "/msg/")
    message = build(store, type_name, value)
    if distro == "noetic":
        return bytes(store.serialize_ros1(message, type_name))
    return bytes(store.serialize_cdr(message, type_name, little_endian=little_endian))


def topic(type_name, distro="jazzy", defined=True):
    type_name, ros1 = type_name.replace("/", "/msg/"), distro == "noetic"
    definition = typestore(distro).generate_msgdef(type_name, ros_version=1 if ros1 else 2)[0] if defined else ""
    return Topic("/topic", type_name, definition, "ros1" if ros1 else "cdr")


def messages(type_name, values, distro="jazzy", defined=True, little_endian=True):
    """Message i arrives at time i."""
    payloads = [serialise(type_name, value, distro, little_endian) for value in values]
    return Messages.from_payloads(topic(type_name, distro, defined), range(len(payloads)), payloads)


def header(stamp_ns, frame):
    return {"stamp": stamp_ns, "frame_id": frame}


def transform(stamp_ns, parent, child, pose):
    return {"header": header(stamp_ns, parent), "child_frame_id": child, "transform": pose}


def hypothesis(label, score, pose):
    """Under the field names of every layout of vision_msgs."""
    return {"hypothesis": {"class_id": label, "score": score}, "id": label, "score": score, "pose": {"pose": pose}}


def write_bag(path, rows, storage="mcap", distro="jazzy", compression=None, sort=True, silent=()):
    """From rows of arrival, topic, type and value. `storage` is "mcap", "sqlite" or "ros1".

    `silent` holds the topic and type of each topic that is listed in the bag but has no messages.
    """
    distro = "noetic" if storage == "ros1" else distro
    if storage == "ros1":
        writer = rosbag1.Writer(path)
        writer.chunk_threshold = 20_000
        if compression:
            writer.set_compression(rosbag1.Writer.CompressionFormat[compression.upper()])
    else:
        plugin = rosbag2.StoragePlugin.MCAP if storage == "mcap" else rosbag2.StoragePlugin.SQLITE3
        writer = rosbag2.Writer(path, version=9, storage_plugin=plugin)
        if compression:
            writer.set_compression(rosbag2.CompressionMode[compression.upper()], rosbag2.CompressionFormat.ZSTD)
    connections = {}
    with writer:
        for name, type_name in silent:
            writer.add_connection(name, type_name.replace("/", "/msg/"), typestore=typestore(distro))
        for arrival_ns, name, type_name, value in sorted(rows, key=lambda row: row[0]) if sort else rows:
            if name not in connections:
                full_name = type_name.replace("/", "/msg/")
                connections[name] = writer.add_connection(name, full_name, typestore=typestore(distro))
            payload = value if isinstance(value, bytes) else serialise(type_name, value, distro)
            writer.write(connections[name], int(arrival_ns), payload)
    return path


def random_poses(rng, count):
    poses = rng.normal(size=(count, 7))
    poses[:, 3:] /= np.linalg.norm(poses[:, 3:], axis=1, keepdims=True)
    return poses


def mutate(data, rng):
    """Some bytes with one kind of damage."""
    data, at = bytearray(data), int(rng.integers(len(data)))
    match rng.integers(6):
        case 0:
            del data[at:]
        case 1:
            del data[at : at + int(rng.integers(1, 9))]
        case 2:
            data[at:at] = rng.bytes(int(rng.integers(1, 9)))
        case 3:
            data[at // 4 * 4 : at // 4 * 4 + 4] = int(rng.choice([0, 1, 2**16, 2**31 - 1, 2**32 - 1])).to_bytes(
                4, "little"
            )
        case 4:
            data[at : at + 64] = bytes(len(data[at : at + 64]))
        case _:
            for place in rng.integers(len(data), size=3):
                data[place] ^= 1 << int(rng.integers(8))
    return bytes(data)
