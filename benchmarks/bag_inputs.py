"""Seeded recordings of a moving object, in each form that the readers take."""

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore
from support.scenario.topics import detection_array, tf_message

from pose_eval_ros.geometry import poses
from pose_eval_ros.io.bags.recorder import Recorder
from pose_eval_ros.io.messages import encoder
from pose_eval_ros.io.messages.raw import Messages, Topic

START_NS = 1_750_000_000_000_000_000
LATENCY_NS = 40_000_000
POSE_STAMPED = "geometry_msgs/msg/PoseStamped"
_SLICE_S = 60
_MARK = np.array([1.5, 2.5, 3.5, 0.1, 0.2, 0.3, 0.4])
_MARK_STAMP = np.array([0x01020304, 0x05060708], "<u4")
_MARK_NS = int(_MARK_STAMP[0]) * 10**9 + int(_MARK_STAMP[1])

# Each kind's type, and one message with marks where the stamp and the pose go.
KINDS = {
    "pose": (POSE_STAMPED, lambda name: encoder.pose_stamped(_MARK_NS, "world", _MARK)),
    "tf": ("tf2_msgs/msg/TFMessage", lambda name: tf_message(_MARK_NS, [("world", name, _MARK)])),
    "detection": (
        "vision_msgs/msg/Detection3DArray",
        lambda name: detection_array(_MARK_NS, "world", [(name, 0.9, "1", _MARK)]),
    ),
}


def motion(stamp_ns, seed, noise=0.0):
    phases = np.random.default_rng(seed).uniform(0, 6, 6)
    waves = np.sin((stamp_ns[:, None] - START_NS) / 1e9 * np.linspace(0.3, 0.9, 6) + phases)
    waves = waves + np.random.default_rng([seed, *stamp_ns[:1]]).normal(0, noise, waves.shape)
    return poses.from_rotation_vector(waves[:, :3], waves[:, 3:] * 0.3)


def stamps(start_s, end_s, rate_hz):
    return START_NS + np.arange(start_s * rate_hz, end_s * rate_hz) * 10**9 // rate_hz


def messages(kind, topic, name, stamp_ns, pose, latency_ns):
    """One message for each pose, made by writing over a template."""
    type_name, make = KINDS[kind]
    template = make(name)
    rows = np.tile(np.frombuffer(template, np.uint8), (len(stamp_ns), 1))
    times = np.column_stack(divmod(stamp_ns, 10**9)).astype("<u4")
    for mark, values in ((_MARK_STAMP, times), (_MARK, pose)):
        at = -1
        while (at := template.find(mark.tobytes(), at + 1)) >= 0:
            rows[:, at : at + mark.nbytes] = np.ascontiguousarray(values).view(np.uint8)
    size = np.full(len(rows), len(template))
    return Messages(Topic(topic, type_name), stamp_ns + latency_ns, rows.tobytes(), np.cumsum(size) - size, size)


def slices(seconds, seed, kind="pose", image=None):
    """Truth at 200 Hz and estimates at 30 Hz, a part at a time. With `image`, that payload at 30 Hz too."""
    step = 1 if image else _SLICE_S
    truth, estimate = ("/tf", "/tf") if kind == "tf" else ("/truth", "/estimate")
    for start in range(0, seconds, step):
        true_ns, seen_ns = (stamps(start, min(start + step, seconds), rate) for rate in (200, 30))
        seen_ns = seen_ns - LATENCY_NS
        parts = [
            messages(kind, truth, "mug", true_ns, motion(true_ns, seed), 1000),
            messages(
                kind, estimate, "seen" if kind == "tf" else "mug", seen_ns, motion(seen_ns, seed, 0.01), LATENCY_NS
            ),
        ]
        if image:
            topic = Topic("/image", "sensor_msgs/msg/Image")
            parts.append(Messages.from_payloads(topic, seen_ns + LATENCY_NS, [image] * len(seen_ns)))
        yield parts


def write_mcap(path, parts):
    with Recorder(path) as recorder:
        for batch in parts:
            recorder.write(batch)
    return path


def write_with_rosbags(path, parts, storage):
    """A bag of PoseStamped in "sqlite", "zstd" (MCAP) or "ros1"."""
    ros2_store = get_typestore(Stores.ROS2_JAZZY)
    store = get_typestore(Stores.ROS1_NOETIC) if storage == "ros1" else ros2_store
    if storage == "ros1":
        writer = rosbag1.Writer(path)
    else:
        plugin = rosbag2.StoragePlugin.SQLITE3 if storage == "sqlite" else rosbag2.StoragePlugin.MCAP
        writer = rosbag2.Writer(path, version=9, storage_plugin=plugin)
        if storage == "zstd":
            writer.set_compression(rosbag2.CompressionMode.STORAGE, rosbag2.CompressionFormat.ZSTD)
    with writer:
        connections = {
            name: writer.add_connection(name, POSE_STAMPED, typestore=store) for name in ("/truth", "/estimate")
        }
        for batch in parts:
            rows = [
                row
                for part in batch
                for row in zip(part.arrival_ns.tolist(), [part.topic.name] * len(part), part.payloads())
            ]
            for arrival_ns, name, payload in sorted(rows):
                data = ros2_store.cdr_to_ros1(payload, POSE_STAMPED) if storage == "ros1" else payload
                writer.write(connections[name], arrival_ns, bytes(data))
    return path


def write_pose_files(folder, count, seed):
    """The same motion in each layout. Gives each one's path and prefix."""
    stamp_ns = stamps(0, count // 100, 100)
    pose, frames = motion(stamp_ns, seed), np.arange(count)
    matrix, millimetres = poses.to_matrix(pose), pose[:, :3] * 1000
    motive = [
        "Format Version,1.23,Rotation Type,Quaternion,Length Units,Meters",
        "," + ",Rigid Body" * 7,
        "," + ",mug" * 7,
        "," + ",Rotation" * 4 + ",Position" * 3,
        "Frame,Time (Seconds),X,Y,Z,W,X,Y,Z",
    ]
    vicon = ["Objects", "100", ",,Global Angle mug:mug", "Frame,Sub Frame,RX,RY,RZ,TX,TY,TZ", ",,rad,rad,rad,mm,mm,mm"]
    qualisys = [f"NO_OF_FRAMES\t{count}", "FREQUENCY\t100", "BODY_NAMES\tmug"]
    tables = {
        "tum": ([], " ", [stamp_ns / 1e9, pose]),
        "euroc": (["#timestamp [ns],p_x,p_y,p_z,q_w,q_x,q_y,q_z"], ",", [stamp_ns, pose[:, [0, 1, 2, 6, 3, 4, 5]]]),
        "kitti": ([], " ", [matrix[:, :3].reshape(-1, 12)]),
        "rbot": ([], "\t", [matrix[:, :3, :3].reshape(-1, 9), millimetres]),
        "motive": (motive, ",", [frames, frames / 100, pose[:, 3:], pose[:, :3]]),
        "vicon": (vicon, ",", [frames + 1, frames * 0, poses.to_rotation_vector(pose), millimetres]),
        "qualisys": (
            qualisys,
            "\t",
            [millimetres, np.zeros((count, 4)), matrix[:, :3, :3].transpose(0, 2, 1).reshape(-1, 9)],
        ),
    }
    for layout, (header, separator, columns) in tables.items():
        path = folder / f"{layout}.txt"
        np.savetxt(path, np.column_stack(columns), "%.6f", separator, header="\n".join(header), comments="")
        yield layout, path
    (folder / "matrices").mkdir()
    for time_ns, one in zip(stamp_ns[:1000], matrix):
        np.savetxt(folder / "matrices" / f"{time_ns}.txt", one)
    yield "matrices", folder / "matrices"
