import json

import numpy as np
import pytest
import trimesh
import yaml
from support.bop_sets import generate
from support.commands import pose_eval, pose_eval_json, refusal
from support.shapes import matrix

from pose_eval_ros.evaluation.config import Config
from pose_eval_ros.io.bop.models import read_symmetry
from pose_eval_ros.workflows.bop import bop
from pose_eval_ros.workflows.targets import load_targets


@pytest.fixture(scope="module")
def heap(tmp_path_factory):
    return generate(tmp_path_factory.mktemp("heap") / "heap", seed=3)


def test_json_is_the_summary_and_writes_nothing(heap, tmp_path):
    assert pose_eval_json("bop", heap[0], "--dataset", heap[1], cwd=tmp_path) == bop(*heap).summary
    assert not list(tmp_path.iterdir())


def test_the_table_says_what_was_scored_and_a_gate_can_fail(heap, tmp_path):
    options = ("--task", "pose-only", "--top-k", 2, "--require", "oracle_ar>0.999", "--out", tmp_path)
    assert "oracle" in pose_eval("bop", heap[0], "--dataset", heap[1], *options, status=1).stdout
    assert (tmp_path / "records.parquet").is_file()


def test_a_gate_on_an_interval_needs_no_folder(heap):
    assert "PASS ci95.ar.1>0" in pose_eval("bop", heap[0], "--dataset", heap[1], "--require", "ci95.ar.1>0").stdout


def test_a_folder_that_is_no_dataset_is_refused(heap, tmp_path):
    assert "not a BOP dataset" in refusal("bop", heap[0], "--dataset", tmp_path)


def test_nocs_prints_a_row_for_each_category(tmp_path):
    path = tmp_path / "boxes.csv"
    path.write_text(
        "image,category,x,y,z,qx,qy,qz,qw,size_x,size_y,size_z,score\n1,[red]mug,0,0,1,0,0,0,1,.1,.1,.1,1\n"
    )
    lines = pose_eval("nocs", path, "--truth", path, "--require", "iou_75>0.9").stdout.splitlines()
    assert ["[red]mug", "1", *["1.000"] * 8] in [line.split() for line in lines]


def test_symmetries_are_written_as_config_and_as_models_info(tmp_path):
    mesh, info = tmp_path / "obj_000007.ply", tmp_path / "models_info.json"
    corners = trimesh.creation.box((120, 70, 50), matrix((10, 20, 30), (5, 6, 7)))
    corners.export(mesh)
    printed = pose_eval("symmetries", mesh, "--mesh-units", "mm", "--models-info", info).stdout
    entry = yaml.safe_load(printed[printed.index("    symmetry:") :]) | {"mesh": {"path": mesh, "units": "mm"}}
    config = Config(objects={"block": entry}, estimators={"any": {"source": "/poses"}})
    points = np.column_stack([corners.vertices / 1000, np.ones(8)])
    for symmetry in (load_targets(config)["block"].symmetry, read_symmetry(info, 7)):
        moved = points @ symmetry.discrete.swapaxes(1, 2)
        assert len(moved) == 4 and np.linalg.norm(moved[:, :, None] - points, axis=-1).min(axis=-1).max() < 1e-5
    assert json.loads(info.read_text())["7"]["diameter"] == pytest.approx(np.linalg.norm((120, 70, 50)))
    assert "--overwrite" in refusal("symmetries", mesh, "--mesh-units", "mm", "--models-info", info)
    assert pose_eval_json("symmetries", mesh, "--mesh-units", "mm", "--tolerance", "bop")["discrete"] == 8
