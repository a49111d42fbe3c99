"""`score` against a plain reading of the tracking rules, on generated bags in which everything goes wrong."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.plain_protocol import PlainEdge, PlainEvaluator, matrix
from support.scenario.files import write_bag
from support.scenario.motions import wander
from support.scenario.poses import moved, random_direction
from support.scenario.times import ns
from support.scenario.topics import detection_array, tf_message

from pose_eval_ros.io.messages import encoder
from pose_eval_ros.workflows.score import score

SECONDS = 8.0
LENS = {"fx": 700.0, "fy": 700.0, "cx": 160.0, "cy": 120.0, "width": 320, "height": 240}
STEP_NS = 20_000_000  # The evaluator looks at the view and at the held pose this often.
HALF_TURN = np.diag([-1.0, -1.0, 1.0, 1.0])


def spoiled_truth(random, at):
    """(arrival, stamp, pose) with silence, NaN, zeros, a freeze, and stamps that repeat or come out of order."""
    time_s = np.cumsum(random.uniform(0.005, 0.02, int(SECONDS / 0.0125)))
    pose, kept = at(time_s), np.ones(len(time_s), bool)
    for kind in random.permutation(4)[: random.integers(4)]:
        start = 40 + 140 * kind + random.integers(60)
        rows = slice(start, start + random.integers(1, 50))
        if kind == 0:
            kept[rows] = False
        else:
            pose[rows] = (np.nan, 0.0, pose[start - 1])[kind - 1]
    stamps = ns(time_s).tolist()
    delays = 2_000_000 + 30_000_000 * (random.random(len(stamps)) < 0.02)
    samples = [(stamp + delay, stamp, row) for stamp, delay, row, keep in zip(stamps, delays, pose, kept) if keep]
    samples += [(arrival + 1000, stamp, row + 0.3) for arrival, stamp, row in samples[5::97]]
    return sorted(samples, key=lambda sample: sample[0])


def spoiled_estimates(random, camera, bodies):
    """(arrival, stamp, detections) with errors, flips, duplicates, invalid poses, misses, silence and late spells."""
    period_s, with_ids, messages = random.choice([0.05, 0.1, 0.3]), random.random() < 0.7, []
    silent_s, late_s, ids = random.uniform(-1, SECONDS), random.uniform(0, SECONDS), ["1", "2"]
    for time_s in np.arange(0.1, SECONDS - random.uniform(0.3, 1.5), period_s):
        if silent_s < time_s < silent_s + 1.3:
            continue
        ids, detections = ids[::-1] if random.random() < 0.05 else ids, []
        for track_id, at in zip(ids, bodies.values()):
            seen = np.linalg.inv(matrix(camera([time_s])[0])) @ matrix(at([time_s])[0])
            for copy in range(random.choice(3, p=[0.05, 0.87, 0.08])):
                detections.append(((track_id + "x" * copy) * with_ids, spoiled_pose(random, seen)))
        latency_s = random.uniform(0.02, 0.04) + 0.15 * (late_s < time_s < late_s + 1)
        arrival = max(int(ns(time_s + latency_s)), messages[-1][0] + 1000 if messages else 0)
        messages.append((arrival, int(ns(time_s)), [detections[i] for i in random.permutation(len(detections))]))
    return messages


def spoiled_pose(random, seen):
    pose = np.append(seen[:3, 3], Rotation.from_matrix(seen[:3, :3]).as_quat())[None]
    pose = moved(pose, turn=(0, 0, np.pi * (random.random() < 0.1)))
    shift_m, turn = random.choice([0.02, 0.07, 0.4], p=[0.8, 0.15, 0.05]), random.choice([0.05, 0.12], p=[0.8, 0.2])
    pose = moved(
        pose, random_direction(random) * random.uniform(0, shift_m), random_direction(random) * random.uniform(0, turn)
    )[0]
    pose[3:] *= random.choice([1, -1, 2.5, 0, np.nan], p=[0.6, 0.2, 0.12, 0.04, 0.04])
    return pose


def generate(seed, folder):
    """A bag and its config, the plain evaluator that has seen the same, and when the bag starts and ends."""
    random = np.random.default_rng(seed)
    camera = wander(random, SECONDS, turning=0.2, centre=(0, 0, 0))
    ahead = matrix(camera([0.0])[0])[:3, 2]
    bodies = {"a": wander(random, SECONDS, centre=ahead * 1.2)}
    if random.random() < 0.6:  # Near enough for the two to be mistaken for each other.
        apart = random_direction(random) * random.uniform(0.02, 0.15)
        bodies["b"] = lambda time_s: moved(bodies["a"](time_s), apart * np.cos(np.asarray(time_s))[:, None])
    truth = {name: spoiled_truth(random, at) for name, at in {"camera": camera, **bodies}.items()}
    estimates, offset_ns = spoiled_estimates(random, camera, bodies), int(random.choice([0, 4_000_000]))
    order, lens = random.choice([1, 2]), LENS if random.random() < 0.6 else None
    tolerance = [{}, {"max_latency_s": 0.1}, {"max_age_s": 0.25}, {"max_age_s": np.inf}][random.integers(4)]
    toggles = sorted(ns(random.uniform(0, SECONDS, 5)).tolist())
    active = list(zip(toggles, [True, True, False, True, False])) if random.random() < 0.3 else None

    tf = [(arrival, tf_message(stamp, [("world", "camera", pose)])) for arrival, stamp, pose in truth["camera"]]
    arrays = [
        (arrival, detection_array(stamp, "camera", [("part", 1.0, *seen) for seen in detections]))
        for arrival, stamp, detections in estimates
    ]
    topics = {"/tf": ("tf2_msgs/msg/TFMessage", tf), "/poses": ("vision_msgs/msg/Detection3DArray", arrays)}
    for name in bodies:
        rows = [(arrival, encoder.pose_stamped(stamp, "world", pose)) for arrival, stamp, pose in truth[name]]
        topics[f"/{name}"] = ("geometry_msgs/msg/PoseStamped", rows)
    if active:
        kind = "std_msgs/msg/Bool"
        topics["/active"] = (kind, [(at, encoder.encode(kind, data=value)) for at, value in active])
    config = {
        "objects": {"part": {"truth": list(bodies), "symmetry": {"axis": "z", "order": int(order)}}},
        "estimators": {"tracker": {"source": "/poses"}},
        "frames": [{"child": name, "source": f"/{name}", "time_offset_s": offset_ns / 1e9} for name in bodies],
        "camera": {"intrinsics": lens},
        "tolerance": tolerance,
        "active": active and "/active",
    }

    samples = {name: [sample[1:] for sample in rows] for name, rows in truth.items()}
    edges = {name: PlainEdge(samples[name], offset_ns=offset_ns) for name in bodies}
    symmetries = [np.eye(4), HALF_TURN][:order]
    plain = PlainEvaluator(PlainEdge(samples["camera"], can_freeze=False), edges, symmetries, lens, tolerance, active)
    for message in estimates:
        plain.receive(*message)
    arrivals = [row[0] for _, rows in topics.values() for row in rows]
    return write_bag(folder / "bag", topics), config, plain, (min(arrivals), max(arrivals))


@pytest.fixture(scope="module", params=range(8))
def case(request, tmp_path_factory):
    bag, config, plain, span_ns = generate(request.param, tmp_path_factory.mktemp("bag"))
    return score(bag, config), plain, span_ns


def test_every_record_equals_the_plain_one(case):
    results, plain, _ = case
    assert len(results.records["status"]) == len(plain.records)
    for row, expected in enumerate(plain.records):
        for name, value in expected.items():
            close = pytest.approx(value, abs=1e-9, nan_ok=True) if isinstance(value, float) else value
            assert name == "excused" or results.records[name][row] == close, (row, name)
    assert results.summary["tracks"][0]["precision"] == pytest.approx(plain.precision())


def test_the_timeline_tiles_the_bag_with_the_plain_states(case):
    results, plain, (start_ns, end_ns) = case
    for name in plain.instances:
        own = results.timeline["instance"] == name
        starts, ends = results.timeline["start_ns"][own], results.timeline["end_ns"][own]
        states = np.where(results.timeline["reason"] == "", results.timeline["state"], results.timeline["reason"])[own]
        assert starts[0] == start_ns and 0 <= ends[-1] - end_ns <= 1
        assert (starts[1:] == ends[:-1]).all()
        for time in [*(starts + 2), *(ends - 2), *range(start_ns + 7, end_ns, 37_000_000)]:
            found = states[starts.searchsorted(time, "right") - 1]
            if found != (expected := plain.state(name, int(time), start_ns)):
                nearby = {plain.state(name, at, start_ns) for at in range(time - STEP_NS, time + STEP_NS, 10**6)}
                sampled = {"stale", "out_of_view", "no_truth"} & {found, expected}
                brief = found == "stale" and (ends - starts)[starts.searchsorted(time, "right") - 1] < 10**6
                assert sampled and (found in nearby or brief), (name, time - start_ns, found, expected)


def test_episodes_and_the_headline_follow_from_the_timeline(case):
    results, _, _ = case
    spans = [dict(zip(results.timeline, row)) for row in zip(*results.timeline.values())]
    expected = []
    for span in sorted(spans, key=lambda span: (span["instance"], span["state"], span["start_ns"])):
        key = [span["instance"], span["state"]]
        if expected and expected[-1][:2] == key and span["start_ns"] - expected[-1][3] < 0.2e9:
            expected[-1][3] = span["end_ns"]
        elif span["state"] in ("lost", "error", "stale", "late"):
            expected.append([*key, span["start_ns"], span["end_ns"]])
    track = results.summary["tracks"][0]
    found = [[episode[name] for name in ("instance", "kind", "start_ns", "end_ns")] for episode in track["episodes"]]
    assert sorted(found) == expected

    def total(states):
        return sum(span["end_ns"] - span["start_ns"] for span in spans if span["state"] in states)

    judged_ns = total(["ok", "lost", "error", "stale", "late"])
    assert track["time_in_tolerance"] == (pytest.approx(total(["ok"]) / judged_ns) if judged_ns else None)
