"""Which edges of a bag's /tf can matter. A robot publishes hundreds that no pose is ever looked up through."""

from collections.abc import Iterable, Mapping

from pose_eval_ros.evaluation.config import Config
from pose_eval_ros.evaluation.samples import Body
from pose_eval_ros.evaluation.sources import parse_source


def needed_frames(config: Config, transforms: Iterable[Body], mentioned: Iterable[str]) -> set[str]:
    """The frames that the config or a message mentions, and all that were ever above them in the TF tree."""
    parents: dict[str, set[str]] = {}
    for parent, child in transforms:
        parents.setdefault(child, set()).add(parent)
    needed, unvisited = set(), [*mentioned, *config.objects, *_words(config.model_dump())]
    while unvisited:
        if (frame := unvisited.pop()) not in needed:
            needed.add(frame)
            unvisited += parents.get(frame, ())
    return needed


def _words(setting: object, key: str = "") -> Iterable[str]:
    """Every text in a config, since any may name a frame. A source gives the frames and the body that it names."""
    if isinstance(setting, Mapping):
        for name, value in setting.items():
            yield from _words(value, name)
    elif isinstance(setting, list | tuple):
        for value in setting:
            yield from _words(value, key)
    elif isinstance(setting, str):
        source = parse_source(setting) if key == "source" else None
        yield from (source.name, source.parent or "", source.body or "") if source else (setting,)
