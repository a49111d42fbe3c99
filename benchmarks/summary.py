"""The time that a track's summary takes, for a short run, an hour and ten hours, calm and failing all the time."""

import numpy as np
from support.courses import Course

from benchmarks.harness import Row, best_cpu_s, duration
from pose_eval_ros.analysis.summary import summarise
from pose_eval_ros.tables import concatenate

SPELL_S = 120


def run(options):
    for name, noise_deg in ("calm", 0.3), ("on the edge of the tolerance", 1.7):
        results = Course(options.seed, SPELL_S).noise(0.002, noise_deg).score(options.scratch)
        for spells in (1, 30, 300):
            records, timeline = repeated(results.records, spells), repeated(results.timeline, spells)
            arguments = records, timeline, {}, results.config, {}, {}, {("tracker", "part"): 0.5}
            episodes = len(summarise(*arguments)[1]["kind"])
            cpu_s = best_cpu_s(lambda arguments=arguments: summarise(*arguments), repeats=2)
            yield Row(f"Summary of {len(records['ok']):,} records and {episodes:,} episodes, {name}", duration(cpu_s))


def repeated(table, spells):
    """The same spell again and again, as one long run."""
    times = [name for name in table if name.endswith("_ns")]
    return concatenate(
        [table | {name: table[name] + np.int64(k * SPELL_S * 10**9) for name in times} for k in range(spells)]
    )
