"""The two ways in which the package tells users that something is wrong with their input."""

from collections.abc import Iterable
from dataclasses import dataclass


class InputError(Exception):
    """Input that cannot be used. The message says where, what, and how to fix it."""


@dataclass(frozen=True)
class Finding:
    """A likely mistake, shown beside the numbers. Nothing is corrected because of it."""

    code: str
    message: str
    fix: str


def listing(names: Iterable[str], most: int = 12) -> str:
    """Names for a message: quoted, sorted, and cut short."""
    ordered = sorted(names)
    shown = ", ".join(f"'{name}'" for name in ordered[:most])
    return shown + (f" and {len(ordered) - most} more" if len(ordered) > most else "") if ordered else "none"
