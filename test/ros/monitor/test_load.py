from itertools import groupby

from pose_eval_ros.ros.monitor.load import LoadShedder


def simulate(load, seconds, fixed_s=0.002, poses=0.1, displays=0.0, depth=0.0):
    """The stages passed through, where each kind of work takes that share of a core."""
    stages, tick_s = [], 0.02
    while seconds > 0:
        share = poses + displays * (not load.shed_displays) + depth * (not load.shed_depth)
        work_s = min(fixed_s + share * tick_s, 1.0)  # The queues are bounded.
        load.note(work_s)
        tick_s = max(work_s, load.period_s)
        seconds -= tick_s
        stages.append(load.stage)
    return [stage for stage, _ in groupby(stages)]


def test_a_costly_tick_stretches_before_anything_is_shed():
    load = LoadShedder()
    assert simulate(load, 60) == [0] and load.period_s == 0.02
    assert simulate(load, 60, fixed_s=0.03) == [0] and 0.04 < load.period_s < 0.1


def test_one_long_stall_is_no_overload():
    load = LoadShedder()
    load.note(30)
    assert simulate(load, 10) == [0]


def test_displays_go_first_then_depth_and_both_come_back():
    load = LoadShedder()
    assert simulate(load, 20, poses=1.2, displays=0.5, depth=0.5) == [0, 1, 2, 3]
    assert "may be lost" in load.problem
    assert simulate(load, 120) == [3, 2, 1, 0] and load.problem == ""


def test_depth_is_kept_if_shedding_displays_is_enough_and_retries_grow_rare():
    stages = simulate(LoadShedder(), 600, displays=1.5, depth=0.3)
    assert set(stages) == {0, 1} and stages.count(0) < 15
