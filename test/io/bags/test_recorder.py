import subprocess
import sys

import numpy as np
import pytest
import yaml
from mcap.reader import make_reader
from rosbags.highlevel import AnyReader
from support.scenario.topics import tf_message

from pose_eval_ros.errors import InputError
from pose_eval_ros.geometry.camera import Camera
from pose_eval_ros.io.bags.bag import Bag
from pose_eval_ros.io.bags.recorder import Recorder
from pose_eval_ros.io.messages import encoder
from pose_eval_ros.io.messages.raw import Messages, Topic

POSE = "geometry_msgs/msg/PoseStamped"
IDENTITY = [0, 0, 0, 0, 0, 0, 1]

# Records ticks of ten messages, and says how many it had before each. Takes a folder and a limit on file size.
RECORDING = """
import resource, sys, time
from pose_eval_ros.errors import InputError
from pose_eval_ros.io.messages.raw import Messages, Topic
from pose_eval_ros.io.bags.recorder import Recorder

resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[2]),) * 2)
recorder, topic = Recorder(sys.argv[1]), Topic("/count", "std_msgs/msg/String")
for first in range(0, 100_000, 10):
    began_s = time.monotonic()
    try:
        recorder.write([Messages.from_payloads(topic, range(first, first + 10), [bytes(100)] * 10)])
    except InputError as error:
        print(error)
        recorder.write([Messages.from_payloads(topic, [first + 10], [b""])])
        sys.exit(recorder.close())
    print(first, began_s, flush=True)
    time.sleep(0.005)
"""


def poses(name, arrivals):
    return Messages.from_payloads(
        Topic(name, POSE), arrivals, [encoder.pose_stamped(at, name, IDENTITY) for at in arrivals]
    )


def arrivals(path):
    found = {}
    with Bag(path) as bag:
        for part in (part for block in bag.read(bag.topics) for part in block):
            found.setdefault(part.topic.name, []).extend(part.arrival_ns.tolist())
        return found, bag.findings


def test_other_readers_take_the_bag_and_it_is_in_order_of_arrival(tmp_path):
    with Recorder(tmp_path / "run") as recorder:
        recorder.write([poses("/a", [10, 30, 50]), poses("/b", [20, 40]), poses("/silent", [])])
        recorder.flush()
        recorder.write([poses("/b", [60])])
    with AnyReader([tmp_path / "run"]) as reader:
        read = [
            (at, reader.deserialize(payload, link.msgtype).header.frame_id) for link, at, payload in reader.messages()
        ]
        assert (reader.message_count, reader.start_time) == (6, 10)
    assert read == list(zip(range(10, 70, 10), ["/a", "/b", "/a", "/b", "/a", "/b"]))
    with (tmp_path / "run/run_0.mcap").open("rb") as file:
        reader = make_reader(file, validate_crcs=True)
        schemas, channels, stored = zip(*reader.iter_messages(log_time_order=False))
        assert (reader.get_header().profile, schemas[0].encoding) == ("ros2", "ros2msg")
    assert channels[0].metadata.keys() == {"offered_qos_profiles", "topic_type_hash"}
    assert [message.log_time for message in stored] == list(range(10, 70, 10))
    assert arrivals(tmp_path / "run") == ({"/a": [10, 30, 50], "/b": [20, 40, 60]}, [])


def test_each_split_file_stands_alone_and_the_whole_repeats_nothing(tmp_path):
    static = [tf_message(0, [("base", child, IDENTITY)]) for child in ("camera", "lidar")]
    info = [encoder.camera_info(at, Camera(600, 600, 320, 240, 640, 480)) for at in (3, 4)]
    with Recorder(tmp_path / "run", max_file_bytes=1000) as recorder:
        recorder.write(
            [
                Messages.from_payloads(Topic("/tf_static", "tf2_msgs/msg/TFMessage"), [1, 2], static),
                Messages.from_payloads(Topic("/info", "sensor_msgs/msg/CameraInfo"), [3, 4], info),
            ]
        )
        for at in range(10, 130, 10):
            recorder.flush()
            recorder.write([poses("/a", [at])])
    assert arrivals(tmp_path / "run") == ({"/tf_static": [1, 2], "/info": [3, 4], "/a": list(range(10, 130, 10))}, [])
    assert arrivals(tmp_path / "run/run_12.mcap") == ({"/tf_static": [120, 120], "/info": [120], "/a": [120]}, [])


def test_an_existing_bag_is_never_replaced(tmp_path):
    Recorder(tmp_path / "run").close()
    with pytest.raises(InputError, match="exists already"):
        Recorder(tmp_path / "run")
    assert arrivals(tmp_path / "run") == ({}, [])


def test_kill_9_loses_at_most_the_last_second(tmp_path):
    command = [sys.executable, "-c", RECORDING, tmp_path / "run", str(10**9)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        ticks = []
        while not ticks or ticks[-1][1] - ticks[0][1] < 1.5:
            ticks.append([float(word) for word in process.stdout.readline().split()])
        process.kill()
    found, (finding,) = arrivals(tmp_path / "run")
    assert found["/count"] == list(range(len(found["/count"])))
    assert len(found["/count"]) >= max(count for count, at_s in ticks if at_s < ticks[-1][1] - 1)
    assert finding.code == "bag_damaged"
    # `ros2 bag play` publishes the topics that are listed.
    metadata = yaml.safe_load((tmp_path / "run/metadata.yaml").read_text())["rosbag2_bagfile_information"]
    assert [each["topic_metadata"]["name"] for each in metadata["topics_with_message_count"]] == ["/count"]


def test_damage_to_the_chunk_that_declares_a_topic_does_not_lose_the_topic(tmp_path):
    with Recorder(tmp_path / "run") as recorder:
        for at in (10, 20, 30):
            recorder.write([poses("/a", [at])])
            recorder.flush()
    path = tmp_path / "run/run_0.mcap"
    path.write_bytes(path.read_bytes().replace(encoder.pose_stamped(10, "/a", IDENTITY)[4:], bytes(72)))
    assert arrivals(path)[0] == {"/a": [20, 30]}


def test_a_full_disk_gives_one_clear_error_and_a_readable_bag(tmp_path):
    command = [sys.executable, "-c", RECORDING, tmp_path / "run", "20000"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout.count("stopped: File too large. What was written before can be scored") == 1 and not done.stderr
    found, (finding,) = arrivals(tmp_path / "run")
    assert len(found["/count"]) > 100 and (np.diff(found["/count"]) == 1).all()
    assert "cut short" in finding.message
