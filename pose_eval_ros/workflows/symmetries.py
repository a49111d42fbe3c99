"""Finds a mesh's symmetries, and formats them for a config or for BOP."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from pose_eval_ros.errors import InputError
from pose_eval_ros.geometry.model import ObjectModel
from pose_eval_ros.geometry.symmetry import Symmetry
from pose_eval_ros.geometry.symmetry_search import TIGHT, SymmetrySearch, bop_tolerance_m
from pose_eval_ros.io.bop.models import models_info_entry
from pose_eval_ros.io.meshes import load_model


def symmetries(mesh: str | Path, units: str = "m", tolerance: str | float = "tight") -> dict[str, Any]:
    """Returns each symmetry axis with its Hausdorff distance, and the group as `config` and `models_info` entries.

    `tolerance` is "tight" (1% of the diameter), "bop", or a distance in metres. If no symmetry is within it,
    `nearest_m` is roughly the tolerance that would admit one.
    """
    model = load_model(mesh, units)
    tolerance_m = {"tight": TIGHT * model.diameter_m, "bop": bop_tolerance_m(model)}.get(str(tolerance), tolerance)
    if isinstance(tolerance_m, str) or not 0 < tolerance_m < np.inf:
        raise InputError("The tolerance must be tight, bop or a positive distance.")
    search = SymmetrySearch(model, tolerance_m)
    generators = search.generators()
    symmetry, centre = Symmetry.about(generators), _rounded(search.centre)
    through = {"through_m": centre} if any(centre) else {}
    return {
        "mesh": str(mesh),
        "diameter_m": model.diameter_m,
        "tolerance_m": tolerance_m,
        "discrete": len(symmetry.discrete),
        "continuous": len(symmetry.axes),
        "through_m": centre,
        "axes": [
            {"axis": _rounded(found.direction), "order": found.order, "hausdorff_m": found.hausdorff_m}
            for found in search.describe(symmetry)
        ],
        "nearest_m": None if generators else _nearest_m(model, tolerance_m),
        "config": [{"axis": _named(axis), "order": order, **through} for axis, order, _ in generators] or "none",
        "models_info": models_info_entry(model.with_symmetry(symmetry)),
    }


def object_ids(meshes: list[Path]) -> list[int]:
    """The ids in file names such as obj_000005.ply, or 1, 2, 3… if any is missing or repeated."""
    ids = [int(found[1]) for mesh in meshes if (found := re.fullmatch(r"obj_(\d+)", mesh.stem))]
    return ids if len(set(ids)) == len(meshes) else list(range(1, len(meshes) + 1))


def _nearest_m(model: ObjectModel, tolerance_m: float) -> float | None:
    """The Hausdorff distance of the best near-symmetry, if there is one within a tenth of the diameter."""
    if tolerance_m >= model.diameter_m / 10:
        return None
    search = SymmetrySearch(model, model.diameter_m / 10)
    return min((axis.hausdorff_m for axis in search.describe(Symmetry.about(search.generators()))), default=None)


def _rounded(vector: np.ndarray) -> list[float]:
    return (vector.round(6) + 0.0).tolist()


def _named(direction: np.ndarray) -> str | list[float]:
    vector = _rounded(direction)
    return "xyz"[vector.index(1)] if sorted(vector) == [0, 0, 1] else vector
