"""Findings about attempts that could not be given a target, or that a missing key makes look worse than they were."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from pose_eval_ros.errors import Finding, listing
from pose_eval_ros.evaluation.config import Config
from pose_eval_ros.tables import Table, length, take, text

LEAST_ATTEMPTS = 2
MOST_ANSWERS_PER_ATTEMPT = 2  # For each instance. An estimator that streams sends tens.


def attempt_findings(config: Config, events: Table, tracks: list[dict[str, Any]]) -> Iterator[Finding]:
    """`tracks` are the summary's entries."""
    if not config.has_attempts:
        return
    kinds = events.get("kind", text("", 0))
    begun = take(events, (kinds == "active") & events["value"]) if length(events) else {}
    yield from _of_targets(config, Counter(begun.get("target", text("", length(begun))).tolist()))
    if empty := int((kinds == "empty_closing").sum()):
        message = f"{empty} closings of the gripper were at no object, so they are not counted as attempts."
        fix = "If they were grasps, check that gripper.tool is between the fingertips, or raise gripper.reach_m."
        yield Finding("empty_closings", message, fix)
    if idle := int((kinds == "idle_closing").sum()):
        message = f"{idle} closings of the gripper came while {config.active} gave no attempt, so they are not judged."
        yield Finding("idle_closings", message, "If they were grasps, publish there before the fingers close.")
    if config.gripper and (unheard_s := max(track["attempts"]["unheard_s"] for track in tracks)):
        message = f"The joint '{config.gripper.joint}' was not heard for {unheard_s:.1f} s, so grasps may be missing."
        yield Finding("joint_unheard", message, f"Publish it on {config.gripper.source} throughout, at 10 Hz or more.")
    yield from _of_unjudged([each for track in tracks for each in track["attempts"]["each"]])
    if config.gripper and not ("closing" in events and events["closing"].any()):
        message = f"The joint '{config.gripper.joint}' never closed{' during an attempt' * bool(config.active)}."
        yield Finding("no_closings", message, "Check gripper.open and gripper.closed against the joint's positions.")
    for name in config.estimators:
        yield from _of_estimator(config, name, [track for track in tracks if track["estimator"] == name])


def _of_unjudged(attempts: list[dict[str, Any]]) -> Iterator[Finding]:
    poses = {(it["run"], it["segment"], it["time_ns"]): it["pose"] for it in attempts if it["state"] == "unjudged"}
    if unseen := list(poses.values()).count(None):
        message = f"{unseen} outcomes have no attempt of their own, so each counts as an unjudged attempt."
        fix = "Report one outcome for each grasp, and check that gripper: or active: shows every grasp."
        yield Finding("outcomes_without_attempt", message, fix)
    if others := len(poses) - unseen:
        message = f"{others} attempts could not be judged, so the success rate leaves them out."
        fix = "Keep the ground truth of every object in view, and its markers clear of the gripper."
        yield Finding("unjudged_attempts", message, fix)


def _of_targets(config: Config, named: Counter[str]) -> Iterator[Finding]:
    """`named` counts the spans of `active` by the name that it gave, which is "" for a Bool."""
    instances = [(name, instance) for name in config.objects for instance in config.instances(name) or [name]]
    meanings = Counter(word for name, instance in instances for word in config.target_names(name, instance))
    if unknown := named.keys() - meanings.keys() - {""}:
        message = (
            f"{sum(named[name] for name in unknown)} attempts on {config.active} were after {listing(unknown)}, "
            "which is no object or instance. They and their outcomes count for no track."
        )
        yield Finding("unknown_target", message, f"Publish one of {listing(meanings)}, or add the name to labels:.")
    if config.gripper and config.gripper.tool:
        return
    has_no_name = named[""] or not config.active
    fix = "Publish the target's name on active:, as a String, or give gripper: with its tool."
    if has_no_name and len({name for _, name in config.tracks()}) > 1:
        yield Finding("no_target", "Nothing says which object an attempt is after, so each counts for all.", fix)
    elif not all(estimator.committed for estimator in config.estimators.values()):
        several = [name for name in (config.objects if has_no_name else named) if meanings[name] > 1]
        if several:
            message = f"Nothing says which instance of {listing(several)} an attempt is after, so the worst counts."
            yield Finding("no_target", message, fix.replace("target's", "instance's"))


def _of_estimator(config: Config, name: str, tracks: list[dict[str, Any]]) -> Iterator[Finding]:
    settings, attempts = config.estimators[name], [each for track in tracks for each in track["attempts"]["each"]]
    held = [each for each in attempts if each["pose"] == "held" and each.get("gripper_closed") is not False]
    if settings.committed and held:
        message = f"{len(held)} of {len(attempts)} attempts had no pose on {settings.committed}."
        fix = f"They are judged by {name}'s newest pose. Publish the planned pose before each attempt."
        yield Finding("not_committed", message, fix)
    moments = len({(each["run"], each["segment"], each["time_ns"]) for each in attempts})
    answers = max(track["counts"]["estimates"] / max(len(config.instances(track["object"])), 1) for track in tracks)
    is_charged = any(track["time_s"]["lost"] or track["time_s"]["stale"] for track in tracks)
    if (
        not settings.on_request
        and is_charged
        and moments >= LEAST_ATTEMPTS
        and 0 < answers <= MOST_ANSWERS_PER_ATTEMPT * moments
    ):
        message = f"{name} answers about once for each attempt, and is charged for the time between its answers."
        yield Finding("answers_on_request", message, f"If it answers only when asked, set on_request: true on {name}.")
