"""When the robot may act: each case plants a way in which a wrong or stale pose could pass."""

import numpy as np
import pytest
from support.scenario.batches import config_of, edge, estimates, whole
from support.scenario.motions import glide
from support.scenario.times import ns, ticks
from support.streams import Evaluation

TRUTH_S, FRAMES_S = ticks(0, 6, 100), ticks(0.1, 4, 10)
TASK = {"task": {"xyz": [0, 0, 0.06]}, "tolerance": {"approach_m": 0.02, "across_m": 0.05}}


def fast(time_s, y=0.0):
    """30 cm a second."""
    pose = glide(0 * np.asarray(time_s), y)
    pose[:, 0] = 0.3 * np.asarray(time_s)
    return pose


def follow(*parts, mug=None, end_s=6, **settings):
    """The ticks at which `ok` is true, and the reasons that were given."""
    ticks_s = ticks(0.02, end_s, 50)
    result = Evaluation(config_of(mug, **settings), whole(end_s, *parts), ns(ticks_s))
    ok_s, said = [], []
    for tick_s, output in zip(ticks_s, result.outputs):
        said += output.verdicts
        if output.verdicts and said[-1].state == "good":
            ok_s.append(tick_s)
    return np.array(ok_s), {verdict.reason.split(" is 0.")[0] for verdict in said}


@pytest.mark.parametrize(("mug", "reason"), [(None, "stale: translation_m"), (TASK, "stale: across_m")])
def test_a_pose_must_still_be_right_when_it_arrives(mug, reason):
    pose = fast(TRUTH_S)
    pose[200:300] = np.nan  # Poses that arrive in this gap cannot be checked.
    prompt, _ = follow(edge(TRUTH_S, pose), estimates(FRAMES_S, fast(FRAMES_S)), mug=mug)
    stale, reasons = follow(edge(TRUTH_S, pose), estimates(FRAMES_S, fast(FRAMES_S), FRAMES_S + 1), mug=mug)
    assert len(prompt) > 100 and not len(stale)
    assert reason in reasons and "no truth" in reasons


def test_stamps_on_another_clock_never_pass_but_zero_stamps_do():
    truth = edge(TRUTH_S - 5000, glide(TRUTH_S), arrival_s=TRUTH_S)
    ok_s, reasons = follow(truth, estimates(FRAMES_S - 5000, glide(FRAMES_S), FRAMES_S + 0.05))
    assert not len(ok_s) and "its stamp does not tell its age" in reasons
    unstamped = estimates(FRAMES_S)
    unstamped.rows["stamp_ns"][:] = 0
    assert len(follow(edge(TRUTH_S), unstamped)[0]) > 100


def test_a_verdict_does_not_outlast_the_truth_by_more_than_a_tick():
    mug = {"tolerance": {"max_age_s": float("inf")}}
    ok_s, _ = follow(edge(TRUTH_S[:200]), estimates(FRAMES_S), mug=mug, max_wait_s=2)
    assert ok_s.max() == pytest.approx(2.0, abs=0.021)


def test_a_wrong_pose_that_waits_for_slow_truth_ends_the_verdict_and_a_right_one_does_not():
    sent = estimates(FRAMES_S, glide(FRAMES_S, 0.2 * (FRAMES_S > 1.95)), FRAMES_S + 0.01)
    ok_s, reasons = follow(edge(ticks(0, 6, 10)), sent)
    assert np.diff(ok_s).max() < 0.021 and ok_s.max() == pytest.approx(2.02)
    assert "a newer pose waits to be checked" in reasons


def test_one_long_pause_does_not_keep_a_pose_fresh():
    ok_s, _ = follow(edge(TRUTH_S), estimates([1, 3]))
    assert ok_s.max() == pytest.approx(3.05 + 0.5, abs=0.021)


def test_an_empty_message_is_silence():
    ok_s, reasons = follow(edge(TRUTH_S), estimates([0.9, 1.1], absent=[False, True]))
    assert ok_s.max() == pytest.approx(0.95 + 0.5, abs=0.021) and "no estimate of mug" in reasons


@pytest.mark.parametrize(("stamps_apart_s", "arrivals_apart_s"), [(0.001, 0.001), (0, 0.015), (0.03, 0.03)])
def test_instances_may_come_one_by_one_and_each_must_come(stamps_apart_s, arrivals_apart_s):
    truths = edge(TRUTH_S, glide(TRUTH_S), "a"), edge(TRUTH_S, glide(TRUTH_S, 0.5), "b")
    second_s = FRAMES_S[:20]  # It is lost half a second after the last of these.
    sent = estimates(
        [*FRAMES_S, *second_s + stamps_apart_s],
        [*glide(FRAMES_S), *glide(second_s + stamps_apart_s, 0.5)],
        [*FRAMES_S + 0.05, *second_s + 0.05 + arrivals_apart_s],
    )
    ok_s, reasons = follow(*truths, sent, mug={"truth": ["a", "b"]})
    assert np.diff(ok_s).max() < 0.021 and ok_s.min() < 0.25 and 2.5 < ok_s.max() < 2.6
    assert "no estimate of b" in reasons


def test_a_false_detection_is_not_hidden_by_a_true_one_in_its_message():
    sent = estimates([*FRAMES_S, *FRAMES_S + 0.001], [*glide(FRAMES_S, 1), *glide(FRAMES_S)], [*FRAMES_S + 0.05] * 2)
    ok_s, reasons = follow(edge(TRUTH_S), sent)
    assert not len(ok_s) and any(reason.startswith("translation_m") for reason in reasons)
