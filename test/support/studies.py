"""Correlated runs whose true scores have a closed form, to measure what the intervals cover.

A frame's log error is normal: a level of its run that both methods share, a level of the method in that run,
and noise that is correlated over about twenty frames.
"""

from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter
from scipy.stats import norm

from pose_eval_ros.analysis.statistics.differences import difference
from pose_eval_ros.analysis.statistics.intervals import interval
from pose_eval_ros.analysis.statistics.measures import quantiles, scores
from pose_eval_ros.analysis.statistics.trials import Clusters, SamplingUnit, Trials

LIMIT_M = 0.05
CORRELATION = 0.95
GAIN = 0.2  # By which the candidate's log error is lower.


@dataclass(frozen=True)
class World:
    success: float  # Of the baseline.
    between_runs: float
    method_in_run: float = 0.15
    within_run: float = 0.6

    @property
    def deviation(self):
        return np.sqrt(self.between_runs**2 + self.method_in_run**2 + self.within_run**2)

    def level(self, gain):
        return np.log(LIMIT_M) - norm.ppf(self.success) * self.deviation - gain

    def truth(self, gain):
        return {
            "success_rate": norm.cdf((np.log(LIMIT_M) - self.level(gain)) / self.deviation),
            "errors.translation_m.median": np.exp(self.level(gain)),
            "errors.translation_m.p95": np.exp(self.level(gain) + norm.ppf(0.95) * self.deviation),
        }

    def recordings(self, runs, random, name=""):
        units = [SamplingUnit(f"{name}{run}", "", {}) for run in range(runs)]
        return (
            units,
            np.repeat(np.arange(runs), random.integers(100, 500, runs)),
            random.normal(0, self.between_runs, runs),
        )

    def trials(self, recordings, level, random):
        units, unit, levels = recordings
        noise = lfilter([np.sqrt(1 - CORRELATION**2)], [1, -CORRELATION], random.normal(size=len(unit) + 100))[100:]
        own = levels + random.normal(0, self.method_in_run, len(units))
        errors = np.exp(level + own[unit] + self.within_run * noise)
        samples = {"unit": unit, "block": 0 * unit, "credit": 1.0 * (errors < LIMIT_M), "translation_m": errors}
        return [Trials("", "object", units, samples | {"catastrophic": errors > 1})]


WORLDS = {
    "like runs": World(0.7, 0.15),
    "unlike runs": World(0.8, 0.6),
    "rare failures": World(0.97, 0.35),
    "very rare failures": World(0.995, 0.35),
    "rare successes": World(0.04, 0.35),
}


def coverage(world, runs, repeats, seed):
    """For each kind of interval, the share of studies that got no wrong one, and the share that got one at all."""
    random, outcomes = np.random.default_rng(seed), []
    before, after, levels = world.truth(0), world.truth(GAIN), (world.level(0), world.level(GAIN))
    for _ in range(repeats):
        recordings = world.recordings(runs, random)
        sides = [world.trials(recordings, level, random) for level in levels]
        sides.append(world.trials(world.recordings(runs, random, "other"), levels[1], random))
        paired, unpaired = Clusters(*sides[:2]), Clusters(sides[0], sides[2])
        a, b = (scores(side, paired, "tracking") | quantiles(side, paired) for side in sides[:2])
        apart = [scores(side, unpaired, "tracking")["success_rate"] for side in sides[::2]]
        found = {"rate": (interval(a["success_rate"]), before["success_rate"])}
        for title, name, pair in [
            ("paired rate", "success_rate", None),
            ("unpaired rate", "success_rate", apart),
            ("paired median", "errors.translation_m.median", None),
            ("paired P95", "errors.translation_m.p95", None),
        ]:
            found[title] = difference(name, *(pair or (a[name], b[name])))["ci95"], after[name] - before[name]
        outcomes.append([(not ends or ends[0] <= truth <= ends[1], bool(ends)) for ends, truth in found.values()])
    covered, given = np.mean(outcomes, axis=0).T.tolist()
    return dict(zip(found, covered)), dict(zip(found, given))
