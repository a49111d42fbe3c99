"""A simulation's episodes, each with the object somewhere else, and each starting the clock again."""

import numpy as np
import pytest
from support import traffic
from support.bag_and_live import CONFIG
from support.scenario import topics
from support.scenario.files import write_bag
from support.scenario.motions import glide
from support.scenario.times import EPOCH_NS, ticks

from pose_eval_ros import score

SIMULATED_START_S = -1e9


def episodes(count, length_s, latency_s):
    """An estimator that is exactly right. Times are multiples of 1/64 s, so the remainders are exact."""

    def stream(rate_hz, delay_s):
        time_s = ticks(0, count * length_s, rate_hz)
        episode, since_s = divmod(time_s, length_s)
        return topics.poses(time_s, glide(since_s, 0.2 * episode), delay_s, stamp_s=SIMULATED_START_S + since_s)

    tick_s = ticks(0, count * length_s, 64)
    clock = topics.clock(tick_s, SIMULATED_START_S + tick_s % length_s)
    return {"/clock": clock, "/mug": stream(64, 0.001), "/poses": stream(16, latency_s)}


@pytest.mark.parametrize("has_clock", [True, False])
def test_a_pose_in_flight_at_a_reset_is_not_scored_against_the_next_episode(tmp_path, has_clock):
    sent = {name: topic for name, topic in episodes(4, 3, 0.2).items() if has_clock or name != "/clock"}
    (track,) = score(write_bag(tmp_path / "bag", sent), CONFIG).summary["tracks"]
    assert track["errors"]["translation_m"]["max"] < 1e-6 and track["time_in_tolerance"] == 1
    assert track["counts"]["no_truth"] == 3 * 3  # At 16 Hz, three poses take the last 0.2 s of an episode.


def test_short_episodes_are_told_apart_in_a_bag_that_was_logged_on_simulated_time(tmp_path):
    length_ns, start_ns = 750_000_000, EPOCH_NS + int(SIMULATED_START_S) * 10**9
    rows = [
        (arrival_ns, name, kind.replace("/msg/", "/"), payload)
        for name, (kind, messages) in episodes(6, 0.75, 0.02).items()
        for arrival_ns, payload in messages
    ]
    rows = [(start_ns + (at_ns - EPOCH_NS) % length_ns, *rest) for at_ns, *rest in sorted(rows, key=lambda row: row[0])]
    results = score(traffic.write_bag(tmp_path / "bag", rows, sort=False), CONFIG)
    assert set(results.records["segment"]) == set(range(6)) and results.records["ok"].all()


def test_a_static_parent_that_changes_before_the_first_estimate_is_not_backdated(tmp_path):
    """For 5 s the mug lies within the camera's range and gets no estimate. The gripper is far away until then."""
    time_s, seen_s = ticks(0, 7, 50), ticks(5.1, 7, 30)

    def along_z(z):
        return [[0, 0, each, 0, 0, 0, 1] for each in np.atleast_1d(z)]

    sent = {
        "/tf_static": topics.joined(
            topics.transforms([0], "camera", "mug", along_z(1)), topics.transforms([5], "gripper", "mug", along_z(0))
        ),
        "/tf": topics.transforms(time_s, "camera", "gripper", along_z(3 - 0.4 * time_s)),
        "/poses": topics.poses(seen_s, along_z(3 - 0.4 * seen_s), 0.02),
    }
    config = CONFIG | {"frames": [], "camera": {"range_m": [0.1, 1.1]}}
    (track,) = score(write_bag(tmp_path / "bag", sent), config).summary["tracks"]
    assert track["time_s"]["lost"] == pytest.approx(5.12 - 0.5, abs=0.02)  # The first half second is excused.
