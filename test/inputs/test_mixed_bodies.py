import numpy as np
import pytest
from support.scenario.files import pose_lines, write_lines
from support.scenario.motions import swing
from support.scenario.poses import noisy

from pose_eval_ros import InputError, score
from pose_eval_ros.inputs.recording import load_recording
from pose_eval_ros.workflows.inputs import make_config

TIMES = np.arange(0, 8, 0.02)


def mixed(tmp_path, *others):
    """The object's rows among those of other bodies, each given by its times and its shift."""
    rows = pose_lines(TIMES, noisy(swing(TIMES)))
    for time_s, shift_m in others:
        rows += pose_lines(time_s, noisy(swing(time_s, shift_m), seed=1))
    return write_lines(tmp_path / "mixed.txt", sorted(rows))


@pytest.fixture
def clean(tmp_path):
    return write_lines(tmp_path / "clean.txt", pose_lines(TIMES, swing(TIMES)))


MIXTURES = {
    "same stamps": [(TIMES, [0.03, 0, 0])],
    "stamps in turn": [(TIMES + 0.003, [0, 0.05, 0])],
    "a slower body": [(TIMES[::6] + 0.011, [0.2, 0, 0.1])],
    "for half the time": [(TIMES[200:] + 0.003, [0.2, 0, 0])],
    "five in a row": [(TIMES + 0.002 * index, [0.1 * index, 0, 0]) for index in range(1, 5)],
}


@pytest.mark.parametrize("mixture", MIXTURES)
def test_unnamed_bodies_are_refused_as_truth_and_a_finding_as_estimates(tmp_path, clean, mixture):
    path = mixed(tmp_path, *MIXTURES[mixture])
    with pytest.raises(InputError, match=r"mixed.txt is not one body's path.*column `name`"):
        score(truth=path, estimate=clean)
    assert "bodies_mixed" in [finding["code"] for finding in score(truth=clean, estimate=path).summary["findings"]]


def with_every(step, values):
    pose = noisy(swing(TIMES))
    pose[::step, : len(values)] = values
    return pose


ONE_BODY = {
    "noise": (TIMES, noisy(swing(TIMES), 0.03)),
    "noise in depth": (TIMES, noisy(swing(TIMES), [0.001, 0.001, 0.05])),
    "a fast shake": (TIMES, swing(TIMES * 30)),
    "outliers": (TIMES, noisy(swing(TIMES), np.where(np.arange(len(TIMES)) % 4, 0.001, 0.3)[:, None])),
    "misses": (TIMES, with_every(2, [0, 0, 0, 0, 0, 0, 1])),
    "hidden from Vicon": (TIMES, with_every(2, [1, 2, 3, 0, 0, 0.5, 0])),
    "some repeated stamps": (TIMES.round(1) * (TIMES < 1) + TIMES * (TIMES >= 1), noisy(swing(TIMES))),
    "two stations, a look at each": (TIMES * 200, noisy(swing(np.arange(len(TIMES)) % 2))),
}


@pytest.mark.parametrize("path", ONE_BODY)
def test_one_body_is_not_taken_for_several(tmp_path, path):
    source = write_lines(tmp_path / "one.txt", pose_lines(*ONE_BODY[path]))
    recording = load_recording(make_config(truth=source, estimate=source), None)
    assert "bodies_mixed" not in [finding.code for finding in recording.findings]


@pytest.mark.parametrize("folder", ["handeye", "tum", "dope"])
def test_real_files_are_one_body_each(data, folder):
    paths = [path for path in (data / folder).rglob("*") if path.suffix in (".txt", ".csv")]
    recordings = [load_recording(make_config(truth=path, estimate=path), None) for path in paths]
    assert {finding.code for recording in recordings for finding in recording.findings} == {"truth_is_estimate"}
