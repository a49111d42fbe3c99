"""Closings of a gripper, from joint positions with planted noise, stalls and other publishers."""

import numpy as np
import pytest
from support.picks import joint_states
from support.scenario.batches import config_of
from support.scenario.times import ns, seconds, ticks
from support.scenario.topics import joined, to_messages

from pose_eval_ros.inputs.input_decoder import InputDecoder

TIME_S = ticks(0, 12, 100)
STARTS_S = [1.0, 5.0, 9.0]
# It stalls on an object, opens only halfway, closes on nothing, opens, and closes slowly on a wide object.
CLOSURE = np.interp(TIME_S, [1, 1.3, 3, 3.2, 5, 5.2, 7, 7.5, 9, 9.6], [0, 0.7, 0.7, 0.5, 0.5, 1, 1, 0, 0, 0.15])


def closings(topic, opened=0.0, closed=1.0, size=10**6):
    decoder = InputDecoder(config_of(gripper={"joint": "finger", "open": opened, "closed": closed}))
    [messages] = to_messages({"/joint_states": topic})
    pieces = [messages.take(slice(start, start + size)) for start in range(0, len(messages), size)]
    events = [event for piece in pieces for event in decoder.batch([piece], int(ns(20))).events]
    assert not decoder.findings()
    return [event for event in events if event.kind == "closing"]


def starts_s(events):
    return seconds([event.arrival_ns - event.value.since_start_ns for event in events])


@pytest.mark.parametrize(("opened", "closed"), [(0.04, 0.0), (0.0, 0.8), (-0.2, -1.1)])
@pytest.mark.parametrize(("noise", "stamped"), [(0, True), (0.008, True), (0, False)])
def test_each_closing_is_dated_to_its_start_whatever_the_travel_and_the_batches(opened, closed, noise, stamped):
    position = opened + (closed - opened) * (CLOSURE + np.random.default_rng(0).normal(0, noise, len(TIME_S)))
    topic = joint_states(TIME_S, {"wrist": np.sin(9 * TIME_S), "finger": position}, stamped)
    events = closings(topic, opened, closed)
    assert starts_s(events) == pytest.approx(STARTS_S, abs=0.11) and all(it.value.after_opening for it in events)
    assert np.interp(starts_s(events) - 0.003, TIME_S, CLOSURE) == pytest.approx([0, 0.5, 0], abs=0.021)
    assert closings(topic, opened, closed, size=3) == events


def test_other_publishers_add_no_closings():
    slow_s = TIME_S[::10] + 0.004
    driver = joint_states(TIME_S, {"finger": CLOSURE})
    others = {
        "the arm": joint_states(TIME_S + 0.002, {"wrist": np.sin(9 * TIME_S)}),
        "a default value": joint_states(TIME_S + 0.002, {"wrist": 0 * TIME_S, "finger": 0 * TIME_S}),
        "a relay": joint_states(slow_s, {"wrist": 0 * slow_s, "finger": CLOSURE[::10]}),
    }
    for name, other in others.items():
        assert starts_s(closings(joined(driver, other))) == pytest.approx(STARTS_S, abs=0.11), name


def test_a_stray_position_is_no_closing_and_closing_further_is_told_apart():
    position = np.interp(TIME_S, [1, 1.2, 3, 3.2], [0, 0.4, 0.4, 0.9])
    position[[50, 200, 250]] = 1, 0, np.nan
    events = closings(joint_states(TIME_S, {"finger": position}))
    assert starts_s(events) == pytest.approx([1, 3], abs=0.02)
    assert [event.value.after_opening for event in events] == [True, False]


@pytest.mark.parametrize("noise", [0, 0.001])
def test_a_short_closing_counts_where_the_joint_is_quiet(noise):
    closure = np.interp(TIME_S, [3, 3.1, 5, 5.1, 7, 7.1], [0, 0.045, 0.045, 0, 0, 0.045])
    events = closings(joint_states(TIME_S, {"finger": np.random.default_rng(0).normal(closure, noise)}))
    assert starts_s(events) == pytest.approx([3, 7], abs=0.06) and all(it.value.after_opening for it in events)


@pytest.mark.parametrize("noise", [0, 0.003, 0.006, 0.01])
def test_neither_noise_nor_a_rebound_after_opening_is_a_closing(noise):
    closure = np.interp(TIME_S, [3, 3.3, 5, 5.3, 5.4], [0, 0.6, 0.6, -0.035, 0])
    events = closings(joint_states(TIME_S, {"finger": np.random.default_rng(0).normal(closure, noise)}))
    assert starts_s(events) == pytest.approx([3], abs=0.06)
