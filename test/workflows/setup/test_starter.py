import numpy as np
import pytest
import yaml
from support.scenario.simulator import simulated_scenario
from support.scenario.times import ns
from support.scenario.topics import detection_array, tf_message

from pose_eval_ros.errors import InputError
from pose_eval_ros.io.bags.recorder import Recorder
from pose_eval_ros.io.messages.encoder import encode, pose_stamped
from pose_eval_ros.io.messages.raw import Messages, Topic
from pose_eval_ros.perception.scene import Scene
from pose_eval_ros.workflows.score import score
from pose_eval_ros.workflows.setup.starter import starter_config
from pose_eval_ros.workflows.setup.survey import survey_bag

SCENE, TIMES = Scene(0, bodies=2), np.arange(0, 2, 0.04)
POSE, TF = "geometry_msgs/msg/PoseStamped", "tf2_msgs/msg/TFMessage"
CAMERA_TF = "/tf_static", TF, lambda t, ns: tf_message(ns, [("world", "optical", SCENE.T_world_camera())])


def drafted(folder, *topics):
    """From each topic's name, type, and message at a time and its stamp: the text, and the tracks that it scores."""
    recorder = Recorder(folder / "bag")
    recorder.write(
        [
            Messages.from_payloads(Topic(name, kind), ns(TIMES), list(map(message, TIMES, ns(TIMES).tolist())))
            for name, kind, message in topics
        ]
    )
    recorder.close()
    return scored(folder / "bag")


def scored(bag):
    text = starter_config(survey_bag(bag), "bag")
    return text, {track["object"]: track for track in score(bag, yaml.safe_load(text)).summary["tracks"]}


def mocap(name, body):
    return f"/vrpn_mocap/{name}/pose", POSE, lambda t, ns: pose_stamped(ns, "world", SCENE.T_world_object(t, body))


def test_it_lists_rates_marks_guesses_and_runs(tmp_path):
    text, tracks = scored(simulated_scenario(0, 3).write_bag(tmp_path / "bag"))
    rows = [line.split()[1:3] for line in text.splitlines() if " Hz " in line]
    assert sorted(rows) == [["/camera/camera_info", "30.0"], ["/estimate", "30.0"], ["/mocap/drill", "120.0"]]
    assert all("GUESS" in line for line in text.splitlines() if "source:" in line or "xyz:" in line)
    assert tracks["drill"]["counts"]["scored"] > 80


def test_a_tracked_camera_is_not_taken_for_the_object(tmp_path):
    _, tracks = scored(simulated_scenario(0, 3, scene=Scene(0, camera_moves=True)).write_bag(tmp_path / "bag"))
    assert tracks["drill"]["success_rate"] == 1


def test_classes_go_to_the_bodies_that_are_named_like_them(tmp_path):
    def detections(time_s, ns):
        labels = enumerate(["025_mug", "003_cracker_box"])
        return detection_array(
            ns, "optical", [(label, 1.0, "", SCENE.T_camera_object(time_s, i)) for i, label in labels]
        )

    estimator = "/dope/objects", "vision_msgs/msg/Detection3DArray", detections
    _, tracks = drafted(tmp_path, mocap("cracker", 1), mocap("mug", 0), estimator, CAMERA_TF)
    assert {name: track["success_rate"] for name, track in tracks.items()} == {"mug": 1, "cracker": 1}


@pytest.mark.parametrize("bodies", [("1", "2"), ("2", "1")])
def test_numbered_classes_go_to_the_bodies_that_move_like_them_and_a_spare_class_to_none(tmp_path, bodies):
    def detections(time_s, ns):
        seen = [(label, 1.0, "", SCENE.T_camera_object(time_s, i)) for i, label in enumerate(["2", "14"])]
        return detection_array(ns, "optical", [("99", 1.0, "", np.array([0, 0, 1, 0, 0, 0, 1.0])), *seen])

    estimator = "/dope/objects", "vision_msgs/msg/Detection3DArray", detections
    _, tracks = drafted(tmp_path, mocap(bodies[0], 0), mocap(bodies[1], 1), estimator, CAMERA_TF)
    assert tracks.pop("99")["counts"]["no_truth"] == len(TIMES)
    assert [(track["success_rate"], track["counts"]["estimates"]) for track in tracks.values()] == [(1, len(TIMES))] * 2


@pytest.mark.parametrize("speed", [0, 1])
@pytest.mark.parametrize("numbers", ["123", "321"])
def test_a_camera_body_with_a_number_for_a_name_is_known_by_its_motion(tmp_path, numbers, speed):
    scene = Scene(0, bodies=2, speed=speed, camera_moves=True)
    bodies = scene.T_world_camera, scene.T_world_object, lambda t: scene.T_world_object(t, 1)
    topics = [
        (f"/vrpn_mocap/{number}/pose", POSE, lambda t, ns, pose=pose: pose_stamped(ns, "world", pose(4 * t)))
        for number, pose in zip(numbers, bodies)
    ]
    seen = "/tracker/pose", POSE, lambda t, ns: pose_stamped(ns, "optical", scene.T_camera_object(4 * t))
    _, tracks = drafted(tmp_path, *topics, seen)
    assert {name: track["success_rate"] for name, track in tracks.items()} == {"2": 1}


def test_each_of_many_still_objects_goes_to_the_body_with_its_whole_name(tmp_path):
    def still(topic, index):
        return topic, POSE, lambda t, ns: pose_stamped(ns, "world", np.array([index, 0, 1, 0, 0, 0, 1.0]))

    topics = [still(f"/{side}/part_{index}/pose", index) for index in range(15) for side in ("mocap", "tracker")]
    _, tracks = drafted(tmp_path, *topics)
    assert [track["success_rate"] for track in tracks.values()] == [1] * 15


def test_both_sides_may_be_on_tf(tmp_path):
    def both(time_s, ns):
        true, seen = SCENE.T_world_object(time_s), SCENE.T_camera_object(time_s)
        return tf_message(ns, [("world", "box", true), ("optical", "tag36h11:0", seen)])

    _, tracks = drafted(tmp_path, ("/tf", TF, both), CAMERA_TF)
    assert tracks["box"]["success_rate"] == 1


@pytest.mark.parametrize("topic", ["/model/box/pose", "/robot/tf"])
def test_transforms_on_other_topics_become_edges(tmp_path, topic):
    true = topic, TF, lambda t, ns: tf_message(ns, [("world", "box", SCENE.T_world_object(t))])
    seen = "/tracker/pose", POSE, lambda t, ns: pose_stamped(ns, "optical", SCENE.T_camera_object(t))
    _, tracks = drafted(tmp_path, true, seen, ("/robot/tf_static", *CAMERA_TF[1:]))
    assert tracks["box"]["success_rate"] == 1


def test_names_stay_text_and_a_lone_estimator_gets_no_truth(tmp_path):
    label = "yes: {a}\n#\x1b[2J\u2028x"
    seen = lambda t, ns: detection_array(ns, "cam\nera: [", [(label, 1.0, "", SCENE.T_camera_object(t))])  # noqa: E731
    text, tracks = drafted(tmp_path, ("/seen", "vision_msgs/msg/Detection3DArray", seen))
    assert "\x1b" not in text
    assert yaml.safe_load(text)["objects"] == {label: {"truth": []}}
    assert tracks[label]["counts"]["estimates"] == len(TIMES)


def test_the_truth_does_not_stand_in_for_an_estimator_that_saw_nothing(tmp_path):
    blind = "/dope/objects", "vision_msgs/msg/Detection3DArray", lambda t, ns: detection_array(ns, "optical", [])
    with pytest.raises(InputError, match="none came on '/dope/objects'"):
        drafted(tmp_path, mocap("mug", 0), blind)


@pytest.mark.parametrize("others", [[], [mocap("table", 1)]])
def test_mocap_on_a_topic_and_on_tf_is_no_estimator(tmp_path, others):
    def both(time_s, ns):
        bodies = enumerate(["mug", "table"])
        return tf_message(ns + 200_000, [("world", name, SCENE.T_world_object(time_s, i)) for i, name in bodies])

    with pytest.raises(InputError, match=r"Found no estimator.*/vrpn_mocap/mug/pose.*tf:world:mug repeats"):
        drafted(tmp_path, mocap("mug", 0), *others, ("/tf", TF, both))


def test_an_estimators_own_tf_is_not_taken_for_its_truth(tmp_path):
    seen = "/mug/pose", POSE, lambda t, ns: pose_stamped(ns, "world", SCENE.T_world_object(t))
    own_tf = "/tf", TF, lambda t, ns: tf_message(ns, [("world", "mug", SCENE.T_world_object(t))])
    text, _ = drafted(tmp_path, seen, own_tf)
    assert yaml.safe_load(text)["objects"] == {"object": {"truth": []}}


def test_transforms_with_no_names_are_not_taken_for_truth(tmp_path):
    nameless = "/world/pose/info", TF, lambda t, ns: tf_message(ns, [("", "", SCENE.T_world_object(t))])
    seen = "/tracker/pose", POSE, lambda t, ns: pose_stamped(ns, "optical", SCENE.T_camera_object(t))
    text, tracks = drafted(tmp_path, nameless, seen)
    assert "truth: []" in text
    assert [track["counts"]["no_truth"] for track in tracks.values()] == [len(TIMES)]


def test_a_bag_without_poses_is_refused_with_its_topics(tmp_path):
    with pytest.raises(InputError, match=r"no moving poses.*'/flag'"):
        drafted(tmp_path, ("/flag", "std_msgs/msg/Bool", lambda *_: encode("std_msgs/msg/Bool", data=True)))


@pytest.mark.parametrize("name", ["nav2_turtlebot.mcap", "ROS_example.bag"])
def test_real_bags_get_a_config_that_runs(data, name):
    _, tracks = scored(data / "bags" / name)
    assert max(track["counts"]["scored"] for track in tracks.values()) > 100


ARRAY = "geometry_msgs/msg/PoseArray"
PLACES = np.array([[0.0, 0.0, 0.8], [0.31, 0.05, 0.9], [-0.12, 0.42, 1.1], [-0.5, -0.45, 1.4]])


def pose_array(ns, frame, rows):
    poses = [{"position": dict(zip("xyz", row)), "orientation": {"w": 1.0}} for row in rows]
    return encode(ARRAY, header={"stamp": {"sec": ns // 10**9, "nanosec": ns % 10**9}, "frame_id": frame}, poses=poses)


def place(body, time_s, moving):
    return np.array([*PLACES[body] + moving * 0.05 * np.sin((body + 1) * time_s + np.arange(3)), 0, 0, 0, 1])


@pytest.mark.parametrize("moving", [False, True])
@pytest.mark.parametrize("mocap_as", ["topics", "tf", "array"])
@pytest.mark.parametrize("labelled", [False, True])
@pytest.mark.parametrize(
    "names", [("cup_1", "cup_2", "cup_3", "box"), ("3", "1", "4", "2"), ("red", "green", "blue", "crate")]
)
def test_identical_objects_become_the_instances_of_one_object(tmp_path, names, labelled, mocap_as, moving):
    """Three cups in a changing order, and a fourth body: a box if the detections have classes, or else unseen."""

    def detections(time_s, ns):
        random = np.random.default_rng(ns)
        *cups, box = (place(body, time_s, moving) for body in (*random.permutation(3), 3))
        for pose in (*cups, box):
            pose[:3] += random.normal(0, 0.002, 3)
        if not labelled:
            return pose_array(ns, "optical", cups)
        seen = [("box", box), *(("cup", cup) for cup in cups)]
        return detection_array(ns, "optical", [(label, 1.0, "", pose) for label, pose in seen])

    def on_topic(body):
        return f"/vrpn_mocap/{names[body]}/pose", POSE, lambda t, ns: pose_stamped(ns, "world", place(body, t, moving))

    def transforms(time_s, ns):
        return tf_message(ns, [("world", name, place(body, time_s, moving)) for body, name in enumerate(names)])

    kind = "vision_msgs/msg/Detection3DArray" if labelled else ARRAY
    camera = "/tf_static", TF, lambda t, ns: tf_message(ns, [("world", "optical", [0, 0, 0, 0, 0, 0, 1])])
    in_array = "/mocap/poses", ARRAY, lambda t, ns: pose_array(ns, "world", [place(i, t, moving) for i in range(4)])
    truth = {"topics": map(on_topic, range(4)), "tf": [("/tf", TF, transforms)], "array": [in_array]}[mocap_as]
    _, tracks = drafted(tmp_path, *truth, ("/detector/objects", kind, detections), camera)
    found = sorted((track["counts"]["scored"], track["success_rate"]) for track in tracks.values())
    assert found == [(len(TIMES), 1)] * labelled + [(3 * len(TIMES), 1)]
