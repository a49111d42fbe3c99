"""How late the monitor's verdicts are, and how soon Ctrl-C ends it, with a large mesh and with large images.

The monitor is pinned to one core, and records. These are wall times, so each row gives the machine's load average.
"""

import os
from importlib.util import find_spec

import numpy as np

from benchmarks.harness import Row, duration
from benchmarks.live import DISPLAYS, MESH_CELL_M, VERDICTS, verdict_delays_s
from benchmarks.live_parts.traffic import FULL_HD, make_config, make_streams
from pose_eval_ros.perception.scene_mesh import drill_mesh

SUBDIVISIONS = 3  # Each gives four times the vertices: about 500,000 in all.
ADDS_LIMIT = {"tolerance": {"adds_m": 0.02}}


def run(options):
    if find_spec("rclpy") is None:
        yield Row("Verdict latency", "not run: rclpy is not installed")
        return
    (small, few), (large, many) = (write_mesh(options, count) for count in (0, SUBDIVISIONS))
    poses = make_streams(options.seed, truth_hz=240)
    yield measure(options, f"{few:,} vertices", poses, make_config(mesh=small))
    yield measure(options, f"{many:,} vertices", poses, make_config(mesh=large))
    yield measure(options, f"{many:,} vertices, a limit on ADD-S", poses, make_config(mesh=large) | ADDS_LIMIT)
    images, config = make_streams(options.seed, truth_hz=240, images=True, camera=FULL_HD), make_config(1, small, True)
    yield measure(options, "1080p colour and depth at 30 Hz", images, config)
    yield measure(options, "1080p colour and depth at 30 Hz, displays watched", images, config, DISPLAYS)


def write_mesh(options, subdivisions):
    import trimesh

    points, faces = drill_mesh(MESH_CELL_M)
    for _ in range(subdivisions):
        points, faces = trimesh.remesh.subdivide(points, faces)
    trimesh.Trimesh(points, faces, process=False).export(path := options.scratch / f"drill_{len(points)}.ply")
    return path, len(points)


def measure(options, work, streams, config, listen=()):
    from benchmarks.live_parts.rig import live_rig

    with live_rig(streams, options.scratch) as rig, rig.monitor(config) as process:
        share = rig.cpu_share(process, 30 if options.full else 10, [VERDICTS, *listen])
        load = os.getloadavg()[0]
    delays_s = verdict_delays_s(rig)
    median_s, p99_s = np.percentile(delays_s, [50, 99])
    shed = [each["code"] for each in rig.summary["findings"] if "shed" in each["code"] or each["code"] == "monitor"]
    return Row(
        f"Verdict latency, {work}, at a load average of {load:.1f}",
        f"{share:.0%} of a core; Ctrl-C to results {duration(rig.stopping_s)}; findings: {', '.join(shed) or 'none'}",
        result=f"{len(delays_s)} verdicts, median {duration(median_s)}, P99 {duration(p99_s)}",
        target="40 ms",
        met=p99_s <= 0.04,
    )
