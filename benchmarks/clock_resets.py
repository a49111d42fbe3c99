"""A simulation's bag with ever more episodes, each of which starts the clock again."""

from functools import partial

from support.scenario import topics
from support.scenario.files import write_bag
from support.scenario.motions import glide
from support.scenario.times import ticks

from benchmarks.harness import Row, best_cpu_s, duration
from pose_eval_ros import score

SECONDS = 200
SIMULATED_START_S = -1e9  # Far from the log times, as simulated time is.


def run(options):
    costs_s = {}
    for episodes in (1, 100, 400):
        bag = write_bag(options.scratch / str(episodes), _simulation(episodes))
        costs_s[episodes] = best_cpu_s(partial(score, bag, truth="/truth", estimate="/estimate"))
    for episodes in (100, 400):
        each = duration((costs_s[episodes] - costs_s[1]) / (episodes - 1))
        work, peer = f"{SECONDS} s as {episodes} episodes", f"As one, {duration(costs_s[1])}"
        yield Row(work, duration(costs_s[episodes]), peer, f"{each} an episode")


def _simulation(episodes):
    """An episode of half a second is the shortest here. /clock marks each reset."""

    def stream(rate_hz, delay_s):
        time_s = ticks(0, SECONDS, rate_hz)
        since_s = time_s % (SECONDS / episodes)
        return topics.poses(time_s, glide(since_s), delay_s, stamp_s=SIMULATED_START_S + since_s)

    tick_s = ticks(0, SECONDS, 200)
    clock = topics.clock(tick_s, SIMULATED_START_S + tick_s % (SECONDS / episodes))
    return {"/clock": clock, "/truth": stream(200, 0.001), "/estimate": stream(30, 0.02)}
