"""The monitor on real topics: its CPU time beside an idle rclpy node's, its verdicts' latency, and its limits.

Each node is pinned to one core, and the monitor always records. This process publishes.
"""

from importlib.util import find_spec
from itertools import groupby

import numpy as np

from benchmarks.harness import Row, duration
from benchmarks.live_parts.traffic import make_config, make_streams
from pose_eval_ros.perception.scene_mesh import drill_mesh

VERDICTS, DISPLAYS = "/pose_eval/verdicts", ["/pose_eval/markers", "/pose_eval/overlay"]
OK = "/pose_eval/net_body0/body0/ok"
MESH_CELL_M = 0.0034  # About 8,000 vertices.


def run(options):
    if find_spec("rclpy") is None:
        yield Row("Live monitor", "not run: rclpy is not installed")
        return
    import trimesh

    mesh = options.scratch / "drill.ply"
    trimesh.Trimesh(*drill_mesh(MESH_CELL_M), process=False).export(mesh)
    seconds = 35 if options.full else 7
    yield from poses(options, mesh, seconds)
    yield from images(options, mesh, seconds)
    yield from many_objects(options, seconds)
    if options.full:
        yield shedding(options, mesh)


def cpu_row(work, ours, idle, target=None):
    goal, met = (f"{target:g}× or less", ours <= target * idle) if target else ("", None)
    return Row(work, f"{ours:.1%} of a core", f"idle rclpy node, {idle:.1%}", f"{ours / idle:.2f}×", goal, met)


def poses(options, mesh, seconds):
    from benchmarks.live_parts.rig import DIAGNOSTICS, live_rig

    with live_rig(make_streams(options.seed), options.scratch) as rig:
        with rig.idle_node() as process:
            idle = rig.cpu_share(process, seconds)
        with rig.monitor(make_config(mesh=mesh)) as process:
            ours = rig.cpu_share(process, seconds, [OK, DIAGNOSTICS, VERDICTS])
    vertices = len(drill_mesh(MESH_CELL_M)[0])
    yield cpu_row(f"Live, 1 kHz truth, 30 Hz estimates, {vertices:,} vertices, recording", ours, idle, 0.5)

    delays_s = verdict_delays_s(rig)
    median_s, p99_s = np.percentile(delays_s, [50, 99])
    work = f"From publishing an estimate to receiving its verdict, {len(delays_s)} verdicts"
    yield Row(work, f"median {duration(median_s)}", "", f"P99 {duration(p99_s)}", "40 ms", p99_s <= 0.04)


def verdict_delays_s(rig):
    """For each estimate, the time until a verdict on it or on a later one. Its truth was published before it."""
    from benchmarks.live_parts.rig import statuses

    arrivals_ns, stamps_ns = np.array([(at, int(it["stamp_ns"])) for at, _, it in statuses(rig.heard, VERDICTS)]).T
    stamps_ns = np.maximum.accumulate(stamps_ns)
    judged = [stamp_ns for stamp_ns in rig.sent_ns if stamps_ns[0] < stamp_ns <= stamps_ns[-1]]
    return (arrivals_ns[stamps_ns.searchsorted(judged)] - [rig.sent_ns[stamp_ns] for stamp_ns in judged]) / 1e9


def images(options, mesh, seconds):
    from benchmarks.live_parts.rig import DIAGNOSTICS, live_rig, statuses

    with live_rig(make_streams(options.seed, truth_hz=120, images=True), options.scratch) as rig:
        with rig.idle_node() as process:
            idle = rig.cpu_share(process, seconds)
        with rig.monitor(make_config(mesh=mesh, images=True)) as process:
            unwatched = rig.cpu_share(process, seconds, [DIAGNOSTICS])
            watched = rig.cpu_share(process, seconds, [DIAGNOSTICS, *DISPLAYS])
    work = "Live, 640×480 colour and depth at 30 Hz, VSD, recording"
    yield cpu_row(f"{work}, displays unwatched", unwatched, idle)
    said = {message for _, message, _ in statuses(rig.heard, DIAGNOSTICS, "monitor")}
    kept_up = said == {"running"} and not totals(rig)[2]
    row = cpu_row(f"{work}, markers and overlay watched", watched, idle)
    yield Row(row.work, row.ours, row.peer, row.result, "keeps up on one core", kept_up)


def totals(rig):
    """Messages sent, received, and reported lost."""
    inputs = rig.summary["inputs"].values()
    return sum(rig.sent.values()), sum(each["messages"] for each in inputs), sum(each["lost"] for each in inputs)


def many_objects(options, seconds):
    """With --full, from a load that it carries easily to one at which it loses messages."""
    from benchmarks.live_parts.rig import DIAGNOSTICS, live_rig, statuses

    for objects, factor in ((20, 1), (50, 1), (75, 1), (50, 2), (50, 4)) if options.full else ((50, 1),):
        streams, span_s = make_streams(options.seed, objects, 240 * factor, 30 * factor), min(seconds, 12)
        with live_rig(streams, options.scratch) as rig, rig.monitor(make_config(objects)) as process:
            share = rig.cpu_share(process, span_s, [DIAGNOSTICS])
        reports = list(statuses(rig.heard, DIAGNOSTICS, "monitor"))
        _, said, figures = reports[-1] if reports else (0, "too slow to report", {"tick_s": span_s})
        sent, received, lost = totals(rig)
        rates = f"{240 * factor} Hz truth, {30 * factor} Hz estimates"
        yield Row(
            f"Live, {objects} objects, {rates}: {sent / (span_s + 2):,.0f} messages/s",
            f"{share:.0%} of a core, ticks of {duration(float(figures['tick_s']))}: {said}",
            result=f"{sent:,} sent, {received:,} received, {lost:,} reported lost",
            target="all accounted for",
            met=sent == received + lost,
        )


def shedding(options, mesh):
    from benchmarks.live_parts.rig import DIAGNOSTICS, live_rig, statuses

    streams = make_streams(options.seed, 25, 120, images=True)
    with (
        live_rig(streams, options.scratch) as rig,
        rig.monitor(make_config(25, mesh, images=True)),
        rig.listening([DIAGNOSTICS, *DISPLAYS]) as poller,
    ):
        heard = rig.publish(20, poller)
    said = [message for message, _ in groupby(message for _, message, _ in statuses(heard, DIAGNOSTICS, "monitor"))]
    said += [finding["message"] for finding in rig.summary["findings"] if finding["code"] == "errors_shed"]
    estimates = sum(track["counts"]["estimates"] for track in rig.summary["tracks"])
    sent = sum(count for topic, count in rig.sent.items() if topic.startswith("/estimate"))
    work = "Overload: 25 objects with VSD at 30 Hz, displays watched"
    return Row(work, " → ".join(said), "", f"{estimates:,} of {sent:,} estimates scored", "all", estimates == sent)
