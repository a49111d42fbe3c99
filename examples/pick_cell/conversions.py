"""Converts between ROS messages and 4×4 matrices or nanoseconds."""

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import PoseStamped
from std_msgs.msg import Header
from transforms3d.quaternions import mat2quat, quat2mat


def to_header(time_ns: int, frame: str = "") -> Header:
    return Header(stamp=Time(sec=time_ns // 10**9, nanosec=time_ns % 10**9), frame_id=frame)


def stamp_ns(header: Header) -> int:
    return header.stamp.sec * 10**9 + header.stamp.nanosec


def to_message(pose: np.ndarray, header: Header) -> PoseStamped:
    message = PoseStamped(header=header)
    p, q = message.pose.position, message.pose.orientation
    p.x, p.y, p.z = pose[:3, 3].tolist()
    q.w, q.x, q.y, q.z = mat2quat(pose[:3, :3]).tolist()
    return message


def to_matrix(message: PoseStamped) -> np.ndarray:
    p, q = message.pose.position, message.pose.orientation
    pose = np.eye(4)
    pose[:3, 3], pose[:3, :3] = (p.x, p.y, p.z), quat2mat([q.w, q.x, q.y, q.z])
    return pose
