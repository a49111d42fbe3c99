from dataclasses import replace

import numpy as np
import pytest
from support.scenario.simulator import simulated_scenario

from pose_eval_ros import bop, score
from pose_eval_ros.analysis.evidence import with_evidence
from pose_eval_ros.analysis.statistics.measures import scores
from pose_eval_ros.analysis.statistics.tracking_trials import tracking_trials
from pose_eval_ros.analysis.statistics.trials import Clusters
from pose_eval_ros.metrics.curves import auc


def write_poses(path, rows):
    """Rows of time, x and z, with no rotation. An x of None is a miss."""
    lines = [f"{t:.2f} 0 0 0 0 0 0 0" if x is None else f"{t:.2f} {x} 0 {z} 0 0 0 1" for t, x, z in rows]
    path.write_text("\n".join(lines))
    return str(path)


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faulty")
    scenario = simulated_scenario(5, faults=["flip", "invalid", "drift", "late", "jump"])
    return scenario, scenario.write_bag(folder / "bag"), score(folder / "bag", scenario.config())


def test_the_trials_give_the_summarys_own_rates(faulty):
    results = faulty[2]
    parts, track = tracking_trials(results), results.summary["tracks"][0]
    found = scores(parts, Clusters(parts), "tracking")
    for name in ("time_in_tolerance", "success_rate"):
        assert found[name].value == pytest.approx(track[name], abs=1e-9)
        assert track["ci95"][name][0] < track[name] < track["ci95"][name][1]
    assert track["clusters"]["unit"] == "time blocks"
    assert "weaker" in track["clusters"]["note"]


def test_losses_and_slices_add_up(faulty):
    track = faulty[2].summary["tracks"][0]
    assert track["counts"]["invalid"] > 0
    assert sum(track["loss"]["time"].values()) == pytest.approx(1 - track["time_in_tolerance"])
    assert sum(track["loss"]["samples"].values()) == pytest.approx(1 - track["success_rate"])
    assert {"range_m", "azimuth_deg", "elevation_deg", "speed_m_per_s"} <= set(track["slices"])
    for bins in track["slices"].values():
        assert sum(it["count"] for it in bins.values()) == track["counts"]["estimates"]
        assert sum(it["count"] * it["value"] for it in bins.values()) == pytest.approx(faulty[2].records["ok"].sum())
    assert track["auc"]["translation_10cm"] == pytest.approx(auc(faulty[2].records["translation_m"], 0.1))


def test_known_errors_give_known_numbers(tmp_path):
    """Far away the estimates are 6 cm off. Near, one is a miss and one is 30 cm off."""
    z = np.repeat([0.6, 1.1], 10) + np.arange(20) / 1e4  # A truth that stops dead would be a freeze.
    x = [None, 0.3, *[0.02] * 8, *[0.06] * 10]
    truth = write_poses(tmp_path / "truth.txt", [(i / 10, 0, z[i]) for i in range(20)])
    estimate = write_poses(tmp_path / "estimate.txt", [(i / 10, x[i], z[i]) for i in range(20)])
    track = score(truth=truth, estimate=estimate).summary["tracks"][0]
    assert track["catastrophic_rate"] == pytest.approx(2 / 20)
    assert track["auc"]["translation_10cm"] == pytest.approx((8 * 0.8 + 10 * 0.4) / 20)
    assert track["loss"]["samples"] == pytest.approx(
        {"missed": 0.05, "wrongly_ranked": 0, "wrongly_posed": 0.55, "extra": 0}
    )
    far = track["slices"]["range_m"]["1 to 1.25 m"]
    assert (far["count"], far["value"]) == (10, 0)
    assert track["slices"]["speed_m_per_s"]["100 cm/s or more"]["count"] == 1


def test_micro_weighs_samples_and_macro_weighs_objects(tmp_path):
    def source(name, count, x):
        return write_poses(tmp_path / f"{name}.txt", [(i * 3 / count, x, 1) for i in range(count)])

    config = {
        "objects": {"big": {}, "small": {}},
        "frames": [{"child": name, "source": source(name, 60, 0)} for name in ("big", "small")],
        "estimators": {
            "a": {"source": source("a", 30, 0.001), "object": "big"},
            "b": {"source": source("b", 10, 0.2), "object": "small"},
        },
    }
    results = score(config=config)
    one_name = {
        name: np.full(len(table["estimator"]), "one", object)
        for name, table in (("records", results.records), ("timeline", results.timeline))
    }
    tracks = [track | {"estimator": "one"} for track in results.summary["tracks"]]
    joined = replace(
        results,
        summary=results.summary | {"tracks": tracks},
        **{name: getattr(results, name) | {"estimator": names} for name, names in one_name.items()},
    )
    overall = with_evidence(joined).summary["estimators"]["one"]
    assert (overall["success_rate"], overall["macro"]["success_rate"]) == pytest.approx((0.75, 0.5))
    assert {name: it["count"] for name, it in overall["slices"]["object"].items()} == {"big": 30, "small": 10}


def test_a_wrong_candidate_above_a_right_one_is_wrongly_ranked(tmp_path):
    truth = write_poses(tmp_path / "truth.txt", [(i / 10, 0, 1) for i in range(4)])
    estimate = write_poses(tmp_path / "estimate.txt", [(i / 10, x, 1) for i in range(4) for x in (0.01, 0.4)])
    results = score(truth=truth, estimate=estimate)
    assert results.summary["tracks"][0]["counts"]["unmatched"] == 4
    ranked = replace(results, records=results.records | {"score": np.array([0.9, 0.1] * 3 + [0.2, 0.8])})
    [trials] = tracking_trials(ranked)
    assert trials.losses == {"missed": 0, "wrongly_ranked": 1, "wrongly_posed": 0, "extra": 3}


def test_tags_are_slices(tmp_path):
    results = simulated_scenario(0, 2).score(tmp_path, tags={"lighting": "dim"})
    assert list(results.summary["tracks"][0]["slices"]["tag:lighting"]) == ["dim"]


@pytest.mark.parametrize(
    ("task", "headline", "loss"), [("localization", "recall", "samples"), ("detection", "ap", "ap")]
)
def test_bop_losses_add_up_to_what_the_score_lacks(data, task, headline, loss):
    results = bop(
        data / "bop/results/megapose_lmo-test.csv", data / "bop/lmo", task=task, errors="mssd,mspd", classic=True
    )
    summary = with_evidence(results).summary
    published = {"recall": (0.4941176471 + 0.6067128028) / 2, "ap": (0.4400081055 + 0.5685263874) / 2}[headline]
    assert summary[headline] == pytest.approx(published, abs=1e-9)
    assert sum(summary["loss"][loss].values()) == pytest.approx(1 - published)
    assert min(summary["loss"][loss].values()) > 0
    assert summary["ci95"][headline][0] < published < summary["ci95"][headline][1]
    assert summary["auc"]["add_10cm"] == pytest.approx(summary["classic"]["add_auc_10cm"])
    assert sum(it["count"] for it in summary["slices"]["visibility"].values()) == summary["counts"]["targets"]
