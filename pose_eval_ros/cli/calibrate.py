"""`pose-eval calibrate`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

from pose_eval_ros.cli import options


def command(
    bag: options.Bag = None,
    config_file: options.ConfigFile = None,
    truth: options.Truth = None,
    estimate: options.Estimate = None,
    mesh: options.Mesh = None,
    mesh_units: options.MeshUnits = None,
    align: options.Align = None,
    rate: options.Rate = None,
    start: options.Start = None,
    end: options.End = None,
    fit: Annotated[str, Option(metavar="PARTS", help="Which offsets to fit.")] = "time,world,object",
    edge: Annotated[
        list[str] | None, Option(metavar="CHILD", help="Fit this fixed edge instead. Give it once or twice.")
    ] = None,
    clock: Annotated[
        list[str] | None, Option(metavar="CHILD", help="Only this moving edge is off in time. Repeatable.")
    ] = None,
    estimator: Annotated[str | None, Option(metavar="NAME", help="Which estimator, if there are several.")] = None,
    object_name: Annotated[
        str | None, Option("--object", metavar="NAME", help="Which object or instance, if there are several.")
    ] = None,
    points: Annotated[
        Path | None, Option(metavar="CSV", help="Fit the object offset to probed points, not to an estimator.")
    ] = None,
    seconds: Annotated[float, Option(min=1, max=600, help="How long to listen, without a bag.")] = 60.0,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write the whole calibrated config here.")] = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Fit the clock offset, the world offset and the object offset."""
    from pose_eval_ros.cli.recordings import recording_of
    from pose_eval_ros.io.config_text import config_text
    from pose_eval_ros.io.folders import claim_files, write_text
    from pose_eval_ros.workflows.inputs import make_config
    from pose_eval_ros.workflows.setup.calibrate import calibrate, parse_parts

    parts = parse_parts(fit)
    if out:
        claim_files(out.parent, [out.name], overwrite)
    config = make_config(
        config_file, truth=truth, estimate=estimate, mesh=mesh, mesh_units=mesh_units, align=align, rate=rate
    )
    if points:
        from pose_eval_ros.workflows.setup.probe import calibrate_by_points

        result = calibrate_by_points(points, config, bag, object_name)
    else:
        recording = recording_of(config, bag, start, end, seconds)
        result = calibrate(
            recording, config, fit=parts, estimator=estimator, name=object_name, edges=edge or (), clock=clock or ()
        )
    if out:
        write_text(out, config_text(result.edits.settings, folder=out.parent))
    if as_json:
        print(json.dumps(result.summary, indent=2, allow_nan=False))
        return

    from pose_eval_ros.report.setup import print_calibration, print_probing

    (print_probing if points else print_calibration)(result.summary)
    if out:
        print(f"Wrote the calibrated config to {out}.")
    else:
        use = f"In {config_file}, replace the same sections with these" if config_file else "Save this as a config"
        print(f"# {use}, or add --out FILE.")
        sections, folder = (result.edits.changed, config_file.parent) if config_file else (None, None)
        print(config_text(result.edits.settings, sections, folder), end="")
