import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.scenario.simulator import faults_in_turn

from pose_eval_ros.perception.faults import FAULT_SIZES, Fault, SimulatedEstimator
from pose_eval_ros.perception.scene import Scene
from pose_eval_ros.tables import concatenate
from pose_eval_ros.workflows import demo_files

SCENE, TIMES_S = Scene(5, bodies=2), np.arange(120) / 30
TRUTH, DURING = SCENE.T_camera_object(TIMES_S), slice(30, 60)


def errors(estimates, truths):
    turns = Rotation.from_quat(estimates[:, 3:]) * Rotation.from_quat(truths[:, 3:]).inv()
    return np.linalg.norm(estimates[:, :3] - truths[:, :3], axis=1), np.degrees(turns.magnitude())


def spoiled(kind):
    return SimulatedEstimator(SCENE, [Fault(kind, 1, 2)], noise_m=0, noise_deg=0).estimate(TIMES_S)


def test_noise_and_latency_have_the_stated_sizes():
    time_s = np.arange(3000) / 30
    rows = SimulatedEstimator(SCENE, noise_m=0.003, noise_deg=0.8, latency_s=0.07).estimate(time_s)
    rms = np.sqrt(np.mean(np.square(errors(rows["pose"], SCENE.T_camera_object(time_s))), axis=1))
    assert rms == pytest.approx([0.003, 0.8], rel=0.03)
    np.testing.assert_allclose(rows["arrival_s"] - time_s, 0.07)


@pytest.mark.parametrize(
    ("kind", "like", "distance_m", "turn_deg"),
    [
        ("frozen", TRUTH[[30] * 30], 0, 0),
        ("lag", TRUTH[18:48], 0, 0),
        ("swap", SCENE.T_camera_object(TIMES_S[DURING], body=1), 0, 0),
        ("flip", TRUTH[DURING], 0, 180),
        ("jump", TRUTH[DURING], 0.09, 0),
        ("drift", TRUTH[DURING], 0.04 * np.arange(30) / 30, 0),
    ],
)
def test_a_fault_does_what_it_says_and_only_within_its_bounds(kind, like, distance_m, turn_deg):
    rows = spoiled(kind)
    distances, turns = errors(rows["pose"][DURING], like)
    np.testing.assert_allclose(distances, distance_m, atol=1e-9)
    np.testing.assert_allclose(turns, turn_deg, atol=1e-6)
    np.testing.assert_allclose(np.delete(rows["pose"], DURING, 0), np.delete(TRUTH, DURING, 0), atol=1e-12)
    assert rows["fault"].tolist() == [""] * 30 + [kind] * 30 + [""] * 60


def test_lost_invalid_and_late():
    np.testing.assert_array_equal(spoiled("lost")["time_s"], np.delete(TIMES_S, DURING))
    assert np.flatnonzero(np.isnan(spoiled("invalid")["pose"]).all(axis=1)).tolist() == list(range(30, 60))
    arrival_s = spoiled("late")["arrival_s"]
    np.testing.assert_allclose((arrival_s - TIMES_S)[[29, 30, 59, 70]], [0.04, 0.34, 0.34, 0.04])
    assert (np.diff(arrival_s) >= 0).all()


def test_frame_by_frame_gives_the_same_as_all_at_once():
    faults, time_s = faults_in_turn(list(FAULT_SIZES), seed=2, pause_s=0.3), np.arange(250) / 10
    whole, single = (SimulatedEstimator(SCENE, faults) for _ in range(2))
    expected, rows = whole.estimate(time_s), concatenate([single.estimate(time_s[[row]]) for row in range(250)])
    assert set(expected["fault"]) == {"", *FAULT_SIZES} - {"lost"}
    for name in ("time_s", "arrival_s", "pose"):
        np.testing.assert_allclose(rows[name], expected[name], atol=1e-12)


def test_a_frozen_pose_repeats_exactly_even_with_stamps_since_1970():
    estimator = SimulatedEstimator(SCENE, [Fault("frozen", 18, 19.2)], repeat_s=32)
    sent = [estimator.estimate(np.array([1.6e9 + 18.01 + frame / 15]))["pose"][0] for frame in range(15)]
    assert not np.ptp(sent, axis=0).any()


@pytest.mark.parametrize("seed", range(10))
def test_any_ten_seconds_of_the_demo_hold_a_failure(seed):
    scene, time_s = Scene(seed), np.arange(0, 80, 1 / 15)
    rows = SimulatedEstimator(scene, demo_files.FAULTS, repeat_s=demo_files.FAULTS_REPEAT_S).estimate(time_s)
    valid = np.isfinite(rows["pose"][:, 0])
    distances, turns = errors(rows["pose"][valid], scene.T_camera_object(rows["time_s"][valid]))
    good = rows["time_s"][valid][(distances < 0.05) & (turns < 5) & (rows["fault"][valid] != "late")]
    failures_s = good[:-1][np.diff(good) > 0.5]
    assert np.diff([0, *failures_s, 80]).max() < 9
