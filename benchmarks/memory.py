"""The peak memory of scoring long bags of other recorders: many objects, and a busy /tf."""

import shutil

from benchmarks import bag_inputs
from benchmarks.commands import write_bag
from benchmarks.harness import POSE_EVAL, Row, command_cost, duration

MOST_MB = 300
EDGES, EDGE_HZ = 200, 20


def run(options):
    seconds = 3600 if options.full else 120
    write_bag(folder := options.scratch / "objects", options.seed, 50, seconds)
    yield _row(f"50 objects for {seconds} s", folder / "bag", "-c", folder / "rig.yaml")
    shutil.rmtree(folder)
    bag = write_busy_tf(options.scratch / "tf", options.seed, seconds)
    yield _row(
        f"{EDGES} other edges on /tf at {EDGE_HZ} Hz for {seconds} s",
        bag,
        "--truth",
        "/truth",
        "--estimate",
        "/estimate",
    )
    shutil.rmtree(bag)


def _row(work, *inputs):
    cost = command_cost([*POSE_EVAL, "score", *inputs, "--json"])
    return Row(work, duration(cost.cpu_s), "", f"{cost.peak_mb:.0f} MB", f"{MOST_MB} MB", cost.peak_mb < MOST_MB)


def write_busy_tf(path, seed, seconds):
    def parts():
        for minute, messages in enumerate(bag_inputs.slices(seconds, seed)):
            stamp_ns = bag_inputs.stamps(60 * minute, min(60 * minute + 60, seconds), EDGE_HZ)
            pose = bag_inputs.motion(stamp_ns, seed)
            yield messages + [
                bag_inputs.messages("tf", "/tf", f"link{n}", stamp_ns, pose, 1000 + n) for n in range(EDGES)
            ]

    return bag_inputs.write_mcap(path, parts())
