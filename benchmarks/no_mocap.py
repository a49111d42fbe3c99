"""How well depth support tells right poses from wrong ones, and how exact fiducials are.

The mustard rows need that sequence: see test/support/mustard.py.
"""

import csv
import json
from collections import defaultdict

import cv2
import numpy as np
from support import printed
from support.depth_scenes import CAMERA, depth_of, drill, table_scene
from support.mustard import load_mustard

from benchmarks.harness import Row, best_cpu_s, duration
from pose_eval_ros import metrics
from pose_eval_ros.analysis.statistics.risk import risk_coverage
from pose_eval_ros.evaluation.config import Tolerance
from pose_eval_ros.evaluation.depth.scores import DepthScorer
from pose_eval_ros.geometry import poses
from pose_eval_ros.geometry.camera import Camera
from pose_eval_ros.geometry.render import render
from pose_eval_ros.io.meshes import load_model
from pose_eval_ros.perception.fiducials import FiducialDetector

ENOUGH = Tolerance().min_depth_support
LMO_SYMMETRIC = (10, 11)


def run(options):
    random = np.random.default_rng(options.seed)
    if mustard := load_mustard():
        yield from displaced(mustard, random, step=1 if options.full else 4)
    if options.data:
        for method in ("megapose", "keypoints"):
            yield real_estimates(options.data / "bop", method)
    yield from scoring_cost(options.seed)
    yield from fiducials(random, 200 if options.full else 30)


def auroc(right, wrong):
    """An unknown support ranks lowest, as it never passes for good."""
    return risk_coverage(np.nan_to_num([*right, *wrong]), np.repeat([1.0, 0.0], [len(right), len(wrong)]))["auroc"]


def passed(supports):
    return f"{np.mean(np.greater_equal(supports, ENOUGH)):.1%}"


def conditions(depth_m, patch, random):
    """The image as it is, and with planted trouble. A line at a random angle halves the object's pixels."""
    angle = random.uniform(0, 2 * np.pi)
    across = np.add.outer(np.arange(480) * np.sin(angle), np.arange(640) * np.cos(angle))
    covered = patch.depth_m > 0
    half = across > np.median(across[patch.window][covered])
    return {
        "as recorded": depth_m,
        "half hidden by a screen 15 cm in front": np.where(half, patch.depth_m[covered].min() - 0.15, depth_m),
        "half hidden by a surface 3 cm in front": np.where(half & (depth_m > 0), depth_m - 0.03, depth_m),
        "depth off by 1.5%": depth_m * random.choice([0.985, 1.015]),
    }


def displaced(mustard, random, step):
    scorer, supports = DepthScorer(mustard.model, mustard.camera), defaultdict(list)
    for index in range(0, len(mustard.poses), step):
        pose = mustard.poses[index]
        patch = render(mustard.model, poses.to_matrix(pose), mustard.camera)
        for name, depth_m in conditions(mustard.depth_m(index), patch, random).items():
            directions = random.standard_normal((5, 3))
            lengths_m = np.array([0, 0.02, 0.02, *random.uniform(0.02, 0.05, 2)])
            shifts = directions * (lengths_m / poses.norm(directions))[:, None]
            moved = poses.compose(poses.from_rotation_vector(np.zeros(3), shifts), pose)
            supports[name].append([scorer.score(depth_m, each)["depth_support"] for each in moved])
    for number, (name, rows) in enumerate(supports.items()):
        right, least, farther = (part.ravel() for part in np.split(np.array(rows), [1, 3], axis=1))
        separation = auroc(right, farther)
        result = f"{auroc(right, least):.4f} at just 2 cm; {passed(right)} of right pass, {passed(farther)} of wrong"
        target = ("0.99", bool(separation >= 0.99)) if number < 2 else ()
        yield Row(
            f"Depth support's AUROC, mustard displaced by 2 to 5 cm, {name}", f"{separation:.4f}", "", result, *target
        )


def matrix(rotation, translation_mm):
    return np.vstack([np.c_[np.reshape(rotation, (3, 3)), np.divide(translation_mm, 1000)], [0, 0, 0, 1]])


def real_estimates(folder, method):
    """Every estimate of an object that is in its image. Right is ADD(-S) under 0.1 d."""
    scene = folder / "lmo/test/000002"
    truths, cameras = (json.loads((scene / f"scene_{name}.json").read_text()) for name in ("gt", "camera"))
    models = {int(path.stem[4:]): load_model(path, "mm") for path in (folder / "lmo/models_eval").glob("*.ply")}
    by_image, supports = defaultdict(list), {True: [], False: []}
    with open(folder / f"results/{method}_lmo-test.csv") as file:
        for row in csv.DictReader(file):
            by_image[row["im_id"]].append(row)
    for image, rows in by_image.items():
        fx, _, cx, _, fy, cy, *_ = cameras[image]["cam_K"]
        camera = Camera(fx, fy, cx, cy, 640, 480, pixel_offset=0.5)
        depth = cv2.imread(str(scene / f"depth/{int(image):06}.png"), cv2.IMREAD_UNCHANGED)
        depth_m = depth * np.float32(cameras[image]["depth_scale"] / 1000)
        true = {truth["obj_id"]: matrix(truth["cam_R_m2c"], truth["cam_t_m2c"]) for truth in truths[image]}
        for row in (row for row in rows if int(row["obj_id"]) in true):
            number, T = int(row["obj_id"]), matrix(*(np.array(row[part].split(), float) for part in "Rt"))
            error_m = (metrics.adds if number in LMO_SYMMETRIC else metrics.add)(T, true[number], models[number])
            support = DepthScorer(models[number], camera).score(depth_m, poses.from_matrix(T))["depth_support"]
            supports[bool(error_m < 0.1 * models[number].diameter_m)].append(support)
    right, wrong = supports.values()
    result = f"{passed(right)} of {len(right)} right poses pass, {passed(wrong)} of {len(wrong)} wrong"
    return Row(f"Depth support's AUROC, {method} on LM-O (rendered depth)", f"{auroc(right, wrong):.4f}", "", result)


def scoring_cost(seed):
    model = drill()
    depth_m, pose = table_scene(model, seed)
    large = Camera(1660.0, 1660.0, 1011.5, 758.5, 2024, 1518)
    for camera, image in (CAMERA, depth_m), (large, depth_of((model, pose), camera=large)):
        score = DepthScorer(model, camera).score
        seconds = best_cpu_s(lambda score=score, image=image: score(image, pose, pose), repeats=20)
        yield Row(f"VSD, visibility and depth support, {camera.width}×{camera.height}", duration(seconds))


def fiducials(random, count):
    patterns = {"ArUco": printed.MARKER, "AprilTag": printed.TAG, "ChArUco": printed.BOARD}
    cases = [(name, pattern, (0.45, 0.8)) for name, pattern in patterns.items()] + [("ArUco", printed.MARKER, (1.5, 4))]
    for name, pattern, range_m in cases:
        detector, drawing, misses = FiducialDetector(pattern), printed.drawing(pattern), []
        for _ in range(count):
            pose = printed.pose_in_view(random, range_m, tilt_deg=(0, 55))
            image = printed.photograph(drawing, pose, printed.LENS, random)
            misses.append(
                printed.miss(found, pose) if poses.is_valid(found := detector.detect(image, printed.LENS)) else None
            )
        metres, degrees = np.max([miss for miss in misses if miss], axis=0)
        seconds = best_cpu_s(lambda detector=detector, image=image: detector.detect(image, printed.LENS))
        result = f"{misses.count(None)} gaps in {count}; {duration(seconds)} an image"
        target = ("2 mm, 0.5°", bool(metres < 0.002 and degrees < 0.5)) if range_m[1] < 1 else ()
        work = f"Worst error, rendered {name} at {range_m[0]} to {range_m[1]} m"
        yield Row(work, f"{metres * 1000:.2f} mm, {degrees:.2f}°", "", result, *target)
