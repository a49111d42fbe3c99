"""`pose-eval monitor`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from pose_eval_ros.cli import options
from pose_eval_ros.cli.finish import Junit, finish, prepare
from pose_eval_ros.errors import InputError


def command(
    config_file: options.ConfigFile = None,
    truth: options.Truth = None,
    estimate: options.Estimate = None,
    mesh: options.Mesh = None,
    mesh_units: options.MeshUnits = None,
    align: options.Align = None,
    start: options.Start = None,
    end: options.End = None,
    record: Annotated[Path | None, Option(metavar="BAG", help="Record all input to this new bag folder.")] = None,
    record_images: Annotated[bool, Option(help="Without images, the bag gives no depth columns.")] = True,
    out: options.Out = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    require: options.Require = None,
    junit: Junit = None,
) -> None:
    """Score live topics until Ctrl-C, then write the results. Takes --ros-args."""
    from pose_eval_ros.ros.startup import require_ros

    require_ros()
    prepare(require, junit, overwrite)
    if end is not None and not 0 <= (start or 0) < end:
        raise InputError("--end must come after --start, and neither can be negative.")

    from pose_eval_ros.ros.monitor.lifetime import monitor
    from pose_eval_ros.ros.monitor.settings import Settings

    given = {"config": config_file, "truth": truth, "estimate": estimate, "mesh": mesh, "mesh_units": mesh_units}
    given |= {"align": align, "out": out, "record": record}
    texts = {name: str(value) for name, value in given.items() if value}
    settings = Settings(**texts, overwrite=overwrite, record_images=record_images)
    results, out = monitor(settings, lambda: None if as_json else options.fresh_folder(), start or 0, end)
    finish(results, as_json, require, junit, out)
