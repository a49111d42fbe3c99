"""Recognises earlier output by its content, since a name says nothing of who wrote the file.

Each test must go on accepting what earlier releases wrote.
"""

import os
import re
from collections.abc import Callable, Collection
from pathlib import Path

Kind = Callable[[Path], bool]  # Whether an existing file is output of this kind.
HEAD_BYTES = 4096
MAX_CONFIG_BYTES = 1 << 20


def starts_with(pattern: str) -> Kind:
    """The kind of file whose first bytes match a regular expression."""

    def matches(path: Path) -> bool:
        with path.open("rb") as file:
            return bool(re.match(pattern, file.read(HEAD_BYTES).decode("latin-1"), re.DOTALL))

    return matches


def json_with(key: str) -> Kind:
    """A JSON object that opens with its format number, and then this key."""
    return starts_with(rf'\{{\s*"format":\s*\d+,\s*"{key}":')


def parquet_table(path: Path) -> bool:
    with path.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - 8, 0))
        footer_bytes = int.from_bytes(file.read(4), "little")
        if file.read() != b"PAR1":
            return False
        file.seek(max(size - 8 - footer_bytes, 0))
        return b"pose_eval_format" in file.read()


def config(path: Path) -> bool:
    """Any config but a results folder's: a calibrated one keeps the text of the one that it was made from."""
    import yaml

    if path.stat().st_size > MAX_CONFIG_BYTES or resolved_config(path):
        return False
    try:
        content = yaml.safe_load(path.read_bytes())
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, RecursionError):
        return False
    return isinstance(content, dict) and {"objects", "estimators"} <= content.keys() and "format" not in content


def models_info(object_ids: Collection[int]) -> Kind:
    """What `symmetries` writes, unless it has an entry for some other object, which would be lost."""
    has_layout = starts_with(r'\{\n  "\d+": \{\n    "diameter": [^\n]*\n    "min_x": ')

    def matches(path: Path) -> bool:
        if not has_layout(path):
            return False
        return set(map(int, re.findall(rb'"(\d+)": \{', path.read_bytes()))) <= set(object_ids)

    return matches


def never(_: Path) -> bool:
    """For output that is never replaced, such as a recording."""
    return False


resolved_config = starts_with(r"# format: \d+\n")
report_page = starts_with(
    r"\s*<!doctype html>.*content=\"default-src 'none'; script-src [^>]*>\s*<link rel=\"icon\" href=\"data:,\">"
)
junit_report = starts_with(r'<\?xml[^>]*>\s*<testsuites[^>]*>\s*<testsuite [^>]*name="pose-eval"')
tum_poses = starts_with(r"# timestamp tx ty tz qx qy qz qw\n(-?\d+\.\d{9} |$)")
board_page = starts_with(r"%PDF-1\.6\n1 0 obj\n<< /Type /Catalog /Pages 2 0 R /ViewerPreferences << /PrintScaling")
