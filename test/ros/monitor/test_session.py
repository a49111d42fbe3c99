import shutil
from collections import namedtuple

import numpy as np
import pytest
from support.live import assert_same_results, play, windows
from support.scenario.simulator import expected_episodes, simulated_scenario
from support.scenario.times import EPOCH_NS

from pose_eval_ros.errors import InputError
from pose_eval_ros.geometry import poses
from pose_eval_ros.ros.monitor.session import Session
from pose_eval_ros.workflows.inputs import make_config
from pose_eval_ros.workflows.score import score
from pose_eval_ros.workflows.targets import load_targets


def session_for(scenario, out, **settings):
    config = make_config(scenario.config(**settings))
    return Session(config, load_targets(config), out)


def test_the_bag_and_the_running_figures_equal_the_results(tmp_path):
    scenario = simulated_scenario(1, faults=["flip", "lost", "late"], speed=0.1)
    session, rows = session_for(scenario, tmp_path), []
    session.record(tmp_path / "bag")
    live = play(session, scenario.messages())
    assert_same_results(live, score(tmp_path / "bag", session.config))
    (track,), rows = live.summary["tracks"], session.live_stats.rows([], session.until_ns)
    assert [episode["kind"] for episode in track["episodes"]] == [
        episode["kind"] for episode in expected_episodes(scenario)
    ]
    assert (rows[0].time_in_tolerance, rows[0].failures) == (pytest.approx(track["time_in_tolerance"]), 3)


def test_results_in_the_middle_of_a_run_hold_the_open_span_and_change_nothing(tmp_path):
    scenario = simulated_scenario(2, seconds=4)
    session, midway = session_for(scenario, tmp_path), []

    def look():
        if not midway and session.until_ns > EPOCH_NS + 3e9:
            midway.append(session.progress().results())

    assert_same_results(
        play(session, scenario.messages(), look), play(session_for(scenario, tmp_path), scenario.messages())
    )
    assert midway[0].summary["tracks"][0]["time_in_tolerance"] == 1
    assert midway[0].timeline["end_ns"].max() > EPOCH_NS + 2e9


def test_a_minute_without_truth_is_not_held_against_the_estimator(tmp_path):
    scenario = simulated_scenario(3, seconds=66, speed=0.3, rate_hz=10, truth_hz=20)
    heard = np.abs(scenario.truth.stamp_ns - EPOCH_NS - 33e9) > 30e9
    scenario.truth.keep(heard)
    (track,) = play(session_for(scenario, tmp_path), scenario.messages()).summary["tracks"]
    assert (track["time_in_tolerance"], track["episodes"]) == (1, [])
    assert track["counts"]["no_truth"] == pytest.approx(600, abs=2)


@pytest.mark.parametrize("source", ["estimators", "frames"])
def test_a_silence_that_was_loss_in_transport_says_so_and_still_counts(tmp_path, source):
    scenario = simulated_scenario(3, seconds=8, speed=0.1)
    since_s = (scenario.estimates.arrival_ns - EPOCH_NS) / 1e9
    resumed_ns = scenario.estimates.arrival_ns[since_s.searchsorted(3)]
    scenario.estimates.keep((np.abs(since_s - 2.5) > 0.5) & (np.abs(since_s - 5.5) > 0.5))
    session = session_for(scenario, tmp_path)
    session.record(tmp_path / "bag")
    topics = {"estimators": next(iter(session.config.estimators.values())), "frames": session.config.frames[0]}

    def notice():
        if session.until_ns <= resumed_ns < session.until_ns + 20_000_000:
            session.mark("lost", [topics[source].source, 30])

    live = play(session, scenario.messages(), notice)
    assert_same_results(live, score(tmp_path / "bag", session.config))
    (track,) = live.summary["tracks"]
    assert [each["cause"] for each in track["episodes"]] == ["transport" if source == "estimators" else None, None]
    assert track["time_s"]["lost"] == pytest.approx(1.05, abs=0.1)


@pytest.mark.parametrize("step_ns", [3600 * 10**9, -3600 * 10**9])
def test_a_step_of_the_system_clock_starts_a_segment_and_no_episode(tmp_path, step_ns):
    scenario, step_at_ns = simulated_scenario(4, seconds=6, speed=0.1), EPOCH_NS + 3 * 10**9
    for rows in (scenario.truth, scenario.estimates):
        rows.shift_stamps(step_ns / 1e9 * (rows.stamp_ns >= step_at_ns))
    session = session_for(scenario, tmp_path)
    session.record(tmp_path / "bag")

    def step():
        if session.until_ns <= step_at_ns < session.until_ns + 20_000_000:
            session.mark("clock_step", step_ns, step_at_ns)

    live = play(session, scenario.messages(), step)
    assert_same_results(live, score(tmp_path / "bag", session.config))
    (track,) = live.summary["tracks"]
    assert set(live.records["segment"]) == {0, 1}
    assert track["episodes"] == [] and track["counts"]["scored"] >= len(scenario.simulation.frame_s) - 6
    assert track["latency_s"]["max"] < 0.2


def test_recording_stops_before_the_disk_is_full_and_scoring_goes_on(tmp_path, monkeypatch):
    scenario = simulated_scenario(5, seconds=4)
    session, usage = session_for(scenario, tmp_path), namedtuple("usage", "total free")
    monkeypatch.setattr("pose_eval_ros.ros.monitor.guarded_bag.CHECK_EVERY_BYTES", 1000)
    monkeypatch.setattr(
        shutil, "disk_usage", lambda _: usage(1e11, 1.9e9 if session.until_ns > EPOCH_NS + 2e9 else 3e9)
    )
    session.record(tmp_path / "bag")
    live = play(session, scenario.messages())
    assert "stopped" in session.problems()[0]
    assert any("stopped" in finding["message"] for finding in live.summary["findings"])
    assert live.summary["tracks"][0]["counts"]["scored"] == len(scenario.simulation.frame_s)
    assert score(tmp_path / "bag", session.config).summary["tracks"][0]["counts"]["scored"] == pytest.approx(57, abs=4)


def test_a_set_up_mistake_is_found_while_the_run_goes_on(tmp_path):
    scenario = simulated_scenario(6, seconds=11)
    scenario.estimates.pose = poses.invert(scenario.estimates.pose)
    session = session_for(scenario, tmp_path)
    start_ns, ticks = windows(scenario.messages())
    session.start(start_ns)
    for window, until_ns in ticks:
        session.step(window, until_ns)
    session.close_files()  # Waits for the check.
    session.step([], session.until_ns + 1)
    assert session.findings()[0].code == "inverse_pose"


def test_clips_need_a_results_folder():
    with pytest.raises(InputError, match="--out"):
        session_for(simulated_scenario(seconds=1), None, clips=True)
