import numpy as np
import pytest
from support.scenario.batches import edge
from support.scenario.motions import glide
from support.scenario.poses import random_poses, to_matrix
from support.scenario.times import ns, ticks

from pose_eval_ros.geometry.edge import Edge
from pose_eval_ros.geometry.frame_graph import FrameGraph


def loaded(time_s, pose=None, kind="stream", **options):
    result = Edge("camera", "mug", kind, max_gap_ns=150_000_000, **options)
    result.can_freeze = kind == "stream"
    result.preload([edge(time_s, pose).rows])
    return result


def known(found):
    return (~np.isnan(found).any(axis=1)).tolist()


def test_it_interpolates_but_never_extrapolates_or_bridges_a_gap():
    mocap = loaded([0, 0.1, 0.25, 0.5])
    asked = [-0.001, 0, 0.05, 0.2, 0.3, 0.5, 0.501]
    found = mocap.at(ns(asked))
    assert known(found) == [False, True, True, True, False, True, False]
    np.testing.assert_allclose(found[[1, 2, 3, 5]], glide([0, 0.05, 0.2, 0.5]), atol=1e-12)


def test_a_time_offset_is_added_to_the_asked_stamp():
    np.testing.assert_allclose(loaded(ticks(0, 1, 100), offset_ns=12_000_000).at(ns([0.5])), glide([0.512]), atol=1e-12)


def test_of_samples_with_one_stamp_the_first_counts_and_order_does_not_matter():
    mocap = loaded([0.1, 0, 0.1, 0.05], glide([0.1, 0, 9, 0.05]))
    np.testing.assert_allclose(mocap.at(ns([0.025, 0.1])), glide([0.025, 0.1]), atol=1e-12)
    assert mocap.counts["repeated"] == 1


@pytest.mark.parametrize("occluded", [0.0, np.nan])
def test_zeros_and_nan_are_gaps(occluded):
    pose = glide(time_s := ticks(0, 1, 100))
    pose[50] = occluded
    assert known(loaded(time_s, pose).at(ns([0.49, 0.495, 0.5, 0.505, 0.51]))) == [True, False, False, False, True]


@pytest.mark.parametrize(
    ("kind", "speed", "held_s", "frozen"),
    [("stream", 1, 0.5, True), ("stream", 1, 0.1, False), ("stream", 0.1, 0.5, False), ("tf", 1, 0.5, False)],
)
def test_a_freeze_is_a_long_repeat_straight_after_motion(kind, speed, held_s, frozen):
    time_s = ticks(0, 3, 100)
    pose = glide(speed * np.where((time_s > 1) & (time_s < 1 + held_s), 1, time_s))
    assert known(loaded(time_s, pose, kind).at(ns([1, 1.01, 1.05, 2]))) == [True, not frozen, not frozen, True]


def test_noise_in_a_burst_of_stamps_is_not_motion():
    time_s = np.concatenate([ticks(0, 1, 100), [0.990001], ticks(1, 2, 100)])
    pose = glide(0 * time_s)
    pose[:101, 0] += np.random.default_rng(0).normal(0, 1e-4, 101)
    pose[101:] = pose[100]
    assert known(loaded(time_s, pose).at(ns([1.5]))) == [True]


@pytest.mark.parametrize("seed", range(5))
def test_a_chain_through_a_random_tree_is_the_product_of_its_edges(seed):
    rng, graph, in_root = np.random.RandomState(seed), FrameGraph(), {"0": np.eye(4)}
    for number, pose in enumerate(random_poses(rng, 12), 1):
        parent = str(rng.randint(number))
        link = Edge(parent, str(number), rng.choice(["static", "tf"]), 10**9)
        link.fixed_pose = pose
        link.preload([edge([0, 1], [pose, pose]).rows])
        graph.add(link)
        in_root[str(number)] = in_root[parent] @ to_matrix(pose[None])[0]
    for frame, target in rng.choice(list(in_root), (20, 2)):
        found = to_matrix(graph.chain(frame, target).at(ns([0.5])))[0]
        np.testing.assert_allclose(found, np.linalg.inv(in_root[frame]) @ in_root[target], atol=1e-11)
    assert graph.chain("0", "elsewhere") is None
