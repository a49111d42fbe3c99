"""Which held poses the live displays show as stale."""

from collections.abc import Mapping

from pose_eval_ros.evaluation.records import Verdict

PREFIX = "stale"  # How the reason of a stale verdict begins.


def stale_reason(verdict: Verdict | None) -> str:
    """The limit that a stale pose breaks, in words. "" for any other verdict."""
    return verdict.reason.removeprefix(f"{PREFIX}: ") if verdict and verdict.reason.startswith(PREFIX) else ""


def stale_instances(verdict: Verdict | None, timeline_states: Mapping[str, str]) -> set[str]:
    """Returns the stale instances, from a track's current verdict and each instance's newest timeline state.

    The verdict does not name an instance, and the timeline lags because it waits for late ground truth. Until it tells
    which instance is stale, all are shown as stale.
    """
    if verdict and verdict.state == "good":
        return set()
    stale = {instance for instance, state in timeline_states.items() if state == "stale"}
    return stale or (set(timeline_states) if stale_reason(verdict) else set())
