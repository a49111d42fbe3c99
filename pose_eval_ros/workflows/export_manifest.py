"""Uses export.json to identify the files of an earlier export. Only those are ever replaced or removed."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from pose_eval_ros.io.outputs import kinds
from pose_eval_ros.io.outputs.kinds import OutputTest, starts_with
from pose_eval_ros.io.outputs.swap import files_below

MANIFEST = "export.json"
is_manifest = kinds.json_with("exported_as")
COPYING_NS = 60 * 10**9  # In a copied folder, a file may be this much newer than export.json without being edited.
_MALFORMED = (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError)

_MODEL = starts_with(r"ply\nformat binary_little_endian 1\.0\nelement vertex \d+\nproperty double x\n")
_TARGETS = starts_with(r'\[(\{"scene_id": \d+, "im_id": \d+, "obj_id": \d+, "inst_count"|\])')
_SCENE_FILES = {
    "scene_camera.json": starts_with(r'\{"0": \{"cam_K": [^}]*"stamp_ns"'),
    "scene_gt.json": starts_with(r'\{"0": \['),
    "scene_gt_info.json": starts_with(r'\{("\d+": \[\](, )?)*("\d+": \[\{"visib_fract": [01]\.0\}|\})'),
}


def checksums(folder: Path) -> dict[str, str]:
    """The SHA-256 of every file in a folder, by its relative path."""
    return {name: _sha256(folder / name) for name in files_below(folder)}


def earlier_export(folder: Path, format: str) -> dict[str, OutputTest]:
    """The files that the folder's export.json lists, each with a test that it is unchanged.

    A changed file belongs to the user. It is omitted if the new export has another `format`, and so cannot need its
    name.
    """
    try:
        if not ((folder / MANIFEST).is_file() and is_manifest(folder / MANIFEST)):
            return {}
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if "sha256" in manifest:
            listed: dict[str, OutputTest] = {name: partial(_has_sha256, it) for name, it in manifest["sha256"].items()}
        else:
            latest_ns = (folder / MANIFEST).stat().st_mtime_ns + COPYING_NS
            listed = {name: partial(_is_unedited, it, latest_ns) for name, it in _by_name(folder, manifest).items()}
        inside = {name: kind for name, kind in listed.items() if _is_file_inside(folder, name)}
        return {name: kind for name, kind in inside.items() if manifest["exported_as"] == format or kind(folder / name)}
    except _MALFORMED:
        return {}


def _by_name(folder: Path, manifest: dict[str, Any]) -> dict[str, OutputTest]:
    """Identifies the files of a version 0.1.0 export, which has no checksums, by their names and first bytes."""
    if manifest["exported_as"] == "tum":
        names = (entry[part] for entry in manifest["trajectories"] for part in ("estimate", "truth"))
        return dict.fromkeys(filter(None, names), kinds.tum_poses)
    files = {"camera.json": starts_with(r'\{"fx": '), "test_targets_bop19.json": _TARGETS}
    for entry in manifest["results"]:
        files |= {entry["file"]: starts_with("scene_id,im_id,obj_id,score,R,t,time\n"), entry["targets"]: _TARGETS}
    for models in ("models", "models_eval"):
        files[f"{models}/models_info.json"] = starts_with(r'\{"1": \{"diameter": ')
        files |= {f"{models}/obj_{number:06d}.ply": _MODEL for number in manifest["objects"].values()}
    files = {name: kind for name, kind in files.items() if (folder / name).is_file()}
    scenes = [path.parent for path in folder.glob("test/[0-9]*/scene_camera.json") if _SCENE_FILES[path.name](path)]
    for scene in scenes:
        own = {name: kind for name, kind in _SCENE_FILES.items() if (scene / name).is_file() and kind(scene / name)}
        files |= {f"test/{scene.name}/{name}": kind for name, kind in own.items()}
    # An image's content does not show who wrote it, so check that its time lies within the export's.
    first_ns = min((folder / name).stat().st_mtime_ns for name in files)
    last_ns = (folder / MANIFEST).stat().st_mtime_ns
    for name in (name for scene in scenes for name in _image_names(scene)):
        with suppress(OSError):
            if first_ns <= (folder / name).stat().st_mtime_ns <= last_ns:
                files[name] = starts_with("\x89PNG")
    return files


def _image_names(scene: Path) -> Iterator[str]:
    for image in json.loads((scene / "scene_camera.json").read_bytes()):
        yield from (f"test/{scene.name}/{kind}/{int(image):06d}.png" for kind in ("depth", "rgb"))


def _is_file_inside(folder: Path, name: str) -> bool:
    """False for a name that leads elsewhere, by `..`, by a link or as an absolute path."""
    path = os.path.join(os.path.realpath(folder), name)
    return not os.path.isabs(name) and os.path.realpath(path) == path and os.path.isfile(path)


def _is_unedited(kind: OutputTest, latest_ns: int, path: Path) -> bool:
    return path.stat().st_mtime_ns <= latest_ns and kind(path)


def _has_sha256(expected: str, path: Path) -> bool:
    return _sha256(path) == expected


def _sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
