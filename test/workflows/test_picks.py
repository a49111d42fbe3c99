"""Nine picks of three objects by an arm with a wrist camera, with planted errors."""

import numpy as np
import pytest
from support.bag_and_live import from_bag
from support.picks import CLOSE_S, FLIP, GRIPPER, LOOK_S, SECONDS, STARTS_S, Picks, codes, each, joint_states, names
from support.scenario import topics
from support.scenario.files import write_bag
from support.scenario.times import ns, seconds, ticks

from pose_eval_ros.errors import InputError
from pose_eval_ros.workflows.fleet import score_fleet
from pose_eval_ros.workflows.score import score

ERRORS = {1: 0.03, 4: FLIP, 8: 0.2}
STATES = ["error" if pick in ERRORS else "ok" for pick in range(9)]
SHIFTS_M = [0, 0.03, 0, 0, 0, 0, 0, 0, 0.2]
TARGETS = ["mug", "box", "can"] * 3
BOLTS = {"bodies": ("bolt_0", "bolt_1", "bolt_2"), "classes": ("bolt",) * 3}


def until_closing(targets):
    """`active` that ends as the gripper starts to close."""
    return {
        "/target": names(np.add.outer(STARTS_S, [0, CLOSE_S]).ravel(), [it for name in targets for it in (name, "")])
    }


def tallies(results):
    return {it["object"]: (it["attempts"]["count"], it["attempts"]["success_rate"]) for it in results.summary["tracks"]}


@pytest.mark.parametrize(
    "settings",
    [{"gripper": GRIPPER}, {"gripper": GRIPPER, "active": "/target"}, {"gripper": GRIPPER, "active": "/busy"}],
    ids=["gripper", "named", "bool"],
)
def test_each_grasp_counts_for_its_target_only_as_the_gripper_starts_to_close(tmp_path, settings):
    results = Picks(ERRORS).score(tmp_path, **settings)
    assert tallies(results) == {"mug": (3, 1), "box": (3, pytest.approx(1 / 3)), "can": (3, pytest.approx(2 / 3))}
    assert each(results, "instance") == TARGETS and each(results, "state") == STATES
    assert seconds(each(results, "time_ns")) == pytest.approx(STARTS_S + CLOSE_S, abs=0.021)
    assert each(results, "cause") == [None, "jump", None, None, "flip", None, None, None, "jump"]
    assert each(results, "outcome") == each(results, "success", "outcomes") == [it == "ok" for it in STATES]
    for section in ("attempts", "outcomes"):
        assert each(results, "translation_m", section) == pytest.approx(SHIFTS_M, abs=1e-6)
    assert each(results, "pose") == ["held"] * 9 and each(results, "truth_age_s") == [0] * 9
    assert not codes(results) & {"no_target", "empty_closings", "outcomes_outside", "answers_on_request"}
    inactive_s = results.summary["tracks"][0]["time_s"]["unjudged_by_reason"]["inactive"]
    spans = {None: SECONDS / 5.7, "/target": 3, "/busy": 9}[settings.get("active")]
    assert inactive_s == pytest.approx(SECONDS - spans * 5.7, abs=0.05)


def test_a_named_target_is_charged_alone_and_an_unknown_name_is_reported(tmp_path):
    results = Picks(ERRORS).score(tmp_path, until_closing([*TARGETS[:7], "spoon", "can"]), active="/target")
    assert each(results, "state") == STATES[:7] + STATES[8:] and tallies(results)["mug"] == (3, 1)
    assert each(results, "success", "outcomes") == [it == "ok" for it in STATES[:7] + STATES[8:]]
    mug = results.summary["tracks"][0]
    assert (mug["time_s"]["judged"], mug["time_in_tolerance"]) == (pytest.approx(9), 1)
    assert (~results.records["idle"][results.records["object"] == "mug"]).sum() == 3 * 31
    assert any(it["code"] == "unknown_target" and "'spoon'" in it["message"] for it in results.summary["findings"])


def test_an_outcome_that_the_next_target_overtakes_stays_with_its_attempt(tmp_path):
    changed = {"/target": names(np.append(STARTS_S, 55), [*TARGETS, ""])}
    changed["/succeeded"] = topics.flags(STARTS_S + 6.001, [it == "ok" for it in STATES])
    results = Picks().score(tmp_path, changed, active="/target")
    assert each(results, "outcome") == [it == "ok" for it in STATES]
    assert each(results, "time_ns") == ns(STARTS_S + 6).tolist()


def test_attempts_that_nothing_gives_a_target_say_so(tmp_path):
    results = Picks(ERRORS).score(tmp_path, active="/busy")
    assert "no_target" in codes(results) and tallies(results)["mug"][0] == 9
    results = Picks(ERRORS, **BOLTS).score(tmp_path, until_closing(["bolt"] * 9), active="/target")
    assert "no_target" in codes(results) and each(results, "state") == STATES
    results = Picks(ERRORS).score(tmp_path, gripper=GRIPPER | {"tool": "tcp"})
    assert "tool_unknown" in codes(results) and tallies(results)["mug"][0] == 9


def test_the_tool_or_a_name_tells_identical_objects_apart(tmp_path):
    picks = Picks(ERRORS, **BOLTS)
    by_tool = picks.score(
        tmp_path, names_of_all := {"/target": names([0.5], ["bolt"])}, active="/target", gripper=GRIPPER
    )
    by_name = picks.score(tmp_path, names_of_all | until_closing(picks.bodies * 3), active="/target")
    for results in (by_tool, by_name):
        assert each(results, "instance") == list(picks.bodies * 3) and each(results, "state") == STATES
        assert "no_target" not in codes(results)


def test_a_closing_near_nothing_is_counted_apart_and_a_regrip_is_no_new_attempt(tmp_path):
    picks, time_s = Picks(), ticks(0, SECONDS, 50)
    narrowed = np.interp(
        time_s, [1.4, 1.6, 4, 4.3, 5, 5.1, 6, 6.3], [0.04, 0.03, 0.03, 0.015, 0.015, 0.005, 0.005, 0.04]
    )
    finger = np.where(time_s < 7, narrowed, picks.finger(time_s))
    results = picks.score(tmp_path, {"/joint_states": joint_states(time_s, {"finger": finger})}, gripper=GRIPPER)
    assert seconds(each(results, "time_ns")) == pytest.approx(STARTS_S + CLOSE_S, abs=0.021)
    assert seconds(results.events["time_ns"][results.events["kind"] == "empty_closing"]) == pytest.approx([1.4])
    assert "empty_closings" in codes(results)


def test_a_wrong_joint_or_travel_is_reported(tmp_path):
    assert {"joint_missing", "no_closings"} <= codes(Picks().score(tmp_path, gripper=GRIPPER | {"joint": "thumb"}))
    assert "no_closings" in codes(Picks().score(tmp_path, gripper=GRIPPER | {"open": 40}))
    with pytest.raises(InputError, match="JointState"):
        Picks().score(tmp_path, gripper=GRIPPER | {"source": "/busy"})
    with pytest.raises(InputError, match=r"on_request.*add active: or gripper:"):
        Picks().score(tmp_path, net={"on_request": True})


@pytest.mark.parametrize("kinds", [{}, BOLTS], ids=["objects", "instances"])
def test_a_recent_truth_serves_for_a_hidden_object_at_rest(tmp_path, kinds):
    results = Picks({1: 0.03, 4: FLIP}, hidden_s=(2.201, 3.2), **kinds).score(tmp_path, gripper=GRIPPER)
    assert each(results, "state") == [*STATES[:8], "ok"] and each(results, "cause")[4] == "flip"
    assert each(results, "truth_age_s") == pytest.approx([0.8] * 9, abs=0.021)
    assert each(results, "translation_m") == pytest.approx([*SHIFTS_M[:8], 0], abs=1e-6)


@pytest.mark.parametrize("unseen", [{"hidden_s": (2.2, 3.2), "belt_m_per_s": 0.005}, {"hidden_s": (-0.5, 3.2)}])
def test_an_old_truth_or_that_of_a_moving_object_never_serves(tmp_path, unseen):
    results = Picks(**unseen).score(tmp_path, gripper=GRIPPER)
    assert each(results, "state") == ["unjudged"] * 9 and each(results, "instance") == TARGETS


@pytest.mark.parametrize("sent", [{}, {"restamped": True}, {"frame": "base"}, {"frame": "base", "restamped": True}])
def test_a_stack_that_plans_once_is_judged_by_the_pose_that_it_committed_to(tmp_path, sent):
    picks = Picks(ERRORS)
    changed = {"/detections": picks.detections(ticks(0, SECONDS - 0.2, 10), wrong_until_s=1)}
    changed["/committed"] = picks.committed(**sent)
    results = picks.score(tmp_path, changed, {"committed": "/committed"}, gripper=GRIPPER)
    assert each(results, "instance") == TARGETS and each(results, "pose") == ["committed"] * 9
    assert each(results, "state") == STATES and each(results, "cause")[4] == "flip"
    assert each(results, "translation_m") == pytest.approx(SHIFTS_M, abs=1e-6)


def test_a_committed_pose_goes_stale_and_serves_one_attempt(tmp_path):
    picks = Picks(belt_m_per_s=0.01)
    kind, rows = picks.committed()
    results = picks.score(tmp_path, {"/committed": (kind, rows[:6])}, {"committed": "/committed"}, gripper=GRIPPER)
    assert each(results, "state") == ["stale"] * 6 + ["ok"] * 3 and "not_committed" in codes(results)
    assert each(results, "translation_m")[:6] == pytest.approx([0.025] * 6, abs=3e-4)
    nowhere = {"/committed": picks.committed(frame="nowhere")}
    results = picks.score(tmp_path, nowhere, {"committed": "/committed"}, gripper=GRIPPER)
    assert each(results, "state") == ["unjudged"] * 9 and "committed_frame" in codes(results)


@pytest.mark.parametrize("answers", ["the target", "all objects"])
@pytest.mark.parametrize("settings", [{"gripper": GRIPPER, "active": "/target"}, {"active": "/target"}])
def test_an_estimator_on_request_is_charged_for_its_answers_only(tmp_path, answers, settings):
    picks, asked = Picks(ERRORS, hidden_s=(1.5, 2)), np.array([0, 1, 2, 3, 4, 5, 7, 8])
    only = asked % 3 if answers == "the target" else None
    changed = {"/detections": picks.detections(STARTS_S[asked] + LOOK_S, only)}
    changed |= {} if "gripper" in settings else until_closing(TARGETS)
    results = picks.score(tmp_path, changed, {"on_request": True}, **settings)
    unanswered = "ok" if only is None and "gripper" in settings else "lost"  # It grasped by the look before.
    assert each(results, "state") == [*STATES[:6], unanswered, *STATES[7:]]
    episodes = sorted(zip(*(results.episodes[name].tolist() for name in ("start_ns", "object", "kind"))))
    lost = [("mug", "lost")] * (unanswered == "lost")
    assert [it[1:] for it in episodes] == [("box", "error"), ("box", "error"), *lost, ("can", "error")]
    assert each(results, "cause")[4] == "flip" and results.summary["tracks"][0]["counts"]["missed"] == len(lost)
    assert results.summary["tracks"][2]["time_s"]["judged"] == pytest.approx(3 * (2.45 - 0.5), abs=0.1)


def test_an_estimator_that_answers_once_for_each_attempt_is_told_of_on_request(tmp_path):
    picks = Picks(ERRORS)
    changed = {"/detections": picks.detections(STARTS_S + LOOK_S, np.arange(9) % 3)}
    assert "answers_on_request" in codes(picks.score(tmp_path, changed, gripper=GRIPPER))
    results = picks.score(tmp_path, changed, {"on_request": True}, gripper=GRIPPER)
    assert each(results, "state") == STATES and "answers_on_request" not in codes(results)
    assert results.episodes["kind"].tolist() == ["error"] * 3


def test_a_window_and_a_fleet_keep_each_grasp_and_its_outcome(tmp_path):
    picks = Picks(ERRORS)
    config = picks.config(gripper=GRIPPER, active="/target")
    bags = [write_bag(tmp_path / name, each.topics()) for name, each in (("a", picks), ("b", Picks(belt_m_per_s=1e-3)))]
    assert each(score(bags[0], config, start_s=8, end_s=33), "state") == STATES[1:5]
    fleet = score_fleet(bags, config, jobs=1)
    assert tallies(fleet) == {"mug": (6, 1), "box": (6, pytest.approx(4 / 6)), "can": (6, pytest.approx(5 / 6))}
    assert [track["outcomes"]["count"] for track in fleet.summary["tracks"]] == [6, 6, 6]


def test_a_bag_that_was_logged_on_another_clock_gives_the_same_grasps(tmp_path):
    picks = Picks(ERRORS)
    sent = picks.topics() | {"/committed": picks.committed()}
    later = {name: (kind, [(at_ns + 10**15, data) for at_ns, data in rows]) for name, (kind, rows) in sent.items()}
    results = picks.score(tmp_path, later, {"committed": "/committed"}, gripper=GRIPPER, active="/target")
    assert each(results, "state") == STATES and each(results, "outcome") == [it == "ok" for it in STATES]
    assert seconds(each(results, "time_ns")) == pytest.approx(STARTS_S + CLOSE_S, abs=0.021)


def test_a_shifted_pose_is_not_called_a_flip_because_its_episode_began_with_one(tmp_path):
    time_s = ticks(0, 5, 30)
    pose = np.tile([0, 0, 1, 0, 0, 0, 1.0], (len(time_s), 1))
    sent = {"/mug": topics.poses(time_s, pose), "/active": names(np.array([0.5, 2.5, 2.6, 4]), ["mug", "", "mug", ""])}
    pose[(time_s > 1) & (time_s <= 3), 3:], pose[time_s > 3, 0] = [0, 0, 1, 0], 0.1
    results = from_bag(tmp_path, sent | {"/poses": topics.poses(time_s, pose, 0.02)}, active="/active")
    assert each(results, "state") == ["error", "error"] and each(results, "cause") == ["flip", "unknown"]
