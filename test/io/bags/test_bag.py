import sqlite3
import subprocess
import sys
import tracemalloc
from contextlib import closing
from functools import partial

import numpy as np
import pytest
import zstandard
from mcap.reader import make_reader
from mcap.writer import CompressionType, IndexType, Writer
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore
from support import traffic
from support.traffic import START_NS, header, write_bag

from pose_eval_ros.errors import InputError
from pose_eval_ros.io.bags import chunked_file, sqlite_file
from pose_eval_ros.io.bags import order as bag_order
from pose_eval_ros.io.bags.bag import Bag
from pose_eval_ros.io.messages.decoder import Decoder

POSE = "geometry_msgs/PoseStamped"
STEP_NS = 10_000_000
COUNT = 600


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(bag_order, "BLOCK_BYTES", 10_000)
    monkeypatch.setattr(sqlite_file, "_PIECE_ROWS", 64)


def row(number, name, arrival_ns=None):
    """A pose whose x is its number."""
    arrival_ns = arrival_ns or START_NS + number // 2 * STEP_NS
    return arrival_ns, name, POSE, {"header": header(arrival_ns, "world"), "pose": [number, 0, 0, 0, 0, 0, 1]}


ROWS = [row(number, "/b" if number % 3 else "/a") for number in range(COUNT)]


def write_mcap(path, rows=ROWS, **options):
    """With the mcap library, whose options give the shapes that rosbag2's presets do."""
    with path.open("wb") as file:
        writer, channels = Writer(file, **{"chunk_size": 4000, "compression": CompressionType.NONE} | options), {}
        writer.start("ros2")
        for arrival_ns, name, type_name, value in rows:
            if name not in channels:
                topic = traffic.topic(type_name)
                schema = writer.register_schema(topic.type, "ros2msg", topic.definition.encode())
                channels[name] = writer.register_channel(name, "cdr", schema)
            writer.add_message(channels[name], arrival_ns, traffic.serialise(type_name, value), arrival_ns)
        writer.finish()
    return path


def write_as_given(path, rows, storage):
    return write_mcap(path, rows) if storage == "mcap" else write_bag(path, rows, storage, sort=False)


FORMS = {
    "mcap folder": partial(write_bag, storage="mcap"),
    "mcap file": write_mcap,
    "mcap lz4": partial(write_mcap, compression=CompressionType.LZ4),
    "mcap zstd": partial(write_mcap, compression=CompressionType.ZSTD),
    "mcap with no checksums": partial(write_mcap, enable_crcs=False),
    "mcap with no chunks": partial(write_mcap, use_chunking=False),
    "mcap with no index": partial(write_mcap, index_types=IndexType.NONE, repeat_channels=False, repeat_schemas=False),
    "sqlite folder": partial(write_bag, storage="sqlite"),
    "sqlite file": lambda path, rows: next(write_bag(path, rows, "sqlite").glob("*.db3")),
    "sqlite compressed by file": partial(write_bag, storage="sqlite", compression="file"),
    "sqlite compressed by message": partial(write_bag, storage="sqlite", compression="message"),
    "ros1": partial(write_bag, storage="ros1"),
    "ros1 bz2": partial(write_bag, storage="ros1", compression="bz2"),
    "ros1 lz4": partial(write_bag, storage="ros1", compression="lz4"),
}
FILES = [form for form in FORMS if "folder" not in form and "compressed" not in form]


def read(path, names=("/a", "/b")):
    """Each pose's number, arrival and topic in the order given, and the findings. Checks the order of time."""
    found, reached_ns = [], -1
    with Bag(path) as bag:
        decoders = {name: Decoder(bag.topics[name]) for name in names if name in bag.topics}
        for block in bag.read(names):
            assert all((np.diff(part.arrival_ns) >= 0).all() and part.arrival_ns[0] > reached_ns for part in block)
            reached_ns = max(part.arrival_ns[-1] for part in block)
            for part in block:
                rows = decoders[part.topic.name].poses(part)
                found += [
                    (x, at_ns, part.topic.name) for x, at_ns in zip(rows.pose[:, 0].tolist(), rows.arrival_ns.tolist())
                ]
        return sorted(found), bag.findings


def expected(rows=ROWS):
    return sorted(
        (value["pose"][0], arrival_ns, name) for arrival_ns, name, type_name, value in rows if type_name == POSE
    )


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_bag_gives_its_messages(tmp_path, form):
    path = FORMS[form](tmp_path / "run", ROWS)
    assert read(path) == (expected(), [])
    assert read(path, ["/a", "/absent"])[0] == [one for one in expected() if one[2] == "/a"]
    with Bag(path) as bag:
        assert bag.counts == {"/a": 200, "/b": 400}
        late = [at_ns for (part,) in bag.read(["/a"], ROWS[300][0]) for at_ns in part.arrival_ns.tolist()]
        assert late[-100:] == [at_ns for at_ns, *_ in ROWS[300::3]]
        assert (bag.start_ns, bag.end_ns) == (ROWS[0][0], ROWS[-1][0])


@pytest.mark.parametrize("storage", ["mcap", "sqlite", "ros1"])
@pytest.mark.parametrize("order", ["by topic", "by body", "shuffled", "backwards"])
def test_a_bag_written_out_of_order_is_read_in_order(tmp_path, storage, order):
    rows = {
        "by topic": sorted(ROWS, key=lambda one: one[1]),
        "by body": [*ROWS[1::3], *ROWS[2::3], *ROWS[::3]],
        "shuffled": [ROWS[index] for index in np.random.default_rng(0).permutation(COUNT)],
        "backwards": ROWS[::-1],
    }[order]
    path = write_as_given(tmp_path / "run", rows, storage)
    assert read(path) == (expected(), [])


@pytest.mark.parametrize("storage", ["mcap", "sqlite", "ros1"])
def test_log_times_that_go_back_keep_the_order_of_the_recording(tmp_path, storage):
    rows = [*ROWS, *(row(COUNT + number, name, at_ns) for number, (at_ns, name, *_) in enumerate(ROWS))]
    path = write_as_given(tmp_path / "run", rows, storage)
    found, findings = read(path)
    step_ns = ROWS[-1][0] - ROWS[0][0] + 1
    assert found == [(x, at_ns + step_ns * (x >= COUNT), name) for x, at_ns, name in expected(rows)]
    assert [finding.code for finding in findings] == ["bag_clock_reset"]
    assert read(path, ["/a"])[0] == [one for one in found if one[2] == "/a"]
    with Bag(path) as bag:
        assert (bag.start_ns, bag.end_ns) == (found[0][1], found[-1][1])
        assert bag.clock_steps == [(found[COUNT][1], -step_ns)]
        late = [at_ns for (part,) in bag.read(["/a"], found[900][1]) for at_ns in part.arrival_ns.tolist()]
        assert late[-100:] == [at_ns for _, at_ns, _ in found[900::3]]


def test_a_reset_of_the_clock_holds_in_the_files_that_follow(tmp_path):
    rows = [*ROWS, *(row(COUNT + number, name, at_ns) for number, (at_ns, name, *_) in enumerate(ROWS))]
    for number, part in enumerate([rows[:COUNT], rows[COUNT:900], rows[900:]]):
        write_mcap(tmp_path / f"run_{number}.mcap", part)
    step_ns = ROWS[-1][0] - ROWS[0][0] + 1
    assert read(tmp_path)[0] == [(x, at_ns + step_ns * (x >= COUNT), name) for x, at_ns, name in expected(rows)]


@pytest.mark.parametrize("storage", ["mcap", "sqlite"])
def test_a_bag_written_topic_by_topic_is_not_held_in_memory(tmp_path, monkeypatch, storage):
    monkeypatch.setattr(sqlite_file, "BLOCK_BYTES", 10_000)
    image = {"data": bytes(100_000)}
    rows = [(at_ns, name, "sensor_msgs/Image", image) for name in ("/color", "/depth") for at_ns, *_ in ROWS[::6]]
    with Bag(write_as_given(tmp_path / "run", rows, storage)) as bag:
        tracemalloc.start()
        count = sum(len(part) for block in bag.read(bag.topics) for part in block)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert count == 200 and peak < 2_000_000


def test_the_index_of_many_topics_takes_little_memory(tmp_path):
    rows = [row(number, f"/topic{number % 100}") for number in range(5000)]
    write_mcap(tmp_path / "run.mcap", rows, chunk_size=12_000)
    tracemalloc.start()
    with Bag(tmp_path / "run.mcap") as bag:
        snapshot = tracemalloc.take_snapshot()
        tracemalloc.stop()
        assert set(bag.counts.values()) == {50}
    of_readers = snapshot.filter_traces([tracemalloc.Filter(True, "*_file.py")])
    assert sum(trace.size for trace in of_readers.traces) < 60 * len(rows)


def split_bag(folder, parts=12):
    folder.mkdir()
    size = COUNT // parts
    paths = [
        write_mcap(folder / f"run_{index}.mcap", ROWS[index * size : (index + 1) * size]) for index in range(parts)
    ]
    (folder / "metadata.yaml").write_text(
        f"rosbag2_bagfile_information:\n  relative_file_paths: {[p.name for p in paths]}"
    )
    return folder


@pytest.mark.parametrize(
    "metadata", [None, "", "{{{", "- 1", "rosbag2_bagfile_information: {relative_file_paths: [old.mcap]}"]
)
def test_a_split_bag_is_read_whatever_its_metadata_says(tmp_path, metadata):
    folder = split_bag(tmp_path / "run")
    (folder / "metadata.yaml").unlink() if metadata is None else (folder / "metadata.yaml").write_text(metadata)
    assert read(folder) == (expected(), [])


def test_missing_and_empty_files_of_a_split_bag_are_named(tmp_path):
    folder = split_bag(tmp_path / "run")
    (folder / "run_3.mcap").unlink()
    (folder / "run_11.mcap").write_bytes(b"")
    found, (finding,) = read(folder / "metadata.yaml")
    assert found == expected(ROWS[:150] + ROWS[200:550])
    assert "run_3.mcap is in metadata.yaml but not" in finding.message and "run_11.mcap is empty" in finding.message


def test_a_compressed_file_and_its_plain_twin_count_once(tmp_path):
    folder = split_bag(tmp_path / "run", 2)
    (folder / "run_0.mcap.zstd").write_bytes(zstandard.compress((folder / "run_0.mcap").read_bytes()))
    assert read(folder) == (expected(), [])


def test_what_is_not_one_bag_is_refused_with_the_cause(tmp_path):
    (tmp_path / "notes.txt").write_text("1 2 3")
    for path, words in [
        (tmp_path / "gone", "No such file"),
        (tmp_path / "notes.txt", "not an MCAP"),
        (tmp_path, "holds no"),
    ]:
        with pytest.raises(InputError, match=words):
            Bag(path)
    (tmp_path / "week").mkdir()
    write_bag(tmp_path / "week" / "run", ROWS[:2])
    with pytest.raises(InputError, match=r"one recording, such as .*week/run\."):
        Bag(tmp_path)
    write_mcap(tmp_path / "monday.mcap")
    write_mcap(tmp_path / "tuesday.mcap")
    with pytest.raises(InputError, match=r"several recordings.*monday\.mcap, tuesday\.mcap"):
        Bag(tmp_path)


def test_a_humble_sqlite_bag_with_no_definitions_and_unknown_types_is_read(tmp_path):
    path = FORMS["sqlite file"](tmp_path / "run", [*ROWS, (START_NS, "/other", "lab_msgs/Plan", {})])
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript("DROP TABLE message_definitions; ALTER TABLE topics DROP COLUMN type_description_hash")
    assert read(path) == (expected(), [])


def test_an_old_sqlite_library_reads_bags_too(tmp_path, monkeypatch):
    path = FORMS["sqlite file"](tmp_path / "run", ROWS)
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    assert read(path) == (expected(), [])


def test_a_message_cut_in_two_is_not_filled_up_with_zeros(tmp_path):
    path = FORMS["sqlite file"](tmp_path / "run", ROWS)
    whole, sent = path.read_bytes(), {traffic.serialise(POSE, value) for *_, value in ROWS}
    for size in range(len(whole) // 2, len(whole) // 2 + 12_000, 301):
        path.write_bytes(whole[:size])
        with Bag(path) as bag:
            runs = [messages for block in bag.read(["/a", "/b"]) for messages in block]
            payloads = {bytes(messages.payload(i)) for messages in runs for i in range(len(messages))}
        assert payloads and payloads <= sent


def test_a_killed_sqlite_recorder_leaves_its_messages_in_the_log(tmp_path):
    folder = write_bag(tmp_path / "run", ROWS[:300], "sqlite")
    (folder / "metadata.yaml").unlink()
    script = (
        "import os, sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.execute('PRAGMA journal_mode = WAL');"
        "db.execute('INSERT INTO messages SELECT id + 300, topic_id, timestamp + 9e9, data FROM messages');"
        "db.commit(); os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", script, next(folder.glob("*.db3"))], check=True)
    found, (finding,) = read(folder)
    assert len(found) == 600 and "may have been killed" in finding.message


@pytest.mark.parametrize("form", FILES)
def test_a_bag_cut_short_gives_what_is_intact_and_states_the_loss(tmp_path, form):
    rows = [row(number, "/b" if number % 3 else "/a") for number in range(3000)]
    path = FORMS[form](tmp_path / "run", rows)
    data = path.read_bytes()
    for share in (0.6, 0.8, 0.999):
        path.write_bytes(data[: int(len(data) * share)])
        found, (finding,) = read(path)
        assert len(found) > (share - 0.2) * len(rows)
        assert set(found) <= set(expected(rows))
        assert finding.code == "bag_damaged" and "cut short" in finding.message


@pytest.mark.parametrize("damage", ["payload", "record"])
def test_damage_in_the_middle_costs_one_chunk(tmp_path, damage):
    path = write_mcap(tmp_path / "run.mcap")
    with path.open("r+b") as file:
        chunk = make_reader(file).get_summary().chunk_indexes[4]
        file.seek(chunk.chunk_start_offset + (200 if damage == "payload" else 0))
        file.write(b"\xff" * 16)
    found, (finding,) = read(path)
    assert set(found) < set(expected()) and len(found) > COUNT - 45
    assert "skipped" in finding.message


@pytest.mark.parametrize("form", ["mcap with no checksums", "ros1"])
def test_with_no_checksum_a_lost_page_costs_only_the_messages_that_it_touches(tmp_path, form):
    options = {"chunk_size": 10**6} if "mcap" in form else {}
    path = FORMS[form](tmp_path / "run", ROWS, **options)
    data = path.read_bytes()
    at = data.index(np.float64(301).tobytes()) + 20  # Within a pose.
    path.write_bytes(data[:at] + bytes(512) + data[at + 512 :])
    found, (finding,) = read(path)
    assert found == expected(ROWS[:301] + ROWS[306 if form == "ros1" else 307 :])
    assert f"{COUNT - len(found)} messages were skipped" in finding.message


@pytest.mark.parametrize("form", FILES)
def test_damaged_bags_are_read_or_refused(tmp_path, form):
    path = FORMS[form](tmp_path / "run", ROWS[:90])
    data, rng, read_some = path.read_bytes(), np.random.default_rng(1), 0
    for _ in range(60):
        path.write_bytes(traffic.mutate(data, rng))
        try:
            read_some += bool(read(path)[0])
            with Bag(path) as bag:
                assert sum(bag.counts.values()) >= 0
        except InputError:
            continue
    assert read_some > 20


@pytest.mark.parametrize("form", ["mcap folder", "ros1"])
def test_images_on_unused_topics_are_not_even_read(tmp_path, monkeypatch, form):
    images = [(at_ns, "/image", "sensor_msgs/Image", {"data": bytes(300_000)}) for at_ns, *_ in ROWS[::10]]
    path = FORMS[form](tmp_path / "run", ROWS + images)
    sizes, plain_read = [], chunked_file.ChunkedFile._read
    monkeypatch.setattr(chunked_file.ChunkedFile, "_read", lambda *span: (sizes.append(span[2]), plain_read(*span))[1])
    assert read(path)[0] == expected()
    assert sum(sizes) < 0.1 * 60 * 300_000


REAL_BAGS = {
    "nav2_turtlebot.mcap": 8197,
    "tf_example": 518,
    "ROS_example.bag": 26566,
    "aruco_images.bag": 16,
    "rosbag2/mcap/talker": 20,
    "rosbag2/mcap/wbag": 6074,
    "rosbag2/sqlite3/talker": 20,
    "rosbag2/sqlite3/wbag": 6074,
}


@pytest.mark.parametrize("name", REAL_BAGS)
def test_real_bags_give_the_bytes_and_poses_that_rosbags_gives(data, name):
    path, theirs, poses = data / "bags" / name, {}, {}
    for file in sorted([*path.glob("*.mcap"), *path.glob("*.db3")]) or [path]:
        with AnyReader([file], default_typestore=get_typestore(Stores.ROS2_HUMBLE)) as reader:
            for connection, arrival_ns, payload in reader.messages():
                topic = "/" + connection.topic.lstrip("/")
                theirs.setdefault(topic, []).append((arrival_ns, bytes(payload)))
                if connection.msgtype.startswith(("geometry_msgs", "nav_msgs", "tf2_msgs")):
                    poses.setdefault(topic, []).extend(plain_poses(reader.deserialize(payload, connection.msgtype)))
    ours, our_poses = {}, {}
    with Bag(path) as bag:
        decoders = {topic: Decoder(bag.topics[topic]) for topic in poses}
        for part in (part for block in bag.read(bag.topics) for part in block):
            ours.setdefault(part.topic.name, []).extend(zip(part.arrival_ns.tolist(), part.payloads()))
            if part.topic.name in poses:
                rows = decoders[part.topic.name].poses(part)
                frames = [rows.bodies[body].frame for body in rows.body]
                our_poses.setdefault(part.topic.name, []).extend(
                    zip(rows.stamp_ns.tolist(), frames, rows.pose.tolist())
                )
        assert sum(bag.counts.values()) == REAL_BAGS[name] and not bag.findings
    assert {topic: sorted(found) for topic, found in ours.items()} == {
        topic: sorted(found) for topic, found in theirs.items()
    }
    assert our_poses == poses


def plain_poses(message):
    for item in getattr(message, "transforms", [message]):
        pose = item.transform if hasattr(item, "transform") else getattr(item.pose, "pose", item.pose)
        p, q = (pose.translation, pose.rotation) if hasattr(pose, "rotation") else (pose.position, pose.orientation)
        stamp = item.header.stamp
        yield stamp.sec * 10**9 + stamp.nanosec, item.header.frame_id, [p.x, p.y, p.z, q.x, q.y, q.z, q.w]


def test_the_real_camera_bag_gives_its_camera_and_its_picture(data):
    with AnyReader([data / "bags/aruco_images.bag"]) as reader:
        sent = {link.msgtype: reader.deserialize(payload, link.msgtype) for link, _, payload in reader.messages()}
    with Bag(data / "bags/aruco_images.bag") as bag:
        parts = {part.topic.type: part for block in bag.read(bag.topics) for part in block}
    info, picture = (parts[f"sensor_msgs/msg/{name}"] for name in ("CameraInfo", "CompressedImage"))
    camera, plain = Decoder(info.topic).cameras(info)[-1][2], sent[info.topic.type]
    assert (camera.matrix.ravel().tolist(), list(camera.distortion)) == (plain.K.tolist(), plain.D.tolist())
    assert Decoder(picture.topic).images(picture)[0].color().shape == (plain.height, plain.width, 3)
