"""Which held poses the live displays show as stale."""

from collections.abc import Mapping

from pose_eval_ros.evaluation.records import Verdict

PREFIX = "stale"  # How the reason of a stale verdict begins.


def stale_reason(verdict: Verdict | None) -> str:
    """The limit that a stale pose breaks, in words. "" for any other verdict."""
    return verdict.reason.removeprefix(f"{PREFIX}: ") if verdict and verdict.reason.startswith(PREFIX) else ""


def stale_instances(verdict: Verdict | None, timeline_states: Mapping[str, str]) -> set[str]:
    """From a track's present verdict, and the newest state of each instance's timeline, which waits for late truth.

    The verdict does not name an instance. Until the timeline tells which one is stale, none is shown as good.
    """
    if verdict and verdict.state == "good":
        return set()
    stale = {instance for instance, state in timeline_states.items() if state == "stale"}
    return stale or (set(timeline_states) if stale_reason(verdict) else set())
