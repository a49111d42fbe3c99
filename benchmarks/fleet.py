"""Many bags in one command: in one process, in two, on a Dask cluster, and again once they are finished."""

import json
import os
import shutil
from importlib.util import find_spec

from benchmarks.harness import POSE_EVAL, Row, command_cost, duration

SECONDS = 60


def run(options):
    from support.rigs import make_rig

    count, bags = 1000 if options.full else 100, []
    rigs = [make_rig(options.seed + number, SECONDS, faults=["flip", "lost"]) for number in range(10)]
    for number in range(count):  # Copies save time here, and cost as much to score as any other bag.
        path = options.scratch / f"bag{number:04}"
        bags.append(
            rigs[number].write_bag(path)
            if number < len(rigs)
            else shutil.copytree(bags[number % 10], path, copy_function=os.link)
        )
    score = [*POSE_EVAL, "score", *bags, "-c", rigs[0].write_config(options.scratch), "--json"]
    title = f"{count} bags of {SECONDS} s"

    def measure(name, *arguments, cores=2):
        return command_cost([*score, "--out", options.scratch / name, *arguments], cores=cores)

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
        yield Row(f"{title}, the command's own CPU time beside a cluster", f"{duration(cost.cpu_s / count)} a bag")
        yield _estimate(count, serial, cost)


def _estimate(count, serial, cluster):
    """The workers share what the command does not do itself. Memory is scaled from all of it, so it errs high."""
    scale, workers = 10_000 / count, 32
    own_s, scoring_s = cluster.cpu_s * scale, max(serial.cpu_s - cluster.cpu_s, 0) * scale
    ours = f"{serial.wall_s * scale / 60:.0f} min in one process, {(own_s + scoring_s / workers) / 60:.0f} min on {workers} workers"
    return Row(
        f"Estimate for 10,000 bags of {SECONDS} s", ours, result=f"at most {cluster.peak_mb * scale / 1024:.0f} GB"
    )
