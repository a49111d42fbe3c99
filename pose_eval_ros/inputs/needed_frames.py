"""Finds the frames of a bag's TF tree that scoring can need, so that the others are not loaded."""

from collections.abc import Iterable

from pose_eval_ros.evaluation.config import Config
from pose_eval_ros.evaluation.samples import Body
from pose_eval_ros.evaluation.tracking.frames.usage import frames_in_config


def needed_frames(config: Config, transforms: Iterable[Body], mentioned: Iterable[str]) -> set[str]:
    """The frames that the config or a message names, and every ancestor that they ever had in the TF tree."""
    parents: dict[str, set[str]] = {}
    for parent, child in transforms:
        parents.setdefault(child, set()).add(parent)
    needed, unvisited = set(), [*mentioned, *frames_in_config(config)]
    while unvisited:
        if (frame := unvisited.pop()) not in needed:
            needed.add(frame)
            unvisited += parents.get(frame, ())
    return needed
