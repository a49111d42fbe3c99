"""The dashboard's rows, tick by tick."""

import numpy as np
import pytest
from support.scenario.simulator import HOLD_FOREVER, KNOCK_S, knocked_scenario, simulated_scenario
from support.watching import Watcher

from pose_eval_ros.ros.monitor.live_stats import LiveStats


def rows_at(scenario, times_s, **settings):
    watcher = Watcher(scenario.config(**settings), scenario.messages())
    live_stats, rows = LiveStats(watcher.config), []
    for time_s in times_s:
        for output, _ in watcher.ticks(time_s):
            live_stats.add(output)
        rows += live_stats.rows(watcher.run.open_spans(), output.now_ns)
    return rows


def test_a_knocked_part_is_stale_before_the_timeline_has_caught_up():
    before, after, seen_again = rows_at(
        knocked_scenario(2), [KNOCK_S - 0.02, KNOCK_S + 0.04, 4], tolerance=HOLD_FOREVER
    )
    assert [row.state for row in (before, after, seen_again)] == ["ok", "stale", "ok"]
    assert after.reason.startswith("translation_m is 0.0") and np.isnan(after.translation_m)


def test_truth_that_ends_early_gives_a_small_judged_share():
    scenario = simulated_scenario(1, 10)
    scenario.truth.keep(slice(240))  # Two seconds.
    assert rows_at(scenario, [10])[0].judged_share == pytest.approx(0.2, abs=0.02)
