import json
from xml.etree import ElementTree

import pytest
from support.commands import pose_eval, pose_eval_json, refusal
from support.scenario.simulator import failing_scenario

NAME = "[bold]<b>&\x1b[2J"


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("compared")
    for name, share in (("old", 0.2), ("new", 0.5)):
        for seed in range(2):
            failing_scenario(seed, share).score(root / "files" / name / str(seed), [NAME], out=root / name / str(seed))
    return root


def test_a_gate_on_score_writes_junit_and_leaves_the_json_alone(folders, tmp_path):
    files = folders / "files/old/0"
    command = ["score", "--truth", files / "truth.tum", "--estimate", files / "estimate.tum", "--json"]
    command += ["--require", "success_rate>=0.9", "--require", "success_rate>=0.7", "--junit", tmp_path / "gate.xml"]
    done = pose_eval(*command, "--out", tmp_path / "out", status=1)
    assert json.loads(done.stdout) == json.loads((tmp_path / "out/summary.json").read_text())
    suite = ElementTree.parse(tmp_path / "gate.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    assert [case.get("name") for case in suite if case.find("failure") is not None] == ["success_rate>=0.9"]
    assert "gate.xml exists already" in refusal(*command)
    (tmp_path / "out/report.html").unlink()
    pose_eval("report", tmp_path / "out")
    assert "The release gate fails on 1 of 2 checks" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_compare_pools_folders_and_gates_against_the_baseline(folders, tmp_path):
    first = pose_eval_json("compare", folders / "old", folders / "new")["differences"][0]
    assert (first["metric"], first["clusters"]) == ("time_in_tolerance", 2)
    assert first["delta"] == pytest.approx(first["b"] - first["a"]) == pytest.approx(-0.3, abs=0.01)
    gate = "--require", "time_in_tolerance>=baseline", "--junit", tmp_path / "gate.xml", "--out", tmp_path
    done = pose_eval("compare", folders / "old", f"{folders / 'new'}#{NAME}", *gate, status=1)
    assert "FAIL time_in_tolerance>=baseline for new#[bold]<b>&\\x1b[2J against old" in done.stdout
    assert "\x1b" not in done.stdout
    assert ElementTree.parse(tmp_path / "gate.xml").find("*/testcase").get("classname").startswith("new#[bold]<b>&")
    assert {path.name for path in tmp_path.iterdir()} == {"gate.xml", "comparison.json", "report.html"}


def test_compare_refuses_what_is_not_results(folders):
    assert "is not a results folder: it does not exist" in refusal("compare", folders / "old", folders / "nowhere")
    assert "Give a second folder" in refusal("compare", folders / "old")
    assert "holds results" in refusal(
        "compare", folders / "old", folders / "new", "--out", folders / "old/0", "--overwrite"
    )


def test_a_failed_bag_fails_the_command_after_the_results(tmp_path):
    scenario = failing_scenario(0, 0, seconds=2, speed=0.3)
    bags = scenario.write_bag(tmp_path / "sound"), tmp_path / "absent"
    done = pose_eval(
        "score", *bags, "-c", scenario.write_config(tmp_path), "--jobs", 1, "--out", tmp_path / "out", status=2
    )
    assert "Time in tolerance  50.0%" in done.stdout
    assert "1 bag could not be scored:\n  absent: " in done.stderr
