"""`pose-eval report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pose_eval_ros.cli import options


def command(
    folder: Annotated[Path, Argument(metavar="DIR", help="A results folder.", show_default=False)],
    bag: Annotated[
        Path | None, Option("--bag", metavar="BAG", help="The bag that was scored, for pictures of the worst moments.")
    ] = None,
    with_bags: options.WithBags = None,
    baseline: Annotated[str | None, Option(metavar="DIR", help="Add the comparison with these results.")] = None,
) -> None:
    """Build a results folder's report.html again."""
    from pose_eval_ros.workflows.publish import report

    print(report(folder, bag, baseline, with_bags=with_bags))
