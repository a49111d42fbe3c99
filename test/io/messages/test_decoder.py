from dataclasses import replace
from itertools import pairwise

import cv2
import numpy as np
import pytest
from rosbags.typesys import Stores, get_typestore
from support import traffic
from support.traffic import START_NS, header, hypothesis, random_poses, transform

from pose_eval_ros.errors import InputError
from pose_eval_ros.evaluation.config import Fields
from pose_eval_ros.evaluation.samples import NOTHING_SEEN
from pose_eval_ros.geometry.camera import Camera
from pose_eval_ros.io.messages import encoder
from pose_eval_ros.io.messages.camera_info import is_rectified
from pose_eval_ros.io.messages.decoder import Decoder
from pose_eval_ros.io.messages.definitions import SEPARATOR, definition_of
from pose_eval_ros.io.messages.raw import Messages, Topic
from pose_eval_ros.io.messages.scanner import MAX_ITEMS

POSE = [1.0, 2.0, 3.0, 0.0, 0.6, 0.0, 0.8]
OTHER = [4.0, 5.0, 6.0, 0.6, 0.0, 0.0, 0.8]
DETECTIONS = "vision_msgs/Detection3DArray"


def detections(h, seen):
    return {"header": h, "detections": [{"header": h, "results": [hypothesis(n, 0.5, p)]} for n, p in seen]}


def rigid_bodies(h, seen):
    bodies = [
        {"rigid_body_name": n, "markers": [{"marker_name": "m" * i} for i in range(len(n))], "pose": p} for n, p in seen
    ]
    return {"header": h, "rigidbodies": bodies}


# Each type's kind, whether it has names, and its message from a header and some (name, pose).
TYPES = {
    "geometry_msgs/PoseStamped": ("single", False, lambda h, seen: {"header": h, "pose": seen[0][1]}),
    "geometry_msgs/PoseWithCovarianceStamped": (
        "single",
        False,
        lambda h, seen: {"header": h, "pose": {"pose": seen[0][1]}},
    ),
    "geometry_msgs/TransformStamped": ("single", True, lambda h, seen: transform(*h.values(), *seen[0])),
    "nav_msgs/Odometry": (
        "single",
        True,
        lambda h, seen: {"header": h, "child_frame_id": seen[0][0], "pose": {"pose": seen[0][1]}},
    ),
    "geometry_msgs/PoseArray": ("listing", False, lambda h, seen: {"header": h, "poses": [p for _, p in seen]}),
    "tf2_msgs/TFMessage": ("tf", True, lambda h, seen: {"transforms": [transform(*h.values(), *one) for one in seen]}),
    DETECTIONS: ("listing", True, detections),
    "vision_msgs/Detection2DArray": ("listing", True, detections),
    "mocap4r2_msgs/RigidBodies": ("listing", True, rigid_bodies),
    "motion_capture_tracking_interfaces/NamedPoseArray": (
        "listing",
        True,
        lambda h, seen: {"header": h, "poses": [{"name": n, "pose": p} for n, p in seen]},
    ),
    "ros2_aruco_interfaces/ArucoMarkers": (
        "listing",
        True,
        lambda h, seen: {"header": h, "marker_ids": [int(n) for n, _ in seen], "poses": [p for _, p in seen]},
    ),
    "aruco_msgs/MarkerArray": (
        "listing",
        True,
        lambda h, seen: {"header": h, "markers": [{"id": int(n), "pose": {"pose": p}} for n, p in seen]},
    ),
}


def sent(type_name, count, seed=0, distro="jazzy"):
    """Messages of many shapes, and the rows that they stand for."""
    rng, (kind, named, make) = np.random.default_rng(seed), TYPES[type_name]
    as_label = int if distro == "noetic" and "vision" in type_name else str
    values, rows = [], []
    for index in range(count):
        stamp_ns, frame = START_NS + index * 1_000_003, str(rng.choice(["a", "cam", "cab", "camera_optical_frame"]))
        names = rng.choice(["7", "8", "12", "123456789"], 1 if kind == "single" else rng.integers(4)).tolist()
        seen = list(zip(names, random_poses(rng, len(names)).tolist()))
        values.append(make(header(stamp_ns, frame), [(as_label(name), pose) for name, pose in seen]))
        rows += [(index, stamp_ns, (frame, name if named else ""), pose) for name, pose in seen]
        rows += [(index, stamp_ns, None, None)] * (kind == "listing" and not seen)
    return values, rows


def listed(rows):
    return [
        (arrival, stamp, None, None) if body == NOTHING_SEEN else (arrival, stamp, rows.bodies[body], pose)
        for arrival, stamp, body, pose in zip(rows.arrival_ns, rows.stamp_ns, rows.body, rows.pose.tolist())
    ]


def whole(rows):
    return repr([listed(rows), rows.kind, *(None if x is None else x.tolist() for x in (rows.score, rows.track_id))])


def decode(type_name, values, fields=None, **options):
    """Also checks that each message reads the same once its shape is known."""
    messages = traffic.messages(type_name, values, **options)
    decoder = Decoder(messages.topic, fields and Fields(**fields))
    rows = decoder.poses(messages)
    for alone in (messages.take([index]) for index in range(1, len(messages))):
        assert whole(decoder.poses(alone)) == whole(decoder.poses(alone))
    assert whole(decoder.poses(messages)) == whole(rows)
    return rows


@pytest.mark.parametrize("type_name", TYPES)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"defined": False},
        {"little_endian": False},
        {"distro": "foxy"},
        {"distro": "foxy", "defined": False},
        {"distro": "noetic"},
    ],
    ids=str,
)
def test_every_type_in_every_encoding_gives_what_was_sent(type_name, options):
    values, expected = sent(type_name, 30, distro=options.get("distro"))
    rows = decode(type_name, values, **options)
    assert listed(rows) == expected
    assert rows.kind == TYPES[type_name][0]


@pytest.mark.parametrize("type_name", TYPES)
def test_how_messages_are_batched_changes_nothing(type_name):
    values, expected = sent(type_name, 60, seed=1)
    messages, rng = traffic.messages(type_name, values), np.random.default_rng(2)
    decoder = Decoder(messages.topic)
    for most in (1, 1, 5, 60):  # Later passes meet shapes that the decoder remembers.
        cuts = np.cumsum([0, *rng.integers(1, most + 1, 60)])
        parts = [decoder.poses(messages.take(slice(start, end))) for start, end in pairwise(cuts)]
        assert [row for part in parts for row in listed(part)] == expected
    assert listed(decoder.poses(messages.take(np.tile(np.arange(60), 5)))) == expected * 5


@pytest.mark.parametrize("type_name", TYPES)
@pytest.mark.parametrize("distro", ["jazzy", "noetic"])
def test_damaged_messages_never_raise_nor_touch_their_neighbours(type_name, distro):
    rng = np.random.default_rng(3)
    values, expected = sent(type_name, 20, distro=distro)
    good = traffic.messages(type_name, values, distro)
    damaged = [b"", b"\0", *(traffic.mutate(good.payload(index % 20), rng) for index in range(98))]
    payloads = [payload for index in range(20) for payload in (good.payload(index), *damaged[index::20])]
    mixed = Messages.from_payloads(good.topic, np.arange(120), payloads)
    together, alone = Decoder(good.topic), Decoder(good.topic)
    rows = listed(together.poses(mixed))
    assert [(arrival // 6, *rest) for arrival, *rest in rows if arrival % 6 == 0] == expected
    one_by_one = [
        row
        for index, payload in enumerate(payloads)
        for row in listed(alone.poses(Messages.from_payloads(good.topic, [index], [payload])))
    ]
    assert repr(one_by_one) == repr(rows)
    assert together.malformed == alone.malformed >= 20
    assert type_name.partition("/")[2] in together.last_problem


def test_the_best_scored_hypothesis_counts_and_ties_keep_the_first():
    choices = [(0.2, 0.9), (0.9, 0.2), (0.0, 0.0), (0.2, 0.9)]
    values = [
        {"detections": [{"results": [hypothesis("mug", a, POSE), hypothesis("can", b, OTHER)], "id": "t1"}]}
        for a, b in choices
    ]
    messages = traffic.messages(DETECTIONS, values)
    decoder = Decoder(messages.topic)
    for parts in ([messages], [messages.take(slice(index, index + 1)) for index in range(4)]):
        results = [decoder.poses(part) for part in parts]
        assert [(row[2].name, row[3]) for rows in results for row in listed(rows)] == [
            ("can", OTHER),
            ("mug", POSE),
            ("mug", POSE),
            ("can", OTHER),
        ]
        assert np.concatenate([rows.score for rows in results]).tolist() == [0.9, 0.9, 0.0, 0.9]
        assert {track for rows in results for track in rows.track_id} == {"t1"}


def test_a_detections_own_header_outranks_the_arrays_unless_unset():
    results = [hypothesis("mug", 1, POSE)]
    value = {
        "header": header(9, "/array"),
        "detections": [{"header": header(5, "own"), "results": results}, {"results": results}],
    }
    assert [row[1:3] for row in listed(decode(DETECTIONS, [value]))] == [(5, ("own", "mug")), (9, ("array", "mug"))]


def test_the_box_centre_serves_where_the_hypothesis_has_no_pose():
    unset, box = [hypothesis("mug", 1, [0, 0, 0, 0, 0, 0, 1])], {"center": OTHER}
    items = [{"results": unset, "bbox": box}, {"bbox": box}, {"results": [hypothesis("mug", 1, POSE)], "bbox": box}, {}]
    rows = decode(DETECTIONS, [{"detections": items}])
    assert rows.pose[:3].tolist() == [OTHER, OTHER, POSE]
    assert np.isnan(rows.pose[3]).all() and rows.body[3] != NOTHING_SEEN
    chosen = decode(DETECTIONS, [{"detections": items[2:3]}], {"pose": "bbox.center"})
    assert listed(chosen) == [(0, 0, ("", "mug"), OTHER)]


def test_a_message_of_the_users_own_is_read_by_naming_its_fields():
    part = {"kind": "bolt", "serial": 41, "centre": [1, 2, 3], "attitude": [0.5, 0.25, 0.125, 1], "quality": 0.75}
    value = {"seen_at": 12.5, "camera": "left", "notes": ["a", "bcd"], "parts": [part, part], "spare": [1.0]}
    fields = {"position": "centre", "orientation": "attitude", "stamp": "seen_at", "frame": "camera"}
    rows = decode("lab_msgs/Parts", [value], fields | {"name": "kind", "track_id": "serial", "score": "quality"})
    assert listed(rows) == [(0, 12_500_000_000, ("left", "bolt"), [1, 2, 3, 0.25, 0.125, 1, 0.5])] * 2
    assert (rows.track_id.tolist(), rows.score.tolist()) == (["41"] * 2, [0.75] * 2)


def test_lists_side_by_side_must_be_equally_long():
    values = [{"name": names, "pose": [POSE, OTHER]} for names in (["ground", "mug"], ["mug"], ["a", "b", "c"], [])]
    messages = traffic.messages("gazebo_msgs/ModelStates", values)
    decoder = Decoder(messages.topic)
    assert [(row[0], row[2].name) for row in listed(decoder.poses(messages))] == [
        (0, "ground"),
        (0, "mug"),
        (3, ""),
        (3, ""),
    ]
    assert decoder.malformed == 2


@pytest.mark.parametrize(
    ("type_name", "fields", "words"),
    [
        ("std_msgs/String", None, "/topic: std_msgs/msg/String holds no pose"),
        ("sensor_msgs/Imu", None, "holds no pose"),
        ("lab_msgs/Plan", None, "Set fields.pose to one of: start, goal"),
        ("lab_msgs/Plan", {"pose": "gaol"}, "no field gaol. It has: header, start, goal"),
        ("lab_msgs/Plan", {"pose": "goal", "items": "header"}, "must be a list"),
        ("lab_msgs/Plan", {"pose": "goal", "stamp": "header.frame_id"}, "which is a string"),
        ("lab_msgs/Parts", {"position": "kind", "orientation": "attitude"}, "does not give x, y, z"),
    ],
)
def test_a_type_or_field_that_does_not_serve_is_refused_with_the_choices(type_name, fields, words):
    with pytest.raises(InputError, match=words):
        decode(type_name, [], fields)


def test_an_installed_package_gives_the_definition_of_an_unknown_type(tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"/seen: The definition of own_msgs/msg/Seen is not known. Source the"):
        Decoder(Topic("/seen", "own_msgs/msg/Seen"))
    folder = tmp_path / "share" / "own_msgs" / "msg"
    folder.mkdir(parents=True)
    (folder / "Seen.msg").write_text("# What was seen.\nstd_msgs/Header header\nWhere[<=1] where # Or nothing\n")
    (folder / "Where.msg").write_text("geometry_msgs/Pose pose")
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(tmp_path))
    topic, payload = (
        Topic("/seen", "own_msgs/msg/Seen"),
        traffic.serialise("geometry_msgs/PoseArray", {"poses": [POSE]}),
    )
    assert Decoder(topic).poses(Messages.from_payloads(topic, [0], [payload])).pose.tolist() == [POSE]


def test_a_definition_in_idl_is_read():
    text = "module own {\nmodule msg {\nstruct Seen {\ndouble position[3];\ndouble orientation[4];\n};\n};\n};\n"
    topic = Topic("/seen", "own/msg/Seen", f"{SEPARATOR}IDL: own/msg/Seen\n{text}")
    payload = traffic.serialise("geometry_msgs/Pose", POSE)
    assert Decoder(topic).poses(Messages.from_payloads(topic, [0], [payload])).pose.tolist() == [POSE]


def nested(levels, width):
    parts = ["".join(f"a/T{level + 1} f{index}\n" for index in range(width)) for level in range(levels)] + ["int8 x\n"]
    return parts[0] + "".join(f"{SEPARATOR}MSG: a/T{level}\n{part}" for level, part in enumerate(parts) if level)


@pytest.mark.parametrize(
    "definition",
    [
        "a/T0 itself",
        nested(40, 1),
        nested(20, 10),
        "uint8[99999999999999999999] x",
        "# x\n" * 70_000,
        "not a { type",
        "wstring w",
    ],
    ids=["recursive", "deep", "explosive", "long_list", "long_text", "nonsense", "wide_text"],
)
def test_definitions_past_the_limits_are_refused(definition):
    with pytest.raises(InputError, match="/odd: "):
        Decoder(Topic("/odd", "a/msg/T0", definition))


def test_damaged_definitions_are_used_or_refused():
    rng, outcomes = np.random.default_rng(4), set()
    messages = traffic.messages(DETECTIONS, sent(DETECTIONS, 5)[0])
    for _ in range(100):
        definition = traffic.mutate(messages.topic.definition.encode(), rng).decode(errors="replace")
        try:
            Decoder(replace(messages.topic, definition=definition)).poses(messages)
            outcomes.add("used")
        except InputError:
            outcomes.add("refused")
    assert outcomes == {"used", "refused"}


def test_lists_and_names_past_the_limits_are_malformed():
    values = [{"poses": [POSE] * count} for count in (MAX_ITEMS + 1, 5000)] + [{"header": header(1, "f" * 2000)}]
    messages = traffic.messages("geometry_msgs/PoseArray", values)
    decoder = Decoder(messages.topic)
    assert decoder.poses(messages).arrival_ns.tolist() == [1] * 5000
    assert decoder.malformed == 2


@pytest.mark.parametrize("options", [{}, {"little_endian": False}, {"distro": "noetic"}], ids=str)
def test_camera_info_gives_the_camera_of_the_published_images(options):
    k, d = [600, 0, 320, 0, 610, 240, 0, 0, 1], [0.1, -0.2, 0, 0, 0]
    info = {"header": header(7, "/cam"), "height": 480, "width": 640, "distortion_model": "plumb_bob", "k": k, "K": k}
    cropped = info | {
        "binning_x": 2,
        "binning_y": 2,
        "roi": {"x_offset": 100, "y_offset": 40, "height": 200, "width": 300},
    }
    messages = traffic.messages("sensor_msgs/CameraInfo", [info | {"d": d, "D": d}, {}, cropped], **options)
    decoder = Decoder(messages.topic)
    assert decoder.cameras(messages) == [
        (0, 7, Camera(600, 610, 320, 240, 640, 480, tuple(d), frame="cam")),
        (2, 7, Camera(300, 305, 110, 100, 150, 100, frame="cam")),
    ]
    assert decoder.malformed == 1 and "alibrate" in decoder.last_problem


def test_a_rectified_image_has_the_camera_that_opencv_rectified_it_to():
    k, d = np.array([[600.0, 0, 320], [0, 610, 240], [0, 0, 1]]), np.array([-0.3, 0.1, 0, 0, 0])
    p = cv2.getOptimalNewCameraMatrix(k, d, (640, 480), 0)[0]
    info = {"height": 480, "width": 640, "distortion_model": "plumb_bob", "k": k, "d": d}
    messages = traffic.messages("sensor_msgs/CameraInfo", [info | {"p": p @ np.eye(3, 4)}, info])
    decoder, point = Decoder(messages.topic), np.array([0.4, 0.25, 1.0])
    raw = decoder.cameras(messages.take(slice(1)))[0][2]
    (_, _, rectified), (_, _, without_p) = decoder.cameras(messages, rectified=True)
    expected = cv2.undistortPoints(raw.project(point)[None, None], k, d, P=p).ravel()
    assert rectified.project(point) == pytest.approx(expected, abs=0.01)
    assert np.linalg.norm(raw.project(point) - expected) > 5
    assert without_p == Camera(600, 610, 320, 240, 640, 480)


def test_rectified_topics_are_told_by_their_names():
    rectified = ["/cam/image_rect", "/cam/image_rect_color/compressed", "depth/image_rect_raw", "/zed/rgb/rect/image"]
    raw = ["/cam/image_raw", "/direct/image", "/cam/color_corrected", "/cam/unrectified", None]
    assert list(filter(is_rectified, rectified + raw)) == rectified


@pytest.mark.parametrize(
    ("type_name", "field", "value"),
    [
        ("std_msgs/Bool", "data", True),
        ("std_msgs/String", "data", "größe"),
        ("rosgraph_msgs/Clock", "clock", START_NS + 1),
    ],
)
def test_plain_values(type_name, field, value):
    messages = traffic.messages(type_name, [{field: value}] * 2, defined=False)
    assert Decoder(messages.topic).values(messages) == [(0, value), (1, value)]
    assert Decoder(messages.topic).kind == "value"


@pytest.mark.parametrize("method", ["cameras", "images", "values"])
def test_poses_are_refused_where_something_else_is_wanted(method):
    messages = traffic.messages("geometry_msgs/PoseStamped", [])
    with pytest.raises(InputError, match=r"/topic: .*PoseStamped.* Choose a topic"):
        getattr(Decoder(messages.topic), method)(messages)


def test_the_encoder_writes_the_same_bytes_as_rosbags():
    h = header(START_NS + 5, "cam")
    item = {"header": h, "results": [hypothesis("mug", 0.5, POSE)], "bbox": {"center": POSE}, "id": "3"}
    result = {"hypothesis": {"class_id": "mug", "score": 0.5}, "pose": {"pose": POSE}}
    detections = encoder.encode("vision_msgs/msg/Detection3DArray", header=h, detections=[item | {"results": [result]}])
    tf = {"transforms": [transform(5, "a", "bb", POSE)]}
    pairs = [
        (encoder.pose_stamped(*h.values(), POSE), "geometry_msgs/PoseStamped", {"header": h, "pose": POSE}),
        (encoder.encode("tf2_msgs/msg/TFMessage", **tf), "tf2_msgs/TFMessage", tf),
        (detections, DETECTIONS, {"header": h, "detections": [item]}),
        (encoder.encode("sensor_msgs/msg/CameraInfo", width=3), "sensor_msgs/CameraInfo", {"width": 3}),
        (encoder.encode("visualization_msgs/msg/Marker", text="x"), "visualization_msgs/Marker", {"text": "x"}),
    ]
    for ours, type_name, value in pairs:
        assert ours == traffic.serialise(type_name, value)


@pytest.mark.parametrize(
    "type_name",
    [
        "nav_msgs/Odometry",
        "tf2_msgs/TFMessage",
        "sensor_msgs/CameraInfo",
        "sensor_msgs/Image",
        "sensor_msgs/CompressedImage",
    ],
)
def test_built_in_definitions_hash_as_the_standard_ones(type_name):
    from rosbags.typesys import get_types_from_msg

    type_name, ours = type_name.replace("/", "/msg/"), get_typestore(Stores.EMPTY)
    ours.register(get_types_from_msg(definition_of(type_name), type_name))
    assert ours.hash_rihs01(type_name) == get_typestore(Stores.ROS2_JAZZY).hash_rihs01(type_name)
