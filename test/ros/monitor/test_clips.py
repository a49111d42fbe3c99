from dataclasses import replace

import numpy as np
import pytest
from support.files import contents
from support.live import play
from support.scenario.model import ESTIMATE
from support.scenario.simulator import COLOR, INFO, simulated_scenario
from support.scenario.times import EPOCH_NS
from support.scenario.topics import tf_message

from pose_eval_ros.io.bags.bag import Bag
from pose_eval_ros.io.messages import encoder
from pose_eval_ros.io.messages.raw import Messages, Topic
from pose_eval_ros.perception.faults import Fault
from pose_eval_ros.ros.monitor.session import Session
from pose_eval_ros.workflows.inputs import make_config
from pose_eval_ros.workflows.score import score
from pose_eval_ros.workflows.targets import load_targets

FAULTS = [Fault("flip", 5, 6), Fault("lost", 12, 13.5)]


def run_with_clips(out, faults=FAULTS, **clips):
    """The camera's place, its info and the `active` flag are each sent once, long before any failure."""
    scenario = simulated_scenario(
        1, seconds=max([fault.end_s for fault in faults], default=2) + 3, faults=faults, speed=0.1
    )
    content = scenario.config(clips={"before_s": 2, "after_s": 1, **clips}, active="/active")
    content["camera"]["color"] = COLOR
    mount = content["frames"].pop()
    static = tf_message(0, [(mount["parent"], mount["child"], mount["xyz"] + mount["quat_xyzw"])])
    streams = {each.topic.name: each for each in scenario.messages()}
    image = encoder.image(EPOCH_NS, mount["child"], np.zeros((24, 32, 3), np.uint8), "rgb8")
    frame_ns = streams[INFO].arrival_ns
    flags = [encoder.encode("std_msgs/msg/Bool", data=value) for value in (False, True)]
    messages = [
        *{**streams, INFO: streams[INFO].take(slice(1))}.values(),
        Messages.from_payloads(Topic("/tf_static", "tf2_msgs/msg/TFMessage"), frame_ns[:1], [static]),
        Messages.from_payloads(Topic("/active", "std_msgs/msg/Bool"), frame_ns[:2], flags),
        Messages.from_payloads(Topic(COLOR, "sensor_msgs/msg/Image"), frame_ns, [image] * len(frame_ns)),
    ]
    config = make_config(content)
    session = Session(config, load_targets(config), out)
    return session, play(session, messages), sorted(out.glob("clips/*"))


def test_each_failure_is_saved_as_a_bag_that_scores_alone(tmp_path):
    session, live, clips = run_with_clips(tmp_path)
    episodes = live.summary["tracks"][0]["episodes"]
    assert [clip.name.split("Z_")[1] for clip in clips] == ["sim_drill_error", "sim_drill_lost"]
    for clip, episode in zip(clips, episodes):
        with Bag(clip) as bag:
            assert 2e9 <= episode["start_ns"] - bag.start_ns < 3.5e9 and 1e9 <= bag.end_ns - episode["end_ns"] < 2.5e9
            assert bag.counts[COLOR] >= bag.counts[ESTIMATE] > 0 and bag.counts[INFO] == 1
        assert score(clip, session.config).summary["tracks"][0]["episodes"] == [episode]
    assert session.problems() == []


def test_a_second_run_on_the_same_clock_keeps_its_clips_and_the_earlier_ones(tmp_path):
    (first,) = run_with_clips(tmp_path, FAULTS[:1])[2]
    before = contents(first)
    session, _, clips = run_with_clips(tmp_path, FAULTS[:1])
    assert len(clips) == 2 and contents(first) == before and session.problems() == []


def test_a_clean_run_leaves_no_clip(tmp_path):
    assert run_with_clips(tmp_path, faults=[])[2] == []


def test_an_endless_failure_is_not_followed_to_its_end(tmp_path):
    (clip,) = run_with_clips(tmp_path, [replace(FAULTS[1], start_s=2, end_s=18)], after_s=0.1)[2][:1]
    with Bag(clip) as bag:
        assert bag.end_ns - EPOCH_NS == pytest.approx(13e9, abs=1e9)


def test_the_memory_cap_shortens_clips_and_is_reported(tmp_path):
    session, live, clips = run_with_clips(tmp_path, max_memory_mb=0.2)
    assert "max_memory_mb" in session.problems()[0]
    episode = live.summary["tracks"][0]["episodes"][0]
    with Bag(clips[0]) as bag:
        assert 0 < episode["start_ns"] - bag.start_ns < 2e9
    assert score(clips[0], session.config).summary["tracks"][0]["episodes"] == [episode]


def test_the_disk_cap_holds_and_is_reported(tmp_path):
    session, live, clips = run_with_clips(tmp_path, max_disk_mb=0.4)
    assert len(clips) == 1 and sum(path.stat().st_size for path in clips[0].iterdir()) < 0.42e6
    assert "max_disk_mb" in session.problems()[0] and session.recorder.clips.missed == 1
    assert len(live.summary["tracks"][0]["episodes"]) == 2
