"""BOP's scores in plain loops, from the files. Also a command: reference_bop.py RESULTS DATASET TASK ERRORS."""

import csv
import json
import sys
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

from pose_eval_ros.geometry.camera import Camera
from support import reference_errors as plain

STEPS = np.arange(0.05, 0.51, 0.05)
LIMITS = {"mssd": STEPS, "vsd": STEPS, "mspd": np.arange(5, 51, 5), "mssd_mm": np.arange(2, 21, 2)}


def _matrix(R, t):
    return np.vstack([np.column_stack([np.array(R, float).reshape(3, 3), np.array(t, float)]), [0, 0, 0, 1]])


def _symmetries(info):
    discrete = [np.eye(4), *np.reshape(info.get("symmetries_discrete", []), (-1, 4, 4))]
    turns = []
    for line in info.get("symmetries_continuous", []):
        for step in range(315):
            R = Rotation.from_rotvec(np.multiply(line["axis"], 2 * np.pi * step / 315)).as_matrix()
            turns.append(_matrix(R, line["offset"] - R @ line["offset"]))
    return [turn @ one for one in discrete for turn in turns or [np.eye(4)]]


def _errors(name, estimates, truths, mesh, info, camera, depth):
    """(estimates, truths, settings)"""
    points, diameter, symmetries = np.array(mesh.vertices), info["diameter"], _symmetries(info)
    errors = np.full((len(estimates), len(truths), 10 if name == "vsd" else 1), np.inf)
    for i, j in np.ndindex(errors.shape[:2]):
        est, true = estimates[i], truths[j]
        a, b = est[:3, 3], true[:3, 3]
        if name == "mspd":
            errors[i, j] = plain.least_largest(est, true, points, symmetries, plain.pinhole(camera.matrix))
            errors[i, j] *= 640 / camera.width
        elif name == "vsd":
            if np.linalg.norm(a / a[2] - b / b[2]) < diameter / 2 * (1 / a[2] + 1 / b[2]):
                images = [plain.depth_image(points, mesh.faces, T, camera) for T in (est, true)]
                errors[i, j] = plain.vsd(*images, depth, camera, STEPS * diameter, 15)
        elif np.linalg.norm(a - b) < diameter:
            errors[i, j] = plain.least_largest(est, true, points, symmetries) / (diameter if name == "mssd" else 1)
    return errors


def _greedy(errors, limit):
    taken = []
    for row in errors:
        free = [j for j, error in enumerate(row) if error < limit and j not in taken]
        taken.append(min(free, key=row.__getitem__, default=None))
    return taken


def _average_precision(outcomes, targets):
    hits = np.array([hit for _, hit in sorted(outcomes, key=lambda outcome: -outcome[0])])
    precision, recall = np.cumsum(hits) / np.arange(1, len(hits) + 1), np.cumsum(hits) / targets
    return np.mean([precision[recall >= level].max(initial=0) for level in np.linspace(0, 1, 101)])


def _images(root):
    """Each scored image's ids, wanted counts, true instances, camera and depth."""
    wanted, size, scenes = defaultdict(dict), json.loads((root / "camera.json").read_text()), {}
    for target in json.loads((root / "test_targets_bop19.json").read_text()):
        wanted[target["scene_id"], target["im_id"]][target["obj_id"]] = target["inst_count"]
    order = list(dict.fromkeys(scene for scene, _ in wanted))
    for (scene, image), counts in sorted(wanted.items(), key=lambda item: order.index(item[0][0])):
        folder = root / "test" / f"{scene:06d}"
        if scene not in scenes:
            scenes[scene] = [
                json.loads((folder / f"scene_{part}.json").read_text()) for part in ("gt", "gt_info", "camera")
            ]
        truth, info, view = (part[str(image)] for part in scenes[scene])
        fx, _, cx, _, fy, cy = view["cam_K"][:6]
        path = folder / "depth" / f"{image:06d}.png"
        depth = cv2.imread(str(path), -1) * view["depth_scale"] if path.exists() else None
        camera = Camera(fx, fy, cx, cy, size["width"], size["height"], pixel_offset=0.5)
        yield (scene, image), counts, [{**a, **b} for a, b in zip(truth, info)], camera, depth


def scores(results, root, task, names, top_k=1, max_rows=100):
    rows = defaultdict(list)
    for row in csv.DictReader(results.read_text().splitlines()):
        pose = _matrix(row["R"].split(), row["t"].split())
        rows[int(row["scene_id"]), int(row["im_id"])].append((float(row["score"]), int(row["obj_id"]), pose))
    infos = {int(k): v for k, v in json.loads((root / "models_eval" / "models_info.json").read_text()).items()}
    meshes = {k: trimesh.load(root / "models_eval" / f"obj_{k:06d}.ply", process=False) for k in infos}
    detection, outcomes, targets = task == "detection", defaultdict(list), defaultdict(int)
    for ids, counts, instances, camera, depth in _images(root):
        ranked = sorted(rows[ids], key=lambda row: -row[0])[: max_rows if detection else None]
        for number in {instance["obj_id"] for instance in instances}:
            own = sorted((one for one in instances if one["obj_id"] == number), key=lambda one: -one["visib_fract"])
            found = [row for row in ranked if row[1] == number]
            if not detection:
                own, found = own[: counts.get(number, 0)], found[: counts.get(number, 0) * top_k]
            counted = [not detection or one["visib_fract"] >= 0.1 for one in own]
            targets[number] += sum(counted)
            truths = [_matrix(one["cam_R_m2c"], one["cam_t_m2c"]) for one in own]
            for name in names:
                errors = _errors(name, [row[2] for row in found], truths, meshes[number], infos[number], camera, depth)
                for setting, level in np.ndindex(errors.shape[2], 10):
                    for row, j in zip(found, _greedy(errors[..., setting], LIMITS[name][level])):
                        if j is None or counted[j]:
                            outcomes[name, number, setting, level].append((row[0], j is not None))
    if detection:
        seen = [number for number in targets if targets[number]]
        return {
            f"ap_{name}": np.mean(
                [_average_precision(outcomes[name, k, 0, i], targets[k]) for k in seen for i in range(10)]
            )
            for name in names
        }
    hits = {name: sum(hit for key, kept in outcomes.items() if key[0] == name for _, hit in kept) for name in names}
    return {f"ar_{name}": hits[name] / sum(targets.values()) / (100 if name == "vsd" else 10) for name in names}


if __name__ == "__main__":
    print(json.dumps(scores(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3], sys.argv[4].split(","))))
