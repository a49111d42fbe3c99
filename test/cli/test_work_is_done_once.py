import json
from unittest.mock import Mock

import pytest
from support.scenario import topics
from support.scenario.files import write_bag
from support.scenario.times import ticks

from pose_eval_ros import InputError, score
from pose_eval_ros.cli.main import main
from pose_eval_ros.io.bags import bag as bag_module
from pose_eval_ros.report.html import page


@pytest.fixture
def bag(tmp_path):
    return write_bag(
        tmp_path / "bag",
        {"/mocap": topics.poses(ticks(0, 4, 50), delay_s=0), "/net": topics.poses(ticks(0.1, 3.9, 10), delay_s=0)},
    )


def test_a_gated_score_opens_its_bag_once_and_builds_one_report(bag, tmp_path, monkeypatch):
    monkeypatch.setattr(bag_module, "open_storage", opened := Mock(wraps=bag_module.open_storage))
    monkeypatch.setattr(page, "results_page", built := Mock(wraps=page.results_page))
    out, sources = tmp_path / "out", ["--truth", "/mocap", "--estimate", "/net"]
    with pytest.raises(SystemExit, match="1"):
        main(["score", str(bag), *sources, "--out", str(out), "--require", "success_rate<0.5"])
    assert (opened.call_count, built.call_count) == (1, 1)
    assert [check["passed"] for check in json.loads((out / "gate.json").read_text())["checks"]] == [False]
    assert "The release gate fails" in (out / "report.html").read_text(encoding="utf-8")


def test_a_malformed_requirement_is_refused_before_anything_is_written(bag, tmp_path):
    with pytest.raises(InputError, match="good enough"):
        score(bag, truth="/mocap", estimate="/net", out=tmp_path / "out", require=["good enough"])
    assert not (tmp_path / "out").exists()
