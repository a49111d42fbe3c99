"""`pose-eval monitor`."""

import math
from pathlib import Path
from typing import Annotated

from typer import Option

from pose_eval_ros.cli import options
from pose_eval_ros.cli.finish import finish, validate_requirements
from pose_eval_ros.cli.inputs import LiveInputs, with_inputs
from pose_eval_ros.cli.results_folder import fresh_folder
from pose_eval_ros.errors import InputError


@with_inputs
def command(
    inputs: LiveInputs,
    record: Annotated[Path | None, Option(metavar="BAG", help="Record all input to this new bag folder.")] = None,
    record_images: Annotated[bool, Option(help="Without images, the bag gives no depth columns.")] = True,
    out: options.Out = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    require: options.Require = None,
    junit: options.Junit = None,
) -> None:
    """Score live topics until Ctrl-C, then write the results.

    It takes --ros-args.
    """
    from pose_eval_ros.ros.startup import require_ros

    require_ros()
    validate_requirements(require, junit, overwrite)
    start_s, end_s = inputs.start or 0, inputs.end
    if not 0 <= start_s < (math.inf if end_s is None else end_s):
        raise InputError("--end must come after --start, and neither can be negative.")

    from pose_eval_ros.ros.monitor.lifetime import monitor
    from pose_eval_ros.ros.monitor.settings import Settings

    given = {"config": inputs.config_file, **inputs.short_form(), "out": out, "record": record}
    given["plugin"] = ":".join(map(str, inputs.plugin or ()))
    texts = {name: str(value) for name, value in given.items() if value}
    settings = Settings(**texts, overwrite=overwrite, record_images=record_images)
    results, out = monitor(settings, None if as_json else fresh_folder, start_s, end_s, require or ())
    finish(results, as_json, require, junit, out)
