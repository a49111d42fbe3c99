"""What is on disk, for tests that nothing was lost."""

import os
from pathlib import Path

STORED = Path(__file__).parents[1] / "stored"


def contents(folder):
    """Every entry below a folder, hidden ones too: a file's bytes, a link's target, and None for anything else."""
    return {
        str(path.relative_to(folder)): (
            os.readlink(path) if path.is_symlink() else path.read_bytes() if path.is_file() else None
        )
        for path in folder.rglob("*")
    }
