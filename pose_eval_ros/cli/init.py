"""`pose-eval init`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from pose_eval_ros.cli import options


def command(
    bag: options.Bag = None,
    with_bags: options.WithBags = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write the config here, instead of printing it.")] = None,
    overwrite: options.Overwrite = False,
    seconds: Annotated[float, Option(min=0.5, max=120, metavar="S", help="How long to listen, without a bag.")] = 3.0,
) -> None:
    """Draft a commented config for a bag, or for the running system."""
    from pose_eval_ros.io.bags.source import bag_source
    from pose_eval_ros.io.outputs import kinds
    from pose_eval_ros.io.outputs.guard import claim_file, write_text
    from pose_eval_ros.workflows.setup.starter import starter_config
    from pose_eval_ros.workflows.setup.survey import survey_bag

    source = bag_source(bag, with_bags)
    if out:
        claim_file(out, kinds.config, overwrite)
    if source:
        text = starter_config(survey_bag(source), str(source))
    else:
        from pose_eval_ros.ros.startup import require_ros

        require_ros()
        from pose_eval_ros.ros.inspection import survey_live

        text = starter_config(survey_live(seconds), "the running system")
    if out:
        write_text(out, text)
        print(f"Wrote {out}. Check its lines marked GUESS.", file=sys.stderr)
    else:
        print(text, end="")
