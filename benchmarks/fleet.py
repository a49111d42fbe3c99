"""Many bags in one command: in one process, in two, on a Dask cluster, and again once they are finished."""

import json
import os
import shutil
from importlib.util import find_spec

from benchmarks.harness import POSE_EVAL, Row, command_cost, duration

SECONDS = 60
MANY, WORKERS = 10_000, 8


def run(options):
    from support.scenario.simulator import simulated_scenario

    count, bags = 1000 if options.full else 100, []
    scenarios = [simulated_scenario(options.seed + number, SECONDS, faults=["flip", "lost"]) for number in range(10)]
    for number in range(count):  # Copies save time here, and cost as much to score as any other bag.
        path = options.scratch / f"bag{number:04}"
        bags.append(
            scenarios[number].write_bag(path)
            if number < len(scenarios)
            else shutil.copytree(bags[number % 10], path, copy_function=os.link)
        )
    score = [*POSE_EVAL, "score", "-c", scenarios[0].write_config(options.scratch), "--json"]
    title = f"{count} bags of {SECONDS} s"

    def measure(name, *arguments, cores=2, bags=bags):
        return command_cost([*score, *bags, "--out", options.scratch / name, *arguments], cores=cores)

    def row(how, cost):
        same = json.loads(cost.stdout)["tracks"] == json.loads(serial.stdout)["tracks"]
        ours, speed = f"{duration(cost.wall_s)}, {cost.peak_mb:.0f} MB", f"{serial.wall_s / cost.wall_s:.2f}×"
        return Row(f"{title}, {how}", ours, "one process", speed, "the same scores", same)

    serial = measure("serial", "--jobs", 1, cores=1)
    yield Row(f"{title}, one process", f"{duration(serial.wall_s)}, {serial.peak_mb:.0f} MB")
    yield row("two processes", measure("parallel", "--jobs", 2))
    yield row("a rerun with all finished", measure("serial", "--jobs", 1, cores=1))
    if find_spec("distributed"):
        from support.clusters import dask_cluster

        with dask_cluster(options.scratch, workers=2) as (address, _):
            cost = measure("cluster", "--scheduler", address)
        yield row("two Dask workers", cost)
        yield from _estimate(count, serial, cost, measure("two", "--jobs", 1, cores=1, bags=bags[:2]))


def _estimate(count, serial, cluster, two_bags):
    """From what each further bag costs. The workers share the part that the command does not do itself."""
    whole_s, own_s = ((cost.cpu_s - two_bags.cpu_s) / (count - 2) for cost in (serial, cluster))
    megabytes = (serial.peak_mb - two_bags.peak_mb) / (count - 2)
    yield Row("Each further bag", f"{duration(whole_s)}, of which {duration(own_s)} is serial; {megabytes:.1f} MB")
    alone, shared = MANY * whole_s / 60, MANY * max(own_s, (whole_s - own_s) / WORKERS) / 60
    ours = f"{alone:.0f} min in one process, {shared:.0f} min on {WORKERS} workers"
    yield Row(f"Estimate for {MANY:,} bags of {SECONDS} s", f"{ours}; {MANY * megabytes / 1024:.0f} GB")
