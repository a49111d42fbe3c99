"""An estimate of how the time in tolerance moves with the tolerance, in the grids of `sweep`.

Results hold the truth only at the estimates' stamps, so it is interpolated between them. The timeline knows what the
real truth gave at factor 1, and overrules the interpolation there.
"""

from collections.abc import Callable, Mapping

import numpy as np

from pose_eval_ros import tables
from pose_eval_ros.analysis.statistics import sweep
from pose_eval_ros.evaluation.config import Tolerance
from pose_eval_ros.evaluation.metrics import BUILT_IN, BUILT_IN_NAMES
from pose_eval_ros.evaluation.pose_pairs import distance_and_turn
from pose_eval_ros.evaluation.tracking.judge import limits_now
from pose_eval_ros.evaluation.tracking.timeline import CHECK_STEP_NS
from pose_eval_ros.geometry import poses
from pose_eval_ros.tables import Columns, Table

KEYS = ("run", "segment", "instance")
MOST_STEPS = 100_000  # Of one instance's time. A longer run is cut into longer steps.
SLACK = 1.25  # An interpolation that is further than this factor from the timeline's verdict missed a sudden move.
LONG_GAP_NS = 1_000_000_000  # Only between stamps this far apart may an object be taken to have rested.
LEVERS = {metric.name: metric.lever for metric in BUILT_IN if metric.lever}


def time_in_tolerance(
    records: Columns, timeline: Table, tolerance: Mapping[str, float], diameter_m: float = 0.0
) -> np.ndarray:
    """The grid of one track that was scored as a stream. Limits on a mesh's errors need its diameter."""
    at_stamp, unchecked = sweep.record_excess(records, tolerance, with_rivals=True)
    at_stamp[:, records["status"] == "no_truth"] = 0  # Such a pose is unchecked, and fails only against a later truth.
    at_stamp[:, tables.column(records, "latency_s") > tolerance.get("max_latency_s", np.inf)] = np.inf
    # The first rules took every matched pose, and judged it at its stamp alone.
    judged_now = "taken" in records
    taken = records["taken"] if judged_now else records["status"] == "scored"
    limits = _limits_now(records, tolerance) if judged_now else {}
    rows_of = dict(tables.group_rows(records, *KEYS))
    counts = np.zeros((2, len(sweep.FACTORS), len(sweep.FACTORS)))
    for key, spans in tables.groups(timeline, *KEYS):
        rows = rows_of.get(key, np.empty(0, int))
        rows = rows[taken[rows]]
        steps, other_ns = _steps(spans, tables.pick(records, "held_ns", rows))
        counts[1] += other_ns
        if tables.length(steps):
            in_hand = rows[steps["hold"]]
            excess = at_stamp[:, in_hand]
            if limits:
                excess = np.maximum(excess, _excess_now(tables.take(records, rows), steps, limits, diameter_m))
            excess = sweep.as_scored(excess, steps["passed"])
            counts += sweep.pass_counts(excess, unchecked[in_hand], steps["length_ns"])
    return sweep.share_of(counts)


def _limits_now(records: Columns, tolerance: Mapping[str, float]) -> dict[str, float]:
    """Those of the judge that the factors scale."""
    given = Tolerance.model_validate({name: tolerance.get(name) for name in BUILT_IN_NAMES})
    limits = limits_now(given, has_latency=not np.isnan(tables.column(records, "latency_s")).all())
    # How a user's metric grows with motion can be guessed only if it is a length or an angle.
    own = sweep.error_limits(tolerance).keys() - BUILT_IN_NAMES
    limits |= {name: tolerance[name] for name in own if name.endswith(("_m", "_deg"))}
    return {name: limit for name, limit in limits.items() if name in records}


def _steps(spans: Table, held_ns: np.ndarray) -> tuple[Table, int]:
    """The time that the tolerance decided, in short steps with one pose in hand; and the other judged time, in ns."""
    start_ns, end_ns, states = spans["start_ns"], spans["end_ns"], spans["state"]
    first_ns, last_ns = start_ns[0], end_ns[-1]
    regular_ns = np.arange(first_ns, last_ns, max(CHECK_STEP_NS, (last_ns - first_ns) // MOST_STEPS))
    bounds_ns = np.unique(np.concatenate([start_ns, end_ns, regular_ns, held_ns.clip(first_ns, last_ns)]))
    span, hold = (times_ns.searchsorted(bounds_ns[:-1], "right") - 1 for times_ns in (start_ns, held_ns))
    passed = (states == "ok") | (spans["reason"] == "unchecked")
    decided = (passed | (states == "error") | (states == "stale"))[span] & (hold >= 0)
    lengths_ns = np.diff(bounds_ns)
    steps = {"time_ns": bounds_ns[:-1] + lengths_ns // 2, "length_ns": lengths_ns.astype(float), "hold": hold}
    steps |= {"passed": passed[span], "stale": (states == "stale")[span]}
    return tables.take(steps, decided), int(lengths_ns[~decided & (states != "unjudged")[span]].sum())


def _excess_now(held: Columns, steps: Table, limits: Mapping[str, float], diameter_m: float) -> np.ndarray:
    """The excess of the pose in hand against the truth in each step.

    Where a hold's states show that the object did not move evenly, it is taken to have jumped when the pose went stale.
    """
    hold, stale = steps["hold"], steps["stale"]
    estimate, truth = (_in_fixed_frame(held, name) for name in ("estimate", "truth"))
    known = np.flatnonzero(poses.is_valid(truth) & (held["status"] != "unmatched"))  # That may be another instance's.
    if not len(known):
        return np.zeros((2, len(hold)))
    stamp_ns, first = np.unique(held["stamp_ns"][known], return_index=True)
    path = truth[known[first]]
    after = stamp_ns.searchsorted(steps["time_ns"]).clip(max=len(path) - 1)
    before = (after - 1).clip(0)
    fraction = (steps["time_ns"] - stamp_ns[before]) / np.maximum(stamp_ns[after] - stamp_ns[before], 1)
    errors = {name: tables.column(held, name) for name in {*limits, "rotation_deg", "rotation_raw_deg"}}

    def against(truth_now: Callable[[slice], np.ndarray]) -> np.ndarray:
        def of_block(rows: slice) -> np.ndarray:
            own = hold[rows]
            now = _errors_now(tables.take(errors, own), estimate[own], truth[own], truth_now(rows), diameter_m)
            return sweep.excess_of(now, limits).T

        return np.ascontiguousarray(tables.by_blocks(of_block, len(hold)).T)

    fraction = fraction.clip(0)  # It exceeds 1 at the end, which extrapolates.
    excess = against(lambda rows: poses.interpolate(path[before[rows]], path[after[rows]], fraction[rows]))
    largest = excess.max(axis=0)
    contradicted = (steps["passed"] & (largest > SLACK)) | (stale & (largest < 1 / SLACK))
    if (jumped := np.isin(hold, hold[contradicted])).any():
        rested = jumped & steps["passed"] & (stamp_ns[after] - stamp_ns[before] > LONG_GAP_NS)
        excess = np.where(jumped & stale, against(lambda rows: path[after[rows]]), excess)
        excess[:, rested] = against(lambda rows: truth[hold[rows]])[:, rested]
        largest = excess.max(axis=0)
    nearly = stale & (largest < 1) & (largest >= 1 / SLACK)
    excess[:, nearly] /= largest[nearly]
    return excess


def _in_fixed_frame(records: Columns, name: str) -> np.ndarray:
    def of_block(rows: slice) -> np.ndarray:
        return poses.compose(tables.pick(records, "frame_pose", rows), tables.pick(records, name, rows))

    return tables.by_blocks(of_block, tables.length(records))


def _errors_now(
    at_stamp: Table, estimate: np.ndarray, truth: np.ndarray, truth_now: np.ndarray, diameter_m: float
) -> Table:
    """Errors that need a mesh, a camera or a symmetry take the object's motion as an independent error of its own."""
    moved_m, turned_deg = distance_and_turn(truth, truth_now)
    errors = {}
    for name, error in at_stamp.items():
        swept_m = np.radians(turned_deg) * LEVERS.get(name, 0) * diameter_m
        errors[name] = np.hypot(error, turned_deg if name.endswith("_deg") else np.hypot(moved_m, swept_m))
    errors["translation_m"], errors["rotation_raw_deg"] = distance_and_turn(estimate, truth_now)
    unturned = np.isclose(at_stamp["rotation_deg"], at_stamp["rotation_raw_deg"])
    errors["rotation_deg"] = np.where(unturned, errors["rotation_raw_deg"], errors["rotation_deg"])
    return errors
