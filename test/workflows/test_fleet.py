import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.clusters import dask_cluster, wait_until
from support.scenario.simulator import failing_scenario

from pose_eval_ros import compare, read_results, score, score_fleet
from pose_eval_ros.analysis.gate import check_comparison
from pose_eval_ros.errors import InputError
from pose_eval_ros.workflows.executors import DIED, run_all

CONFIG = failing_scenario(0, 0, seconds=1).config()


@pytest.fixture(scope="module")
def bags(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bags")
    return [
        failing_scenario(seed, seed % 5 / 5, seconds=1 + seed % 2).write_bag(folder / f"run{seed:03}")
        for seed in range(100)
    ]


def statuses(results):
    return [bag["status"] for bag in results.summary["bags"]]


def assert_same(a, b):
    assert a.summary == b.summary
    np.testing.assert_equal([a.records, a.timeline, a.episodes], [b.records, b.timeline, b.episodes])


def test_the_pool_is_the_sum_of_its_bags_in_any_number_of_processes(bags, tmp_path):
    (tmp_path / "tags.csv").write_text(
        "bag,lighting\n" + "".join(f"{bag.name},{'dim' if i else 'bright'}\n" for i, bag in enumerate(bags))
    )
    pooled = score_fleet(bags[:4], CONFIG, tags=tmp_path / "tags.csv", jobs=1)
    alone = [score(bag, CONFIG).summary["tracks"][0] for bag in bags[:4]]
    track = pooled.summary["tracks"][0]
    good_s, judged_s = (sum(it["time_s"][key] for it in alone) for key in ("ok", "judged"))
    assert track["time_in_tolerance"] == pytest.approx(good_s / judged_s)
    assert [bag["tracks"][0]["success_rate"] for bag in pooled.summary["bags"]] == [it["success_rate"] for it in alone]
    assert (track["clusters"]["unit"], track["clusters"]["count"]) == ("runs", 4)
    bright = track["slices"]["tag:lighting"]["bright"]
    assert (bright["count"], bright["value"]) == (alone[0]["counts"]["estimates"], 1)
    assert_same(score_fleet(bags[:4], CONFIG, tags=tmp_path / "tags.csv", jobs=2), pooled)


def test_a_failed_bag_stays_in_the_score_and_a_rerun_takes_up_only_that_one(bags, tmp_path):
    broken, out = tmp_path / "broken", tmp_path / "out"
    broken.mkdir()
    (broken / "broken.mcap").write_bytes(b"not a bag")
    sound = score_fleet(bags[:3], CONFIG, jobs=1)
    first = score_fleet([*bags[:3], broken], CONFIG, out=out, jobs=1)
    assert statuses(first) == ["scored"] * 3 + ["failed"]
    assert "broken" in first.summary["bags"][3]["error"]
    assert "bag_failed" in [finding["code"] for finding in first.summary["findings"]]
    for name in ("time_in_tolerance", "success_rate"):
        assert first.summary["tracks"][0][name] == pytest.approx(sound.summary["tracks"][0][name] * 3 / 4)
    checks = check_comparison(compare(sound, out).summary, ["success_rate>0"])
    assert [it.passed for it in checks] == [True, False]

    shutil.rmtree(broken)
    shutil.copytree(bags[3], broken)
    second = score_fleet([*bags[:3], broken], CONFIG, out=out, jobs=1)
    assert statuses(second) == ["reused"] * 3 + ["scored"]
    assert second.summary["tracks"] == score_fleet(bags[:4], CONFIG, jobs=1).summary["tracks"]
    assert read_results(out).summary == second.summary
    assert read_results(out / second.summary["bags"][0]["folder"]).summary == score(bags[0], CONFIG).summary


def test_stale_results_are_never_reused(bags, tmp_path):
    copies = [shutil.copytree(bag, tmp_path / str(index) / "same_name") for index, bag in enumerate(bags[:2])]
    out = tmp_path / "out"
    score_fleet(copies, CONFIG, out=out, jobs=1)
    os.utime(next(copies[0].glob("*.mcap")), (1, 1))
    assert statuses(score_fleet(copies, CONFIG, out=out, jobs=1)) == ["scored", "reused"]
    stricter = CONFIG | {"tolerance": {"translation_m": 0.001}}
    with pytest.raises(InputError, match="other settings"):
        score_fleet(copies, stricter, out=out, jobs=1)
    assert statuses(score_fleet(copies, stricter, out=out, overwrite=True, jobs=1)) == ["scored", "scored"]


def test_bad_fleets_are_refused(bags, tmp_path):
    with pytest.raises(InputError, match="given 2 times"):
        score_fleet([bags[0], bags[0] / ".." / bags[0].name], CONFIG)
    with pytest.raises(InputError, match="None of the 2 bags"):
        score_fleet([tmp_path / "a", tmp_path / "b"], CONFIG, jobs=1)
    score(bags[0], CONFIG, out=tmp_path / "single")
    with pytest.raises(InputError, match="exists already"):
        score_fleet(bags[:2], CONFIG, out=tmp_path / "single")


def test_a_job_that_kills_its_process_fails_alone():
    work = ["1", f"__import__('signal').raise_signal({int(signal.SIGKILL)})", "3", "4", "5", "6"]
    assert dict(run_all(eval, work, 2, None)) == {0: 1, 1: DIED, 2: 3, 3: 4, 4: 5, 5: 6}


def test_100_bags_on_a_cluster_that_loses_a_worker_equal_the_serial_result(bags, tmp_path):
    pytest.importorskip("distributed", reason="Dask is not installed: pip install 'pose_eval_ros[cluster]'")
    out = tmp_path / "out"
    with dask_cluster(tmp_path, workers=2) as (address, workers), ThreadPoolExecutor(1) as thread:
        running = thread.submit(score_fleet, bags, CONFIG, out=out, scheduler=address)
        wait_until(lambda: running.done() or any(out.glob("bags/*")))
        workers[0].kill()
        assert not running.done()
        pooled = running.result()
    assert statuses(pooled) == ["scored"] * 100
    assert_same(pooled, score_fleet(bags, CONFIG, jobs=1))
