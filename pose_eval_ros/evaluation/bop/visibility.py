"""Computes the visible fraction of each ground-truth instance, for datasets with no scene_gt_info.json."""

from dataclasses import replace

import numpy as np

from pose_eval_ros.evaluation.bop.rules import Dataset
from pose_eval_ros.geometry.render import render, render_depth
from pose_eval_ros.metrics.surface import count_pixels


def measure_visibility(dataset: Dataset, rows: np.ndarray, delta_m: float, has_depth: bool) -> np.ndarray:
    """(2, N): `visibility` and `depth_valid` of all the instances of one image.

    With no depth image, only the other instances and the image's border can hide one.
    """
    instances = dataset.instances
    view = instances["view"][rows[0]]
    camera = dataset.cameras[view]
    placed = [(dataset.models[name], pose) for name, pose in zip(instances["object"][rows], instances["pose"][rows])]
    depth, unit_m = dataset.depth(view) if has_depth else (render_depth(placed, camera), 1.0)
    # BOP counts the whole object on a canvas that has one more image on every side.
    width, height = camera.width, camera.height
    canvas = replace(camera, cx=camera.cx + width, cy=camera.cy + height, width=3 * width, height=3 * height)
    shares = []
    for model, pose in placed:
        whole = np.count_nonzero(render(model, pose, canvas).depth_m) or 1
        pixels = count_pixels(render(model, pose, camera), camera, depth, delta_m, unit_m)
        shares.append(((pixels.covered - pixels.hidden) / whole, pixels.measured / whole if has_depth else np.nan))
    return np.transpose(shares)
