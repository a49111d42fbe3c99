"""The central promise: how the input is cut into batches never changes a result."""

from dataclasses import replace

import numpy as np
import pytest
from support.scenario.batches import edge, estimates, whole
from support.scenario.motions import glide
from support.scenario.times import EPOCH_NS, ns, seconds, ticks
from support.streams import Evaluation, assert_same_tables

from pose_eval_ros.evaluation.config import Gripper
from pose_eval_ros.evaluation.samples import Closing, CommittedPose, Event
from pose_eval_ros.geometry.camera import Camera
from pose_eval_ros.perception.scene_mesh import write_drill
from pose_eval_ros.tables import take
from pose_eval_ros.workflows.inputs import make_config

SECONDS = 8


def during(rng, time_s, longest_s):
    start = rng.uniform(0, SECONDS)
    return (time_s > start) & (time_s < start + rng.uniform(0, longest_s))


def troubled_truth(rng, clock, child, y, kind="stream", parent="world"):
    """Late, bursty, out of order, repeated, occluded, frozen and silent, each now and then."""
    time_s = ticks(rng.uniform(0, 0.7), SECONDS, rng.choice([10, 50, 200]))
    pose = glide(time_s, y)
    for _ in range(2):
        if (frozen := during(rng, time_s, 0.5)).any():
            pose[frozen] = pose[frozen][0]
    pose[during(rng, time_s, 0.3)] = rng.choice([0, np.nan])
    arrival_s = time_s + rng.exponential(0.004, len(time_s))
    arrival_s[during(rng, time_s, 1)] += rng.uniform(0, 0.8)
    arrival_s = np.ceil(arrival_s * 200) / 200
    time_s[5::41] = time_s[4::41][: len(time_s[5::41])]
    kept = ~during(rng, time_s, 0.6) & (arrival_s < SECONDS)
    return edge(clock(time_s[kept]), pose[kept], child, parent, kind, arrival_s[kept])


def troubled_estimates(rng, clock, estimator, target, places):
    frames_s = ticks(rng.uniform(0, 1), SECONDS - 0.5, rng.choice([3, 30]))
    frames_s = frames_s[~during(rng, frames_s, 1.5)]
    frame = np.repeat(np.arange(len(frames_s)), rng.choice([len(places)] * 6 + [1, 3], len(frames_s)))
    time_s, which = frames_s[frame], rng.integers(len(places), size=len(frame))
    pose = glide(time_s, np.array(places)[which] + 0.3 * (rng.random(len(frame)) < 0.05))
    pose += rng.normal(0, 0.012, pose.shape)
    absent = rng.random(len(frame)) < 0.03
    pose[absent | (rng.random(len(frame)) < 0.03)] = np.nan
    arrival_s = time_s + rng.uniform(0, 0.1, len(frames_s))[frame] + rng.choice([0, 0.002, 0.03], len(frame))
    stamp_s = clock(time_s) + rng.choice([0, 0.001, 1000], len(frame), p=[0.94, 0.05, 0.01]) * (time_s > 1.5)
    columns = {
        "absent": absent,
        "track_id": which.astype(str).astype(object),
        "score": rng.integers(3, size=len(frame)) / 2,
    }
    sent = estimates(stamp_s, pose, arrival_s, "camera", estimator, target, **columns)
    sent.rows["frame"] = np.where(during(rng, np.sort(arrival_s), 0.3), "nowhere", "camera").astype(object)
    twice = np.sort(np.append(np.arange(len(frame)), rng.integers(len(frame), size=5)))
    return replace(sent, rows=take(sent.rows, twice))


def troubled_run(seed, mesh):
    rng = np.random.default_rng(seed)
    mode = ["arrival", "other clock", "simulated", "loop"][seed % 4]
    loop_s = rng.uniform(3, 5)
    clock = {
        "arrival": lambda t: t,
        "other clock": lambda t: t - 5000,
        "simulated": lambda t: np.where(t < loop_s, t, t - loop_s) - 5000,
        "loop": lambda t: t % loop_s,
    }[mode]
    config = make_config(
        {
            "objects": {
                "mug": {"mesh": str(mesh), "symmetry": {"axis": "z", "order": "continuous", "through_m": [0.01, 0, 0]}},
                "bolt": {"truth": ["bolt_0", "bolt_1"], "tolerance": {"max_latency_s": 0.08}},
                "stray": {"truth": []},
            },
            "estimators": {"net": {"source": "/net"}, "icp": {"source": "/icp", "object": "mug"}},
            "frames": [{"child": "mug", "source": "/mug", "time_offset_s": 0.012}],
            **({"active": "/active", "outcomes": "/outcomes"} if seed % 3 == 0 else {}),
        }
    )
    still = [[0, 0, 0, 0, 0, 0, 1.0]]
    camera_s = ticks(0.3, SECONDS - 0.01, 20)
    parts = [
        troubled_truth(rng, clock, "mug", 0),
        troubled_truth(rng, clock, "bolt_0", 0.3),
        troubled_truth(rng, clock, "bolt_1", 0.34, "tf"),
        edge(clock(camera_s), still * len(camera_s), "mount", "world", "tf", camera_s + 0.001),
        edge(
            [0, 0], [*still, [0.001, 0, 0, 0, 0, 0, 1]], "camera", "mount", "static", np.sort(rng.uniform(0, [1.5, 8]))
        ),
        troubled_estimates(rng, clock, "net", "mug", [0]),
        troubled_estimates(rng, clock, "icp", "mug", [0]),
        troubled_estimates(rng, clock, "net", "bolt", [0.3, 0.34]),
        troubled_estimates(rng, clock, "net", "stray", [0]),
        *(
            Event(int(ns(rng.uniform(0, SECONDS))), "camera", Camera(600, 600, cx, 240, 640, 480, frame="camera"))
            for cx in (320, 590)
        ),
        *(
            Event(int(ns(at)), "active", index % 2 == 0)
            for index, at in enumerate(np.sort(rng.uniform(0, 4, 3)))
            if config.active
        ),
        *(Event(int(ns(at)), "outcome", True) for at in rng.uniform(0, SECONDS, 4) if config.outcomes),
        *([Event(int(ns(rng.uniform(2, 6))), "reset")] if seed % 5 == 0 else []),
    ]
    batch = whole(SECONDS, *parts)
    if mode == "simulated":
        tick_s = ticks(0.05, SECONDS, 40)
        batch = replace(batch, clock={"arrival_ns": ns(tick_s), "stamp_ns": ns(clock(tick_s))})
    return config, batch, rng


def with_grasps(config, batch, rng, seed):
    """Adds named targets, closings near the objects and far from them, committed poses and answers on request."""
    net, icp = config.estimators.values()
    estimators = {"net": net.model_copy(update={"committed": "/planned", "on_request": seed % 3 == 1})}
    estimators["icp"] = icp.model_copy(update={"on_request": seed % 2 == 0})
    gripper = Gripper(joint="finger", open=1, closed=0, tool="tool") if seed % 6 != 4 else None
    active = "/target" if seed % 3 else None
    config = config.model_copy(update={"estimators": estimators, "gripper": gripper, "active": active})
    events = [event for event in batch.events if event.kind != "active"]

    def times_ns(count):
        return ns(np.sort(rng.uniform(0, SECONDS, count))).tolist()

    for at_ns in times_ns(14) if active else ():
        events.append(Event(at_ns, "active", ["mug", "bolt", "bolt_1", "stray", "spoon", False][rng.integers(6)]))
    for at_ns in times_ns(25) if gripper else ():
        lead_ns = int(rng.uniform(0, 0.8e9))
        events.append(Event(at_ns, "closing", Closing((at_ns - lead_ns) * (seed % 2), lead_ns, rng.random() < 0.6)))
    for at_ns in times_ns(6) if seed % 2 else ():
        events.append(Event(at_ns, "outcome", False))
    for part in (part for part in batch.estimates if part.estimator == "net"):
        for row in rng.integers(len(part.rows["pose"]), size=5):
            stamp_ns, arrival_ns, pose = (part.rows[name][row] for name in ("stamp_ns", "arrival_ns", "pose"))
            sent = CommittedPose("net", int(stamp_ns + rng.choice([0, 10**8])), rng.choice(["camera", "world"]), pose)
            sent = sent._replace(pose=pose + rng.choice([0, 0.001]))
            events.append(Event(min(int(arrival_ns + rng.uniform(-0.1e9, 1e9)), batch.until_ns - 1), "committed", sent))
    mount = next(part for part in batch.edges if part.child == "mount")
    tool = glide(seconds(mount.rows["arrival_ns"]), 0.25 + 0.3 * np.sin(np.arange(len(mount.rows["pose"])) / 9))
    edges = [*batch.edges, replace(mount, child="tool", rows=mount.rows | {"pose": tool})]
    return config, replace(batch, edges=edges, events=sorted(events, key=lambda event: event.arrival_ns))


@pytest.fixture(scope="module")
def mesh(tmp_path_factory):
    write_drill(path := tmp_path_factory.mktemp("mesh") / "drill.ply")
    return path


@pytest.mark.parametrize("seed", range(24))
def test_batch_boundaries_never_change_a_result(seed, mesh):
    config, batch, rng = troubled_run(seed, mesh)
    if has_grasps := seed >= 12:
        config, batch = with_grasps(config, batch, rng, seed)
    at_once = Evaluation(config, batch)
    assert not has_grasps or len(set(at_once.events["state"])) > 2
    assert {"scored", "no_truth"} <= set(at_once.records["status"])
    repeats = sum(int(it.message.split()[0]) for it in at_once.evaluator.findings() if it.code == "repeated_stamps")
    assert len(at_once.records["status"]) + repeats == sum((~part.rows["absent"]).sum() for part in batch.estimates)
    asked_ns = np.unique(rng.integers(EPOCH_NS, batch.until_ns, 40))
    verdicts = [output.verdicts for output in Evaluation(config, batch, asked_ns).outputs[:-2]]
    assert len({verdict.reason for each in verdicts for verdict in each}) > 3
    arrivals_ns = np.concatenate([part.rows["arrival_ns"] for part in (*batch.edges, *batch.estimates)])
    on_arrivals = np.unique(rng.choice(arrivals_ns, 100) + rng.integers(2, size=100))
    for cuts_ns in (np.arange(EPOCH_NS + 1, batch.until_ns, 20_000_000), on_arrivals):
        in_pieces = Evaluation(config, batch, cuts_ns := np.union1d(cuts_ns, asked_ns))
        assert [in_pieces.outputs[index].verdicts for index in cuts_ns.searchsorted(asked_ns)] == verdicts
        assert in_pieces.evaluator.period_s() == at_once.evaluator.period_s()
        for table in ("records", "timeline", "events", "missed"):
            assert_same_tables(getattr(at_once, table), getattr(in_pieces, table))
        assert in_pieces.evaluator.run_ids() == at_once.evaluator.run_ids()
        assert in_pieces.evaluator.max_age_s() == at_once.evaluator.max_age_s()


def crowd(seed):
    """Objects that are scored in one pass, though each has its own edges, offset, symmetry and limits."""
    rng, clock, objects, frames, parts = np.random.default_rng(seed), lambda t: t, {}, [], []
    for number in range(5):
        name, y = f"part{number}", 0.1 * number
        symmetry = {"axis": "z", "order": 2 + number} if seed % 2 else "none"
        tolerance = {"translation_m": rng.uniform(0.015, 0.03), "max_latency_s": rng.choice([None, 0.07])}
        objects[name] = {"symmetry": symmetry, "tolerance": tolerance}
        frames.append({"parent": f"body{number}", "child": name, "xyz": rng.normal(0, 0.005, 3).tolist()})
        parts += [troubled_truth(rng, clock, f"body{number}", y), troubled_estimates(rng, clock, "net", name, [y])]
    camera_s = ticks(0, SECONDS - 0.01, 20)
    parts.append(edge(camera_s, [[0, 0, 0, 0, 0, 0, 1.0]] * len(camera_s), "camera", "world", "tf"))
    settings = {"objects": objects, "estimators": {"net": {"source": "/net"}}, "frames": frames}
    return settings | {"align": "origin" if seed % 3 == 2 else "none"}, whole(SECONDS, *parts)


@pytest.mark.parametrize("seed", range(3))
def test_other_tracks_never_change_a_result(seed):
    settings, batch = crowd(seed)
    together = Evaluation(make_config(settings), batch, ns(ticks(0.1, SECONDS, 10)))
    assert_same_tables(together.records, Evaluation(make_config(settings), batch).records)
    assert {True, False} == set(together.records["ok"]) and together.records["sits_on"].any()
    for part in batch.estimates:
        alone = Evaluation(make_config(settings), replace(batch, estimates=[part]))
        for table in ("records", "timeline"):
            both = [getattr(evaluation, table) for evaluation in (together, alone)]
            assert_same_tables(*(take(rows, rows["object"] == part.object) for rows in both))


def test_forgetting_old_truth_changes_nothing_and_keeps_memory_flat():
    time_s, frames_s = ticks(0, 300, 50), ticks(0, 230, 2)
    latency_s = np.where(frames_s < 1, 0.05, np.random.default_rng(0).uniform(50, 70, len(frames_s)))
    latency_s = np.maximum.accumulate(frames_s + latency_s) - frames_s
    config = make_config({"objects": {"mug": {}}, "estimators": {"net": {"source": "/net"}}})
    batch = whole(301, edge(time_s), estimates(frames_s, arrival_s=frames_s + latency_s))
    at_once, in_pieces = Evaluation(config, batch), Evaluation(config, batch, ns(ticks(1, 300, 1)))
    assert_same_tables(at_once.records, in_pieces.records)
    np.testing.assert_array_equal(at_once.records["status"] == "scored", latency_s < 60.002)
    assert len(in_pieces.evaluator.graph.edges["mug"].samples()[0]) < 100 * 50
