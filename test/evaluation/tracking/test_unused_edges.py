"""Live, the /tf edges that nothing uses keep only a short history. Those in use keep all of theirs."""

import numpy as np
import pytest
from support.scenario.batches import config_of, edge, estimates, whole
from support.scenario.motions import glide
from support.scenario.times import ns, ticks
from support.streams import Evaluation, assert_same_tables

from pose_eval_ros.evaluation.samples import Event
from pose_eval_ros.evaluation.tracking.frames import usage
from pose_eval_ros.geometry.camera import Camera

TIME_S = ticks(0, 20, 100)
STILL = np.tile([0, 0, 0, 0, 0, 0, 1.0], (len(TIME_S), 1))
LINKS = [edge(TIME_S, STILL, f"link{number}", "world", "tf") for number in range(10)]
MUG = edge(TIME_S, parent="world")


@pytest.fixture(autouse=True)
def two_seconds_each(monkeypatch):
    monkeypatch.setattr(usage, "SPARE_SAMPLES", 200 * len(LINKS))


def slow_answers(frame="link3"):
    """Three poses that all arrive at about 10 s, and are 5 s, 2.5 s and 1 s old. A fourth comes 4 s late."""
    time_s = np.array([5, 7.5, 9, 12])
    return estimates(time_s, glide(time_s), np.array([10, 10.001, 10.002, 16]), frame)


def test_unused_edges_keep_a_bounded_history_and_used_ones_all():
    batch = whole(20, MUG, *LINKS, estimates(ticks(0, 19, 10), frame="link3"))
    evaluation = Evaluation(config_of(), batch, ns(ticks(0.1, 20, 10)))
    kept = {child: len(own.samples()[0]) for child, own in evaluation.evaluator.graph.edges.items()}
    assert kept.pop("mug") == kept.pop("link3") == len(TIME_S)
    assert sum(kept.values()) <= 1.5 * usage.SPARE_SAMPLES
    assert evaluation.records["ok"].all()


@pytest.mark.parametrize("rate_hz", [0.3, 7, 50])
def test_a_frame_that_comes_into_use_has_the_same_history_whatever_the_batches(rate_hz):
    batch = whole(20, MUG, *LINKS, slow_answers())
    in_pieces = Evaluation(config_of(), batch, ns(ticks(0.01, 20, rate_hz)))
    assert in_pieces.records["status"].tolist() == ["no_truth", "no_truth", "scored", "scored"]
    assert_same_tables(in_pieces.timeline, Evaluation(config_of(), batch).timeline)


def test_a_frame_that_the_config_or_a_camera_names_is_in_use_from_the_start():
    named = config_of(estimators={"net": {"source": "/poses", "frame": "link3"}})
    assert set(Evaluation(named, whole(20, MUG, *LINKS, slow_answers())).records["status"]) == {"scored"}
    camera = Event(int(ns(0.1)), "camera", Camera(600, 600, 320, 240, 640, 480, frame="link3"))
    assert set(Evaluation(config_of(), whole(20, MUG, *LINKS, camera, slow_answers())).records["status"]) == {"scored"}
