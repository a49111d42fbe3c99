import numpy as np
import pytest
from support.scenario import topics
from support.scenario.files import write_bag
from support.scenario.motions import glide
from support.scenario.times import ns

from pose_eval_ros.analysis.tracking.success import success_by_error, supported_tolerance
from pose_eval_ros.report.track_text import task
from pose_eval_ros.workflows.score import score

STARTS_S = np.array([1.0, 4.0, 7.0, 10.0])
REPORTS_S, SUCCESS = STARTS_S + 2.5, [True, False, True, False]


def picks(folder, outcomes="/outcome", max_age_s=np.inf, **settings):
    """Four attempts of 2 s with one look each, which miss by 10, 80, 20 and 30 mm. A wild look follows the third."""
    looks_s = np.array([1.5, 4.5, 7.5, 9.2, 10.5])
    estimates = glide(0 * looks_s) + np.outer([0.01, 0.08, 0.02, 0.5, 0.03], np.eye(7)[0])
    bag = write_bag(
        folder / "bag",
        {
            "/truth": topics.poses(np.arange(0, 13, 0.05), glide(np.zeros(260)), delay_s=0),
            "/estimate": topics.poses(looks_s, estimates, delay_s=0),
            "/active": topics.flags(np.column_stack([STARTS_S, STARTS_S + 2]).ravel(), [True, False] * 4),
            "/outcome": topics.flags(REPORTS_S, SUCCESS),
        },
    )
    config = {
        "objects": {"part": {}},
        "estimators": {"looker": {"source": "/estimate"}},
        "frames": [{"child": "part", "source": "/truth"}],
        "tolerance": {"max_age_s": max_age_s},
        "active": "/active",
        "outcomes": outcomes,
    }
    return score(bag, config | settings).summary["tracks"][0]


def each(section, name):
    return [entry[name] for entry in section["each"]]


def test_each_attempt_has_the_pose_that_it_ended_with_and_its_outcome(tmp_path):
    track = picks(tmp_path)
    attempts = track["attempts"]
    assert (attempts["count"], attempts["success_rate"]) == (4, 0.75)
    assert each(attempts, "start_ns") == ns(STARTS_S).tolist()
    assert each(attempts, "state") == ["ok", "error", "ok", "ok"] and each(attempts, "outcome") == SUCCESS
    assert each(attempts, "time_in_tolerance") == pytest.approx([1, 0.25, 0.75, 0.75])
    for section in (attempts, track["outcomes"]):
        assert each(section, "translation_m") == pytest.approx([0.01, 0.08, 0.02, 0.03], abs=1e-4)
    assert track["outcomes"]["by_state"]["ok"] == {"count": 3, "successes": 2}


def test_without_attempts_an_outcome_has_the_pose_of_its_own_moment(tmp_path):
    track = picks(tmp_path, active=None)
    assert track["attempts"] is None
    assert each(track["outcomes"], "translation_m") == pytest.approx([0.01, 0.08, 0.5, 0.03], abs=1e-4)


def test_an_attempt_with_an_expired_pose_fails_and_stays_in_the_count(tmp_path):
    track = picks(tmp_path, max_age_s=1.0)
    assert each(track["attempts"], "state") == ["lost"] * 4 and track["attempts"]["success_rate"] == 0
    assert track["outcomes"]["count"] == 4 and each(track["outcomes"], "translation_m") == [None] * 4


def test_a_file_of_outcomes_gives_what_the_topic_gives(tmp_path):
    rows = zip(ns([*REPORTS_S, 500.0]), [*SUCCESS, True])
    (tmp_path / "picks.csv").write_text("time_ns,success\n" + "".join(f"{at},{value}\n" for at, value in rows))
    (tmp_path / "file").mkdir()
    from_topic, from_file = picks(tmp_path), picks(tmp_path / "file", str(tmp_path / "picks.csv"))
    assert from_file["attempts"] == from_topic["attempts"]
    assert from_file["outcomes"] == from_topic["outcomes"] | {"outside_the_run": 1}


def trials(seed, count=300):
    random = np.random.default_rng(seed)
    return {"across_m": random.uniform(0, 0.02, count), "roll_deg": random.uniform(0, 12, count)}, random.random(count)


@pytest.mark.parametrize("seed", range(5))
def test_the_limits_of_a_gripper_are_found_from_its_outcomes(seed):
    errors, luck = trials(seed)
    errors["approach_m"] = trials(seed + 99)[0]["across_m"]
    success = luck < np.where((errors["across_m"] < 0.012) & (errors["roll_deg"] < 8), 0.92, 0.05)
    found = supported_tolerance(errors, success)
    assert (found["limits"]["across_m"], found["limits"]["roll_deg"]) == pytest.approx((0.012, 8), rel=0.06)
    assert found["limits"]["approach_m"] is None
    assert found["inside"]["success_rate"] > 0.85 and found["outside"]["success_rate"] < 0.12


@pytest.mark.parametrize("seed", range(5))
def test_a_limit_lies_where_half_the_grasps_fail_however_many_outcomes_there_are(seed):
    errors, luck = trials(seed, 5000)
    # Success falls steadily from 8 to 16 mm, and one in ten grasps fails from 4° of roll.
    chance = np.interp(errors["across_m"], [0.008, 0.016], [1, 0]) * np.where(errors["roll_deg"] < 4, 1, 0.9)
    limits = supported_tolerance(errors, luck < chance)["limits"]
    assert limits == {"across_m": pytest.approx(0.012, abs=0.0012), "roll_deg": None}


@pytest.mark.parametrize("seed", range(5))
def test_the_axis_that_decides_is_limited_and_not_the_distance_that_goes_with_it(seed):
    x, y = np.abs(np.random.default_rng(seed).normal(0, 0.012, (2, 300)))
    errors = {"across_m": np.hypot(x, y), "across_x_m": x, "across_y_m": y}
    found = supported_tolerance(errors, y < 0.014)
    assert found["limits"] == {"across_m": None, "across_x_m": None, "across_y_m": pytest.approx(0.014, rel=0.05)}
    assert np.array_equal(y < found["limits"]["across_y_m"], y < 0.014)  # A tolerance passes what is strictly below.


def test_outcomes_that_do_not_depend_on_the_error_seldom_support_a_limit():
    found = [supported_tolerance(errors, luck < 0.7)["limits"] for errors, luck in map(trials, range(100))]
    assert sum(any(limits.values()) for limits in found) <= 5


def said_of(errors, success):
    outcomes = {"count": len(success), "success_rate": success.mean(), "outside_the_run": 0}
    outcomes["supported_tolerance"] = supported_tolerance(errors, success)
    return dict(task({"attempts": None, "outcomes": outcomes}))["The data support"]


def test_no_effect_is_said_only_of_errors_that_many_outcomes_tried():
    errors, luck = trials(0, 900)
    found = supported_tolerance(errors, luck < 0.8)["no_effect_up_to"]
    assert found == pytest.approx({"across_m": 0.02 * 5 / 6, "roll_deg": 12 * 5 / 6}, rel=0.05)
    assert "success holds up to across the approach 1" in said_of(errors, luck < 0.8)


def test_outcomes_that_could_not_show_an_effect_say_so():
    few, _ = trials(0, 8)
    many, luck = trials(0)
    for errors, success in [
        (few, few["across_m"] < 0.01),  # The error decides every one.
        (few, np.ones(8, bool)),
        (many, luck < 0),
        ({"across_m": np.full(300, 0.001)}, luck < 0.7),
        ({"across_m": np.full(300, np.nan)}, luck < 0.7),
    ]:
        assert "cannot show whether" in said_of(errors, success)


def test_success_is_binned_by_error():
    bins = success_by_error(np.append(np.arange(10.0)[::-1], np.nan), np.arange(11) > 3)
    assert [(b["from"], b["to"], b["count"], b["success_rate"]) for b in bins] == [(0, 4, 5, 1), (5, 9, 5, 0.2)]
