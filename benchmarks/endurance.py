"""The monitor's memory over a long run, fed faster than real time, with recording and clips on."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import psutil

from benchmarks.harness import Row
from benchmarks.live_parts import traffic
from pose_eval_ros.io.messages.raw import Messages, Topic
from pose_eval_ros.ros.monitor.session import Session
from pose_eval_ros.workflows.inputs import make_config
from pose_eval_ros.workflows.targets import load_targets

START_NS = 1_750_000_000 * 10**9
FLAT_MB = 20


def run(options):
    """Real ticks show what leaks with each tick; long ones reach a day's messages in minutes."""
    for hours, tick_s in ((2, 0.02), (24, 2)) if options.full else ((0.1, 0.02), (1, 2)):
        # In a fresh process, since memory that an earlier benchmark has freed would hide a leak.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            yield pool.submit(feed, options, hours, tick_s).result()


def feed(options, hours, tick_s):
    streams, out = traffic.make_streams(options.seed, truth_hz=200), options.scratch / f"{tick_s}"
    config = make_config(traffic.make_config() | {"clips": True})
    session = Session(config, load_targets(config), out)
    session.record(out / "bag")
    session.start(START_NS)
    ticks, memory_mb = round(hours * 3600 / tick_s), []
    for tick in range(ticks):
        until_ns = START_NS + round((tick + 1) * tick_s * 1e9)
        windows = [window(stream, session.until_ns, until_ns) for stream in streams]
        session.step([each for each in windows if len(each)], until_ns)
        if tick % 12 == 0:
            session.flush()
            session.records.flush()
            session.live_stats.rows(session.run.open_spans(), until_ns)
            memory_mb.append(psutil.Process().memory_info().rss / 1e6)
    session.stop()
    _, early, *_, late = (part.max() for part in np.array_split(np.array(memory_mb), 5))
    messages = sum(counts.messages for counts in session.run.inputs.values())
    work = f"Monitor's memory over {hours:g} h in ticks of {tick_s:g} s, {messages:,} messages"
    ours = f"{early:.0f} MB in the second fifth, {late:.0f} MB in the last"
    return Row(work, ours, "", f"{late - early:+.1f} MB", "flat", late - early < FLAT_MB)


def window(stream, start_ns, until_ns):
    indices = range(stream.due(start_ns - 1), stream.due(until_ns - 1))
    arrival_ns = [min(max(stream.stamp_ns(index) + stream.delay_ns, start_ns), until_ns - 1) for index in indices]
    return Messages.from_payloads(Topic(stream.topics[0], stream.type), arrival_ns, list(map(stream.payload, indices)))
