"""An estimator that never spoke in a bag is lost, and the others are worked on as usual."""

import json

import numpy as np
import pytest
from support.commands import pose_eval_json, refusal
from support.scenario import topics
from support.scenario.files import write_bag

from pose_eval_ros.workflows.score import score

TIMES = np.arange(0, 6, 0.04)
SILENT = {"absent": "/other/pose", "empty": "/empty", "misspelt": "/spare/poze", "on_tf": "tf:camera:unseen"}


@pytest.fixture
def bag(tmp_path):
    sent = dict.fromkeys(["/truth", "/net", "/spare/pose"], topics.poses(TIMES, delay_s=0))
    sent |= {"/empty": topics.poses([]), "/tf": topics.transforms(TIMES, "a", "b", delay_s=0)}
    return write_bag(tmp_path / "bag", sent)


def config(bag, **sources):
    estimators = {name: {"source": source} for name, source in sources.items()}
    content = {"objects": {"mug": {}}, "estimators": estimators, "frames": [{"child": "mug", "source": "/truth"}]}
    (path := bag.with_name("config.yaml")).write_text(json.dumps(content))
    return path


def silences(summary):
    return [f"{it['message']} {it['fix']}" for it in summary["findings"] if it["code"] == "estimator_silent"]


@pytest.mark.parametrize("how", SILENT)
def test_it_is_scored_as_lost_and_the_other_as_if_alone(bag, how):
    summary = score(bag, config(bag, quiet=SILENT[how], net="/net"), out=bag.with_name("out")).summary
    quiet, net = summary["tracks"]
    assert quiet["time_in_tolerance"] == 0 and quiet["time_s"]["lost"] > 4
    assert net == score(bag, config(bag, net="/net")).summary["tracks"][0]
    (said,) = silences(summary)
    assert "quiet" in said and ("Did you mean /spare/pose?" in said or how != "misspelt")


@pytest.mark.parametrize("how", ["absent", "empty"])
def test_doctor_calibrate_and_export_work_on_the_other(bag, how):
    inputs = bag, "-c", config(bag, quiet=SILENT[how], net="/net")
    examined = pose_eval_json("doctor", *inputs, status=1)
    assert [track["estimator"] for track in examined["tracks"]] == ["net"] and silences(examined)
    assert pose_eval_json("calibrate", *inputs, "--fit", "time")["estimator"] == "net"
    exported = pose_eval_json("export", *inputs, "--out", bag.with_name("tum"))
    assert [(it["estimator"], it["estimates"]) for it in exported["trajectories"]] == [("net", len(TIMES))]
    assert silences(exported)


@pytest.mark.parametrize("other", ["absent", "empty", "on_tf"])
def test_it_is_an_error_if_no_estimator_spoke(bag, other):
    assert "Did you mean /net?" in refusal("score", bag, "-c", config(bag, a="/nett", b=SILENT[other]), "--json")
