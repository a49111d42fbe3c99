"""Plausibility checks of a BOP dataset's ground truth, run with every score. They change no score."""

from collections.abc import Iterator

import numpy as np

from pose_eval_ros.errors import Finding
from pose_eval_ros.evaluation.bop.rules import Dataset, Rules
from pose_eval_ros.geometry.render import render
from pose_eval_ros.metrics.rigidity import diagnose, not_rigid
from pose_eval_ros.metrics.surface import count_pixels

_CHECKED_INSTANCES = 5  # Each costs reading one depth image.
_MIN_AGREEING = 0.05  # The fraction of measured pixels that must agree. Shiny and transparent objects still reach it.


def check_truth(dataset: Dataset, rules: Rules) -> list[Finding]:
    return [*_check_rotations(dataset), *(_check_depth(dataset) if rules.needs_depth else ())]


def _check_rotations(dataset: Dataset) -> Iterator[Finding]:
    poses = dataset.instances["pose"]
    if len(rows := not_rigid(poses)):
        scene, image = dataset.images[dataset.instances["view"][rows[0]]]
        message = (
            f"In {dataset.name}, cam_R_m2c is no rotation in {len(rows):,} of {len(poses):,} true poses. "
            f"In scene {scene}, image {image}, {diagnose(poses[rows[0]])[0]}."
        )
        yield Finding("not_rigid", message, "Correct scene_gt.json.")


def _check_depth(dataset: Dataset) -> Iterator[Finding]:
    """Checks that the depth images show a surface where the most visible instances are rendered."""
    instances, measured, agreeing = dataset.instances, 0, 0
    for row in np.argsort(-instances["visibility"], kind="stable")[:_CHECKED_INSTANCES]:
        view, model = instances["view"][row], dataset.models[instances["object"][row]]
        camera, (depth, unit_m) = dataset.cameras[view], dataset.depth(view)
        pixels = count_pixels(render(model, instances["pose"][row], camera), camera, depth, model.diameter_m, unit_m)
        measured, agreeing = measured + pixels.measured, agreeing + pixels.agreeing
    if agreeing <= _MIN_AGREEING * measured:
        message = f"The depth images of {dataset.name} show no surface at its true poses, so VSD means little."
        yield Finding("depth_mismatch", message, "Check them, and that depth_scale in scene_camera.json gives mm.")
