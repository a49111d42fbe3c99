"""The default results folder."""

import itertools
import os
import time
from pathlib import Path


def fresh_folder(suffix: str = "") -> Path:
    """Reserves a new folder under results/, named by the current time and numbered if that name is taken."""
    from pose_eval_ros.io.outputs.guard import claim_folder, release_folder
    from pose_eval_ros.io.outputs.locks import OutputInUse

    name = time.strftime("%Y-%m-%d_%H-%M-%S")
    numbers = itertools.count(1)
    while True:
        number = next(numbers)
        folder = Path("results", f"{name}_{number}{suffix}" if number > 1 else f"{name}{suffix}")
        if not os.path.lexists(folder):
            try:
                claim_folder(folder, {}, False)
                return folder
            except OutputInUse:
                release_folder(folder)
