import numpy as np
import pytest
from support.courses import Course, drifting_course, moved


def rates(course, folder):
    return tuple(course.track(folder)["drift"].values())


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("reset_s", [np.inf, 20])
def test_planted_drift_is_recovered_with_and_without_resets(tmp_path, seed, reset_s):
    assert rates(drifting_course(seed, reset_s), tmp_path) == pytest.approx((0.001, 0.1), rel=0.1)


def test_quick_drift_with_a_reset_every_second(tmp_path):
    assert rates(drifting_course(0, 1.0, 0.04, 4.0, seconds=30), tmp_path) == pytest.approx((0.04, 4), rel=0.1)


def test_outliers_flips_and_dropouts_do_not_move_it(tmp_path):
    course = drifting_course(2, 20)
    wild = course.random.random(len(course.time_s)) < 0.1
    course.estimate[wild] = moved(course.estimate[wild], 48.0, (1, 1, 0))
    course.plant("flip", 8, 10)
    course.drop(course.during(30, 33))
    assert rates(course, tmp_path) == pytest.approx((0.001, 0.1), rel=0.1)


def test_noise_bias_and_one_step_are_no_drift(tmp_path):
    course = Course(seconds=60)
    course.estimate = moved(course.estimate, np.outer(1 + (course.time_s > 25), [0.015, 0, 0]))
    translation, rotation = rates(course.noise(0.002), tmp_path)
    assert abs(translation) < 5e-5 and abs(rotation) < 5e-3


def test_an_error_that_shrinks_has_a_negative_rate(tmp_path):
    course = Course(seconds=20)
    course.estimate = moved(course.estimate, np.outer(25 - course.time_s, [0, 0.002, 0]))
    assert rates(course.noise(), tmp_path)[0] == pytest.approx(-0.002, rel=0.05)
