"""The `pose-eval` entry point."""

import sys
from importlib import import_module

import typer

from pose_eval_ros.errors import InputError

COMMANDS = (
    "demo",
    "init",
    "doctor",
    "calibrate",
    "monitor",
    "score",
    "compare",
    "report",
    "export",
    "bop",
    "nocs",
    "symmetries",
    "track",
    "board",
)


def _describe() -> None:
    """How good a 6-DoF object pose estimator is, when it fails and why."""


def _without_ros_arguments(arguments: list[str]) -> list[str]:
    """rclpy reads each `--ros-args ... [--]` from sys.argv by itself."""
    kept, for_ros = [], False
    for argument in arguments:
        if argument == "--ros-args" or (for_ros and argument == "--"):
            for_ros = argument == "--ros-args"
        elif not for_ros:
            kept.append(argument)
    return kept


def main(arguments: list[str] | None = None) -> None:
    arguments = _without_ros_arguments(sys.argv[1:] if arguments is None else arguments)
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback()(_describe)
    for name in [name for name in arguments[:1] if name in COMMANDS] or COMMANDS:
        app.command(name)(import_module(f"pose_eval_ros.cli.{name}").command)
    try:
        app(arguments, prog_name="pose-eval")
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
