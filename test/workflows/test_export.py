import json
import shlex

import cv2
import numpy as np
import pytest
import trimesh
from evo.core import metrics, sync
from evo.tools.file_interface import read_tum_trajectory_file
from support.commands import pose_eval, pose_eval_json, refusal
from support.systems import (
    ARRAY_3D,
    IMAGE_NS,
    LOST,
    POSE,
    TF,
    TRUTH_NS,
    detection,
    estimates,
    listing,
    plain_estimates,
    seen_pose,
    stamped,
    tf,
    true_pose,
    truth,
)
from support.traffic import write_bag

from pose_eval_ros.errors import InputError
from pose_eval_ros.io.text.pose_files import read_poses
from pose_eval_ros.workflows.bop import bop
from pose_eval_ros.workflows.export import export
from pose_eval_ros.workflows.score import score

SOURCES = {"truth": "/truth", "estimate": "/estimate"}
INTRINSICS = {"fx": 150, "fy": 150, "cx": 80, "cy": 60, "width": 160, "height": 120}


def noisy(at, shift_m=0.0):
    return (seen_pose(at, shift_m) + np.random.default_rng([at, int(shift_m * 10)]).normal(0, 0.003, 7)).tolist()


@pytest.fixture
def mesh(tmp_path):
    trimesh.creation.box([0.2, 0.12, 0.06]).export(tmp_path / "box.ply")
    return tmp_path / "box.ply"


def two_boxes(mesh, **more):
    return {
        "objects": {"box": {"mesh": str(mesh), "truth": ["a", "b"], "symmetry": {"axis": "z", "order": 2}}},
        "estimators": {"one": {"source": "/estimate"}},
        "frames": [{"child": name, "source": f"/{name}"} for name in "ab"],
    } | more


def two_boxes_rows():
    def make(at, pose, lost):
        return listing(at, detections=[detection(at, "box", 0.5, noisy(at, shift)) for shift in [0.0, 0.3][lost:]])

    rows = truth(make=lambda at, pose, _: stamped(at, pose), topic="/a") + estimates(ARRAY_3D, make)
    return rows + truth(make=lambda at, *_: stamped(at, true_pose(at, 0.3)), topic="/b")


def test_tum_files_score_as_the_bag_does_here_and_in_evo(tmp_path):
    rows = truth(make=lambda at, pose, hidden: None if hidden else stamped(at, pose))
    bag = write_bag(tmp_path / "run", rows + estimates(POSE, lambda at, *_: stamped(at, noisy(at))))
    printed = pose_eval("export", bag, "--truth", "/truth", "--estimate", "/estimate", "--out", tmp_path / "tum").stdout
    assert "estimate.txt: 40 estimates" in printed
    files = {name: tmp_path / "tum" / f"{name}.txt" for name in SOURCES}
    direct, again = score(bag, **SOURCES), score(**files)
    assert again.records["status"].tolist() == direct.records["status"].tolist()
    for name in ("translation_m", "rotation_deg"):
        np.testing.assert_allclose(again.records[name], direct.records[name], atol=1e-12)
    ape = metrics.APE(metrics.PoseRelation.translation_part)
    ape.process_data(sync.associate_trajectories(*map(read_tum_trajectory_file, files.values())))
    np.testing.assert_allclose(ape.error, direct.records["translation_m"][direct.records["status"] == "scored"])


def test_invalid_estimates_stay_in_a_tum_file_and_a_window_applies(tmp_path):
    rows = truth() + estimates(POSE, lambda at, pose, lost: stamped(at, [0] * 7 if lost else pose))
    manifest = export(write_bag(tmp_path / "run", rows), **SOURCES, out=tmp_path / "tum", start_s=1.1, end_s=3.1)
    assert [(entry["estimates"], entry["invalid"]) for entry in manifest["trajectories"]] == [(20, 12)]
    (track,) = score(**{name: tmp_path / "tum" / f"{name}.txt" for name in SOURCES}).summary["tracks"]
    assert track["success_rate"] == 8 / 20


def test_each_instance_gets_its_files_and_names_stay_inside_the_folder(tmp_path, mesh):
    config = two_boxes(mesh, estimators={name: {"source": "/estimate"} for name in ("../up", "UP")})
    manifest = export(write_bag(tmp_path / "run", two_boxes_rows()), config, out=tmp_path / "tum")
    assert [entry["estimate"] for entry in manifest["trajectories"]] == [
        f"{name}_estimate.txt" for name in ("up_a", "up_b", "UP_a2", "UP_b2")
    ]
    second = read_poses(tmp_path / "tum/up_b_truth.txt")
    np.testing.assert_allclose(second.pose[:, :3], [true_pose(at, 0.3)[:3] for at in second.stamp_ns], atol=1e-12)
    assert [entry["estimates"] for entry in manifest["trajectories"][:2]] == [28, 40]


def test_only_an_earlier_export_is_replaced_and_only_when_asked(tmp_path, mesh):
    bag, out = write_bag(tmp_path / "run", two_boxes_rows()), tmp_path / "out"
    config = two_boxes(mesh, camera={"intrinsics": INTRINSICS})
    export(bag, config, out=out, format="bop")
    (out / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        export(bag, config, out=out)
    manifest = export(bag, config, out=out, overwrite=True)
    assert {entry.name for entry in out.iterdir()} == {*manifest["files"], "export.json", "notes.txt"}
    (out / "models").mkdir()
    (out / "models/obj_000001.ply").write_text("mine")
    with pytest.raises(InputError, match=r"obj_000001\.ply exists already"):
        export(bag, config, out=out, format="bop", overwrite=True)
    assert (out / "a_truth.txt").exists()


def sorted_errors(records, name):
    return np.sort(records[name][np.isfinite(records[name])])


def test_a_bop_export_scores_to_the_same_errors(tmp_path, mesh):
    """The estimates are in a frame behind the camera's, and one instance is missed for a while."""
    k = [150, 0, 80, 0, 150, 60, 0, 0, 1]
    rows = [
        *two_boxes_rows(),
        (TRUTH_NS[0], "/tf_static", TF, tf(0, "camera", "optical", [0.02, 0, -0.1, 0, 0, 0.6, 0.8])),
    ]
    for at in IMAGE_NS:
        frame = {"header": {"stamp": at, "frame_id": "optical"}, "height": 120, "width": 160}
        depth, color = np.full((120, 160), 1500, "<u2").tobytes(), bytes([200, 100, 30]) * 160 * 120
        rows += [
            (at, "/info", "sensor_msgs/CameraInfo", frame | {"k": k}),
            (at, "/depth", "sensor_msgs/Image", frame | {"encoding": "16UC1", "step": 320, "data": depth}),
            (at, "/color", "sensor_msgs/Image", frame | {"encoding": "rgb8", "step": 480, "data": color}),
        ]
    bag, out = write_bag(tmp_path / "run", rows), tmp_path / "dataset"
    config = two_boxes(mesh, camera={"info": "/info", "depth": "/depth", "color": "/color"})
    manifest = export(bag, config, out=out, format="bop")
    direct, again = score(bag, config), bop(out / manifest["results"][0]["file"], out, classic=True)
    assert (manifest["images"], manifest["has_depth"]) == (40, True)
    for name in ("translation_m", "add_m", "adds_m", "mssd_m", "mspd_px"):
        assert len(sorted_errors(direct.records, name)) == 80 - len(IMAGE_NS[LOST])
        np.testing.assert_allclose(sorted_errors(again.records, name), sorted_errors(direct.records, name), rtol=1e-8)
    assert np.nanmean(again.records["vsd"]) == pytest.approx(np.nanmean(direct.records["vsd"]), abs=0.02)
    assert again.summary["ar_mspd"] <= 68 / 80
    assert cv2.imread(str(out / "test/000001/rgb/000039.png"))[0, 0].tolist() == [30, 100, 200]
    assert json.loads((out / "test/000001/scene_camera.json").read_text())["39"]["cam_K"] == k


def test_the_printed_commands_score_each_estimator_on_its_own_stamps(tmp_path, mesh):
    slow = [(at, "/slow", *rest) for at, _, *rest in plain_estimates()[::4]]
    failing = estimates(POSE, lambda at, pose, lost: stamped(at, [0] * 7 if lost else true_pose(at)))
    config = {
        "objects": {"box": {"mesh": str(mesh)}},
        "estimators": {"slow_one": {"source": "/slow"}, "failing": {"source": "/estimate"}},
        "frames": [{"child": "box", "source": "/truth"}],
        "camera": {"intrinsics": INTRINSICS},
    }
    (tmp_path / "config.yaml").write_text(json.dumps(config))
    bag = write_bag(tmp_path / "run", truth() + slow + failing)
    printed = pose_eval(
        "export", bag, "-c", tmp_path / "config.yaml", "--format", "bop", "--out", tmp_path / "a b"
    ).stdout
    commands = [shlex.split(line)[1:] for line in printed.splitlines() if line.startswith("  pose-eval")]
    # The slow one's offset is within BOP's strictest threshold, 5% of the diameter.
    assert sorted(pose_eval_json(*words)["ar_mssd"] for words in commands) == pytest.approx([28 / 40, 1])


def test_an_estimator_that_falls_silent_misses_targets(tmp_path, mesh):
    silent = estimates(POSE, lambda at, pose, lost: None if lost else stamped(at, true_pose(at)))
    config = {
        "objects": {"box": {"mesh": str(mesh)}},
        "estimators": {"silent": {"source": "/estimate"}},
        "frames": [{"child": "box", "source": "/truth"}],
        "camera": {"intrinsics": INTRINSICS},
    }
    manifest = export(write_bag(tmp_path / "run", truth() + silent), config, out=tmp_path / "bop", format="bop")
    # Of its 12 silent images, 5 fall in the half second for which its last pose was still good.
    assert manifest["images"] == 28 + 7
    results = bop(tmp_path / "bop" / manifest["results"][0]["file"], tmp_path / "bop", errors=["mssd"])
    assert results.summary["ar_mssd"] == pytest.approx(28 / 35)


def test_bop_needs_a_mesh_and_a_camera(tmp_path, mesh):
    bag, out = write_bag(tmp_path / "run", truth() + plain_estimates()), tmp_path / "out"
    assert "needs a mesh" in refusal(
        "export", bag, "--truth", "/truth", "--estimate", "/estimate", "--format", "bop", "--out", out
    )
    with pytest.raises(InputError, match="needs a camera"):
        export(bag, **SOURCES, mesh=mesh, format="bop", out=out)
    assert not out.exists()


@pytest.mark.parametrize("window", [{}, {"start_s": 1.1, "end_s": 3.1}])
@pytest.mark.parametrize("format", ["tum", "bop"])
def test_a_long_bag_is_exported_in_blocks_to_the_same_bytes(tmp_path, monkeypatch, mesh, format, window):
    estimators = {name: {"source": "/estimate"} for name in ("one", "two")}
    config = two_boxes(mesh, camera={"intrinsics": INTRINSICS}, estimators=estimators)
    bag = write_bag(tmp_path / "run", two_boxes_rows())
    at_once = export(bag, config, out=tmp_path / "at_once", format=format, **window)
    monkeypatch.setattr("pose_eval_ros.inputs.recording.MAX_POSES_IN_MEMORY", 1)
    monkeypatch.setattr("pose_eval_ros.evaluation.tracking.offline.loaded_segment.ROWS_PER_BATCH", 16)
    monkeypatch.setattr("pose_eval_ros.geometry.edge.ROWS_PER_SECTION", 10)
    monkeypatch.setattr("pose_eval_ros.tables.BLOCK_ROWS", 7)
    monkeypatch.setattr("pose_eval_ros.workflows.export_bop_scene.POSES_PER_BLOCK", 6)
    assert export(bag, config, out=tmp_path / "in_blocks", format=format, **window) == at_once
    assert len(at_once["sha256"]) >= 8
