"""A message definition as a tree of fields."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from typing import Any

from pose_eval_ros.errors import InputError
from pose_eval_ros.io.messages.definitions import SEPARATOR, definition_of

MAX_DEFINITION_BYTES = 256_000
MAX_FIELDS = 5_000
MAX_NESTING = 32
MAX_FIXED_LENGTH = 1 << 24

# The struct module's codes, which NumPy shares.
NUMBER_CODES = {
    "bool": "?",
    "byte": "B",
    "char": "B",
    "octet": "B",
    "int8": "b",
    "uint8": "B",
    "int16": "h",
    "uint16": "H",
    "int32": "i",
    "uint32": "I",
    "int64": "q",
    "uint64": "Q",
    "float32": "f",
    "float64": "d",
}
_PLACEHOLDER = "structure_needs_at_least_one_member"


@dataclass(frozen=True, eq=False)
class Field:
    name: str
    type: str  # A number type, "string", or a message type.
    members: tuple["Field", ...] = ()
    is_list: bool = False
    length: int | None = None  # Of a fixed-size list.

    @property
    def code(self) -> str:
        """The struct code of a number, and "" for anything else."""
        return NUMBER_CODES.get(self.type, "")

    def member(self, *names: str) -> "Field | None":
        """The member with the first of `names` that exists, ignoring case. None if there is none."""
        return next((field for name in names for field in self.members if field.name.lower() == name.lower()), None)


FieldPath = tuple[Field, ...]  # From a member of the message down to a field.


@lru_cache(maxsize=256)
def parse_schema(type_name: str, definition: str, encoding: str = "cdr") -> Field:
    """Parses a .msg or IDL definition into a tree, whose root is an unnamed Field for the whole message."""
    types = _parse(type_name, definition)
    fields_made = count()

    def build(name: str, description: Any, depth: int) -> Field:
        if depth > MAX_NESTING or next(fields_made) > MAX_FIELDS:
            raise InputError(f"{type_name} has over {MAX_FIELDS} fields or {MAX_NESTING} levels. Use a simpler type.")
        node, details = description
        is_list, length = node in ("ARRAY", "SEQUENCE"), details[1] if node == "ARRAY" else None
        if (length or 0) > MAX_FIXED_LENGTH:
            raise InputError(f"{type_name} has a fixed list of over {MAX_FIXED_LENGTH} items. Use a simpler type.")
        node, details = (details[0][0].name, details[0][1]) if is_list else (node, details)
        if node == "BASE":
            base = details if isinstance(details, str) else details[0]
            if base != "string" and base not in NUMBER_CODES:
                raise InputError(f"{type_name} has a field of type {base}, which cannot be read. Use another type.")
            return Field(name, base, (), is_list, length)
        if details not in types:  # ROS 1 has no message for a time.
            types[details] = _parse(details, definition_of(details))[details]
        members = tuple(
            build(member, (inner[0].name, inner[1]), depth + 1)
            for member, inner in types[details][1]
            if encoding == "cdr" or member != _PLACEHOLDER
        )
        return Field(name, details, members, is_list, length)

    return build("", ("NAME", type_name), 0)


def _parse(type_name: str, definition: str) -> dict[str, Any]:
    from rosbags.typesys import TypesysError, get_types_from_idl, get_types_from_msg

    if len(definition) > MAX_DEFINITION_BYTES:
        raise InputError(f"The definition of {type_name} is over {MAX_DEFINITION_BYTES} bytes. Use a simpler type.")
    try:
        if not definition.startswith(f"{SEPARATOR}IDL: "):
            return dict(get_types_from_msg(definition, type_name))
        modules = [part.partition("\n")[2] for part in definition.split(SEPARATOR)[1:]]
        return {name: fields for module in modules for name, fields in get_types_from_idl(module).items()}
    except (TypesysError, ValueError, RecursionError) as error:
        reason = str(error).partition("\n")[0][:200]
        raise InputError(f"The definition of {type_name} cannot be parsed ({reason}). Record it again.") from None
