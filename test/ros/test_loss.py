import numpy as np
import pytest

from pose_eval_ros.ros.loss import LossCounter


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
    assert sum(counter.count(part.tolist()) for part in np.split(np.array(heard), cuts)) == dropped


@pytest.mark.parametrize("resumes_at", [1, 500])
def test_a_restart_is_no_loss(resumes_at):
    present = {b"first"}
    counter = LossCounter(lambda: present)
    assert counter.count(range(1, 100)) == 0
    present = {b"second"}
    assert counter.count(range(resumes_at, resumes_at + 10)) == 0
    assert counter.count([resumes_at + 200]) == 190


def test_middleware_without_sequence_numbers_reports_no_loss():
    assert LossCounter(set).count([None, None, 0, 0]) == 0
