"""Each error for one pose through the public API, against bop_toolkit's functions; and meshes of every size."""

import os
from functools import partial
from unittest import mock

import numpy as np
import trimesh
from support import reference_errors as plain
from support.bop_sets import VGA
from support.shapes import model_of, pose_pairs, potato

from benchmarks import toolkit
from benchmarks.harness import Row, best_cpu_s, duration, speedup
from pose_eval_ros import metrics
from pose_eval_ros.geometry.symmetry import Symmetry
from pose_eval_ros.io.meshes import load_model

POSES = 20
TARGETS = {
    "ADD": 15,
    "ADD-S": 10,
    "MSSD": 30,
    "MSPD": 15,
    "MSSD, a continuous symmetry": 1000,
    "MSPD, a continuous symmetry": 500,
    "VSD, ten tolerances": 15,
}
ROUND = Symmetry.about([("z", "continuous", (0, 0, 0))])
WALL = np.ones((VGA.height, VGA.width), np.float32)
FRACTIONS = np.arange(0.05, 0.51, 0.05)


def run(options):
    random = np.random.default_rng(options.seed)
    (est, true), close = pose_pairs(random, POSES), pose_pairs(random, POSES, noise_deg=0.5, noise_m=0.002)
    meshes = {"generated": _write(options.scratch, 8000)}
    if options.data:
        meshes["LM-O's can"] = options.data / "bop/lmo/models_eval/obj_000005.ply"
    with mock.patch.dict(os.environ, XDG_CACHE_HOME=str(options.scratch)):
        for name, path in meshes.items():
            model = load_model(path, "mm", merge=False)
            peer, peer_s = _peer(options, path, model, est, true)
            for error, ours_s in _ours(model, est, true).items():
                work = f"{error}, a pose ({name}, {len(model.points):,} vertices)"
                yield speedup(work, ours_s, peer, peer_s[error], TARGETS[error] if options.toolkit else None)
            one_by_one_s = best_cpu_s(partial(_adds_one_by_one, *close, model)) / POSES
            yield Row(f"ADD-S of a pose that is 2 mm off, one a call ({name})", duration(one_by_one_s))
        cylinder = model_of(trimesh.creation.cylinder(0.04, 0.2, sections=256))
        slivers_s = best_cpu_s(partial(metrics.vsd, est, true, cylinder, VGA, WALL)) / POSES
        yield Row("VSD, a pose (a CAD cylinder of 256 long facets)", duration(slivers_s))
        for vertices in (100, 10_000, 100_000, *([1_000_000] if options.full else [])):
            yield _size_row(_write(options.scratch, vertices), est[:5], true[:5])


def _adds_one_by_one(est, true, model):
    return [metrics.adds(*pair, model) for pair in zip(est, true)]


def _write(folder, vertices):
    potato(vertices).apply_scale(1000).export(folder / f"{vertices}.ply")
    return folder / f"{vertices}.ply"


def _ours(model, est, true):
    turning = model.with_symmetry(ROUND)
    calls = [
        partial(metrics.add, est, true, model),
        partial(metrics.adds, est, true, model),
        partial(metrics.mssd, est, true, model),
        partial(metrics.mspd, est, true, model, VGA),
        partial(metrics.mssd, est, true, turning),
        partial(metrics.mspd, est, true, turning, VGA),
        partial(metrics.vsd, est, true, model, VGA, WALL, FRACTIONS * model.diameter_m),
    ]
    return {name: best_cpu_s(call) / len(est) for name, call in zip(TARGETS, calls)}


def _peer(options, path, model, est, true):
    if options.toolkit:
        inputs = options.scratch / "inputs.npz"
        np.savez(
            inputs, mesh=str(path), est=est, true=true, K=VGA.matrix, depth=WALL, diameter_mm=1000 * model.diameter_m
        )
        return "bop_toolkit", toolkit.function_times(options.toolkit, inputs)
    points, project, pair = model.points.copy(), plain.pinhole(VGA.matrix), (est[0], true[0])
    calls = [
        lambda: plain.gaps(*pair, points).mean(),
        lambda: plain.adds(*pair, points),
        lambda: plain.least_largest(*pair, points, [np.eye(4)]),
        lambda: plain.least_largest(*pair, points, [np.eye(4)], project),
        lambda: plain.least_largest(*pair, points, ROUND.transforms()),
        lambda: plain.least_largest(*pair, points, ROUND.transforms(), project),
        lambda: plain.vsd(*(plain.depth_image(points, model.faces, T, VGA) for T in pair), WALL, VGA, FRACTIONS),
    ]
    return "plain NumPy (no --toolkit)", {name: best_cpu_s(call, 2) for name, call in zip(TARGETS, calls)}


def _size_row(path, est, true):
    first_s, cached_s = (best_cpu_s(lambda: load_model(path, "mm"), 1) for _ in range(2))
    model = load_model(path, "mm")
    tree_s = best_cpu_s(partial(metrics.adds, est[:0], true[:0], model), 1)
    times = ", ".join(
        f"{name.split(',')[0]} {duration(seconds)}"
        for name, seconds in _ours(model, est, true).items()
        if "symmetry" not in name
    )
    return Row(
        f"A mesh of {len(model.points):,} vertices",
        times,
        result=f"loads in {duration(first_s)}, then {duration(cached_s)}; ADD-S's tree takes {duration(tree_s)}",
    )
