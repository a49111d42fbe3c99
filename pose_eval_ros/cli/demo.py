"""`pose-eval demo`."""

import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from pose_eval_ros.cli import options
from pose_eval_ros.cli.finish import finish
from pose_eval_ros.cli.results_folder import fresh_folder


def command(
    seconds: Annotated[float, Option(min=1, max=600, metavar="S", help="How long the monitor runs.")] = 20,
    out: Annotated[Path | None, Option(metavar="DIR", help="Where it all goes. Default: new, under results/.")] = None,
    overwrite: options.Overwrite = False,
    seed: Annotated[int, Option(min=0, max=2**31, metavar="N", help="Picks the motion and the planted faults.")] = 0,
    tracker: Annotated[bool, Option(help="Run the depth tracker beside the simulated estimator.")] = True,
    as_json: options.Json = False,
) -> None:
    """Run a simulated rig and the monitor as real nodes, and score them."""
    from pose_eval_ros.ros.startup import require_ros

    require_ros()

    from pose_eval_ros.io.outputs.guard import staged
    from pose_eval_ros.ros.demo import run_nodes
    from pose_eval_ros.workflows.demo_files import CONFIG_NAME, write_demo_files
    from pose_eval_ros.workflows.demo_folder import BAG_NAME, claim_demo_folder
    from pose_eval_ros.workflows.score import score

    out = out or fresh_folder()
    with staged(out, claim_demo_folder(out, overwrite)) as scratch:  # An earlier demo stays until this one has run.
        config = write_demo_files(scratch, seed, tracker)
        live = json.loads(run_nodes(config, scratch / BAG_NAME, seconds, seed, tracker))
    bag = out / BAG_NAME
    results = score(bag, out / CONFIG_NAME, out=out)
    same = "the same numbers as" if results.summary["tracks"] == live["tracks"] else "OTHER numbers than"
    print(f"The recording in {bag} scores to {same} the live run. The rig is simulated.", file=sys.stderr)
    finish(results, as_json, out=out)
