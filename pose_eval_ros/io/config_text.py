"""Formats a config as compact YAML, with one line per object, estimator or frame."""

import math
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import yaml

PATH_KEYS = ("path", "models_info", "source", "outcomes")


def yaml_line(value: Any) -> str:
    """Any value as YAML on one line, quoted where it must be."""
    return yaml.safe_dump([value], default_flow_style=True, sort_keys=False, width=math.inf).strip()[1:-1]


def config_text(
    settings: Mapping[str, Any], sections: Collection[str] | None = None, folder: Path | None = None
) -> str:
    """The YAML for `sections`, or for all of them. Paths inside `folder` are written relative to it."""
    lines = []
    for name, section in _tidied(dict(settings), "", folder).items():
        if sections is not None and name not in sections:
            continue
        if name == "frames" and section:
            lines += ["frames:", *(f"  - {yaml_line(_names_first(entry))}" for entry in section)]
        elif name in ("objects", "estimators"):
            lines += [f"{name}:", *(f"  {yaml_line(key)}: {yaml_line(entry)}" for key, entry in section.items())]
        else:
            lines.append(f"{name}: {yaml_line(section)}")
    return "\n".join(lines) + "\n"


def _names_first(frame: dict[str, Any]) -> dict[str, Any]:
    return {key: frame[key] for key in ("child", "parent", "source") if key in frame} | frame


def _tidied(value: Any, key: str, folder: Path | None) -> Any:
    if isinstance(value, dict):
        # Only in a tolerance does null differ from leaving a key out.
        kept = {name: entry for name, entry in value.items() if entry is not None or key == "tolerance"}
        return {name: _tidied(entry, name, folder) for name, entry in kept.items()}
    if isinstance(value, list | tuple):
        return [_tidied(entry, key, folder) for entry in value]
    if isinstance(value, Path) or (key in PATH_KEYS and isinstance(value, str)):
        inside = f"{folder.absolute()}{os.sep}" if folder else None
        is_file = isinstance(value, Path) or ":" in value or "." in value
        return str(value).replace(inside, f".{os.sep}", 1) if inside and is_file else str(value)
    return value
