"""One of two identical objects loses its ground truth, as when it is put in a bin. The other stays usable."""

import numpy as np
import pytest
from support.scenario.batches import config_of, edge, estimates, whole
from support.scenario.motions import glide
from support.scenario.times import ns, seconds, ticks
from support.streams import Evaluation, assert_same_tables

from pose_eval_ros.evaluation.samples import Event


def run(hidden_from_s, *events, **settings):
    true_s, frames_s = ticks(0, 6, 100), np.repeat(ticks(0.1, 6, 10), 2)
    seen_s = true_s[true_s < hidden_from_s]
    parts = [edge(true_s, child="left"), estimates(frames_s, glide(frames_s, np.tile([0, 0.3], len(frames_s) // 2)))]
    parts += [edge(seen_s, glide(seen_s, 0.3), "right")] if len(seen_s) else []
    config, batch = config_of({"truth": ["left", "right"]}, **settings), whole(6, *parts, *events)
    live = Evaluation(config, batch, ns(ticks(0.02, 6, 50)))
    assert_same_tables(live.records, Evaluation(config, batch).records)
    return [
        (output.now_ns, output.verdicts[0]) for output in live.outputs if seconds(output.now_ns) > 4 and output.verdicts
    ]


@pytest.mark.parametrize("hidden_from_s", [0, 2])
def test_the_visible_instance_is_vouched_for_without_delay(hidden_from_s):
    verdicts = run(hidden_from_s)
    assert len(verdicts) > 90
    for now_ns, verdict in verdicts:
        (pose,) = verdict.good_poses
        assert pose.instance == "left" and now_ns - pose.arrival_ns < 0.15e9  # A period and two ticks.
        assert verdict.state == "unknown"


@pytest.mark.parametrize(("target", "state"), [("left", "good"), ("right", "unknown")])
def test_the_verdict_is_of_the_instance_that_the_attempt_is_after(target, state):
    assert {verdict.state for _, verdict in run(2, Event(int(ns(1)), "active", target), active="/active")} == {state}
