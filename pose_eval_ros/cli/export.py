"""`pose-eval export`."""

import json
import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from pose_eval_ros.cli import options


def command(
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write.", show_default=False)],
    bag: options.Bag = None,
    format: Annotated[str, Option(metavar="tum|bop", help="TUM files, or a BOP dataset with results.")] = "tum",
    config_file: options.ConfigFile = None,
    truth: options.Truth = None,
    estimate: options.Estimate = None,
    mesh: options.Mesh = None,
    mesh_units: options.MeshUnits = None,
    align: options.Align = None,
    rate: options.Rate = None,
    start: options.Start = None,
    end: options.End = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Write estimates and truth as TUM files or a BOP dataset."""
    from pose_eval_ros.workflows.export import export

    manifest = export(
        bag,
        config_file,
        out=out,
        format=format.lower(),
        truth=truth,
        estimate=estimate,
        mesh=mesh,
        mesh_units=mesh_units,
        align=align,
        rate=rate,
        start_s=start,
        end_s=end,
        overwrite=overwrite,
    )
    if as_json:
        return print(json.dumps(manifest, indent=1))
    from pose_eval_ros.report.terminal import print_findings

    print(*(_bop_lines if "results" in manifest else _tum_lines)(out, manifest), sep="\n")
    if manifest["findings"]:
        print_findings(manifest["findings"])


def _tum_lines(out: Path, manifest: dict[str, Any]) -> list[str]:
    lines = []
    for entry in manifest["trajectories"]:
        invalid = f", {entry['invalid']} of them invalid and written as nan" * bool(entry["invalid"])
        lines.append(f"{out / entry['estimate']}: {entry['estimates']} estimates{invalid}")
        lines += [f"{out / entry['truth']}: their truth"] if entry["truth"] else []
    return lines


def _bop_lines(out: Path, manifest: dict[str, Any]) -> list[str]:
    lines = [f"{out}: a BOP dataset of {manifest['images']} images"]
    for entry in manifest["results"]:
        left_out = f" ({entry['left_out']} more were invalid or had no truth)" * bool(entry["left_out"])
        words = ["pose-eval", "bop", out / entry["file"], "--dataset", out]
        words += ["--targets", out / entry["targets"]] * (len(manifest["results"]) > 1)
        words += ["--errors", "mssd,mspd"] * (not manifest["has_depth"])
        lines += [f"To score {entry['estimates']} estimates{left_out}:", "  " + shlex.join(map(str, words))]
    return lines
