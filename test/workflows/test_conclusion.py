import numpy as np
import pytest
from support.scenario.faults import add_noise, plant_fault
from support.scenario.generators import tracking_scenario
from support.scenario.simulator import simulated_scenario

from pose_eval_ros import read_results, score, score_fleet, tables
from pose_eval_ros.analysis.tracking import track_results
from pose_eval_ros.evaluation.records import Output, RunFacts, RunTables
from pose_eval_ros.io import record_store
from pose_eval_ros.tables import LazyTable, take
from pose_eval_ros.workflows.conclusion import conclude
from pose_eval_ros.workflows.publish import save
from pose_eval_ros.workflows.targets import load_targets


def as_if_long(monkeypatch):
    monkeypatch.setattr(record_store, "ROWS_IN_MEMORY", 150)
    monkeypatch.setattr(tables, "LONG_RANGE_ROWS", 20)
    monkeypatch.setattr(tables, "BLOCK_ROWS", 70)
    monkeypatch.setattr(track_results, "MAX_ROWS_LOADED", 0)


def again(results, records):
    ages = {(it["estimator"], it["object"]): it["max_age_s"] for it in results.summary["tracks"]}
    facts = RunFacts([], {}, ages, results.summary["runs"])
    records, *_ = record_store.collect([Output([records])])
    stored = RunTables(records, results.timeline, results.events, results.missed)
    return conclude(results.config, load_targets(results.config), stored, facts)


@pytest.mark.parametrize("drill", [{}, {"symmetry": {"axis": "z", "order": 2}}, {"truth": {"static_in": "world"}}])
def test_records_on_disk_give_the_same_results_and_report(tmp_path, monkeypatch, drill):
    scenario = simulated_scenario(2, faults=["flip", "frozen", "invalid", "drift", "lag"], rate_hz=15)
    config = scenario.config()
    config["objects"]["drill"] = config["objects"]["drill"] | drill
    config["estimators"]["rival"] = next(iter(config["estimators"].values()))
    scored = score(scenario.write_bag(tmp_path / "bag"), config)
    short = again(scored, scored.records)
    save(short, tmp_path / "short")

    as_if_long(monkeypatch)
    long = again(scored, take(scored.records, np.argsort(scored.records["held_ns"], kind="stable")))
    save(long, tmp_path / "long")
    read = read_results(tmp_path / "long")
    assert isinstance(long.records, LazyTable) and isinstance(read.records, LazyTable)
    assert long.summary == short.summary and short.summary["tracks"][0]["episodes"]
    np.testing.assert_equal({name: read.records[name] for name in short.records}, short.records)
    assert (tmp_path / "long/report.html").read_bytes() == (tmp_path / "short/report.html").read_bytes()


def test_a_fleet_on_disk_pools_alike_when_its_bags_come_out_of_order(tmp_path, monkeypatch):
    scenarios = [simulated_scenario(seed, faults=["flip"]) for seed in range(3)]
    bags = [scenario.write_bag(tmp_path / f"bag{number}") for number, scenario in enumerate(scenarios)]
    short = score_fleet(bags, scenarios[0].config(), jobs=1)
    as_if_long(monkeypatch)
    score_fleet(bags[2:], scenarios[0].config(), out=tmp_path / "out", jobs=1)
    long = score_fleet(bags, scenarios[0].config(), out=tmp_path / "out", jobs=1)
    assert isinstance(long.records, LazyTable) and long.summary["tracks"] == short.summary["tracks"]
    np.testing.assert_equal({name: long.records[name] for name in short.records}, short.records)


@pytest.mark.parametrize(("kept_s", "causes"), [(5, ["flip", "unknown"]), (1, ["unknown"] * 2), (0, ["unknown"] * 2)])
def test_episodes_whose_records_a_full_disk_lost_stay_and_have_no_cause(tmp_path, kept_s, causes):
    scenario = tracking_scenario(1)
    plant_fault(scenario, "flip", 2, 3)
    plant_fault(scenario, "jump", 7, 8)
    whole = add_noise(scenario).score(tmp_path)
    results = again(whole, take(whole.records, scenario.estimates.time_s < kept_s))
    save(results, tmp_path / "out")
    found = results.summary["tracks"][0]
    assert [episode["cause"] for episode in found["episodes"]] == causes
    assert found["time_in_tolerance"] == pytest.approx(10 / 12, abs=0.01)
