"""The evaluator's latest verdicts, with their expiry judged at the moment when they are read. Needs no ROS."""

from collections.abc import Callable, Iterable

from pose_eval_ros.evaluation.records import Output, PoseOrigin, Verdict
from pose_eval_ros.evaluation.samples import TrackKey

MAX_VERDICT_AGE_NS = 150_000_000  # After so long, input that the verdict has not seen may contradict it.
CLOCK_STOPPED_NS = 500_000_000  # Verdicts become unknown after /clock stops for this long, or they would never expire.
STALL_NS = 500_000_000  # A longer time between two ticks means that the process did not run.
CATCH_UP_NS = 2_000_000_000  # For so long after a stall, old messages arrive as if they were new.


class CurrentVerdicts:
    def __init__(self, tracks: Iterable[TrackKey], clock: Callable[[], int]) -> None:
        """`clock` reads the arrival clock."""
        self.tracks, self._clock = list(tracks), clock
        self.now_ns = 0  # The evaluator's time at the last tick.
        self.tick_ns = 0  # The same moment on the arrival clock: the verdicts know the input up to here.
        self._moved_ns = 0  # The last tick in which the evaluator's time moved.
        self._caught_up_ns = 0
        self.withdraw("no estimate yet")

    def withdraw(self, reason: str) -> None:
        """Makes every verdict unknown."""
        self.as_judged = {track: Verdict(*track, "unknown", reason) for track in self.tracks}

    def update(self, output: Output, tick_ns: int) -> None:
        if output.restarted:
            self.withdraw("no estimate since the run or the clock restarted")
        self.as_judged = self.as_judged | {(verdict.estimator, verdict.object): verdict for verdict in output.verdicts}
        if self.tick_ns and tick_ns - self.tick_ns > STALL_NS:
            self._caught_up_ns = tick_ns + CATCH_UP_NS
        if output.now_ns != self.now_ns:
            self._moved_ns = tick_ns
        elif tick_ns - self._moved_ns > CLOCK_STOPPED_NS:
            self.withdraw("the clock stands still")
        self.now_ns, self.tick_ns = output.now_ns, tick_ns

    def now(self, track: TrackKey) -> Verdict:
        """A track's verdict at this very moment. Publish it at once."""
        verdict = self.as_judged[track]
        if verdict.pose_is_good and (reason := self.why_expired(verdict.good_poses)):
            return Verdict(*track, "unknown", reason, verdict.stamp_ns)
        return verdict

    def why_expired(self, poses: Iterable[PoseOrigin]) -> str:
        """Why poses that were good at the last tick cannot be vouched for now, or "" if they can."""
        if (age_ns := self._clock() - self.tick_ns) > MAX_VERDICT_AGE_NS:
            return "the monitor is running late"
        for pose in poses:
            # After a stall, arrival times say nothing, so a pose's age counts from its stamp.
            latency_ns = max(pose.arrival_ns - pose.stamp_ns, 0) if self.tick_ns < self._caught_up_ns else 0
            if self.now_ns + age_ns >= pose.expires_ns - latency_ns:
                return "the pose has expired"
        return ""
