"""`pose-eval score`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from pose_eval_ros.cli import options
from pose_eval_ros.cli.finish import Junit, finish, prepare


def command(
    bags: options.Bags = None,
    config_file: options.ConfigFile = None,
    truth: options.Truth = None,
    estimate: options.Estimate = None,
    mesh: options.Mesh = None,
    mesh_units: options.MeshUnits = None,
    align: options.Align = None,
    rate: options.Rate = None,
    start: options.Start = None,
    end: options.End = None,
    out: options.Out = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    require: options.Require = None,
    junit: Junit = None,
    tags: Annotated[Path | None, Option(metavar="FILE", help="A CSV of each bag's tags, to slice by.")] = None,
    jobs: Annotated[int | None, Option(min=1, metavar="N", help="Bags scored at once. Default: one a core.")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Score the bags on this Dask cluster.")] = None,
) -> None:
    """Score bags or pose files."""
    from pose_eval_ros.workflows.inputs import make_config

    prepare(require, junit, overwrite)
    config = make_config(
        config_file, truth=truth, estimate=estimate, mesh=mesh, mesh_units=mesh_units, align=align, rate=rate
    )
    out = out or (None if as_json else options.fresh_folder())
    if bags and (len(bags) > 1 or scheduler or tags):
        from pose_eval_ros.workflows.fleet import score_fleet

        results = score_fleet(
            bags,
            config,
            start_s=start,
            end_s=end,
            out=out,
            overwrite=overwrite,
            tags=tags,
            jobs=jobs,
            scheduler=scheduler,
        )
    else:
        from pose_eval_ros.workflows.score import score

        results = score(bags[0] if bags else None, config, start_s=start, end_s=end, out=out, overwrite=overwrite)
    finish(results, as_json, require, junit, out)
