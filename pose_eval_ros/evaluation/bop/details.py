"""Extra record columns that no official score needs: all errors of each match, and its target's viewing conditions.

These errors are exact, without the shortcuts of the official scripts.
"""

import numpy as np

from pose_eval_ros import metrics
from pose_eval_ros.evaluation.bop.matching import Pairs
from pose_eval_ros.evaluation.bop.pair_errors import PairErrors
from pose_eval_ros.evaluation.bop.rules import FRACTIONS
from pose_eval_ros.evaluation.viewpoint import viewpoint
from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.camera import Camera
from pose_eval_ros.geometry.model import ObjectModel
from pose_eval_ros.metrics.rigidity import not_rigid
from pose_eval_ros.tables import Table


def details(errors: PairErrors, instance: np.ndarray) -> Table:
    """Returns the extra columns. `instance` is each record's ground-truth instance or −1, with the estimates first."""
    submitted, count = len(errors.poses), len(instance)
    matched = np.flatnonzero(instance[:submitted] >= 0)
    pairs = Pairs(matched, instance[matched])
    columns = {"estimate": np.full((count, 7), np.nan)}
    with np.errstate(all="ignore"):
        columns["estimate"][:submitted] = poses.from_matrix(errors.poses)

    def fill(rows: np.ndarray, table: Table) -> None:
        for name, values in table.items():
            if name not in columns:
                columns[name] = np.full((count, *values.shape[1:]), np.nan)
            columns[name][rows] = values

    no_poses, any_model = errors.poses[:0], next(iter(errors.dataset.models.values()))
    fill(matched[:0], _errors(no_poses, no_poses, any_model, errors.dataset.cameras[0]))  # Even if nothing matched.
    for rows, table in errors.by_model(pairs, _errors):
        fill(matched[rows], table)
    if errors.rules.needs_depth:
        table = dict(zip([*(f"vsd_{fraction:.2f}d" for fraction in FRACTIONS), "vsd18", "vsd"], errors.vsd(pairs).T))
        if "vsd18" not in errors.rules.errors:
            del table["vsd18"]
        fill(matched, table)
    known = np.flatnonzero(instance >= 0)
    fill(known, {name: values[instance[known]] for name, values in _viewing_conditions(errors).items()})
    symmetric = [not errors.dataset.models[name].symmetry.trivial for name in errors.dataset.instances["object"]]
    return columns | {"symmetric": np.append(symmetric, False).astype(bool)[instance]}


def _errors(T_est: np.ndarray, T_true: np.ndarray, model: ObjectModel, camera: Camera) -> Table:
    T_nearest = metrics.nearest_equivalent(T_est, T_true, model.symmetry, check=False)
    errors = {
        "translation_m": metrics.translation_error(T_est, T_true, check=False),
        "translation_symmetric_m": metrics.translation_error(T_est, T_nearest, check=False),
        "rotation_deg": metrics.rotation_error_deg(T_est, T_true, model.symmetry, check=False),
        "rotation_raw_deg": metrics.rotation_error_deg(T_est, T_true, check=False),
        "lateral_m": metrics.lateral_error(T_est, T_true, check=False),
        "depth_m": metrics.depth_error(T_est, T_true, check=False),
        "add_m": metrics.add(T_est, T_true, model, check=False),
        "adds_m": metrics.adds(T_est, T_true, model, check=False),
        "mssd_m": metrics.mssd(T_est, T_true, model, check=False),
        "proj_px": metrics.projection_error(T_est, T_true, model, camera, check=False),
        "mspd_px": metrics.mspd(T_est, T_true, model, camera, check=False),
    }
    no_rotation = np.union1d(not_rigid(T_est), not_rigid(T_true))  # A scaled matrix would read as a smaller angle.
    errors["rotation_deg"][no_rotation] = errors["rotation_raw_deg"][no_rotation] = np.nan
    return errors


def _viewing_conditions(errors: PairErrors) -> Table:
    """Each ground-truth instance's viewing conditions, such as visibility and size, for slicing the results."""
    instances, diameters = errors.dataset.instances, errors.diameters
    truth = poses.from_matrix(instances["pose"])
    fx = np.array([camera.fx for camera in errors.dataset.cameras])[instances["view"]]
    together = Pairs.within_groups(instances["view"], instances["view"])
    apart_m = poses.norm(truth[together.estimate, :3] - truth[together.instance, :3])
    return viewpoint(truth) | {
        "truth": truth,
        "diameter_m": diameters,
        "visibility": instances["visibility"],
        "depth_valid": instances["depth_valid"],
        "size_px": fx * diameters / np.where(truth[:, 2] > 0, truth[:, 2], np.nan),
        "clutter": np.bincount(together.estimate, apart_m < 2 * diameters[together.estimate], len(truth)) - 1,
    }
