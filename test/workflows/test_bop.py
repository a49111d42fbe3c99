import json
import shutil

import cv2
import numpy as np
import pytest
import trimesh
from support import reference_bop
from support.bop_sets import HEADER, SMALL, generate, write_dataset, write_json, write_results
from support.shapes import matrix

from pose_eval_ros.analysis.gate import check
from pose_eval_ros.errors import InputError
from pose_eval_ros.evaluation.bop.scores import scorer
from pose_eval_ros.geometry.camera import Camera
from pose_eval_ros.io.results import read_results
from pose_eval_ros.workflows.bop import bop, needs_evidence

BLOCK = trimesh.creation.box((0.08, 0.048, 0.036))  # 100 mm across.
HERE, THERE = matrix((20, 30, 0), (0, 0, 0.5)), matrix((20, 30, 0), (0.15, 0, 0.5))


@pytest.fixture(scope="module")
def heap(tmp_path_factory):
    return generate(tmp_path_factory.mktemp("heap") / "heap", seed=0)


@pytest.fixture
def copy(heap, tmp_path):
    """The results, and a copy of their dataset to change."""
    return heap[0], shutil.copytree(heap[1], tmp_path / "heap")


def blocks(folder, images, rows, info=None, camera=SMALL, **options):
    """Scores rows against images of the block, which is both object 1 and object 2."""
    root = write_dataset(folder / "blocks", {1: (BLOCK, info or {}), 2: (BLOCK, {}), 3: (BLOCK, {})}, images, camera)
    return bop(write_results(folder / "rows.csv", rows), root, **options)


def headline(results):
    return {name: value for name, value in results.summary.items() if name[:2] in ("ar", "ap") or name == "counts"}


@pytest.mark.parametrize(
    ("task", "errors", "options"),
    [
        ("localization", ["vsd", "mssd", "mspd"], {}),
        ("detection", ["mssd", "mspd", "mssd_mm"], {"max_rows": 6}),
        ("pose-only", ["mssd"], {"top_k": 2}),
    ],
)
def test_a_crowded_heap_scores_as_the_plain_loops_do(heap, task, errors, options):
    results = bop(*heap, task=task, errors=errors[:2] if task == "detection" else errors, **options)
    for name, expected in reference_bop.scores(*heap, task, errors, **options).items():
        assert 0.05 < expected < 0.95
        assert results.summary["oracle_" * (task == "pose-only") + name] == pytest.approx(expected, abs=1e-12)
    counts = results.summary["counts"]
    assert counts["submitted"] == len(heap[0].read_text().splitlines()) - 1
    assert counts["submitted"] == sum(counts[status] for status in ("scored", "invalid", "unmatched", "ignored"))
    assert counts["targets"] == counts["scored"] + counts["missed"]
    assert ("ar" in results.summary) == (task == "localization")


@pytest.mark.parametrize("task", ["localization", "detection"])
def test_stored_records_give_the_scores_back_and_details_change_none(heap, tmp_path, task):
    quick, _ = bop(*heap, task=task), bop(*heap, task=task, out=tmp_path / "out")
    stored = read_results(tmp_path / "out")
    assert headline(quick).items() <= headline(stored).items()
    for name, value in scorer(stored.records, task)().items():
        assert value == pytest.approx(quick.summary[name])
    offered = stored.records["oracle_recall"] >= 0
    assert offered.any() and (stored.records["oracle_recall"] >= stored.records["recall"])[offered].all()
    with pytest.raises(InputError, match="overwrite"):
        bop(*heap, out=tmp_path / "out")


def test_every_row_is_accounted_for_in_localization(tmp_path):
    images = {(1, 0): [(1, HERE, 1.0), (2, THERE, 0.05)], (1, 1): [(1, HERE, 1.0)]}
    rows = [(1, 0, 1, 0.5, HERE), (1, 0, 1, 0.5, THERE), (1, 0, 2, 1, THERE), (7, 0, 1, 1, HERE)]
    results = blocks(tmp_path, images, [*rows, (1, 1, 1, 0.9, HERE * np.nan), (1, 1, 1, 0.1, HERE)])
    assert list(zip(results.records["line"], results.records["status"], results.records["reason"])) == [
        (2, "scored", ""),
        (3, "ignored", "beyond_instance_count"),
        (4, "ignored", "object_not_a_target"),
        (5, "ignored", "image_not_a_target"),
        (6, "invalid", ""),
        (7, "ignored", "beyond_instance_count"),
        (0, "missed", ""),
    ]
    assert (results.summary["ar"], results.summary["time_per_image_s"]) == (0.5, 0.5)


def test_detection_ignores_barely_visible_and_absent_objects_and_also_scores_with_the_absent(tmp_path):
    images = {(1, 0): [(1, HERE, 1.0), (1, THERE, 0.05)], (1, 1): [(2, HERE, 0.01)]}
    rows = [(1, 1, 1, 0.9, HERE), (1, 0, 1, 0.8, THERE), (1, 0, 1, 0.7, HERE), (1, 0, 1, 0.6, HERE)]
    results = blocks(tmp_path, images, rows, task="detection")
    assert results.records["reason"].tolist() == ["object_absent", "barely_visible", "", ""]
    assert results.records["status"].tolist() == ["ignored", "ignored", "scored", "unmatched"]
    assert (results.summary["ap"], results.summary["ap_with_absent"]) == pytest.approx((1, 0.5))


@pytest.mark.parametrize(("shift_m", "recall"), [(0.00499, 1), (0.005, 0.9), (0.02, 0.6), (0.05, 0)])
def test_an_error_must_be_strictly_below_its_threshold(tmp_path, shift_m, recall):
    rows = [(1, 0, 1, 1, matrix(xyz=(0, 0, shift_m)) @ HERE)]
    assert blocks(tmp_path, {(1, 0): [(1, HERE, 1.0)]}, rows, {"diameter": 100}).summary["ar_mssd"] == pytest.approx(
        recall
    )


def test_a_pose_turned_about_a_symmetry_axis_off_the_origin_passes_all_but_add(tmp_path):
    mesh, turn = BLOCK.copy().apply_translation((0.06, 0, 0)), matrix((0, 0, 180), (0.12, 0, 0))
    info = {"symmetries_discrete": [matrix((0, 0, 180), (120, 0, 0)).ravel().tolist()]}
    root = write_dataset(tmp_path / "offset", {1: (mesh, info | {"diameter": 130})}, {(1, 0): [(1, HERE, 1.0)]}, SMALL)
    summary = bop(write_results(tmp_path / "rows.csv", [(1, 0, 1, 1, HERE @ turn)]), root, classic=True).summary
    assert [summary[name] for name in ("ar_mssd", "ar_mspd")] == [1, 1]
    assert [summary["classic"][name] for name in ("add_or_adds_10pct", "2deg_2cm", "add_10pct")] == [1, 1, 0]


def test_classic_scores_count_a_missed_target_as_a_failure(tmp_path):
    images = {(1, image): [(1, HERE, 1.0)] for image in range(5)}
    rows = [(1, image, 1, 1, matrix(xyz=(shift, 0, 0)) @ HERE) for image, shift in enumerate((0.008, 0.012, 0.04, 0.3))]
    summary = blocks(tmp_path, images, rows, errors="mssd,vsd18", classic=True).summary
    expected = {"add_10pct": 0.2, "proj_5px": 0.4, "5deg_2cm": 0.4, "5deg_5cm": 0.6, "add_auc_10cm": 2.4 / 5}
    assert {name: summary["classic"][name] for name in expected} == pytest.approx(expected)
    assert summary["datasets"][0]["objects"]["1"]["classic"] == summary["classic"]
    assert (summary["ar"], summary["ar_vsd"], summary["recall_vsd18"]) == (None, None, 0.2)


@pytest.mark.parametrize(("task", "score"), [("localization", "ar"), ("detection", "ap")])
def test_no_estimates_at_all_score_zero(heap, tmp_path, task, score):
    summary = bop(write_results(tmp_path / "none.csv", []), heap[1], task=task, out=tmp_path / "out").summary
    assert summary[score] == summary["classic"]["adds_auc_10cm"] == 0
    assert summary["findings"][0]["code"] == "no_estimates"
    assert summary["counts"]["missed"] == summary["counts"]["targets"] > 0


def test_several_datasets_are_averaged_and_each_scores_as_it_does_alone(heap, tmp_path):
    wide = generate(tmp_path / "wide", seed=1, camera=Camera(200, 200, 110, 60, 220, 130, pixel_offset=0.5))
    alone = [bop(*job).summary["ar"] for job in (heap, wide)]
    shutil.copytree(heap[1], tmp_path / "heap")
    for datasets in ([heap[1], wide[1]], tmp_path):
        summary = bop([heap[0], wide[0]], datasets).summary
        assert [entry["ar"] for entry in summary["datasets"]] == alone
        assert summary["ar_c"] == pytest.approx(np.mean(alone))
    again = bop([heap[0], wide[0], heap[0]], [heap[1], wide[1], heap[1]]).summary
    assert [entry["ar"] for entry in again["datasets"]] == [*alone, alone[0]] and again["ar_c"] is None


def test_itodd_has_its_official_delta_unless_another_is_given(tmp_path):
    root = write_dataset(tmp_path / "any", {1: (BLOCK, {})}, {(1, 0): [(1, HERE, 1.0)]}, SMALL)
    covered = root / "test/000001/depth/000000.png"  # By something 10 mm thick.
    cv2.imwrite(str(covered), np.maximum(cv2.imread(str(covered), -1), 101) - np.uint16(100))
    named = tmp_path / "ITODD_2024"
    named.symlink_to(root)
    rows, official = (write_results(tmp_path / name, [(1, 0, 1, 1, HERE)]) for name in ("a.csv", "a_itodd-test.csv"))
    jobs = [(rows, root, None), (rows, named, None), (official, root, None), (rows, named, 0.015)]
    assert [bop(*paths, vsd_delta_m=delta).summary["ar_vsd"] for *paths, delta in jobs] == [1, 0, 0, 1]


def test_a_gate_gets_the_evidence_that_it_reads_with_no_results_folder(heap):
    official = ["ar>=0", " ar_mssd > 0", "objects.1.ar>0", "counts.invalid==0", "findings==0"]
    more = ["ci95.ar.0>0", "classic.adds_10pct>0", "objects.1.classic.adds_10pct>0", "macro.recall>0"]
    assert not needs_evidence(official) and all(needs_evidence([*official, text]) for text in more)
    for evidence, requirements in ((False, official), (True, official + more)):
        summary = bop([heap[0]] * 2, heap[1], evidence=evidence).summary
        assert [it.detail for it in check(summary, requirements) if not it.passed] == []


def test_mspd_follows_the_width_of_each_image(tmp_path):
    images, shifted = {(1, image): [(1, HERE, 1.0)] for image in range(2)}, matrix(xyz=(0.02, 0, 0)) @ HERE
    assert blocks(tmp_path, images, [(1, image, 1, 1, shifted) for image in range(2)]).summary["ar_mspd"] == 0.5
    cv2.imwrite(str(tmp_path / "blocks/test/000001/depth/000001.png"), np.zeros((240, 320), np.uint16))
    records = bop(tmp_path / "rows.csv", tmp_path / "blocks").records
    assert records["recall_mspd"].tolist() == [0.5, 0.8]  # 6.5 px is 26 at a width of 160, and 13 at 320.


def test_the_name_of_a_datasets_folder_is_no_part_of_the_protocol(heap, copy):
    renamed = copy[1].rename(copy[1].with_name("pile"))
    ids = [
        bop(heap[0], root, errors=errors).protocol["id"]
        for root, errors in [(heap[1], "mssd"), (renamed, "mssd"), (renamed, "mspd")]
    ]
    assert ids[0] == ids[1] != ids[2]


def test_sensor_names_tiff_depth_and_derived_targets_change_nothing(heap, copy):
    root = copy[1]
    for path in [root / "camera.json", *root.glob("test_targets*")]:
        path.unlink()
    for path in list(root.glob("test/*/depth/*.png")):
        cv2.imwrite(str(path.with_suffix(".tif")), cv2.imread(str(path), -1))
        path.unlink()
    for path in list(root.glob("test/*/*")):
        path.rename(path.with_stem(f"{path.stem}_left"))
    (root / "test").rename(root / "test_rig")
    assert headline(bop(*copy)) == headline(bop(*heap))
    write_json(root / "test_rig/000001/scene_gt_right.json", {})
    with pytest.raises(InputError, match=r"left, right\. Choose one with --sensor"):
        bop(*copy)
    assert headline(bop(*copy, sensor="left")) == headline(bop(*heap))


@pytest.mark.parametrize("depth", [True, False])
def test_visibility_is_computed_where_the_dataset_gives_none(tmp_path, depth):
    plate = trimesh.creation.box((0.1, 0.1, 0.0001))
    places = [
        (0, 0, 0.5),
        (0.1, 0, 1),
        (0, 0.02, 1.5),
        (0.25 + 0.1 / 6, 0.1, 0.5),
    ]  # Free, half hidden, hidden, cut off.
    images = {(1, 0): [(1, matrix(xyz=xyz), 1.0) for xyz in places]}
    root = write_dataset(
        tmp_path / "plates", {1: (plate, {})}, images, Camera(300, 300, 160, 120, 320, 240, pixel_offset=0.5), depth
    )
    for path in [root / "test/000001/scene_gt_info.json", *root.glob("test_targets*")]:
        path.unlink()
    results = bop(write_results(tmp_path / "none.csv", []), root, errors="mssd", classic=True)
    assert results.records["instance"].tolist() == ["0", "1", "3"]
    np.testing.assert_allclose(results.records["visibility"], [1, 0.5, 0.5], atol=0.02)
    assert ("visibility_assumed" in [finding["code"] for finding in results.summary["findings"]]) != depth


@pytest.mark.parametrize(
    "name",
    [
        "models_eval/obj_000002.ply",
        "models_eval/models_info.json",
        "test/000002/depth/000001.png",
        "test/000003/scene_camera.json",
    ],
)
@pytest.mark.parametrize("damage", ["missing", "cut short"])
def test_a_missing_or_damaged_file_is_an_error_that_names_it(copy, name, damage):
    path = copy[1] / name
    if damage == "missing":
        path.unlink()
    else:
        path.write_bytes(path.read_bytes()[:60])
    with pytest.raises(InputError, match=name):
        bop(*copy)


def test_truth_that_lacks_a_target_image_is_an_error(copy):
    path = copy[1] / "test/000001/scene_gt.json"
    write_json(path, {"0": json.loads(path.read_text())["0"]})
    with pytest.raises(InputError, match=r"scene_gt.json has no entry 3"):
        bop(*copy)


ROW = "1,0,1,0.5,1 0 0 0 1 0 0 0 1,0 0 700,0.2"


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (ROW[:-4], "line 3: it has 6 fields"),
        (ROW.replace("0 1,0 0", "0,1 0 0"), "line 3: R has 8 numbers"),
        (ROW.replace("0.5", "high"), "line 3: 'high' is not a number"),
        (ROW.replace("0.5", "0,5"), "line 3: R has 1 numbers"),
        (ROW + ROW, "line 3: it has 13 fields"),
        ("1.5" + ROW[1:], "line 3: the ids"),
        (ROW.replace("0.2", "0.3"), "line 3: the time is 0.3 s, and 0.2 s on line 2"),
        ("\n".join([ROW.replace("700", "0.7")] * 3), "in metres"),
    ],
)
def test_malformed_results_are_refused_with_the_line(heap, tmp_path, row, cause):
    (tmp_path / "bad.csv").write_text(f"{HEADER}\n{ROW}\n{row}\n")
    with pytest.raises(InputError, match=cause):
        bop(tmp_path / "bad.csv", heap[1])


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.removeprefix(HEADER),
        lambda text: "\ufeffMy results\r\n\r\n" + text.upper().replace("\n", "\r\n"),
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: "\n".join("\t".join(line.split(",")[::-1]) for line in text.splitlines()),
    ],
    ids=["no header", "title and CRLF", "decimal commas", "tabs and another order"],
)
def test_results_as_people_save_them_score_the_same(heap, tmp_path, resave):
    path = tmp_path / "my_method_v2_ycbv-test.csv"
    path.write_bytes(resave(heap[0].read_text()).encode())
    assert headline(bop(path, heap[1], errors="mssd")) == headline(bop(heap[0], heap[1], errors="mssd"))


@pytest.mark.parametrize(
    "options",
    [{"task": "tracking"}, {"errors": "add"}, {"top_k": 3}, {"task": "detection", "errors": "vsd"}, {"split": "train"}],
)
def test_settings_that_mean_nothing_are_refused(heap, options):
    with pytest.raises(InputError):
        bop(*heap, **options)


def test_many_guesses_do_not_raise_the_classic_scores_of_a_detector(tmp_path):
    images = {(1, image): [(1, HERE, 1.0)] for image in range(2)}
    rows = [(1, 0, 1, 0.9, THERE), (1, 0, 1, 0.1, HERE), (1, 1, 1, 0.9, HERE), (1, 1, 1, 0.1, THERE)]
    for task in ("localization", "detection"):
        classic = blocks(tmp_path, images, rows, task=task, classic=True).summary["classic"]
        assert classic == pytest.approx(dict.fromkeys(classic, 0.5))


def test_a_row_that_is_no_rigid_pose_is_scored_as_given_and_has_no_angle(tmp_path):
    images = {(1, image): [(1, HERE, 1.0)] for image in range(4)}
    faults = [np.eye(4), np.diag([1.25, 1.25, 1.25, 1]), np.diag([1, 1, -1, 1]), np.diag([0, 0, 0, 1])]
    rows = [(1, image, 1, 1, HERE @ fault) for image, fault in enumerate(faults)]
    results = blocks(tmp_path, images, rows, {"diameter": 100}, out=tmp_path / "out")
    assert results.records["recall_mssd"].tolist() == [1, 0.8, 0.3, 0]  # The corners move 0, 12.5, 36 and 50 mm.
    assert results.summary["classic"]["5deg_5cm"] == 0.25
    (finding,) = results.summary["findings"]
    assert "3 of 4 rows. On line 3, its rotation is scaled by 1.25" in finding["message"]


def test_the_risk_counts_whole_poses_and_every_false_detection(tmp_path):
    images = {(1, image): [(1, HERE, 1.0)] for image in range(3)}
    near = matrix(xyz=(0, 0, 0.012)) @ HERE  # Passes most thresholds, and not all.
    rows = [(1, 0, 1, 0.9, near), (1, 0, 2, 0.8, HERE), (1, 1, 1, 0.7, THERE), (1, 2, 1, np.nan, HERE)]
    risk = blocks(tmp_path, images, rows, task="detection", evidence=True).summary["risk_coverage"]["score"]
    assert [(it["at_least"], it["kept"], it["risk"]) for it in risk["points"]] == [
        (0.9, 1, 0),
        (0.8, 2, 1 / 2),
        (0.7, 3, 2 / 3),
        (None, 4, 1 / 2),
    ]
