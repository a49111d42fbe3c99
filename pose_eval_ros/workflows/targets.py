"""Loads the config's objects: meshes, symmetries and task frames."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from pose_eval_ros.evaluation.config import Config, ModelsInfo, StaticIn, SymmetryAxis, SymmetrySetting
from pose_eval_ros.evaluation.object_geometry import TaskFrame
from pose_eval_ros.evaluation.target import Target
from pose_eval_ros.geometry.symmetry import Symmetry

if TYPE_CHECKING:
    from pose_eval_ros.geometry.model import ObjectModel


def load_targets(config: Config) -> dict[str, Target]:
    return {name: _target(config, name) for name in config.objects}


def _target(config: Config, name: str) -> Target:
    entry, model = config.objects[name], None
    if entry.mesh:
        from pose_eval_ros.io.meshes import load_model

        model = load_model(entry.mesh.path, entry.mesh.units)
    symmetry = _symmetry(entry.symmetry, model)
    return Target(
        name,
        tuple(config.instances(name)),
        model.with_symmetry(symmetry) if model else None,
        symmetry,
        config.tolerance_of(name),
        TaskFrame(entry.task.pose(), _symmetry(entry.task.symmetry, None)) if entry.task else None,
        entry.truth.static_in if isinstance(entry.truth, StaticIn) else None,
    )


def _symmetry(setting: SymmetrySetting, model: ObjectModel | None) -> Symmetry:
    if setting == "auto" and model:
        from pose_eval_ros.geometry.symmetry_search import find_symmetries

        return find_symmetries(model)
    if isinstance(setting, ModelsInfo):
        from pose_eval_ros.io.bop.models import read_symmetry

        return read_symmetry(setting.models_info, setting.id)
    axes = [setting] if isinstance(setting, SymmetryAxis) else setting if isinstance(setting, list) else []
    return Symmetry.about([(axis.axis, axis.order, axis.through_m) for axis in axes])


def sharing_models(targets: dict[str, Target], earlier: dict[str, Target]) -> dict[str, Target]:
    """The targets, with the earlier models in place of equal ones. Reloads then add no memory, and keep the caches."""

    def shared(target: Target, other: Target | None) -> Target:
        if not (target.model and other and other.model and target.model.content_hash == other.model.content_hash):
            return target
        is_same = np.array_equal(target.symmetry.transforms(), other.symmetry.transforms())
        return replace(target, model=other.model if is_same else other.model.with_symmetry(target.symmetry))

    return {name: shared(target, earlier.get(name)) for name, target in targets.items()}
