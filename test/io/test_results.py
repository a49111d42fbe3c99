import json
import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pyarrow.parquet as pq
import pytest
from support.scenario.simulator import simulated_scenario

from pose_eval_ros.errors import InputError
from pose_eval_ros.io import parquet
from pose_eval_ros.io.outputs.guard import guard_files
from pose_eval_ros.io.results import claim, read_json, read_results, write_results


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    objects = {"drill": {"task": {}, "tolerance": {"roll_deg": 3, "tilt_deg": None, "max_age_s": float("inf")}}}
    scenario = simulated_scenario(0, faults=["invalid", "jump"])
    return scenario.score(tmp_path_factory.mktemp("rig"), objects=objects, tolerance={"translation_m": 0.02})


def test_what_is_written_is_read_back(results, tmp_path):
    write_results(results, tmp_path)
    read = read_results(tmp_path)
    assert (read.summary, read.protocol) == (results.summary, results.protocol)
    assert read.config.tolerance_of("drill") == results.config.tolerance_of("drill")
    assert (read.config.frames, read.config.estimators) == (results.config.frames, results.config.estimators)
    for name in ("records", "timeline", "episodes"):
        for column, values in getattr(results, name).items():
            np.testing.assert_array_equal(getattr(read, name)[column], values)
            assert getattr(read, name)[column].dtype == values.dtype


def test_episodes_are_read_in_half_the_memory_of_plain_json(results, tmp_path):
    write_results(results, tmp_path)
    summary = json.loads((path := tmp_path / "summary.json").read_text())
    summary["tracks"][0]["episodes"] *= 1000
    path.write_text(json.dumps(summary))
    sizes = []
    for read in (lambda: json.loads(path.read_text()), lambda: read_json(path, "tracks")):
        tracemalloc.start()
        content = read()
        sizes.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
        assert json.dumps(content) == path.read_text()
    assert sizes[1] < 0.5 * sizes[0]


def test_what_is_unknown_is_null_on_disk(results, tmp_path):
    write_results(results, tmp_path)
    stored, invalid = pq.read_table(tmp_path / "records.parquet"), results.summary["tracks"][0]["counts"]["invalid"]
    assert stored["translation_m"].null_count == invalid > 0
    assert stored["add_m"].null_count == stored["track_id"].null_count == len(stored)
    assert "NaN" not in (tmp_path / "summary.json").read_text()


def test_results_are_not_replaced_unasked_and_other_files_never(results, tmp_path):
    (tmp_path / "config.yaml").write_text("mine")
    claim(tmp_path)
    write_results(results, tmp_path)
    with pytest.raises(InputError, match="--overwrite"):
        claim(tmp_path)
    (tmp_path / "gate.json").write_text('{"format": 1, "checks": []}')
    with guard_files():
        claim(tmp_path, overwrite=True)
        write_results(results, tmp_path)
    assert (tmp_path / "config.yaml").read_text() == "mine"
    assert not (tmp_path / "gate.json").exists()
    with pytest.raises(InputError, match="not a folder"):
        claim(tmp_path / "config.yaml" / "below")


def test_a_full_disk_leaves_the_earlier_results_whole(results, tmp_path, monkeypatch):
    write_results(results, tmp_path)
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match="No space left"), guard_files():
        claim(tmp_path, overwrite=True)
        write_results(results, tmp_path)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("name", ["summary.json", "protocol.json", "records.parquet", "resolved_config.yaml"])
@pytest.mark.parametrize("content", [None, b"", b"[1]", b"\xff\x00PAR1"])
def test_a_damaged_folder_names_the_file(results, tmp_path, name, content):
    write_results(results, tmp_path)
    (tmp_path / name).unlink() if content is None else (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        read_results(tmp_path)


def test_another_format_is_refused(results, tmp_path, monkeypatch):
    write_results(results, tmp_path)
    (tmp_path / "summary.json").write_text(json.dumps(results.summary | {"format": 2}))
    with pytest.raises(InputError, match="has format 2"):
        read_results(tmp_path)
    monkeypatch.setattr(parquet, "FORMAT", 2)
    with pytest.raises(InputError, match="has format 1"):
        parquet.read_table(tmp_path / "records.parquet")


def test_the_tables_are_plain_parquet_and_need_no_pandas(tmp_path):
    script = f"""
import sys, numpy as np
from pose_eval_ros.io.parquet import read_table, write_table
table = dict(t=np.array(["é", "", "é"], object), f=np.array([np.inf, 2, np.nan]), i=np.arange(3), b=np.arange(3) > 1)
write_table({str(tmp_path / "t")!r}, table, {{}})
np.testing.assert_equal(read_table({str(tmp_path / "t")!r}), table)
assert "pandas" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    expected = {"t": ["é", None, "é"], "f": [np.inf, 2, None], "i": [0, 1, 2], "b": [False, False, True]}
    assert pq.read_table(tmp_path / "t").to_pydict() == expected
