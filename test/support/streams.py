"""Runs the evaluator on a batch from `support.scenario`, and compares the tables that it gives."""

import numpy as np

from pose_eval_ros.evaluation.records import RunTables, in_stored_order
from pose_eval_ros.evaluation.tracking.evaluator import Evaluator
from pose_eval_ros.tables import concatenate, length
from pose_eval_ros.workflows.targets import load_targets
from support.scenario.times import seconds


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
