import itertools

import numpy as np
import pytest
from support.scenario.files import write_bag
from support.scenario.times import ns
from support.scenario.topics import detection_array

from pose_eval_ros import score


def score_ids(folder, frames, instances):
    """Frames are 0.1 s apart. Each is a list of ids, by place: the instances', then places where nothing is.

    An id of None is no estimate.
    """
    rows = []
    for stamp_ns, ids in zip(ns(np.arange(len(frames)) / 10).tolist(), frames):
        seen = [("part", 1.0, name, [x, 0, 1, 0, 0, 0, 1]) for x, name in enumerate(ids) if name is not None]
        rows.append((stamp_ns + 1000, detection_array(stamp_ns, "camera", seen)))
    names = [f"part{x}" for x in range(instances)]
    config = {
        "objects": {"part": {"truth": names}},
        "estimators": {"tracker": {"source": "/poses"}},
        "frames": [{"child": name, "parent": "camera", "xyz": [x, 0, 1]} for x, name in enumerate(names)],
    }
    bag = write_bag(folder / "bag", {"/poses": ("vision_msgs/msg/Detection3DArray", rows)})
    return score(bag, config).summary["tracks"][0]


def scores(track):
    return track["id_switches"], track["fragmentations"], track["idf1"]


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        (["ab"] * 10, (0, 0, 1)),
        (["ab"] * 6 + ["ba"] * 4, (2, 0, 0.6)),
        (["ab"] * 4 + ["a"] * 2 + ["ac"] * 4, (1, 1, 2 * 14 / (20 + 18))),
        (["abx"] * 5 + ["ab"] * 5, (0, 0, 2 * 20 / (20 + 25))),
        (["ab"] * 5 + [""] * 10 + ["ab"] * 5, (0, 0, 2 * 20 / (40 + 20))),
        (["ab"] * 10 + [""] * 10, (0, 0, 2 * 20 / (40 + 20))),
        ([""] * 10 + ["ab"] * 10, (0, 0, 2 * 20 / (40 + 20))),
    ],
)
def test_small_cases_with_known_scores(tmp_path, frames, expected):
    assert scores(score_ids(tmp_path, frames, instances=2)) == pytest.approx(expected)


def test_an_estimator_without_ids_has_only_fragmentations(tmp_path):
    frames = [["", ""]] * 3 + [["", None]] * 3 + [["", ""]] * 3
    assert scores(score_ids(tmp_path, frames, instances=2)) == (0, 1, None)


@pytest.mark.parametrize("seed", range(4))
def test_idf1_is_that_of_the_best_of_all_assignments(tmp_path, seed):
    random = np.random.default_rng(seed)
    frames = [random.permutation(list("abcd")).tolist()[: random.integers(1, 5)] for _ in range(15)]
    kept = max(
        sum(found == wanted for ids in frames for found, wanted in zip(ids, assignment))
        for assignment in itertools.permutations("abcd", 3)
    )
    assert score_ids(tmp_path, frames, instances=3)["idf1"] == pytest.approx(2 * kept / (45 + sum(map(len, frames))))
