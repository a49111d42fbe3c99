"""The held pose on generated runs: against a plain zero-order hold, and as timeline, attempts and verdicts."""

import numpy as np
import pytest
from support.bag_and_live import Live, from_bag
from support.scenario import topics
from support.scenario.motions import wander
from support.scenario.poses import compose, errors, invert, moved, random_direction
from support.scenario.times import ns, seconds, ticks

SECONDS, TICK_S = 10.0, 0.02


class Run:
    """A moving camera and object, and an estimator with its own rate, delay, noise, gross errors and NaNs."""

    def __init__(self, seed, truth_hz=200):
        self.random = random = np.random.default_rng(seed)
        self.camera = wander(random, SECONDS, centre=(0, 0, 0))
        self.body = wander(random, SECONDS, speed=random.choice([0.3, 1, 2]))
        self.stamp_s = np.cumsum(random.uniform(0.7, 1.3, 600)) / random.choice([2, 8, 30])
        self.stamp_s = self.stamp_s[self.stamp_s < SECONDS - 0.6]
        count = len(self.stamp_s)
        self.arrival_s = np.maximum.accumulate(
            self.stamp_s + random.uniform(0.02, 0.3) + random.uniform(0, 0.01, count)
        )
        gross = np.outer(random.random(count) < 0.08, 0.2 * random_direction(random))
        seen = compose(invert(self.camera(self.stamp_s)), self.body(self.stamp_s))
        self.sent = moved(seen, gross + random.normal(0, 0.003, (count, 3)), random.normal(0, 0.005, (count, 3)))
        self.in_world = compose(self.camera(self.stamp_s), self.sent)
        self.valid = random.random(count) > 0.06
        self.truth_s = ticks(0, SECONDS, truth_hz)

    def topics(self, heard=slice(None)):
        sent, truth_s = np.where(self.valid[:, None], self.sent, np.nan), self.truth_s
        return {
            "/tf": topics.transforms(truth_s, "world", "camera", self.camera(truth_s)),
            "/mug": topics.poses(truth_s[heard], self.body(truth_s[heard]), frame="world"),
            "/poses": topics.poses(self.stamp_s, sent, self.arrival_s - self.stamp_s),
        }

    def would_succeed(self, time_s):
        """Whether a robot that reaches for the last pose it heard of would be within 5 cm and 5° of the object."""
        last = self.arrival_s.searchsorted(time_s, "right") - 1
        metres, degrees = errors(self.in_world[last], self.body(time_s))
        return (last >= 0) & self.valid[last] & (metres < 0.05) & (degrees < 5)


def states_at(results, time_s):
    timeline = results.timeline
    spans = timeline["start_ns"].searchsorted(ns(time_s), "right") - 1
    return np.where(timeline["reason"] == "", timeline["state"], timeline["reason"])[spans]


@pytest.mark.parametrize("seed", range(10))
def test_the_timeline_is_a_zero_order_hold(tmp_path, seed):
    run = Run(seed)
    results = from_bag(tmp_path, run.topics(), tolerance={"max_age_s": np.inf})
    time_s = np.arange(run.arrival_s[0] + 0.0005, SECONDS - 0.01, 0.001)
    ok, really = states_at(results, time_s) == "ok", run.would_succeed(time_s)
    assert (ok != really).mean() < 0.002
    assert results.summary["tracks"][0]["time_in_tolerance"] == pytest.approx(really.mean(), abs=0.002)


@pytest.mark.parametrize("seed", range(100, 112))
def test_the_timeline_attempts_and_verdicts_agree(tmp_path, seed):
    """The truth has gaps, and the estimator falls silent. A verdict may trail by a tick and a sample of the truth."""
    run = Run(seed, truth_hz := [200, 100, 30][seed % 3])
    gaps_s, toggles_s = (
        run.random.uniform(0, SECONDS, 2),
        np.cumsum(run.random.uniform([0.03, 0.3], [0.1, 0.8], (9, 2))),
    )
    sent = run.topics(abs(run.truth_s[:, None] - gaps_s).min(axis=1) > 0.2) | {
        "/active": topics.flags(toggles_s, [1, 0] * 9)
    }
    silent_s = run.random.uniform(1, SECONDS)
    sent["/poses"] = sent["/poses"][0], [row for row in sent["/poses"][1] if abs(seconds(row[0]) - silent_s) > 0.6]
    live = Live(tmp_path, sent, active="/active", tolerance={"max_age_s": 0.6})

    before_s = np.linspace(0, TICK_S + 1 / truth_hz + 0.003, 60)
    recent = states_at(live.results, live.time_s[live.ok, None] - before_s - 1e-6)
    assert np.isin(recent, ("ok", "inactive")).any(axis=1).all() and (recent[:, 0] != "inactive").all()
    steady = (states_at(live.results, live.time_s[:, None] - np.linspace(-0.04, 0.12, 160)) == "ok").all(axis=1)
    assert live.ok[steady & (live.time_s < SECONDS - 0.1)].all()

    attempts = live.track["attempts"]["each"]
    assert [attempt["end_ns"] for attempt in attempts] == ns(toggles_s[1::2]).tolist()
    for attempt, state in zip(attempts, states_at(live.results, toggles_s[1::2] - 1e-6)):
        assert attempt["state"] == {"no_truth": "unjudged", "starting": "lost"}.get(state, state)
        if state in ("ok", "stale"):
            assert (attempt["translation_m"] < 0.05 and attempt["rotation_deg"] < 5) == (state == "ok")
        tick = live.time_s.searchsorted(seconds(attempt["end_ns"])) - 1
        if len(set(states_at(live.results, seconds(attempt["end_ns"]) - np.linspace(1e-6, 0.15, 150)))) == 1:
            assert live.ok[tick] == (state == "ok")
