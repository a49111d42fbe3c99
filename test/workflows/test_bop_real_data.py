"""The numbers that bop_toolkit, at commit cea62d6, gives on real results."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.bop_mistakes import MISTAKES, WEAKNESSES

from pose_eval_ros import metrics
from pose_eval_ros.evaluation.bop.plausibility import check_estimates
from pose_eval_ros.evaluation.bop.rules import FRACTIONS, Rules
from pose_eval_ros.evaluation.bop.workers import Workers
from pose_eval_ros.io.bop.dataset import read_dataset
from pose_eval_ros.io.bop.estimates import read_estimates
from pose_eval_ros.workflows.bop import bop

RULES = Rules("localization", ("vsd",))


def score(data, name, **options):
    return bop(data / f"bop/results/{name}-test.csv", data / "bop" / name.split("_")[1], **options).summary


@pytest.mark.parametrize(
    ("name", "mssd", "mspd", "vsd"),
    [
        ("megapose_lmo", 0.4941176471, 0.6067128028, 0.4062352941),
        ("keypoints_lmo", 0.5885813149, 0.7951557093, 0.4651764706),
        ("truth_lmo", 1, 1, 1),
    ],
)
def test_localization_on_lmo(data, name, mssd, mspd, vsd):
    summary = score(data, name)
    assert (summary["ar_mssd"], summary["ar_mspd"]) == pytest.approx((mssd, mspd), abs=1e-9)
    assert summary["ar_vsd"] == pytest.approx(vsd, abs=2e-4)
    assert summary["counts"]["targets"] == 1445 and not summary["findings"]


def test_localization_on_a_close_copy_of_ycbv(data):
    summary = score(data, "megapose_ycbv", errors="mssd,mspd")
    assert (summary["ar_mssd"], summary["ar_mspd"]) == pytest.approx((0.5776, 0.7054), abs=0.001)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("megapose_lmo", (0.4400081055, 0.5685263874, 0.1032525680)),
        ("keypoints_lmo", (0.5246416476, 0.7578574997, 0.0902755340)),
        ("truth_lmo", (0.9678217822,) * 3),
        ("megapose_ycbv", (0.4731359396, 0.6399168795, 0.0275322142)),
    ],
)
def test_detection(data, name, expected):
    summary = score(data, name, task="detection")
    assert (summary["ap_mssd"], summary["ap_mspd"], summary["ap_mssd_mm"]) == pytest.approx(expected, abs=1e-9)


def test_the_errors_of_single_estimates(data):
    dataset = read_dataset(data / "bop/lmo", RULES, Workers())[0]
    estimates, instances = read_estimates(data / "bop/results/megapose_lmo-test.csv"), dataset.instances
    for row in csv.reader((data / "bop/expected_errors_megapose_lmo.csv").read_text().splitlines()[1:]):
        view, model = dataset.images.index((2, int(row[1]))), dataset.models[int(row[2])]
        (true,) = instances["pose"][(instances["view"] == view) & (instances["object"] == int(row[2]))]
        pair, camera, (depth, unit_m) = (
            (estimates["pose"][int(row[0])], true),
            dataset.cameras[view],
            dataset.depth(view),
        )
        found = [
            1000 * metrics.translation_error(*pair),
            1000 * metrics.add(*pair, model),
            1000 * metrics.adds(*pair, model),
            metrics.projection_error(*pair, model, camera),
            1000 * metrics.mssd(*pair, model),
            metrics.mspd(*pair, model, camera),
        ]
        np.testing.assert_allclose(found, np.array(row[3:9], float), rtol=0, atol=1e-7)
        vsd = metrics.vsd(*pair, model, camera, depth, FRACTIONS * model.diameter_m, depth_unit_m=unit_m)
        np.testing.assert_allclose(vsd, np.array(row[9:], float), rtol=0, atol=0.005)


def test_visibility_computed_from_the_one_real_depth_image_is_the_official_one(data, tmp_path):
    left_out = shutil.ignore_patterns("scene_gt_info.json", "test_targets*")
    root = shutil.copytree(data / "bop/lmo", tmp_path / "lmo", ignore=left_out)
    (tmp_path / "targets.json").write_text('[{"scene_id": 2, "im_id": 3}]')
    computed = read_dataset(root, RULES, Workers(), targets=tmp_path / "targets.json")[0].instances["visibility"]
    official = json.loads((data / "bop/lmo/test/000002/scene_gt_info.json").read_text())["3"]
    np.testing.assert_allclose(computed, [entry["visib_fract"] for entry in official], atol=0.02)


@pytest.fixture(scope="module", params=["megapose_lmo", "keypoints_lmo", "truth_lmo", "megapose_ycbv"])
def real(request, data):
    dataset = read_dataset(data / "bop" / request.param.split("_")[1], Rules("localization", ("mssd",)), Workers())[0]
    return read_estimates(data / f"bop/results/{request.param}-test.csv"), dataset


@pytest.mark.parametrize("change", [*MISTAKES, *WEAKNESSES])
def test_mistakes_planted_in_real_results_are_named_and_weaknesses_are_not(real, change):
    code, plant = MISTAKES.get(change) or (None, WEAKNESSES[change])
    findings = check_estimates(Path("results.csv"), real[0] | plant(real[0]), real[1], [])
    assert [finding.code for finding in findings] == ([code] if code else [])
