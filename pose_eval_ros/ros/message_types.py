"""Message classes found by name at run time, so that only the types in use need be installed."""

import re
from importlib import import_module
from typing import Any

from pose_eval_ros.errors import InputError

IDL_NAMES = {"double": "float64", "float": "float32", "boolean": "bool", "octet": "byte"}
SEPARATOR = "=" * 80


def message_class(type_name: str) -> Any:
    package, *_, name = type_name.split("/")
    try:
        found = getattr(import_module(f"{package}.msg"), name)
        type(found).__import_type_support__()
    except (ImportError, AttributeError, ValueError):
        raise InputError(
            f"its type {type_name} is not installed. Install {package}, or source the workspace that builds it."
        ) from None
    return found


def installed_definition(type_name: str) -> str:
    """The installed type's message definition, followed by those of its nested types, as bags store it."""
    names = [type_name.replace("/msg/", "/")]
    sections: list[str] = []
    for name in names:
        lines = [f"{SEPARATOR}\nMSG: {name}"] if sections else []
        for field, idl_type in message_class(name).get_fields_and_field_types().items():
            base, suffix = _split(idl_type)
            lines.append(f"{base}{suffix} {field}")
            if "/" in base and base not in names:
                names.append(base)
        sections.append("".join(f"{line}\n" for line in lines))
    return "".join(sections)


def _split(idl_type: str) -> tuple[str, str]:
    """`sequence<double, 3>` gives `float64` and `[<=3]`."""
    if sequence := re.fullmatch(r"sequence<(.+?)(?:, (\d+))?>", idl_type):
        base, suffix = sequence[1], f"[<={sequence[2]}]" if sequence[2] else "[]"
    else:
        base, bracket, size = idl_type.partition("[")
        suffix = bracket + size
    return re.sub(r"<(\d+)>", r"<=\1", IDL_NAMES.get(base, base)), suffix
