"""Writes datasets and results in BOP's layout."""

import json
from collections import Counter

import cv2
import numpy as np
from scipy.spatial.distance import pdist

from pose_eval_ros.geometry.camera import Camera
from pose_eval_ros.geometry.render import render_depth
from support.shapes import matrix, model_of, potato, vase

VGA = Camera(600.0, 600.0, 320.0, 240.0, 640, 480, pixel_offset=0.5)
SMALL = Camera(150.0, 152.0, 81.3, 58.9, 160, 120, pixel_offset=0.5)
ROUND = {"symmetries_continuous": [{"axis": [0, 0, 1], "offset": [0, 0, 0]}]}
HEADER = "scene_id,im_id,obj_id,score,R,t,time"


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))


def write_dataset(root, objects, images, camera=VGA, depth=True):
    """`objects` maps ids to (mesh, symmetries); `images` maps (scene, image) to [(id, pose, visibility)]."""
    infos = {
        k: {"diameter": 1000 * pdist(mesh.convex_hull.vertices).max(), **info} for k, (mesh, info) in objects.items()
    }
    write_json(root / "models_eval" / "models_info.json", infos)
    write_json(root / "camera.json", {"width": camera.width, "height": camera.height})
    for number, (mesh, _) in objects.items():
        mesh.copy().apply_scale(1000).export(root / "models_eval" / f"obj_{number:06d}.ply")
    models, files, targets = {number: model_of(mesh) for number, (mesh, _) in objects.items()}, {}, []
    for (scene, image), instances in images.items():
        folder, ids = root / "test" / f"{scene:06d}", {"scene_id": scene, "im_id": image}
        entries = {
            "gt": [
                {"obj_id": k, "cam_R_m2c": T[:3, :3].ravel().tolist(), "cam_t_m2c": (1000 * T[:3, 3]).tolist()}
                for k, T, _ in instances
            ],
            "gt_info": [{"visib_fract": visibility} for _, _, visibility in instances],
            "camera": {"cam_K": camera.matrix.ravel().tolist(), "depth_scale": 0.1},
        }
        for name, entry in entries.items():
            files.setdefault(folder / f"scene_{name}.json", {})[image] = entry
        visible = Counter(number for number, _, visibility in instances if visibility >= 0.1)
        targets += [{**ids, "obj_id": number, "inst_count": count} for number, count in visible.items()]
        if depth:
            depth_m = render_depth([(models[number], T) for number, T, _ in instances], camera)
            depth_m[depth_m == 0], depth_m[::7, ::5] = 2.0, 0  # A wall, and holes.
            (folder / "depth").mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(folder / "depth" / f"{image:06d}.png"), (depth_m * 1e4).round().astype(np.uint16))
    for path, content in files.items():
        write_json(path, content)
    write_json(root / "test_targets_bop19.json", targets)
    write_json(root / "test_targets_bop24.json", [{"scene_id": scene, "im_id": image} for scene, image in images])
    return root


def write_results(path, rows, time_s=0.5):
    """`rows` are (scene, image, id, score, pose)."""

    def spaced(values):
        return " ".join(map(repr, values.ravel().tolist()))

    lines = [
        f"{s},{i},{k},{score},{spaced(T[:3, :3])},{spaced(1000 * T[:3, 3])},{time_s}" for s, i, k, score, T in rows
    ]
    path.write_text("\n".join([HEADER, *lines, ""]))
    return path


def generate(root, seed, images=6, instances=5, vertices=60, ids=(1, 2), camera=SMALL, depth=True, spread_m=0.06):
    """A heap of potatoes (1) and round vases (2), and results with noise, ties, duplicates, misses and wrong labels."""
    rng, truth, rows = np.random.default_rng(seed), {}, []
    for index in range(images):
        key = (1 + index % 3, index)
        truth[key] = [
            (int(rng.choice(ids)), matrix(rng.normal(0, 120, 3), rng.normal((0, 0, 0.7), spread_m)), visibility)
            for visibility in [0.9, *(rng.random(instances - 1) ** 2).tolist()]
        ]
        for number, T, _ in truth[key]:
            for _ in range(rng.choice([0, 1, 1, 2, 3])):
                noise = rng.choice([0.3, 1, 4]) * rng.normal(size=6)
                spin = matrix((0, 0, rng.uniform(0, 360) * (number == 2)))
                label = number if rng.random() < 0.9 else 3 - number
                rows.append((*key, label, round(rng.random(), 1), T @ spin @ matrix(4 * noise[:3], 0.005 * noise[3:])))
    write_dataset(root, {1: (potato(vertices), {}), 2: (vase(vertices), ROUND)}, truth, camera, depth)
    return write_results(
        root.with_name(f"made_{root.name}-test.csv"), [rows[i] for i in rng.permutation(len(rows))]
    ), root
