from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pose_eval_ros.cli.finish import Junit, close_gate, finish, prepare
from pose_eval_ros.cli.options import Json, Overwrite, Require


def command(
    estimates: Annotated[Path, Argument(metavar="ESTIMATES.csv", help="Estimated poses, sizes and scores.")],
    truth: Annotated[Path, Option(metavar="TRUTH.csv", help="True poses and sizes.")],
    as_json: Json = False,
    require: Require = None,
    junit: Junit = None,
    overwrite: Overwrite = False,
) -> None:
    """Score category-level poses and sizes: mAP by 3D IoU and by n° m cm."""
    from pose_eval_ros.analysis.gate import check
    from pose_eval_ros.workflows.nocs import nocs

    prepare(require, junit, overwrite)
    results = nocs(estimates, truth)
    if as_json:
        finish(results, as_json, require, junit)
    else:
        from pose_eval_ros.report.shapes import print_categories

        print_categories(results.summary)
        close_gate(check(results.summary, require or []), as_json, junit, None)
