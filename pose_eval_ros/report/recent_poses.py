"""The last few seconds of each track, as the markers and the overlay show them."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from pose_eval_ros.evaluation.config import Config
from pose_eval_ros.evaluation.pose_pairs import distance_and_angle
from pose_eval_ros.evaluation.records import Output, Verdict
from pose_eval_ros.evaluation.samples import TrackKey
from pose_eval_ros.evaluation.target import Target
from pose_eval_ros.evaluation.tracking.evaluator import Evaluator
from pose_eval_ros.evaluation.tracking.judge import WORDS, states_at_stamp
from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.edge import NEVER
from pose_eval_ros.geometry.frame_graph import UNNAMED, Chain
from pose_eval_ros.report.appearance import error_words
from pose_eval_ros.report.staleness import stale_instances
from pose_eval_ros.tables import Table, column, take

HISTORY_NS = 3_000_000_000
MAX_POSES_PER_TRACK = 1000  # Of one track.


def _unknown() -> np.ndarray:
    return np.full(7, np.nan)


@dataclass(frozen=True, eq=False)
class DisplayedPose:
    """One estimate with its truth, or an instance that has no fresh estimate. Unknown poses are NaN."""

    track: TrackKey
    instance: str
    state: str  # A state or reason of the timeline, or the status of a record that was not scored.
    frame: str
    stamp_ns: int = 0
    decided_ns: int = NEVER  # When the evaluator gave the record, on its own clock.
    estimate: np.ndarray = field(default_factory=_unknown)  # T_frame_object.
    truth: np.ndarray = field(default_factory=_unknown)
    T_fixed_frame: np.ndarray = field(default_factory=_unknown)
    translation_m: float = math.nan
    rotation_deg: float = math.nan

    @property
    def answered(self) -> bool:
        return self.decided_ns != NEVER

    def gone_stale(self) -> "DisplayedPose":
        """A pose that failed at its stamp keeps that state."""
        return replace(self, state="stale") if self.state in ("ok", "unchecked") else self

    def words(self) -> list[str]:
        return [self.state.upper(), *error_words(self.translation_m, self.rotation_deg)]


class RecentPoses:
    def __init__(self, config: Config, targets: dict[str, Target]) -> None:
        self.config, self.targets = config, targets
        self.history: dict[TrackKey, deque[DisplayedPose]] = {
            track: deque(maxlen=MAX_POSES_PER_TRACK) for track in config.tracks()
        }
        self.now_ns = 0
        self._unread: dict[TrackKey, tuple[Table, int]] = {}
        self._verdicts: dict[TrackKey, Verdict] = {}

    def add(self, output: Output, watched: bool) -> None:
        """While nobody watches, only each track's newest table is kept, unread: a robot may look just once."""
        self.now_ns = output.now_ns
        self._verdicts = {(verdict.estimator, verdict.object): verdict for verdict in output.verdicts}
        if output.restarted:
            self._unread.clear()
            for history in self.history.values():
                history.clear()
            return
        for records in output.records:
            if watched:
                self._read()
            self._unread[records["estimator"][0], records["object"][0]] = records, output.now_ns
        if watched:
            self._read()

    def current(self, evaluator: Evaluator) -> list[DisplayedPose]:
        """Each track's newest estimates until they expire, in their present state, and each instance that has none."""
        max_age_s = evaluator.max_age_s()
        spans = {
            (span["estimator"][0], span["object"][0], span["instance"][0]): span["reason"][0] or span["state"][0]
            for span in evaluator.open_spans()
        }
        sightings = []
        for track, history in self.history.items():
            newest = [each for each in history if each.stamp_ns == history[-1].stamp_ns]
            fresh = [each for each in newest if (self.now_ns - each.decided_ns) / 1e9 <= max_age_s.get(track, 0)]
            target = self.targets[track[1]]
            states = {instance: spans.get((*track, instance), "starting") for instance in target.instances}
            stale = stale_instances(self._verdicts.get(track), states)
            sightings += [each.gone_stale() if each.instance in stale else each for each in fresh]
            for instance in target.instances or (() if fresh else (target.name,)):
                if all(each.instance != instance for each in fresh):
                    state = spans.get((*track, instance), "starting")
                    if history and state in ("ok", "error", "stale", "late", "suspect", "unverified"):
                        state = "lost"  # The timeline, which waits for late truth, is about to say so.
                    sightings.append(DisplayedPose(track, instance, state, history[-1].frame if history else UNNAMED))
        return sightings

    def with_truth(self, sighting: DisplayedPose, evaluator: Evaluator, stamp_ns: int | None = None) -> DisplayedPose:
        """The instance alone, with its true pose at a stamp, or else at the newest that is known."""
        bare = DisplayedPose(sighting.track, sighting.instance, sighting.state, sighting.frame)
        chains, instances = evaluator.chains(*sighting.track, sighting.frame), self.targets[sighting.track[1]].instances
        if not chains or sighting.instance not in instances:
            return bare
        chain = chains.truths[instances.index(sighting.instance)]
        if stamp_ns is None:
            stamp_ns = min([self.now_ns, *(edge.settled_until(self.now_ns) for edge in chains.read_at_stamp)])
        truth, T_fixed_frame = pose_at(chain, stamp_ns), pose_at(chains.to_fixed, stamp_ns)
        return replace(bare, stamp_ns=stamp_ns, truth=truth, T_fixed_frame=T_fixed_frame)

    def against_newest_truth(self, sighting: DisplayedPose, evaluator: Evaluator) -> DisplayedPose:
        """A held pose, with the truth and the errors of now in place of those of its stamp."""
        now = self.with_truth(sighting, evaluator)
        truth = poses.between(sighting.T_fixed_frame, poses.compose(now.T_fixed_frame, now.truth))[None]
        estimate = sighting.estimate[None]
        metres, degrees = distance_and_angle(
            estimate, self.targets[sighting.track[1]].symmetry.nearest(truth, estimate)
        )
        return replace(sighting, truth=truth[0], translation_m=float(metres[0]), rotation_deg=float(degrees[0]))

    def _read(self) -> None:
        for track, (records, decided_ns) in self._unread.items():
            history = self.history[track]
            history.extend(self._rows(track, records, decided_ns))
            while history[0].decided_ns < decided_ns - HISTORY_NS:
                history.popleft()
        self._unread.clear()

    def _rows(self, track: TrackKey, records: Table, decided_ns: int) -> Iterator[DisplayedPose]:
        records = take(records, slice(-MAX_POSES_PER_TRACK, None))
        translation_m, rotation_deg = column(records, "translation_m"), column(records, "rotation_deg")
        for row, state in enumerate(_states(records, self.targets[track[1]])):
            yield DisplayedPose(
                track,
                records["instance"][row],
                state,
                records["frame"][row],
                int(records["stamp_ns"][row]),
                decided_ns,
                records["estimate"][row],
                records["truth"][row],
                records["frame_pose"][row],
                float(translation_m[row]),
                float(rotation_deg[row]),
            )


def pose_at(chain: Chain | None, stamp_ns: int) -> np.ndarray:
    return chain.at(np.array([stamp_ns]))[0] if chain else _unknown()


def _states(records: Table, target: Target) -> Iterator[str]:
    """Each record's state at its stamp, or its status where it was compared with nothing."""
    held = states_at_stamp(records, target.tolerance.max_latency_s or np.inf)
    for state, status in zip(held, records["status"]):
        yield status if status in ("invalid", "unmatched", "unplaced") else WORDS[state]
