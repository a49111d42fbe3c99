"""The meshes of a BOP dataset, with the diameters and symmetries of its models_info.json."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pose_eval_ros.errors import Finding, InputError
from pose_eval_ros.geometry.model import ObjectModel
from pose_eval_ros.geometry.symmetry import Symmetry
from pose_eval_ros.io.bop.layout import format_errors, read_json
from pose_eval_ros.io.meshes import load_model


def read_symmetry(models_info: Path, number: int) -> Symmetry:
    entries = read_json(Path(models_info))
    with format_errors(models_info):
        return Symmetry.from_bop(_entry(entries, number))


def read_models(root: Path, numbers: list[int], need_faces: bool) -> tuple[dict[int, ObjectModel], list[Finding]]:
    folder, findings = root / "models_eval", []
    if not folder.is_dir():
        folder = root / "models"
        message = f"{root} has no models_eval folder, so the meshes in models are used."
        findings.append(Finding("no_eval_models", message, "For official numbers, unpack models_eval."))
    info, models = folder / "models_info.json", {}
    if not info.is_file():
        raise InputError(f"{info} is missing. Unpack it, or write it with `pose-eval symmetries --models-info`.")
    entries = read_json(info)
    for number in numbers:
        path = folder / f"obj_{number:06d}.ply"
        model = load_model(path, "mm", merge=False)
        if need_faces and model.faces is None:
            raise InputError(f"{path} has no faces, which VSD needs. Use a mesh, or --errors mssd,mspd.")
        with format_errors(info):
            entry = _entry(entries, number)
            diameter_m, symmetry = float(entry["diameter"]) / 1000, Symmetry.from_bop(entry)
        if not 0.5 < diameter_m / model.diameter_m < 2:
            raise InputError(
                f"{path} is {model.diameter_m * 1000:.4g} across, and {info.name} says {diameter_m * 1000:.4g}. "
                "Both must be in millimetres."
            )
        models[number] = replace(model, diameter_m=diameter_m, symmetry=symmetry)
    return models, findings


def models_info_entry(model: ObjectModel) -> dict[str, Any]:
    low, high = model.points.min(axis=0), model.points.max(axis=0)
    names = [f"{part}_{axis}" for part in ("min", "size") for axis in "xyz"]
    box = dict(zip(names, (np.append(low, high - low) * 1000).round(6).tolist()))
    return {"diameter": round(model.diameter_m * 1000, 6), **box, **model.symmetry.to_bop()}


def _entry(entries: dict[str, Any], number: int) -> dict[str, Any]:
    return {int(name): entry for name, entry in entries.items()}[number]
