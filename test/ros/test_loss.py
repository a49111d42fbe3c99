import numpy as np
import pytest

from pose_eval_ros.ros.loss import LossCounter


def at_once(numbers):
    return [(number, 0) for number in numbers]


@pytest.mark.parametrize("seed", range(20))
def test_drops_planted_among_interleaved_publishers_are_counted(seed):
    random = np.random.default_rng(seed)
    publishers = random.integers(1, 6)
    numbers = random.permutation(publishers) * 10_000 + random.integers(1, 100, publishers)
    counter = LossCounter(lambda: {bytes([index]) for index in range(publishers)})
    heard, dropped = numbers.tolist(), 0
    for sender in random.integers(publishers, size=500):
        gap = random.integers(1, 5) * (random.random() < 0.1)
        numbers[sender] += 1 + gap
        dropped += gap
        heard.append(int(numbers[sender]))
    cuts = np.sort(random.integers(len(heard), size=10))
    assert sum(counter.count(at_once(part.tolist())) for part in np.split(np.array(heard), cuts)) == dropped


@pytest.mark.parametrize("resumes_at", [1, 500])
def test_a_restart_is_no_loss(resumes_at):
    present = {b"first"}
    counter = LossCounter(lambda: present)
    assert counter.count(at_once(range(1, 100))) == 0
    present = {b"second"}
    assert counter.count(at_once(range(resumes_at, resumes_at + 10))) == 0
    assert counter.count(at_once([resumes_at + 200])) == 190


def test_middleware_without_sequence_numbers_reports_no_loss():
    assert LossCounter(set).count(at_once([None, None, 0, 0])) == 0


def test_publishers_that_never_send_hide_no_loss_and_one_that_starts_is_none():
    counter = LossCounter(lambda: {b"steady", b"idle", b"also idle"})
    assert counter.count((number, number * 1000) for number in (1, 2, 3, 1003, 1004, 2004)) == 1998
    assert counter.count([(9000, 2005_000), (2005, 2005_000), (9001, 2006_000)]) == 0
