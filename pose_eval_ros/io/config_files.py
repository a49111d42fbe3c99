"""Reads a config file, makes its paths absolute, and words what is wrong with it."""

import os
import re
from collections.abc import Hashable
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError

from pose_eval_ros.errors import InputError
from pose_eval_ros.evaluation.config import Config, Frame, ModelsInfo, Object, Section
from pose_eval_ros.evaluation.config_rules import contradictions
from pose_eval_ros.evaluation.records import ERROR_COLUMNS
from pose_eval_ros.evaluation.sources import parse_source

MAX_BYTES = 1 << 20
MAX_VALUES = 100_000  # Aliases can make a small file stand for a huge one.
MAX_PROBLEMS_SHOWN = 5
# Anything else stays text. YAML 1.1 would read the label 014 as 12, and the name no as false.
_PLAIN_VALUE = re.compile(r"true|false|[-+]?(\.inf|\.nan|(0|[1-9]\d*)?(\.\d*)?(e[-+]\d+)?)", re.IGNORECASE)


def load_config(path: Path | str, overrides: dict[str, Any] | None = None) -> Config:
    path = Path(path)
    content = _read_yaml(path)
    if not isinstance(content, dict):
        raise InputError(f"{path} is not a config: it needs objects: and estimators:. pose-eval init drafts one.")
    content = {key: value for key, value in content.items() if value is not None}  # A section all commented out.
    return config_from(content | (overrides or {}), path.parent, str(path))


def config_from(content: dict[str, Any], folder: Path, origin: str) -> Config:
    """Paths are taken from `folder`. `origin` names the content in messages."""
    try:
        config = Config.model_validate(content)
        problems = list(contradictions(config))
    except ValidationError as error:
        problems = _explain(error, content)
    if problems:
        raise InputError(f"{origin}: " + "\n  ".join(problems[:MAX_PROBLEMS_SHOWN]))
    return _located(config, folder.absolute())


def _read_yaml(path: Path) -> Any:
    import yaml

    class Loader(yaml.SafeLoader):
        def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
            tag = super().resolve(kind, value, implicit)
            converted = tag.endswith((":int", ":float", ":bool", ":timestamp", ":value"))
            return self.DEFAULT_SCALAR_TAG if converted and not _PLAIN_VALUE.fullmatch(value) else tag

        def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
            keys = [key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode)]
            if len(set(keys)) < len(keys):  # PyYAML would silently keep the last.
                twice = next(key for index, key in enumerate(keys) if key in keys[:index])
                raise yaml.MarkedYAMLError(problem=f"the key '{twice}' stands twice", problem_mark=node.start_mark)
            # A limit left blank keeps its default. Only a written null lifts it.
            blank = [(key, value) for key, value in node.value if value.value == "" and key.value in ERROR_COLUMNS]
            node.value = [pair for pair in node.value if pair not in blank]
            return super().construct_mapping(node, deep)

    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise InputError(f"{path} is over 1 MB, which no config is. Check the path after -c.")
        if _size(yaml.compose(data, Loader)) > MAX_VALUES:
            raise InputError(f"{path} holds over {MAX_VALUES} values once its aliases are written out. Use fewer.")
        return yaml.load(data, Loader)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{line}: {error.problem}. Mend the YAML there; indent with spaces.") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{path} is not YAML in UTF-8 ({str(error).splitlines()[0]}). Save it as such.") from None


def _size(root: Any) -> int:
    """How many YAML nodes there are with aliases written out, counted no further than the limit."""
    count, waiting = 0, [root]
    while waiting and count <= MAX_VALUES:
        count += 1
        node = waiting.pop()
        value = getattr(node, "value", node)
        waiting.extend(value if isinstance(value, list | tuple) else ())
    return count


def _explain(error: ValidationError, content: Any) -> list[str]:
    """One line a place. Where a value fits no form of a union, the form that got furthest speaks."""
    problems: dict[tuple[str, ...], list[str]] = {}
    for item in sorted(error.errors(), key=lambda item: item["type"] != "extra_forbidden"):
        place = _place(item["loc"], content, keep_last=item["type"] == "missing")
        message = item["msg"].removeprefix("Value error, ").replace("Input should", "should")
        if item["type"] == "extra_forbidden":
            close = get_close_matches(place[-1].lower(), keys := _keys_beside(item["loc"]), 1, 0.5)
            message = "unknown key. " + (f"Did you mean {close[0]}?" if close else f"The keys are {', '.join(keys)}.")
        elif item["type"] == "missing":
            message = "is missing; add it"
        problems.setdefault(place, []).append(message.split(" or instance of")[0])
    return [
        f"{'.'.join(place)}: {', or '.join(dict.fromkeys(messages))}"
        for place, messages in problems.items()
        if not any(other[: len(place)] == place and other != place for other in problems)
    ]


def _place(location: tuple[Any, ...], content: Any, keep_last: bool) -> tuple[str, ...]:
    """The steps of a pydantic location that are in the file, and not names of types."""
    place = []
    for step in location:
        if (isinstance(content, dict) and step in content) or (
            isinstance(content, list) and step in range(len(content))
        ):
            place.append(str(step))
            content = content[step]
        elif keep_last and step is location[-1]:
            place.append(str(step))
    return tuple(place)


def _keys_beside(location: tuple[int | str, ...]) -> list[str]:
    sections: list[type[Section]] = [Config]
    for step in location[:-1]:
        fields = [section.model_fields[step] for section in sections if step in section.model_fields]
        inner = [found for field in fields for found in _sections_in(field.annotation)]
        sections = inner or [section for section in sections if section.__name__ in str(step)] or sections
    return list(dict.fromkeys(key for section in sections for key in section.model_fields))


def _sections_in(annotation: Any) -> list[type[Section]]:
    if arguments := get_args(annotation):
        return [section for argument in arguments for section in _sections_in(argument)]
    return [annotation] if isinstance(annotation, type) and issubclass(annotation, Section) else []


def _located(config: Config, folder: Path) -> Config:
    def with_files(entry: Object) -> Object:
        mesh, symmetry = entry.mesh, entry.symmetry
        changes: dict[str, Section] = {}
        if mesh:
            changes["mesh"] = mesh.model_copy(update={"path": _path(mesh.path, folder)})
        if isinstance(symmetry, ModelsInfo):
            changes["symmetry"] = symmetry.model_copy(update={"models_info": _path(symmetry.models_info, folder)})
        return entry.model_copy(update=changes)

    def with_source(frame: Frame) -> Frame:
        return frame.model_copy(update={"source": _source(frame.source, folder)}) if frame.source else frame

    changes: dict[str, Any] = {
        "objects": {name: with_files(entry) for name, entry in config.objects.items()},
        "estimators": {
            name: entry.model_copy(update={"source": _source(entry.source, folder)})
            for name, entry in config.estimators.items()
        },
        "frames": [with_source(frame) for frame in config.frames],
    }
    return config.model_copy(
        update=changes | ({"outcomes": _source(config.outcomes, folder)} if config.outcomes else {})
    )


def _source(text: str, folder: Path) -> str:
    source = parse_source(text)
    if source.body and os.path.isfile(folder / text):  # The # is part of the file's name.
        return f"{folder / text}#"
    if source.kind == "tf" or (source.kind == "topic" and not _holds_poses(folder / source.name)):
        return text
    located = replace(source, kind="file", name=str(_path(source.name, folder)))
    return str(located if parse_source(str(located)).kind == "file" else replace(located, layout="file"))


def _holds_poses(path: Path) -> bool:
    """Whether a name that could be a topic's is a file, or a folder of matrix files."""
    return os.path.isfile(path) or (os.path.isdir(path) and any(path.glob("*.[tT][xX][tT]")))


def _path(path: Path | str, folder: Path) -> Path:
    if not str(path).startswith("package:/"):
        return folder / os.path.expanduser(path)
    package, _, rest = str(path).removeprefix("package:").lstrip("/").partition("/")
    for prefix in filter(None, os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep)):
        if Path(prefix, "share", package).is_dir():
            return Path(prefix, "share", package, rest)
    raise InputError(f"package://{package}/{rest}: no such package is sourced. Source its workspace, or give a path.")
