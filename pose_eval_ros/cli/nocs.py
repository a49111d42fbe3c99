"""`pose-eval nocs`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pose_eval_ros.cli import options
from pose_eval_ros.cli.finish import print_json, report_checks, validate_requirements


def command(
    estimates: Annotated[Path, Argument(metavar="ESTIMATES.csv", help="Estimated poses, sizes and scores.")],
    truth: Annotated[Path, Option(metavar="TRUTH.csv", help="True poses and sizes.")],
    as_json: options.Json = False,
    require: Annotated[list[str] | None, options.require("'iou_50>=0.5'")] = None,
    junit: options.Junit = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the --junit file.")] = False,
) -> None:
    """Score category-level poses and sizes: mAP by 3D IoU and by n° m cm."""
    from pose_eval_ros.analysis.gate import check
    from pose_eval_ros.io.outputs.guard import protect
    from pose_eval_ros.workflows.nocs import nocs

    protect(estimates, truth)
    validate_requirements(require, junit, overwrite)
    results = nocs(estimates, truth)
    if as_json:
        print_json(results.summary)
    else:
        from pose_eval_ros.report.terminal.shapes import print_categories

        print_categories(results.summary)
    report_checks(check(results.summary, require or []), as_json, junit, None)
