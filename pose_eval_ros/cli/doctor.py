"""`pose-eval doctor`."""

from typing import Annotated

from typer import Exit, Option

from pose_eval_ros.cli import options
from pose_eval_ros.cli.finish import print_json
from pose_eval_ros.cli.inputs import Inputs, with_inputs


@with_inputs
def command(
    inputs: Inputs,
    bag: options.Bag = None,
    with_bags: options.WithBags = None,
    seconds: Annotated[float, Option(min=1, max=600, metavar="S", help="How long to listen, without a bag.")] = 10.0,
    as_json: options.Json = False,
) -> None:
    """Find set-up mistakes in a bag, files or the running system.

    It exits with 1 if there are any.
    """
    from pose_eval_ros.io.bags.source import bag_source
    from pose_eval_ros.workflows.setup.doctor import doctor

    config = inputs.config()
    summary = doctor(inputs.recording(config, bag_source(bag, with_bags), seconds), config)
    if as_json:
        print_json(summary)
    else:
        from pose_eval_ros.report.terminal.setup import print_diagnosis

        print_diagnosis(summary)
    raise Exit(1 if summary["findings"] else 0)
