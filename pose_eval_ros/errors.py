"""The two ways in which the package tells users that something is wrong with their input."""

from dataclasses import dataclass


class InputError(Exception):
    """Input that cannot be used. The message says where, what, and how to fix it."""


@dataclass(frozen=True)
class Finding:
    """A likely mistake, shown beside the numbers. Nothing is corrected because of it."""

    code: str
    message: str
    fix: str
