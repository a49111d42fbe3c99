"""What users stored must open in every later release.

Each folder under stored/ holds a config, a simulated run as the monitor recorded it, and its results, written when
that format was new. exports.tar.gz holds exports of that time, with their files' dates.
Never write them again: add a folder for a new format, and a migration for the old ones.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
from support.commands import pose_eval

from pose_eval_ros import compare, read_results, score
from pose_eval_ros.errors import InputError


@pytest.mark.parametrize("folder", sorted(Path(__file__).with_name("stored").iterdir()), ids=lambda path: path.name)
def test_stored_results_open_and_their_bag_scores_as_it_did(folder, tmp_path):
    stored, fresh = read_results(folder / "results"), score(folder / "bag", folder / "config.yaml")
    assert [episode["cause"] for episode in stored.summary["tracks"][0]["episodes"]] == ["flip"]
    assert stored.config.tolerance_of("drill").limits() == fresh.config.tolerance_of("drill").limits()
    for name in ("stamp_ns", "arrival_ns", "status", "ok"):
        np.testing.assert_array_equal(stored.records[name], fresh.records[name])
    for name in ("estimate", "truth", "translation_m", "rotation_deg"):
        np.testing.assert_allclose(stored.records[name], fresh.records[name], atol=1e-9)
    for name in ("kind", "start_ns", "end_ns"):  # Later rules may find more, as the second do with stale time.
        assert stored.episodes[name].tolist() == fresh.episodes[name][fresh.episodes["kind"] != "stale"].tolist()

    pose_eval("report", shutil.copytree(folder / "results", tmp_path / "results"))
    assert "flip" in (tmp_path / "results/report.html").read_text()
    assert compare(stored, stored).summary["differences"][0]["delta"] == 0
    if stored.protocol["id"] != fresh.protocol["id"]:
        with pytest.raises(InputError, match=r"[Ss]core .* again"):
            compare(stored, fresh)
