import numpy as np
import pytest

from pose_eval_ros.ros.send_times import SendTimeArrivals

START_NS = 10**18


@pytest.mark.parametrize("tick_ms", [20, 100])
@pytest.mark.parametrize("behind_ms", [0, 7, -7, 60, -3000, 3000])
def test_arrivals_are_recovered_whatever_the_publishers_clock(behind_ms, tick_ms):
    rng, arrivals, estimated = np.random.default_rng(abs(behind_ms)), SendTimeArrivals(), []
    true_ns = START_NS + np.cumsum(rng.uniform(5e6, 15e6, 1000)).astype(np.int64)
    sent_ns = true_ns - behind_ms * 10**6 - rng.integers(100_000, 300_000, len(true_ns))
    for start_ns in range(START_NS, true_ns[-1], tick_ms * 10**6):
        end_ns = start_ns + tick_ms * 10**6
        own = arrivals.estimate(sent_ns[(true_ns > start_ns) & (true_ns <= end_ns)].tolist(), start_ns, end_ns)
        assert all(start_ns <= time_ns <= end_ns for time_ns in own)
        estimated += own
    # A difference of under a tenth of a tick cannot be told from none.
    allowed_ns = 2e6 + (abs(behind_ms) * 1e6 if abs(behind_ms) <= tick_ms / 10 else 0)
    assert np.abs(estimated - true_ns)[300:].max() < allowed_ns


def test_a_message_with_no_send_time_arrives_at_the_take():
    assert SendTimeArrivals().estimate([0], START_NS, START_NS + 20) == [START_NS + 20]
