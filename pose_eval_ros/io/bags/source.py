"""The bag input of a command: one bag, or several that were recorded in parallel during one run."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from pose_eval_ros.errors import InputError
from pose_eval_ros.io.outputs.guard import protect


@dataclass(frozen=True)
class BagGroup:
    """The paths of several bags of one run. The first gives the run its name."""

    paths: tuple[Path, ...]

    def __str__(self) -> str:
        return " + ".join(map(str, self.paths))


BagSource = Path | BagGroup
OtherBags = Path | str | Sequence[Path | str] | None


def bag_source(bag: Path | str | None, with_bags: OtherBags = None) -> BagSource | None:
    """Combines a command's BAG and --with-bag options, and protects each from being overwritten."""
    others = [with_bags] if isinstance(with_bags, Path | str) else list(with_bags or ())
    if not bag:
        if others:
            raise InputError(f"--with-bag {others[0]} adds to a bag, and none is named. Name the first as BAG.")
        return None
    paths = tuple(map(Path, [bag, *others]))
    protect(*paths)
    for one, other in combinations(paths, 2):
        if os.path.realpath(one) == os.path.realpath(other):
            raise InputError(f"The bag {other} is given twice. Give it once.")
    return BagGroup(paths) if others else paths[0]


def first_path(source: BagSource) -> Path:
    return source.paths[0] if isinstance(source, BagGroup) else source
