"""Mistakes planted in good results get the finding that names them, and a weak estimator gets none."""

import json
import shutil

import numpy as np
import pytest
from support.bop_mistakes import MISTAKES, WEAKNESSES
from support.bop_sets import ROUND, SMALL, write_dataset, write_json, write_results
from support.shapes import matrix, pose_pairs, potato, vase

from pose_eval_ros.report.html.checklist import checklist
from pose_eval_ros.workflows.bop import bop

IDS = ("scene", "image", "object")


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    """A dataset, and estimates within a few millimetres of its truth."""
    rng = np.random.default_rng(0)
    keys = [(scene, image, number) for scene in (1, 2, 3) for image in range(3, 103, 7) for number in (1, 5, 6)]
    est, true = pose_pairs(rng, len(keys), noise_deg=0.5, noise_m=0.001)
    images = {}
    for (scene, image, number), T in zip(keys, true):
        images.setdefault((scene, image), []).append((number, T, 1.0))
    objects = {1: (potato(60), {}), 5: (potato(80), {}), 6: (vase(60), ROUND)}
    root = write_dataset(tmp_path_factory.mktemp("good") / "parts", objects, images, SMALL)
    return root, dict(zip(IDS, np.array(keys).T)) | {"score": rng.random(len(keys)), "pose": est}


def scored(good, folder, change, **options):
    estimates = good[1] | change(good[1])
    rows = zip(*(estimates[name] for name in (*IDS, "score", "pose")))
    return bop(write_results(folder / "rows.csv", rows), good[0], **{"errors": "mssd"} | options)


def codes(results):
    return [finding["code"] for finding in results.summary["findings"]]


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_named(good, tmp_path, mistake):
    code, change = MISTAKES[mistake]
    assert codes(scored(good, tmp_path, change)) == [code]


@pytest.mark.parametrize("weakness", WEAKNESSES)
def test_a_weak_estimator_gets_no_finding(good, tmp_path, weakness):
    assert codes(scored(good, tmp_path, WEAKNESSES[weakness])) == []


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (MISTAKES["OpenGL"][1], ["OpenGL's camera axes", "rows of R and t to (x, -y, -z)"]),
        (MISTAKES["a body frame"][1], ["ROS body frame", "(-y, -z, x)"]),
        (MISTAKES["other mesh axes"][1], ["columns of R to (z, -x, -y)"]),
        (MISTAKES["objects from 0"][1], ["0 for 1, 4 for 5, 5 for 6", "Add 1 to each id"]),
        (lambda e: {"object": np.searchsorted([1, 5, 6], e["object"]) + 1}, ["2 for 5, 3 for 6"]),
        (lambda e: {"image": e["image"] // 7}, ["count each scene's images from 0"]),
        (lambda e: {"pose": e["pose"] @ matrix(xyz=(0.03, 0, 0))}, ["other origins", "up to 30 mm"]),
    ],
)
def test_the_finding_gives_the_cause_and_the_fix(good, tmp_path, change, words):
    (finding,) = scored(good, tmp_path, change).summary["findings"]
    assert [word for word in words if word not in finding["message"] + finding["fix"]] == []


def test_a_cost_given_as_the_score_is_named(good, tmp_path):
    def with_cost(estimates):
        wrong = estimates["score"][:, None, None] > 0.6
        return {"pose": np.where(wrong, estimates["pose"][::-1], estimates["pose"])}

    assert codes(scored(good, tmp_path, with_cost)) == ["score_order"]


@pytest.mark.parametrize("scale", [0.01, 1])
def test_a_wrong_depth_scale_is_named(good, tmp_path, scale):
    root = shutil.copytree(good[0], tmp_path / "parts")
    assert codes(scored((root, good[1]), tmp_path, WEAKNESSES["none"], errors=None)) == []
    for path in root.glob("test/*/scene_camera.json"):
        write_json(path, {image: it | {"depth_scale": scale} for image, it in json.loads(path.read_text()).items()})
    assert codes(scored((root, good[1]), tmp_path, WEAKNESSES["none"], errors=None)) == ["depth_mismatch"]


@pytest.mark.parametrize(
    ("change", "mark"),
    [
        (WEAKNESSES["none"], "checked"),
        (MISTAKES["transposed"][1], "not met"),
        (WEAKNESSES["unrelated poses"], "for a person"),
    ],
)
def test_the_checklist_vouches_only_for_results_that_look_right(good, tmp_path, change, mark):
    results = scored(good, tmp_path, change, evidence=True)
    items = checklist(results.protocol, results.summary, None).blocks[0].items
    assert [item[0] for item in items if item[1].startswith("Nothing points to a mistake")] == [mark]


def test_a_true_pose_that_is_not_rigid_is_named(tmp_path):
    true = matrix(xyz=(0, 0, 1))
    root = write_dataset(tmp_path / "parts", {1: (potato(60), {})}, {(4, 2): [(1, true @ np.diag([1, 1, -1, 1]), 1.0)]})
    (finding,) = bop(write_results(tmp_path / "rows.csv", [(4, 2, 1, 1, true)]), root).summary["findings"]
    assert "In scene 4, image 2, its rotation is mirrored" in finding["message"]
