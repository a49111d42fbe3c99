"""Which of an estimator's poses the robot takes for each instance, where one output has several."""

import numpy as np

from pose_eval_ros.evaluation.tracking.cohort import Cohort
from pose_eval_ros.evaluation.tracking.matching import GATHER_NS, INVALID, NO_TRUTH, UNMATCHED, UNPLACED, Matches
from pose_eval_ros.geometry import poses
from pose_eval_ros.tables import Table, column


def taken_for(cohort: Cohort, matches: Matches, records: Table, truths: np.ndarray, wrong: np.ndarray) -> np.ndarray:
    """(rows, instances): whether each row replaces the pose held of each instance. No truth counts as one instance.

    An empty message is silence, and so is an invalid pose of an object that is out of view. `truths` is (groups,
    instances, 7), and `wrong` marks the poses that fail against the instance that they were compared with.
    """
    groups, outcome = cohort.groups, matches.outcome
    speaks = ~cohort.rows["absent"] & ((outcome != INVALID) | records["in_view"]) & ~matches.outranked
    if cohort.instances < 2:
        taken, unusual = speaks[:, None].copy(), groups.ends - groups.starts > 1
    else:
        taken = outcome[:, None] == np.arange(cohort.instances)
        unusual = np.logical_or.reduceat(speaks & (outcome < 0), groups.starts)
    for group in unusual.nonzero()[0].tolist():
        start, end = groups.starts[group], groups.ends[group]
        taken[start:end] = False
        rows = start + speaks[start:end].nonzero()[0]
        for instance, row in _choose(rows, matches, records["estimate"], truths[group], wrong).items():
            taken[row, instance] = True
    _keep_one_of_each_message(cohort, taken, column(records, "score"), wrong)
    for track, lane in cohort if cohort.instances < 2 and cohort.context.timebase.has_latency else ():
        if track.newest[0] is None:
            taken[lane][: _backlog(track.waiting.first_run())] = False
    return taken


def _backlog(rows: Table) -> int:
    """How many of a track's first poses came in one burst before a newer one.

    The middleware keeps them back while a subscription connects. Their delay is the monitor's, not the estimator's.
    """
    follows = (np.diff(rows["arrival_ns"]) <= GATHER_NS) & (np.diff(rows["stamp_ns"]) > GATHER_NS) & ~rows["absent"][1:]
    return int(np.append(follows, False).argmin())


def _choose(
    rows: np.ndarray, matches: Matches, estimate: np.ndarray, truths: np.ndarray, wrong: np.ndarray
) -> dict[int, int]:
    """The row that is taken for each instance, among the rows of one stamp.

    The robot cannot tell a wrong extra pose from a right one, so each costs one instance: one that got no pose, or
    else the nearest that got a right one. An invalid pose counts only for an instance that got nothing else.
    """
    outcome, instances = matches.outcome[rows], range(max(len(truths), 1))
    known = poses.is_valid(truths) if len(truths) else [False]
    chosen = dict(zip(outcome[outcome >= 0].tolist(), rows[outcome >= 0].tolist()))
    for row in sorted(rows[outcome == NO_TRUTH].tolist(), key=wrong.__getitem__):
        chosen |= {instance: row for instance in instances if not known[instance]}
    for row in rows[(outcome == UNPLACED) | ((outcome == UNMATCHED) & wrong[rows])].tolist():
        distance_m = np.nan_to_num(poses.norm(truths[:, :3] - estimate[row, :3]), nan=np.inf)
        spared = [instance for instance in instances if instance not in chosen or not wrong[chosen[instance]]]
        if spared := [instance for instance in spared if known[instance] or matches.outcome[row] == UNPLACED]:
            chosen[min(spared, key=lambda instance: (instance in chosen, distance_m[instance]))] = row
    for row in rows[outcome == INVALID].tolist():
        if (instance := int(matches.instance[row]) if len(truths) > 1 else 0) >= 0:
            chosen.setdefault(instance, row)
    return chosen


def _keep_one_of_each_message(cohort: Cohort, taken: np.ndarray, scores: np.ndarray, wrong: np.ndarray) -> None:
    """Poses of one message are rivals even if their stamps differ a little. The best score wins, or else the worst."""
    stamp_ns, arrival_ns = cohort.rows["stamp_ns"], cohort.rows["arrival_ns"]
    if len(cohort.groups.starts) == len(cohort.tracks):
        return
    starts = cohort.groups.starts[1:]
    if not (
        (arrival_ns[starts] == arrival_ns[starts - 1]) & (abs(stamp_ns[starts] - stamp_ns[starts - 1]) <= GATHER_NS)
    ).any():
        return
    for lane in cohort.lanes.slices:
        for own in taken.T:
            rows = (lane.start + own[lane].nonzero()[0]).tolist()
            kept = rows[0] if rows else 0
            for row in rows[1:]:
                if arrival_ns[row] == arrival_ns[kept] and abs(stamp_ns[row] - stamp_ns[kept]) <= GATHER_NS:
                    stays = scores[kept] > scores[row] or (wrong[kept] > wrong[row] and not scores[row] > scores[kept])
                    own[row if stays else kept] = False
                    row = kept if stays else row
                kept = row
