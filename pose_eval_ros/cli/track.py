"""`pose-eval track`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from pose_eval_ros.cli import options
from pose_eval_ros.cli.finish import print_json
from pose_eval_ros.errors import InputError

if TYPE_CHECKING:
    import numpy as np

MAX_RANGE_M = 50.0


def command(
    depth: Annotated[str, Option(metavar="TOPIC", help="The depth images.")],
    info: Annotated[str, Option(metavar="TOPIC", help="The depth camera's info.")],
    mesh: Annotated[Path, Option(metavar="FILE", help="The object's mesh.")],
    bag: options.Bag = None,
    with_bags: options.WithBags = None,
    mesh_units: options.MeshUnits = None,
    initial: Annotated[
        str | None, Option(metavar="'X Y Z QX QY QZ QW'", help="A rough first pose in the depth camera's frame.")
    ] = None,
    initial_from: Annotated[
        str | None, Option(metavar="TOPIC", help="Start from another estimator. #NAME after it picks one body.")
    ] = None,
    topic: Annotated[str, Option(metavar="NAME", help="Where the node publishes its poses.")] = "~/pose",
    out: Annotated[Path | None, Option(metavar="FILE", help="A TUM file. Default for a bag: tracker.tum.")] = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Track an object in depth images, from a bag or live.

    With no first pose, the object is searched for.
    """
    from pose_eval_ros.io.bags.source import bag_source
    from pose_eval_ros.io.meshes import load_model
    from pose_eval_ros.io.outputs import kinds
    from pose_eval_ros.io.outputs.guard import claim_file, protect
    from pose_eval_ros.ros.startup import require_ros
    from pose_eval_ros.workflows.track import TrackInputs, track_bag

    if bag and not (out or as_json):
        out = Path("tracker.tum")
    source = bag_source(bag, with_bags)
    protect(mesh)
    if out:
        claim_file(out, kinds.tum_poses, overwrite)
    pose = None if initial is None else _pose(initial)
    inputs = TrackInputs(depth, info, load_model(mesh, mesh_units or "m"), pose, initial_from)
    if source:
        tracking = track_bag(source, inputs)
    else:
        require_ros()
        from pose_eval_ros.ros.tracker import run_tracker

        tracking = run_tracker(inputs, topic, keep=out is not None)
    if out:
        tracking.save(out)
    _print(tracking.summary(), out, as_json)


def _pose(text: str) -> "np.ndarray":
    import numpy as np

    from pose_eval_ros.geometry import poses

    try:
        pose = poses.normalise(np.array(text.strip("[]() ").replace(",", " ").split(), float).reshape(7))
    except ValueError:
        raise InputError(f"--initial {text!r} is not seven numbers. Give 'x y z qx qy qz qw', in quotes.") from None
    if not poses.is_valid(pose):
        raise InputError(f"--initial {text!r} is not finite, or its quaternion is zero. No rotation is 0 0 0 1.")
    if not 0 < pose[2] < MAX_RANGE_M:
        raise InputError(f"--initial has z = {pose[2]:g}. Give metres in the camera's optical frame, with z forward.")
    return pose


def _print(summary: dict[str, Any], out: Path | None, as_json: bool) -> None:
    from pose_eval_ros.report.wording import printable

    if as_json:
        print_json(summary)
        return
    others = ", ".join(f"{summary[name]} {name}" for name in ("lost", "unusable", "skipped") if summary[name])
    print(f"{summary['poses']} poses from {summary['images']} images" + (f" ({others})." if others else "."))
    if summary["problem"]:
        print(printable(f"Last problem: {summary['problem']}"), file=sys.stderr)
    if out:
        print(f"They are in {out}.")
