"""The evaluator's input from arrays, with no messages in between. Poses that are left out follow `glide`."""

import numpy as np

from pose_eval_ros.evaluation.samples import EdgeSamples, Estimates, Event, InputBatch
from pose_eval_ros.tables import text
from pose_eval_ros.workflows.inputs import make_config
from support.scenario.motions import glide
from support.scenario.times import ns


def _rows(time_s, pose, arrival_s):
    rows = {"stamp_ns": ns(time_s), "arrival_ns": ns(arrival_s), "pose": np.array(pose, float)}
    order = np.argsort(rows["arrival_ns"], kind="stable")
    return {name: values[order] for name, values in rows.items()}, order


def edge(time_s, pose=None, child="mug", parent="camera", kind="stream", arrival_s=None):
    """The true poses of one body."""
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
    """The config that fits the default names of `edge` and `estimates`."""
    return make_config({"objects": {"mug": mug or {}}, "estimators": {"net": {"source": "/poses"}}} | settings)


def whole(end_s, *parts, start_s=0.0, clock=None):
    """One batch of a whole run, from its edges, estimates and events."""
    events = sorted([Event(int(ns(start_s)), "start"), *(p for p in parts if isinstance(p, Event))], key=lambda e: e[0])
    edges = [part for part in parts if isinstance(part, EdgeSamples)]
    return InputBatch(
        int(ns(end_s)), edges, [part for part in parts if isinstance(part, Estimates)], [], events, clock or {}
    )
