"""The files of installed ROS packages, found with no ROS library."""

import os
from pathlib import Path


def share_folder(package: str) -> Path | None:
    """Where the nearest sourced workspace keeps a package's data."""
    prefixes = filter(None, os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep))
    return next(filter(os.path.isdir, (Path(prefix, "share", package) for prefix in prefixes)), None)
