"""Detects a mesh that loads but is probably wrong: in the wrong unit, or truncated before its faces."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from pose_eval_ros.errors import Finding
from pose_eval_ros.geometry.poses import norm
from pose_eval_ros.geometry.units import METRES_PER_UNIT

if TYPE_CHECKING:
    from pose_eval_ros.evaluation.config import Config, Mesh
    from pose_eval_ros.evaluation.target import Target

SMALLEST_M, LARGEST_M = 0.001, 10.0  # A mesh outside these is refused.
# Poses in a world frame can lie at any distance from its origin, so a mesh of an everyday size is never doubted.
EVERYDAY_M = (0.005, 1.5)
MAX_DIAMETERS_AWAY = 200  # Further off, an object covers about three pixels of a VGA image.
UNIT_NAMES = {"mm": "millimetres", "cm": "centimetres", "in": "inches", "m": "metres"}


def mesh_findings(config: Config, target: Target, estimates: np.ndarray) -> list[Finding]:
    """Checks an object's mesh against its (N, 7) estimated poses, which are assumed to be in a camera's frame."""
    if not ((mesh := config.objects[target.name].mesh) and target.model):
        return []
    findings = _wrong_unit(target.name, mesh, target.model.diameter_m, norm(estimates[:, :3]))
    if target.model.faces is None and mesh.path.suffix.lower() == ".obj":
        message = f"The mesh of {target.name}, {mesh.path.name}, has no faces, like an OBJ file that was cut short."
        fix = "Copy or export it again. If it is a whole cloud of points, save it as PLY, which states its length."
        findings.append(Finding("mesh_without_faces", message, fix))
    return findings


def _wrong_unit(name: str, mesh: Mesh, size_m: float, ranges_m: np.ndarray) -> list[Finding]:
    ranges_m = ranges_m[ranges_m > 0]  # Misses are NaN or zeros.
    if not len(ranges_m):
        return []
    near_m, usual_m, far_m = np.quantile(ranges_m, [0.1, 0.5, 0.9])
    if size_m > max(EVERYDAY_M[1], 2 * far_m):
        effect = "which would put the camera inside it"
    elif size_m < min(EVERYDAY_M[0], near_m / MAX_DIAMETERS_AWAY):
        effect = "where it would be too small to see"
    else:
        return []
    message = (
        f"The mesh of {name}, {mesh.path.name}, is {_length(size_m)} across and is seen from "
        f"{_length(float(f'{usual_m:.2g}'))}, {effect}. If its unit is wrong, so are ADD, ADD-S, MSSD and pixel errors."
    )
    return [Finding("mesh_units", message, unit_advice(size_m, mesh.units))]


def unit_advice(diameter_m: float, units: str) -> str:
    """The other units that would bring a mesh, read in `units`, nearer to an everyday size."""
    sizes_m = {unit: diameter_m * METRES_PER_UNIT[unit] / METRES_PER_UNIT[units] for unit in UNIT_NAMES}
    too_large = diameter_m > EVERYDAY_M[1]
    choices = [
        f"units: {unit} if it is in {UNIT_NAMES[unit]} and {_length(size_m)} across"
        for unit, size_m in sizes_m.items()
        if SMALLEST_M <= size_m <= LARGEST_M and unit != units and (size_m < diameter_m) == too_large
    ]
    return f"Set {', or '.join(choices)}. On the command line, that is --mesh-units." if choices else "Rescale it."


def _length(metres: float) -> str:
    return f"{metres:.3g} m" if metres >= 0.9995 else f"{metres * 1000:.3g} mm"
