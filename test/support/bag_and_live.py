"""Scores a dict of topics both ways: from a bag of another recorder, and live with the verdict at each tick."""

import numpy as np

from pose_eval_ros import score
from pose_eval_ros.ros.monitor.session import Session
from pose_eval_ros.workflows.inputs import make_config
from pose_eval_ros.workflows.targets import load_targets
from support.live import assert_same_results, windows
from support.scenario.files import write_bag
from support.scenario.times import seconds
from support.scenario.topics import to_messages

CONFIG = {
    "objects": {"mug": {}},
    "estimators": {"net": {"source": "/poses", "object": "mug"}},
    "frames": [{"child": "mug", "source": "/mug"}],
}


def from_bag(folder, topics, start_s=None, end_s=None, **settings):
    bag = folder / "bag" if (folder / "bag").exists() else write_bag(folder / "bag", topics)
    return score(bag, CONFIG | settings, start_s=start_s, end_s=end_s)


class Live:
    """The monitor's results, and at each tick its time, the first track's verdict, and whether `ok` was true."""

    def __init__(self, folder, topics, simulated=False, **settings):
        self.config, self.bag = make_config(CONFIG | settings), folder / "recording"
        session = Session(self.config, load_targets(self.config))
        session.record(self.bag)
        start_ns, ticks = windows(to_messages(topics))
        session.start(start_ns, simulated)
        outputs = [session.step(window, until_ns) for window, until_ns in ticks]
        session.stop()
        self.results = session.progress().results()
        self.track = self.results.summary["tracks"][0]
        self.time_s = seconds([output.now_ns for output in outputs if output.verdicts])
        self.verdicts = [output.verdicts[0] for output in outputs if output.verdicts]
        self.ok = np.array([verdict.state == "good" for verdict in self.verdicts])


def both_ways(folder, topics, **settings):
    """The first track of the bag's summary and of the live one, and the live run. Its recording must score the same."""
    live = Live(folder, topics, **settings)
    assert_same_results(live.results, score(live.bag, live.config))
    return [from_bag(folder, topics, **settings).summary["tracks"][0], live.track], live
