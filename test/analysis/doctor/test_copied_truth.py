import numpy as np
import pytest
from support.scenario import topics
from support.scenario.files import pose_lines, write_bag, write_lines
from support.scenario.motions import swing
from support.scenario.poses import noisy

from pose_eval_ros import score
from pose_eval_ros.analysis.checks import quick_checks
from pose_eval_ros.geometry.poses import between
from pose_eval_ros.inputs.recording import load_recording
from pose_eval_ros.workflows.inputs import make_config
from pose_eval_ros.workflows.setup.doctor import doctor
from pose_eval_ros.workflows.targets import load_targets

TIMES = np.arange(0, 3, 0.01)
MOCAP = noisy(swing(TIMES), 2e-4, 1e-3)
JITTER_S = np.random.default_rng(0).uniform(0, 0.003, len(TIMES))


def reported(bag, config):
    """How often `score`, `doctor` and the checks that the monitor runs each say truth_is_estimate."""
    results = score(bag, config)
    live = list(map(vars, quick_checks(results.records, config, load_targets(config))))
    reports = results.summary["findings"], doctor(load_recording(config, bag), config)["findings"], live
    return [[finding["code"] for finding in findings].count("truth_is_estimate") for findings in reports]


def of_topics(tmp_path, truth, time_s, estimate):
    bag = write_bag(
        tmp_path / "bag",
        {
            "/tf": topics.transforms(TIMES, "camera", "mug", truth, delay_s=0),
            "/net": topics.poses(time_s, estimate, delay_s=0),
        },
    )
    return reported(bag, make_config(truth="tf:camera:mug", estimate="/net"))


@pytest.mark.parametrize(
    "later_s", [0, 0.0002, -0.004, 0.025, JITTER_S], ids=["same", "0.2 ms", "early", "25 ms", "jitter"]
)
@pytest.mark.parametrize("precision", [np.float64, np.float32])
def test_a_copy_is_found_whatever_its_stamps(tmp_path, later_s, precision):
    assert of_topics(tmp_path, MOCAP, TIMES + later_s, MOCAP.astype(precision).astype(float)) == [1, 1, 1]


def test_a_throttled_copy_in_another_frame_is_found_from_the_truths_own_samples(tmp_path):
    camera = np.array([0.3, -0.2, -0.5, 0, 0.6, 0, 0.8])
    bag = write_bag(
        tmp_path / "bag",
        {
            "/tf": topics.transforms(TIMES, "world", "mug", MOCAP, delay_s=0),
            "/tf_static": topics.transforms([0.0], "world", "camera", [camera], delay_s=0),
            "/net": topics.poses(TIMES[::5] + 0.001, between(camera, MOCAP[::5]), delay_s=0),
        },
    )
    assert reported(bag, make_config({"objects": {"mug": {}}, "estimators": {"net": {"source": "/net"}}}))[:2] == [1, 1]


def test_a_copy_that_was_saved_with_six_decimals_is_found(tmp_path):
    truth = write_lines(tmp_path / "truth.txt", pose_lines(TIMES, MOCAP, number="{!r}"))
    estimate = write_lines(tmp_path / "net.txt", pose_lines(TIMES, MOCAP))
    assert reported(None, make_config(truth=truth, estimate=estimate)) == [1, 1, 1]


@pytest.mark.parametrize("truth", [MOCAP, swing(TIMES), swing(TIMES * 0)], ids=["mocap", "simulated", "still"])
@pytest.mark.parametrize("noise", [1e-4, 1e-5, 2e-6])
@pytest.mark.parametrize("later_s", [0, 0.0002])
def test_a_very_good_estimator_is_no_copy(tmp_path, truth, noise, later_s):
    assert of_topics(tmp_path, truth, TIMES + later_s, noisy(truth, noise, noise, seed=1)) == [0, 0, 0]
