"""`pose-eval doctor`."""

import json
from typing import Annotated

from typer import Exit, Option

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
    seconds: Annotated[float, Option(min=1, max=600, help="How long to listen, without a bag.")] = 10.0,
    as_json: options.Json = False,
) -> None:
    """Find set-up mistakes in a bag, files or the running system. Exit 1 if there are any."""
    from pose_eval_ros.cli.recordings import recording_of
    from pose_eval_ros.workflows.inputs import make_config
    from pose_eval_ros.workflows.setup.doctor import doctor

    config = make_config(
        config_file, truth=truth, estimate=estimate, mesh=mesh, mesh_units=mesh_units, align=align, rate=rate
    )
    summary = doctor(recording_of(config, bag, start, end, seconds), config)
    if as_json:
        print(json.dumps(summary, indent=2, allow_nan=False))
    else:
        from pose_eval_ros.report.setup import print_diagnosis

        print_diagnosis(summary)
    raise Exit(1 if summary["findings"] else 0)
