"""Each command, aimed at its own inputs and at the user's files, with --overwrite."""

import json
import os
import shlex
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import trimesh
from support import bop_sets
from support.files import STORED, contents
from support.scenario.simulator import simulated_scenario

from pose_eval_ros import InputError, export, read_results, score, score_fleet
from pose_eval_ros.cli.main import main
from pose_eval_ros.io.outputs.guard import guard_files
from pose_eval_ros.io.results import claim

GATE = "--require 'success_rate>=0'"
TRACK = "track bag --depth /depth --info /info --mesh drill.ply --initial '0 0 1 0 0 0 1'"


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder, scenario = tmp_path_factory.mktemp("inputs"), simulated_scenario(1, 2)
    (folder / "outcomes.csv").write_text("stamp,success\n1700000001,1\n")
    scenario.write_config(folder, mesh=True).rename(folder / "with_mesh.yaml")
    scenario.write_config(folder, outcomes="outcomes.csv").rename(folder / "with_outcomes.yaml")
    config = scenario.write_config(folder)
    scenario.write_files(folder)
    scenario.write_bag(folder / "bag")
    simulated_scenario(2, 2).write_bag(folder / "other")
    score(folder / "bag", config, out=folder / "run")
    export(folder / "bag", config, out=folder / "tum")
    bop_sets.generate(folder / "lmo", 0)[0].rename(folder / "rows.csv")
    for name in ("obj_000001.ply", "obj_000002.ply"):
        trimesh.creation.box([0.12, 0.07, 0.05]).export(folder / name)
    (folder / "tags.csv").write_text("bag,light\nbag,dim\nother,dim\n")
    (folder / "paper.pdf").write_bytes(b"%PDF-1.6\nmine")
    (folder / "soft.yaml").symlink_to("config.yaml")
    return folder


@pytest.fixture
def work(inputs, tmp_path, monkeypatch):
    folder = shutil.copytree(inputs, tmp_path / "work", symlinks=True)
    os.link(folder / "config.yaml", folder / "hard.yaml")
    monkeypatch.chdir(folder)
    return folder


def status(line):
    with pytest.raises(SystemExit) as ended:
        main(shlex.split(line))
    return ended.value.code


@pytest.mark.parametrize(
    "line",
    [
        "init bag/bag.mcap --out bag/bag.mcap",
        "init bag --out bag/bag.mcap",
        "init bag --out bag/metadata.yaml",
        "init bag --out run/resolved_config.yaml",
        *(f"calibrate bag -c config.yaml --out {name}" for name in ("config.yaml", "hard.yaml", "bag/../config.yaml")),
        "calibrate bag -c soft.yaml --out config.yaml",
        "calibrate bag -c with_mesh.yaml --out drill.ply",
        "calibrate -c config.yaml --points tags.csv --out tags.csv",
        *(f"score bag -c config.yaml {GATE} --junit {name}" for name in ("config.yaml", "bag/bag.mcap", "soft.yaml")),
        f"score bag -c with_mesh.yaml {GATE} --junit drill.ply",
        f"score bag -c with_outcomes.yaml {GATE} --junit outcomes.csv",
        f"score --truth truth.tum --estimate estimate.tum {GATE} --junit estimate.tum",
        f"score bag other -c config.yaml --tags tags.csv {GATE} --junit tags.csv",
        f"score -c config.yaml {GATE} --junit bag/bag.mcap other/bag.mcap",  # As `--junit *.mcap` expands.
        *(f"score bag -c config.yaml --out new {GATE} --junit new{end}" for end in ("/summary.json", "/gate.json", "")),
        f"score bag other -c config.yaml --out new {GATE} --junit new/fleet.json",
        f"score bag other -c config.yaml --out new {GATE} --junit new/bags",
        f"score bag -c config.yaml --out run {GATE} --junit run/summary.json",
        "score bag -c run/resolved_config.yaml --out run",
        "score bag other -c run/resolved_config.yaml --out run",
        "export --truth tum/truth.txt --estimate tum/estimate.txt --out tum",
        "export --truth tum/truth.txt --estimate tum/estimate.txt --out tum --format bop",
        "export bag -c with_mesh.yaml --format bop --out lmo",
        *(f"bop rows.csv --dataset lmo --require 'ar>0' --junit {it}" for it in ("rows.csv", "lmo/camera.json")),
        "nocs rows.csv --truth tags.csv --require 'iou_50>0' --junit tags.csv",
        "compare run run --require 'success_rate>=baseline' --junit run/summary.json",
        "compare run run --require 'success_rate>=baseline' --out new --junit new/comparison.json",
        "compare run run --out absent/../run",
        "symmetries drill.ply --models-info drill.ply",
        "symmetries drill.ply --models-info lmo/models_eval/models_info.json",
        *(f"{TRACK} --out {name}" for name in ("drill.ply", "bag/bag.mcap", "truth.tum")),
        "board paper.pdf",
    ],
)
def test_the_command_is_refused_and_nothing_changes(work, capsys, line):
    (work / "lmo/camera.json").write_text('{"width": 640, "height": 480}')
    before = contents(work)
    assert status(f"{line} --overwrite") == 2
    printed = capsys.readouterr()
    assert any(words in printed.err for words in ("never replaced", "Two outputs", "holds results")), printed.err
    assert printed.out == "" and contents(work) == before


@pytest.mark.parametrize(
    "line",
    [
        "init bag --out bag/rig.yaml",
        f"score bag -c with_mesh.yaml --out bag {GATE} --junit bag/gate.xml",
        f"score bag other -c config.yaml --jobs 1 --out new {GATE} --junit new/gate.xml",
        "bop rows.csv --dataset lmo --errors mssd --out lmo/results",
        "compare run run --out new --require 'success_rate>=0' --junit gate.xml",
        "export bag -c config.yaml --out .",
        "symmetries obj_000001.ply --models-info info.json",
        "board board.pdf",
    ],
)
def test_the_command_replaces_its_own_output_and_only_that(work, capsys, line):
    before = contents(work)
    first = status(line)
    written = contents(work).keys()
    assert first in (0, 1) and written > before.keys()
    assert status(line) == 2 and "--overwrite" in capsys.readouterr().err
    assert status(f"{line} --overwrite") == first
    after = contents(work)
    assert after.keys() == written and before.items() <= after.items()
    assert not [name for name in after if ".pose-eval" in name]


@pytest.mark.parametrize(
    "name", ["summary.json", "gate.json", "pictures.json", "report.html", "events.parquet", "resolved_config.yaml"]
)
def test_a_file_of_the_users_with_the_name_of_a_result_stays(work, name):
    (work / "run" / name).write_text('{"format": 1, "mine": true}')
    before = contents(work)
    with pytest.raises(InputError, match=f"{name} exists already.*never replaced"):
        score("bag", "config.yaml", out="run", overwrite=True)
    assert contents(work) == before


def test_report_does_not_replace_a_page_of_the_users(work):
    assert status("report run") == 0
    (work / "run/report.html").write_text("<!doctype html>My own write-up")
    assert status("report run") == 2
    assert (work / "run/report.html").read_text().endswith("My own write-up")


def test_symmetries_does_not_drop_the_entries_of_other_objects(work):
    assert status("symmetries obj_000001.ply --models-info info.json") == 0
    assert status("symmetries obj_000002.ply --models-info info.json --overwrite") == 2
    assert list(json.loads((work / "info.json").read_text())) == ["1"]


def test_results_of_the_first_release_are_replaced_and_added_files_stay(work):
    out = shutil.copytree(STORED / "format_1/results", work / "stored")
    (out / "notes.txt").write_text("mine")
    fresh = score("bag", "config.yaml", out=out, overwrite=True)
    assert read_results(out).summary == fresh.summary and (out / "notes.txt").read_text() == "mine"


def test_resuming_a_fleet_does_not_replace_another_run_in_its_folder(work):
    score_fleet(["bag", "other"], "config.yaml", out="fleet", jobs=1)
    single = score("bag", "config.yaml", out="fleet", overwrite=True)
    with pytest.raises(InputError, match="--overwrite"):
        score_fleet(["bag", "other"], "config.yaml", out="fleet", jobs=1)
    np.testing.assert_array_equal(read_results("fleet").records["stamp_ns"], single.records["stamp_ns"])


def test_a_fleet_does_not_replace_a_config_among_its_bags_results(work):
    pooled = score_fleet(["bag", "other"], "config.yaml", out="fleet", jobs=1)
    config, before = work / "fleet" / pooled.summary["bags"][1]["folder"] / "resolved_config.yaml", contents(work)
    with pytest.raises(InputError, match="is an input"):
        score_fleet(["bag", "other"], config, out="fleet", overwrite=True, jobs=1)
    assert contents(work) == before


@pytest.mark.parametrize(
    "line",
    [
        "score bag -c config.yaml --out run --overwrite",
        "score bag other -c config.yaml --out run --overwrite",
        "bop rows.csv --dataset lmo --out run --overwrite",
        "export bag -c config.yaml --out run",
        "report run",
    ],
)
def test_a_folder_that_a_running_command_has_taken_is_refused(work, capsys, line):
    before = contents(work)
    with guard_files(), ThreadPoolExecutor(1) as another_command:
        claim(work / "run", overwrite=True)
        assert another_command.submit(status, line).result() == 2
    assert "run is in use" in capsys.readouterr().err and contents(work) == before
