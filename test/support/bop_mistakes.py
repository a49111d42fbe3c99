"""Changes to a table of BOP estimates. Each gives the columns to replace."""

import numpy as np
from scipy.spatial.transform import Rotation

OPENGL = np.diag([1.0, -1, -1, 1])
OPTICAL_TO_BODY = np.array([[0.0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]])
MIRROR = np.diag([1.0, -1, 1, 1])


def posed(rotation=lambda R: R, translation=lambda t: t):
    def change(estimates):
        T = estimates["pose"].copy()
        T[:, :3, :3], T[:, :3, 3] = rotation(T[:, :3, :3].copy()), translation(T[:, :3, 3])
        return {"pose": T}

    return change


def _random():
    return np.random.default_rng(0)


def _some(estimates, share, changed, name):
    chosen = _random().random(len(changed)) < share
    return {name: np.where(chosen.reshape(-1, *[1] * (changed.ndim - 1)), changed, estimates[name])}


def _two_swapped(estimates):
    ids = estimates["object"]
    first, second = np.unique(ids)[:2]
    return {"object": np.select([ids == first, ids == second], [second, first], ids)}


# Each with the code of the finding that it must get.
MISTAKES = {
    "OpenGL": ("camera_axes", lambda e: {"pose": OPENGL @ e["pose"]}),
    "OpenGL on both sides": ("camera_axes", lambda e: {"pose": OPENGL @ e["pose"] @ OPENGL}),
    "OpenGL rotations": ("camera_axes", posed(lambda R: OPENGL[:3, :3] @ R)),
    "a body frame": ("camera_axes", lambda e: {"pose": OPTICAL_TO_BODY @ e["pose"]}),
    "left-handed": ("camera_axes", lambda e: {"pose": MIRROR @ e["pose"] @ MIRROR}),
    "inverted OpenGL": ("camera_axes", lambda e: {"pose": np.linalg.inv(OPENGL @ e["pose"])}),
    "transposed": ("transposed", posed(lambda R: R.swapaxes(1, 2))),
    "inverted": ("inverted", lambda e: {"pose": np.linalg.inv(e["pose"])}),
    "other mesh axes": ("model_axes", lambda e: {"pose": e["pose"] @ OPTICAL_TO_BODY}),
    "centimetres": ("units", posed(translation=lambda t: t / 10)),
    "twice as far": ("units", posed(translation=lambda t: t * 2)),
    "objects from 0": ("object_ids", lambda e: {"object": e["object"] - 1}),
    "objects in reverse": ("object_ids", lambda e: {"object": 30 - e["object"]}),
    "two objects swapped": ("object_ids", _two_swapped),
    "scenes shifted": ("scene_ids", lambda e: {"scene": e["scene"] + 1}),
    "images shifted": ("image_ids", lambda e: {"image": e["image"] + 1}),
    "scene and image swapped": ("image_ids", lambda e: {"scene": e["image"], "image": e["scene"]}),
    "written twice": ("duplicate_rows", lambda e: {name: np.concatenate([it, it]) for name, it in e.items()}),
    "cut short": (
        "incomplete",
        lambda e: {name: it[np.lexsort((e["image"], e["scene"]))][: len(it) // 2] for name, it in e.items()},
    ),
}
# An estimator that is merely bad, which must get no finding.
WEAKNESSES = {
    "none": lambda e: {},
    "random rotations": posed(lambda R: Rotation.random(len(R), random_state=0).as_matrix()),
    "noise": posed(
        lambda R: R @ Rotation.from_rotvec(_random().normal(0, 0.4, (len(R), 3))).as_matrix(),
        lambda t: t + _random().normal(0, 0.05, t.shape),
    ),
    "depth 8% long": posed(translation=lambda t: t * 1.08),
    "a bias": posed(translation=lambda t: t + np.array([0.02, 0, 0.02])),
    "flips": lambda e: _some(e, 0.4, e["pose"] @ OPENGL, "pose"),
    "confused objects": lambda e: _some(e, 0.6, _random().permutation(e["object"]), "object"),
    "unrelated poses": lambda e: {"pose": _random().permutation(e["pose"])},
    "random scores": lambda e: {"score": _random().random(len(e["score"]))},
    "few detections": lambda e: {name: it[_random().random(len(it)) < 0.05] for name, it in e.items()},
}
