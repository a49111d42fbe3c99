"""Reserves the demo's output folder, without mistaking a real run's files of the same names for a demo's."""

import re
from pathlib import Path

from pose_eval_ros.io.bags.recorder import METADATA
from pose_eval_ros.io.outputs import kinds
from pose_eval_ros.io.outputs.guard import claim_folder
from pose_eval_ros.io.results import FILES
from pose_eval_ros.workflows.demo_files import CONFIG_HEADING, CONFIG_NAME, MESH_NAME, MOCAP_TOPIC

BAG_NAME = "bag"
_is_config = kinds.starts_with(re.escape(CONFIG_HEADING))
_is_generated_mesh = kinds.starts_with(r"ply\n[^\n]*\ncomment [^\n]*trimesh")


def claim_demo_folder(out: Path, overwrite: bool) -> list[str]:
    """Reserves a folder for the demo's config, mesh, bag and results, or raises. Returns those files' names."""

    def has_demo_config() -> bool:
        return (out / CONFIG_NAME).is_file() and _is_config(out / CONFIG_NAME)

    def is_mesh(path: Path) -> bool:
        return has_demo_config() and _is_generated_mesh(path)

    def is_recording(path: Path) -> bool:
        metadata = path.with_name(METADATA)
        listed = metadata.read_text(errors="replace") if metadata.is_file() else ""
        is_listed = path == metadata or f"path: {path.name}\n" in listed
        return has_demo_config() and f"name: {MOCAP_TOPIC}\n" in listed and is_listed

    parts = [path.name for path in (out / BAG_NAME).glob("*.mcap")]
    bag = {f"{BAG_NAME}/{name}": is_recording for name in (*parts, METADATA)}
    files = {**bag, MESH_NAME: is_mesh, CONFIG_NAME: _is_config, **FILES}
    claim_folder(out, files, overwrite)
    return list(files)
