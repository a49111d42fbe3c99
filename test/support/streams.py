"""Hand-made input for the evaluator, with no messages in between."""

import numpy as np
from scipy.spatial.transform import Rotation

from pose_eval_ros.evaluation.records import RunTables, in_stored_order
from pose_eval_ros.evaluation.samples import EdgeSamples, Estimates, Event, InputBatch
from pose_eval_ros.evaluation.tracking.evaluator import Evaluator
from pose_eval_ros.tables import concatenate, length, text
from pose_eval_ros.workflows.inputs import make_config
from pose_eval_ros.workflows.targets import load_targets

EPOCH_NS = 1_700_000_000 * 10**9


def ns(seconds):
    return EPOCH_NS + np.rint(np.asarray(seconds) * 1e9).astype(np.int64)


def seconds(time_ns):
    return (np.asarray(time_ns) - EPOCH_NS) / 1e9


def ticks(start_s, end_s, rate_hz):
    return start_s + np.arange(round((end_s - start_s) * rate_hz)) / rate_hz


def glide(time_s, y=0.0):
    """A metre ahead, moving along x at 2 cm/s and turning about z at 0.1 rad/s, so interpolation is exact."""
    t = np.asarray(time_s, float)
    return np.column_stack([0.02 * t, y + 0 * t, 1 + 0 * t, Rotation.from_rotvec(np.outer(t, [0, 0, 0.1])).as_quat()])


def random_poses(rng, count, spread_m=1.0):
    return np.column_stack([rng.normal(0, spread_m, (count, 3)), Rotation.random(count, random_state=rng).as_quat()])


def matrices(poses):
    result = np.tile(np.eye(4), (len(poses), 1, 1))
    result[:, :3, :3], result[:, :3, 3] = Rotation.from_quat(poses[:, 3:]).as_matrix(), poses[:, :3]
    return result


def _rows(time_s, pose, arrival_s):
    rows = {"stamp_ns": ns(time_s), "arrival_ns": ns(arrival_s), "pose": np.array(pose, float)}
    order = np.argsort(rows["arrival_ns"], kind="stable")
    return {name: values[order] for name, values in rows.items()}, order


def edge(time_s, pose=None, child="mug", parent="camera", kind="stream", arrival_s=None):
    time_s = np.asarray(time_s, float)
    rows, _ = _rows(time_s, glide(time_s) if pose is None else pose, time_s + 0.002 if arrival_s is None else arrival_s)
    return EdgeSamples(parent, child, kind, rows)


def estimates(time_s, pose=None, arrival_s=None, frame="camera", estimator="net", target="mug", **columns):
    time_s = np.asarray(time_s, float)
    arrival_s = time_s + 0.05 if arrival_s is None else arrival_s
    rows, order = _rows(time_s, glide(time_s) if pose is None else pose, arrival_s)
    rows |= {"frame": text(frame, len(time_s)), "absent": np.zeros(len(time_s), bool)}
    return Estimates(estimator, target, rows | {name: np.asarray(values)[order] for name, values in columns.items()})


def config_of(mug=None, **settings):
    return make_config({"objects": {"mug": mug or {}}, "estimators": {"net": {"source": "/poses"}}} | settings)


def whole(end_s, *parts, start_s=0.0, clock=None):
    events = sorted([Event(int(ns(start_s)), "start"), *(p for p in parts if isinstance(p, Event))], key=lambda e: e[0])
    edges = [part for part in parts if isinstance(part, EdgeSamples)]
    return InputBatch(
        int(ns(end_s)), edges, [part for part in parts if isinstance(part, Estimates)], [], events, clock or {}
    )


class Evaluation:
    """Pushes a batch through an evaluator, cut at the given times."""

    def __init__(self, config, batch, cuts_ns=()):
        self.evaluator = evaluator = Evaluator(config, load_targets(config))
        self.outputs = []
        for cut_ns in cuts_ns:
            piece, batch = batch.cut(int(cut_ns))
            self.outputs.append(evaluator.push(piece))
        self.outputs += [evaluator.push(batch), evaluator.close()]
        joined = [
            concatenate([table for output in self.outputs for table in getattr(output, name)])
            for name in RunTables._fields
        ]
        self.records, self.timeline, self.events, self.missed = in_stored_order(config.tracks(), RunTables(*joined))
        self.codes = [finding.code for finding in evaluator.findings()]

    def spans(self, instance="mug"):
        """(state, or the reason of unjudged time; start; end), in seconds to the millisecond."""
        table = self.timeline
        return [
            (reason or state, round(float(seconds(start)), 3), round(float(seconds(end)), 3))
            for state, reason, start, end, name in zip(
                *(table[k] for k in ("state", "reason", "start_ns", "end_ns", "instance"))
            )
            if name == instance
        ]


def assert_same_tables(first, second):
    """To the bit. A column that one leaves out must be null in the other."""
    both = concatenate([first, second])
    assert length(first) == length(second)
    for name, values in both.items():
        half = len(values) // 2
        assert len(values) == 2 * half == 2 * len(next(iter(first.values())))
        np.testing.assert_array_equal(values[:half], values[half:], err_msg=name)
