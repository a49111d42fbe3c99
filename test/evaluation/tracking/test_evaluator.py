import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.scenario.batches import config_of, edge, estimates, whole
from support.scenario.motions import glide
from support.scenario.times import EPOCH_NS, ns, seconds, ticks
from support.streams import Evaluation, assert_same_tables

from pose_eval_ros.evaluation.samples import Event
from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.camera import Camera
from pose_eval_ros.tables import take

TRUTH = edge(ticks(0, 6, 100))
FRAMES = ticks(0.1, 5, 10)
STILL = [[0, 0, 0, 0, 0, 0, 1.0]]


def run(*parts, end_s=5, cuts_ns=(), clock=None, **settings):
    return Evaluation(config_of(**settings), whole(6.5, *parts, Event(int(ns(end_s)), "stop"), clock=clock), cuts_ns)


def shifted(time_s, xyz=(0, 0, 0), turn_deg=(0, 0, 0)):
    pose = glide(time_s)
    pose[:, :3] += xyz
    pose[:, 3:] = (Rotation.from_quat(pose[:, 3:]) * Rotation.from_rotvec(np.radians(turn_deg))).as_quat()
    return pose


def verdicts(result):
    return [(verdict.state, verdict.reason) for output in result.outputs for verdict in output.verdicts]


@pytest.mark.parametrize(("settings", "scored"), [({}, 40), ({"max_wait_s": 0.55}, 24)])
def test_truth_that_may_be_slow_is_waited_for(settings, scored):
    result = run(
        edge(ticks(0, 6, 1)),
        estimates(ticks(0.05, 4.05, 10), arrival_s=ticks(0.15, 4.15, 10)),
        max_gap_s=1.1,
        **settings,
    )
    assert (result.records["status"] == "scored").sum() == scored


def test_planted_errors_come_back():
    records = run(TRUTH, estimates(FRAMES, shifted(FRAMES, (0.003, 0.004, 0.012), (2, 0, 0)))).records
    expected = {"translation_m": 0.013, "lateral_m": 0.005, "depth_m": 0.012, "rotation_deg": 2, "latency_s": 0.05}
    for name, value in expected.items():
        np.testing.assert_allclose(records[name], value, atol=1e-9)
    assert records["ok"].all()


def test_two_slow_streams_half_a_period_apart_are_all_scored():
    records = run(edge(ticks(0.05, 6, 10)), estimates(FRAMES), end_s=6).records
    assert set(records["status"]) == {"scored"}
    assert records["translation_m"].max() < 1e-9


def test_the_limit_is_strict():
    fixture = [{"child": "mug", "parent": "camera"}]
    sent = estimates([1, 2], [[0.25, 0, 0, 0, 0, 0, 1], [0.2499, 0, 0, 0, 0, 0, 1]])
    assert run(sent, frames=fixture, tolerance={"translation_m": 0.25}).records["ok"].tolist() == [False, True]


def test_each_estimate_gets_one_status():
    pose = glide(time_s := [1, 1.1, 1.2, 1.2, 3.0])
    pose[1, 3:], pose[2, 0] = 0, 0.5
    truth = edge(np.concatenate([ticks(0, 2, 100), ticks(4, 5, 100)]))
    assert run(truth, estimates(time_s, pose)).records["status"].tolist() == [
        "scored",
        "invalid",
        "unmatched",
        "scored",
        "no_truth",
    ]


@pytest.mark.parametrize(("delay_s", "status"), [(0.54, "scored"), (0.56, "no_truth")])
def test_truth_counts_if_it_comes_within_the_wait(delay_s, status):
    time_s = ticks(0, 3, 100)
    assert run(edge(time_s, arrival_s=time_s + delay_s), estimates([1.0])).records["status"].tolist() == [status]


def test_the_timeline_shows_errors_silence_and_gaps_in_the_truth():
    time_s = np.concatenate([ticks(1, 2, 10), ticks(3, 4, 10)])
    pose = glide(time_s)
    pose[5:7, 0] += 0.1
    truth = edge(np.concatenate([ticks(0, 2.61, 100), ticks(2.9, 6, 100)]))
    assert run(truth, estimates(time_s, pose)).spans() == [
        ("starting", 0, 0.5),
        ("lost", 0.5, 1.05),
        ("ok", 1.05, 1.55),
        ("error", 1.55, 1.75),
        ("ok", 1.75, 2.45),
        ("lost", 2.45, 2.6),
        ("no_truth", 2.6, 2.9),
        ("lost", 2.9, 3.05),
        ("ok", 3.05, 4.45),
        ("lost", 4.45, 4.99),
        ("no_truth", 4.99, 5),
    ]


@pytest.mark.parametrize("occlusion", ["zeros", "nan", "frozen"])
def test_an_occluded_body_is_never_held_against_the_estimator(occlusion):
    pose = glide(time_s := ticks(0, 6, 100))
    pose[200:400] = {"zeros": 0, "nan": np.nan, "frozen": pose[199]}[occlusion]
    result = run(edge(time_s, pose), estimates(FRAMES), tolerance={"translation_m": 0.02})
    assert (result.records["status"] == "no_truth").sum() == 20
    assert {state for state, _, _ in result.spans()} == {"starting", "ok", "no_truth"}


def test_silence_out_of_view_is_not_judged():
    camera = Camera(600, 600, 604, 240, 640, 480, frame="camera")  # The origin leaves the image at 3 s.
    spans = run(TRUTH, estimates(ticks(0, 3, 10)), Event(EPOCH_NS, "camera", camera)).spans()
    assert [state for state, _, _ in spans] == ["starting", "ok", "out_of_view", "no_truth"]
    assert spans[2][1] == 3.45  # The last pose is judged for as long as it is held.


def test_a_slow_estimator_gets_three_of_its_periods():
    result = run(edge(ticks(0, 6, 100)), estimates([0, 0.4, 0.8, 1.2, 1.6]))
    assert result.evaluator.max_age_s() == {("net", "mug"): pytest.approx(1.2)}
    assert result.spans()[1:3] == [("ok", 0.05, 2.473), ("stale", 2.473, 2.85)]  # It turns 5° in 0.873 s.
    assert result.spans()[3] == ("lost", 2.85, 4.99)


def test_a_robot_that_looks_once_holds_its_pose_while_active():
    switches = [Event(int(ns(2)), "active", True), Event(int(ns(4)), "active", False)]
    tolerance = {"max_age_s": np.inf, "rotation_deg": None}  # It moves 5 cm in 2.5 s.
    result = run(TRUTH, estimates([1.0]), *switches, active="/active", tolerance=tolerance)
    assert result.spans() == [("inactive", 0, 2), ("ok", 2, 3.5), ("stale", 3.5, 4), ("inactive", 4, 5)]
    assert seconds(result.events["time_ns"]).tolist() == [2, 4]


def test_a_late_pose_is_late_and_its_consumed_error_is_the_way_travelled():
    result = run(TRUTH, estimates([1.0], arrival_s=[1.3]), tolerance={"max_latency_s": 0.2})
    assert ("late", 1.3, 1.8) in result.spans()
    assert result.records["consumed_translation_m"] == pytest.approx([0.3 * 0.02])
    assert result.records["consumed_rotation_deg"] == pytest.approx([np.degrees(0.3 * 0.1)])


def test_a_moving_camera_and_a_still_object_give_no_consumed_error():
    camera = edge(ticks(0, 6, 100), child="camera", parent="world", kind="tf")
    seen = poses.invert(glide(FRAMES))
    records = run(camera, estimates(FRAMES, seen), frames=[{"child": "mug", "parent": "world"}]).records
    assert records["translation_m"].max() < 1e-9
    assert records["consumed_translation_m"].max() < 1e-9


@pytest.mark.parametrize(("order", "turn_deg"), [(2, 180), (6, 120), ("continuous", 77.7)])
def test_a_symmetric_pose_has_no_error_also_about_an_axis_off_the_origin(order, turn_deg):
    turn = Rotation.from_rotvec([0, np.radians(turn_deg), 0])
    through = np.array([0.05, 0, 0.02])
    pose = poses.compose(glide(FRAMES), np.concatenate([through - turn.apply(through), turn.as_quat()]))
    symmetry = {"axis": "y", "order": order, "through_m": through.tolist()}
    records = run(TRUTH, estimates(FRAMES, pose), mug={"symmetry": symmetry}).records
    assert max(records["translation_m"].max(), records["rotation_deg"].max()) < 1e-6
    np.testing.assert_allclose(records["rotation_raw_deg"], turn_deg)


def test_task_errors_are_taken_at_the_task_frame():
    task = {"xyz": [0.1, 0, 0], "rpy_deg": [0, 90, 0]}  # It approaches along the object's x.
    fixture = [{"child": "mug", "parent": "camera"}]
    sent = [
        [0.004, 0.003, 0, 0, 0, 0, 1],
        [0, 0, 0, *Rotation.from_rotvec([0.1, 0, 0]).as_quat()],
        [0, 0, 0, *Rotation.from_rotvec([0, 0, 0.02]).as_quat()],
    ]
    records = run(estimates([1, 2, 3], sent), mug={"task": task}, frames=fixture).records
    assert records["approach_m"] == pytest.approx([0.004, 0, 0.1 * (1 - np.cos(0.02))])
    assert records["across_m"] == pytest.approx([0.003, 0, 0.1 * np.sin(0.02)])
    assert records["roll_deg"] == pytest.approx([0, np.degrees(0.1), 0])
    assert records["tilt_deg"] == pytest.approx([0, 0, np.degrees(0.02)])


def pair_run(time_s, y, apart_m, **columns):
    frames = [{"child": name, "parent": "camera", "xyz": [0, at, 0]} for name, at in (("a", 0), ("b", apart_m))]
    pose = np.array(STILL * len(y))
    pose[:, 1] = y
    return run(estimates(time_s, pose, **columns), mug={"truth": ["a", "b"]}, frames=frames)


def test_instances_are_matched_by_least_total_distance_and_the_rest_are_false_positives():
    records = pair_run([1, 1, 1, 2], [0.06, 0.11, 0.5, -0.21], apart_m=0.1).records
    assert records["instance"].tolist() == ["a", "b", "b", "a"]  # The robot takes each wrong one for the nearest.
    assert records["status"].tolist() == ["scored", "scored", "unmatched", "unmatched"]
    assert records["sits_on"].tolist() == ["", "", "", ""]


def test_pairs_are_kept_while_they_stay_in_tolerance():
    ids = np.array(list("xyxyxy"), object)
    records = pair_run([1, 1, 2, 2, 3, 3], [0, 0.04, 0.03, 0.01, 0.06, -0.02], apart_m=0.04, track_id=ids).records
    assert records["instance"].tolist() == list("ababba")


def test_an_estimate_on_another_object_says_which():
    objects = {"mug": {}, "box": {}}
    box = edge(ticks(0, 6, 100), glide(ticks(0, 6, 100), 0.3), "box")
    records = run(TRUTH, box, estimates([1, 2], glide([1, 2], np.array([0.3, -0.3]))), objects=objects).records
    assert records["sits_on"].tolist() == ["box", ""]
    assert records["clutter"].tolist() == [1, 1]


def test_verdicts_follow_the_newest_output():
    pose = glide(time_s := [1, 1.5, 2, 2.5, 3])
    pose[1, 0], pose[2:4] = 1, np.nan
    sent = estimates(
        time_s, pose, arrival_s=np.add(time_s, [0.05] * 4 + [1]), absent=[False, False, False, True, False]
    )
    found = verdicts(run(TRUTH, sent, cuts_ns=ns([0.3, 0.9, 1.2, 1.7, 2.2, 2.7, 4.2, 4.7])))
    assert [state for state, _ in found[:8]] == ["unknown", "bad", "good", *["bad"] * 5]
    assert [" ".join(reason.split()[:2]) for _, reason in found[3:8]] == [
        "translation_m is",
        "invalid pose",
        "no estimate",
        "stale: rotation_deg",
        "stale: rotation_deg",
    ]


def test_a_loop_starts_a_segment_and_keeps_static_transforms():
    time_s, frames_s = ticks(0, 5, 100), ticks(0.1, 2.4, 10)
    truth = edge(time_s % 2.5, parent="world", arrival_s=time_s)
    sent = estimates(np.tile(frames_s, 2), arrival_s=np.concatenate([frames_s, frames_s + 2.5]) + 0.05)
    records = run(truth, sent, edge([0], STILL, "camera", "world", "static")).records
    assert set(records["status"]) == {"scored"}
    assert records["segment"].tolist() == [0] * 23 + [1] * 23
    assert records["translation_m"].max() < 1e-9


def test_simulated_time_gives_latency_in_simulated_seconds():
    wall_s = ticks(0, 5, 400)  # The simulation runs at half speed, long ago.
    clock = {"arrival_ns": ns(wall_s), "stamp_ns": ns(wall_s / 2 - 9000)}
    frames_s = ticks(0.5, 2, 10)
    truth = edge(wall_s / 2 - 9000, glide(wall_s / 2), arrival_s=wall_s)
    records = run(truth, estimates(frames_s - 9000, glide(frames_s), 2 * frames_s + 0.2), clock=clock).records
    np.testing.assert_allclose(records["latency_s"], 0.1, atol=0.002)


def test_the_wait_for_simulated_time_to_begin_is_no_part_of_the_timeline():
    clock = {"arrival_ns": ns(ticks(3, 5, 100)), "stamp_ns": ns(ticks(3, 5, 100) - 9000)}
    batch = whole(5, estimates([4 - 9000], STILL, [4.05]), clock=clock)
    batch.events[0] = batch.events[0]._replace(value={"use_sim_time": True})
    result = Evaluation(config_of(frames=[{"child": "mug", "parent": "camera"}]), batch, ns(ticks(0.1, 5, 10)))
    assert result.spans()[0] == ("starting", -8997, -8996.5)
    assert set(result.timeline["segment"]) == {0}


def test_a_silent_estimator_is_not_excused_by_a_camera_whose_frame_is_unknown():
    behind = edge(ticks(0, 6, 100), -glide(ticks(0, 6, 100)), parent="world")
    intrinsics = {"fx": 600, "fy": 600, "cx": 320, "cy": 240, "width": 640, "height": 480}
    assert run(behind, camera={"intrinsics": intrinsics}).spans()[1] == ("lost", 0.5, 4.99)


def test_a_slow_estimator_is_told_from_a_clock_that_is_behind():
    frames = [{"child": "mug", "source": "/mocap"}]
    slow = estimates([-1.9, 2], arrival_s=[0.1, 4])
    assert run(edge(ticks(0.3, 6, 100)), slow, frames=frames).records["latency_s"].tolist() == [2, 2]
    behind = edge(ticks(-1.7, 4, 100), arrival_s=ticks(0.3, 6, 100))
    assert "latency_s" not in run(behind, slow, frames=frames).records


def test_on_another_clock_latency_is_null_and_the_timeline_uses_stamps():
    time_s, frames_s = ticks(0, 4, 100), ticks(0, 2, 10)
    truth = edge(time_s - 9000, glide(time_s), arrival_s=time_s)
    result = run(truth, estimates(frames_s - 9000, glide(frames_s), frames_s + 0.2))
    assert "latency_s" not in result.records
    assert result.spans() == [("ok", -9000, -8997.6), ("lost", -8997.6, -8996.01)]


def test_stamps_stuck_at_zero_become_arrival_times():
    sent = estimates(FRAMES, arrival_s=FRAMES)
    sent.rows["stamp_ns"][:] = 0
    result = run(TRUTH, sent)
    assert result.records["translation_m"][1:].max() < 1e-9
    assert np.isnan(result.records["latency_s"]).all()
    assert "zero_stamps" in result.codes


def test_one_wild_stamp_does_not_silence_the_truth():
    time_s = ticks(0, 6, 100)
    stamp_s = np.where(np.arange(600) == 200, 1e6, time_s)
    records = run(edge(stamp_s, glide(time_s), arrival_s=time_s), estimates(FRAMES)).records
    assert (records["status"] == "scored").sum() >= len(FRAMES) - 1


@pytest.mark.parametrize("step_s", [-3600, 3600])
def test_a_step_of_the_system_clock_starts_a_segment(step_s):
    time_s = ticks(0, 6, 100)
    truth = edge(time_s + step_s * (time_s >= 2), glide(time_s), arrival_s=time_s + 0.002)
    sent = estimates(FRAMES + step_s * (FRAMES > 1.99), glide(FRAMES), FRAMES + 0.05)
    result = run(truth, sent, Event(int(ns(2)), "clock_step", step_s * 10**9))
    assert set(result.records["segment"]) == {0, 1}
    np.testing.assert_allclose(result.records["latency_s"], 0.05)
    assert (result.timeline["end_ns"] - result.timeline["start_ns"]).sum() == 5 * 10**9


def test_a_reset_starts_a_run_and_loses_no_truth():
    records = run(TRUTH, estimates(FRAMES), Event(int(ns(2.02)), "reset")).records
    assert records["run"].tolist() == [0] * 19 + [1] * 30
    assert set(records["status"]) == {"scored"}


def test_problems_of_the_frame_graph_are_reported_and_the_run_goes_on():
    assert run(TRUTH, estimates(FRAMES, frame="lens")).codes == ["frame_missing"]
    result = run(TRUTH, edge([1.0], parent="table", kind="tf"), estimates(FRAMES))
    assert result.codes == ["two_parents"]
    assert set(result.records["status"]) == {"scored"}


def test_one_stale_message_at_the_start_does_not_turn_latency_off():
    time_s = np.append(-1.1, ticks(0, 6, 100))
    result = run(
        edge(time_s, arrival_s=np.maximum(time_s, -0.001) + 0.002), estimates(FRAMES[:30], arrival_s=FRAMES[:30] + 2)
    )
    np.testing.assert_allclose(result.records["latency_s"], 2)


@pytest.mark.parametrize("trouble", ["its clock is ahead", "it sends late results"])
def test_a_troubled_estimator_changes_nothing_for_another(trouble):
    if trouble == "its clock is ahead":
        other = estimates(FRAMES + 0.2, arrival_s=FRAMES - 0.099, estimator="other")
    else:
        other = estimates([*FRAMES, 1, 3], arrival_s=[*FRAMES + 0.02, 2.5, 4.5], estimator="other")
    parts = edge(ticks(0.05, 6, 100)), estimates(FRAMES)
    settings = {"estimators": {"net": {"source": "/net"}, "other": {"source": "/other"}}}
    alone, together = run(*parts, **settings).records, run(*parts, other, **settings).records
    assert_same_tables(alone, take(together, together["estimator"] == "net"))
    np.testing.assert_allclose(alone["latency_s"], 0.05)


def test_nothing_piles_up_while_the_simulated_clock_stands():
    tick_s, time_s = ticks(0, 2, 100), ticks(0, 200, 10)
    stamp_s = np.minimum(time_s, 1.9)
    parts = edge(stamp_s + 0.05, arrival_s=time_s + 0.05), estimates(stamp_s, glide(time_s), time_s + 0.06)
    batch = whole(200, *parts, clock={"arrival_ns": ns(tick_s), "stamp_ns": ns(tick_s)})
    result = Evaluation(config_of(), batch, ns(ticks(1, 200, 1)))
    assert_same_tables(result.records, Evaluation(config_of(), batch).records)
    assert len(result.records["ok"]) == 2000 and set(result.records["segment"]) == {0, 1, 2, 3}
    assert sum(len(records["ok"]) for records in result.outputs[-1].records) < 600
