"""Message definitions for topics that come without one: live topics, and sqlite bags from before Iron."""

import re
from collections.abc import Callable
from functools import cache

from pose_eval_ros.errors import InputError
from pose_eval_ros.io.packages import share_folder

SEPARATOR = "=" * 80 + "\n"

_HEADER = "std_msgs/Header header"
_XYZ = "float64 x; float64 y; float64 z"
_VICON = (
    "float32 x_trans; float32 y_trans; float32 z_trans; float32 x_rot; float32 y_rot; float32 z_rot; float32 w;"
    " string segment_name; string subject_name; int32 frame_number; string translation_type"
)
_BUILT_IN = {
    "builtin_interfaces/Time": "int32 sec; uint32 nanosec",
    "builtin_interfaces/Duration": "int32 sec; uint32 nanosec",
    "std_msgs/Header": "builtin_interfaces/Time stamp; string frame_id",
    "std_msgs/Bool": "bool data",
    "std_msgs/Float64": "float64 data",
    "std_msgs/String": "string data",
    "rosgraph_msgs/Clock": "builtin_interfaces/Time clock",
    "geometry_msgs/Point": _XYZ,
    "geometry_msgs/Vector3": _XYZ,
    "geometry_msgs/Quaternion": f"{_XYZ}; float64 w",
    "geometry_msgs/Pose": "Point position; Quaternion orientation",
    "geometry_msgs/PoseStamped": f"{_HEADER}; Pose pose",
    "geometry_msgs/PoseArray": f"{_HEADER}; Pose[] poses",
    "geometry_msgs/PoseWithCovariance": "Pose pose; float64[36] covariance",
    "geometry_msgs/PoseWithCovarianceStamped": f"{_HEADER}; PoseWithCovariance pose",
    "geometry_msgs/Transform": "Vector3 translation; Quaternion rotation",
    "geometry_msgs/TransformStamped": f"{_HEADER}; string child_frame_id; Transform transform",
    "geometry_msgs/Twist": "Vector3 linear; Vector3 angular",
    "geometry_msgs/TwistWithCovariance": "Twist twist; float64[36] covariance",
    "nav_msgs/Odometry": f"{_HEADER}; string child_frame_id; geometry_msgs/PoseWithCovariance pose;"
    " geometry_msgs/TwistWithCovariance twist",
    "tf2_msgs/TFMessage": "geometry_msgs/TransformStamped[] transforms",
    "sensor_msgs/Image": f"{_HEADER}; uint32 height; uint32 width; string encoding; uint8 is_bigendian; uint32 step;"
    " uint8[] data",
    "sensor_msgs/JointState": f"{_HEADER}; string[] name; float64[] position; float64[] velocity; float64[] effort",
    "sensor_msgs/CompressedImage": f"{_HEADER}; string format; uint8[] data",
    "sensor_msgs/RegionOfInterest": "uint32 x_offset; uint32 y_offset; uint32 height; uint32 width; bool do_rectify",
    "sensor_msgs/CameraInfo": f"{_HEADER}; uint32 height; uint32 width; string distortion_model; float64[] d;"
    " float64[9] k; float64[9] r; float64[12] p; uint32 binning_x; uint32 binning_y; RegionOfInterest roi",
    "vision_msgs/Point2D": "float64 x; float64 y",
    "vision_msgs/Pose2D": "Point2D position; float64 theta",
    "vision_msgs/BoundingBox2D": "Pose2D center; float64 size_x; float64 size_y",
    "vision_msgs/BoundingBox3D": "geometry_msgs/Pose center; geometry_msgs/Vector3 size",
    "vision_msgs/ObjectHypothesis": "string class_id; float64 score",
    "vision_msgs/ObjectHypothesisWithPose": "ObjectHypothesis hypothesis; geometry_msgs/PoseWithCovariance pose",
    "vision_msgs/Detection2D": f"{_HEADER}; ObjectHypothesisWithPose[] results; BoundingBox2D bbox; string id",
    "vision_msgs/Detection3D": f"{_HEADER}; ObjectHypothesisWithPose[] results; BoundingBox3D bbox; string id",
    "vision_msgs/Detection2DArray": f"{_HEADER}; Detection2D[] detections",
    "vision_msgs/Detection3DArray": f"{_HEADER}; Detection3D[] detections",
    "mocap4r2_msgs/Marker": "int8 id_type; int32 marker_index; string marker_name; geometry_msgs/Point translation",
    "mocap4r2_msgs/RigidBody": "string rigid_body_name; Marker[] markers; geometry_msgs/Pose pose",
    "mocap4r2_msgs/RigidBodies": f"{_HEADER}; uint32 frame_number; RigidBody[] rigidbodies",
    "motion_capture_tracking_interfaces/NamedPose": "string name; geometry_msgs/Pose pose",
    "motion_capture_tracking_interfaces/NamedPoseArray": f"{_HEADER}; NamedPose[] poses",
    "ros2_aruco_interfaces/ArucoMarkers": f"{_HEADER}; int64[] marker_ids; geometry_msgs/Pose[] poses",
    "vicon_receiver/Position": f"{_HEADER}; {_VICON}",
    "aruco_msgs/Marker": f"{_HEADER}; uint32 id; geometry_msgs/PoseWithCovariance pose; float64 confidence",
    "aruco_msgs/MarkerArray": f"{_HEADER}; Marker[] markers",
}
# Older definitions of the same types: Foxy's, whose hypotheses and boxes differ only in field names,
# and ros2-vicon-receiver's before it had a header.
_EARLIER = {
    "vicon_receiver/Position": _VICON,
    "vision_msgs/Detection2D": f"{_HEADER}; ObjectHypothesisWithPose[] results; BoundingBox2D bbox;"
    " sensor_msgs/Image source_img; bool is_tracking; string tracking_id",
    "vision_msgs/Detection3D": f"{_HEADER}; ObjectHypothesisWithPose[] results; BoundingBox3D bbox;"
    " sensor_msgs/PointCloud2 source_cloud; bool is_tracking; string tracking_id",
}
_USED_TYPE = re.compile(r"^[ \t]*((?:\w+/)*[A-Z]\w*)(?:\[[^\]\n]*\])?[ \t]+\w", re.MULTILINE)

Lookup = Callable[[str], str | None]


@cache
def definition_of(type_name: str) -> str:
    """A type's .msg text with its dependencies, as bags store it. An installed package overrides the built-in text."""
    definition = _assemble(type_name, _installed, _built_in, _standard)
    if definition is None:
        raise InputError(
            f"The definition of {type_name} is not known. Source the workspace that has its package, "
            "or record in MCAP, which stores definitions."
        )
    return definition


def known_definitions(type_name: str) -> list[str]:
    """The current and older definitions of a type, the most likely first."""
    definitions = [definition_of(type_name)]
    if type_name.startswith(("vision_msgs/", "vicon_receiver/")):
        definitions += filter(
            None, [_assemble(type_name, _built_in), _assemble(type_name, _earlier, _built_in, _standard)]
        )
    return list(dict.fromkeys(definitions))


def _assemble(type_name: str, *lookups: Lookup) -> str | None:
    texts: dict[str, str] = {}
    pending = [type_name.replace("/msg/", "/")]
    while pending:
        name = pending.pop(0)
        if name in texts:
            continue
        text = next((text for lookup in lookups if (text := lookup(name)) is not None), None)
        if text is None:
            return None
        texts[name] = text.rstrip() + "\n"
        package = name.partition("/")[0]
        pending += [used if "/" in used else f"{package}/{used}" for used in _USED_TYPE.findall(text)]
    (_, own), *others = texts.items()
    return own + "".join(f"{SEPARATOR}MSG: {name}\n{text}" for name, text in others)


def _installed(name: str) -> str | None:
    if not re.fullmatch(r"\w{1,200}/\w{1,200}", name):
        return None
    package, message = name.split("/")
    if (share := share_folder(package)) and (path := share / "msg" / f"{message}.msg").is_file():
        return path.read_text(encoding="utf-8", errors="replace")
    return None


def _built_in(name: str) -> str | None:
    text = _BUILT_IN.get(re.sub("^mocap_msgs/", "mocap4r2_msgs/", name))  # The package's earlier name.
    return text and text.replace("; ", "\n")


def _earlier(name: str) -> str | None:
    return _EARLIER[name].replace("; ", "\n") if name in _EARLIER else None


def _standard(name: str) -> str | None:
    from rosbags.typesys import Stores, get_typestore

    store, full_name = get_typestore(Stores.ROS2_JAZZY), name.replace("/", "/msg/")
    if full_name not in store.fielddefs:
        return None
    return store.generate_msgdef(full_name, ros_version=2)[0].partition(SEPARATOR)[0]
