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

    from pose_eval_ros.ros.demo import claim_folder, run_nodes
    from pose_eval_ros.workflows.demo_files import write_demo_files
    from pose_eval_ros.workflows.score import score

    out = out or fresh_folder()
    bag = claim_folder(out, overwrite)
    config = write_demo_files(out, seed, tracker)
    live = json.loads(run_nodes(config, bag, seconds, seed, tracker))
    results = score(bag, config, out=out, overwrite=overwrite)
    same = "the same numbers as" if results.summary["tracks"] == live["tracks"] else "OTHER numbers than"
    print(f"The recording in {bag} scores to {same} the live run. The rig is simulated.", file=sys.stderr)
    finish(results, as_json, out=out)
