"""`pose-eval symmetries`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pose_eval_ros.cli import options
from pose_eval_ros.cli.finish import print_json


def command(
    meshes: Annotated[list[Path], Argument(metavar="MESH", help="PLY, OBJ, STL, DAE or GLB.")],
    mesh_units: options.MeshUnits = None,
    tolerance: Annotated[
        str, Option(metavar="tight|bop|MM", help="1% of the diameter; BOP's 10%, and at least 15 mm; or millimetres.")
    ] = "tight",
    models_info: Annotated[Path | None, Option(metavar="FILE", help="Also write BOP's models_info.json.")] = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Find the symmetries of a shape, and print them as config."""
    from pose_eval_ros.io.outputs import kinds
    from pose_eval_ros.io.outputs.guard import claim_file, protect, write_text
    from pose_eval_ros.progress import progress
    from pose_eval_ros.workflows.symmetries import object_ids, symmetries

    protect(*meshes)
    if models_info:
        claim_file(models_info, kinds.models_info(object_ids(meshes)), overwrite)
    limit = float(tolerance) / 1000 if tolerance.replace(".", "", 1).isdecimal() else tolerance
    found = []
    with progress("Searching", len(meshes)) as advance:
        for mesh in meshes:
            found.append(symmetries(mesh, mesh_units or "m", limit))
            advance()
    if models_info:
        entries = {number: entry["models_info"] for number, entry in zip(object_ids(meshes), found)}
        write_text(models_info, json.dumps(entries, indent=2) + "\n")
    if as_json:
        print_json(found[0] if len(found) == 1 else found)
    else:
        from pose_eval_ros.report.terminal.shapes import print_symmetries

        for entry in found:
            print_symmetries(entry)
