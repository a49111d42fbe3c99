"""Small bags of PoseStamped, tf and Bool topics, written by rosbags from the arrays of `support.streams`."""

import numpy as np
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from support.streams import glide, ns

STORE = get_typestore(Stores.ROS2_JAZZY)


def _new(kind, *fields):
    return STORE.types[kind.replace("/", "/msg/")](*fields)


def _time(stamp_ns):
    return _new("builtin_interfaces/Time", *divmod(int(stamp_ns), 10**9))


def _pose(pose):
    return _new(
        "geometry_msgs/Pose", _new("geometry_msgs/Point", *pose[:3]), _new("geometry_msgs/Quaternion", *pose[3:])
    )


def _samples(time_s, pose, arrival_s):
    time_s = np.asarray(time_s, float)
    return zip(ns(time_s if arrival_s is None else arrival_s), ns(time_s), glide(time_s) if pose is None else pose)


def pose_topic(topic, time_s, pose=None, arrival_s=None, frame="camera"):
    return [
        (arrival, topic, _new("geometry_msgs/PoseStamped", _new("std_msgs/Header", _time(stamp), frame), _pose(row)))
        for arrival, stamp, row in _samples(time_s, pose, arrival_s)
    ]


def array_topic(topic, time_s, lists, frame="camera"):
    return [
        (
            stamp,
            topic,
            _new("geometry_msgs/PoseArray", _new("std_msgs/Header", _time(stamp), frame), [*map(_pose, rows)]),
        )
        for stamp, rows in zip(ns(time_s), lists)
    ]


def tf_topic(parent, child, time_s, pose=None, arrival_s=None, topic="/tf"):
    def message(stamp, row):
        parts = _new("geometry_msgs/Vector3", *row[:3]), _new("geometry_msgs/Quaternion", *row[3:])
        header = _new("std_msgs/Header", _time(stamp), parent)
        stamped = _new("geometry_msgs/TransformStamped", header, child, _new("geometry_msgs/Transform", *parts))
        return _new("tf2_msgs/TFMessage", [stamped])

    return [(arrival, topic, message(stamp, row)) for arrival, stamp, row in _samples(time_s, pose, arrival_s)]


def clock_topic(time_s, arrival_s):
    return [(at, "/clock", _new("rosgraph_msgs/Clock", _time(stamp))) for at, stamp in zip(ns(arrival_s), ns(time_s))]


def bool_topic(topic, arrival_s, values):
    return [(at, topic, _new("std_msgs/Bool", value)) for at, value in zip(ns(arrival_s), values)]


def write_bag(path, *topics):
    with Writer(path, version=8, storage_plugin=StoragePlugin.MCAP) as writer:
        connections = {}
        for arrival_ns, topic, message in sorted((row for rows in topics for row in rows), key=lambda row: row[0]):
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, message.__msgtype__, typestore=STORE)
            writer.write(connections[topic], int(arrival_ns), STORE.serialize_cdr(message, message.__msgtype__))
    return path


def write_tum(path, time_s, pose=None, epoch_s=1_700_000_000):
    np.savetxt(path, np.column_stack([epoch_s + np.asarray(time_s), glide(time_s) if pose is None else pose]), "%.12f")
    return path
