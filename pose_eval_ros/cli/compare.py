"""`pose-eval compare`"""

import sys
from typing import Annotated

from typer import Argument, Option

from pose_eval_ros.cli import options
from pose_eval_ros.cli.finish import Junit, close_gate, prepare

FOLDERS = "The baseline, then each candidate: a results folder, or a folder of them. #NAME picks one estimator."
REQUIRE = "Exit 1 unless it holds, as in 'time_in_tolerance>=baseline' or 'success_rate.low>-0.02'. Repeatable."


def command(
    folders: Annotated[list[str], Argument(metavar="BASELINE [CANDIDATE]...", help=FOLDERS, show_default=False)],
    name: Annotated[list[str] | None, Option(help="What to call each folder, in order. Repeatable.")] = None,
    require: Annotated[list[str] | None, Option(metavar="TEST", help=REQUIRE)] = None,
    junit: Junit = None,
    out: options.Out = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Say whether a method is better than the baseline, and where it is worse."""
    from pose_eval_ros.analysis.gate import check_comparison
    from pose_eval_ros.io.results import json_text
    from pose_eval_ros.workflows.compare import compare

    prepare(require, junit, overwrite, has_baseline=True)
    summary = compare(*folders, names=name, require=require or (), out=out, overwrite=overwrite).summary
    if as_json:
        sys.stdout.write(json_text(summary))
    else:
        from pose_eval_ros.report.terminal_comparison import print_comparison

        print_comparison(summary)
    close_gate(check_comparison(summary, require or ()), as_json, junit, out)
