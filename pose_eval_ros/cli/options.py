"""Options that several commands share."""

import itertools
import time
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

SOURCE = "a topic, tf:PARENT:CHILD or a file. #NAME after it picks one body."

Bags = Annotated[list[Path] | None, Argument(metavar="[BAG]...", help="Bag folders or files.", show_default=False)]
Bag = Annotated[Path | None, Argument(metavar="[BAG]", help="A bag folder or file.", show_default=False)]
ConfigFile = Annotated[Path | None, Option("--config", "-c", help="The config file.")]
Truth = Annotated[str | None, Option(metavar="SOURCE", help=f"The true pose: {SOURCE}")]
Estimate = Annotated[str | None, Option(metavar="SOURCE", help=f"The estimates: {SOURCE}")]
Mesh = Annotated[Path | None, Option(help="The object's mesh, for ADD, ADD-S and MSSD.")]
MeshUnits = Annotated[str | None, Option(metavar="m|cm|mm|in", help="The mesh's units. Default: m.")]
Align = Annotated[str | None, Option(metavar="none|origin|se3", help="Fit the estimates to the truth first.")]
Rate = Annotated[float | None, Option(metavar="HZ", help="The frame rate of files that have no stamps.")]
Start = Annotated[float | None, Option(metavar="S", help="Skip this many seconds from the start.")]
End = Annotated[float | None, Option(metavar="S", help="Stop this many seconds after the start.")]
Out = Annotated[
    Path | None,
    Option(metavar="DIR", help="The results folder. Default: a new one under results/, or none with --json."),
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier output.")]
Json = Annotated[bool, Option("--json", help="Print the summary as JSON, and nothing else.")]
Require = Annotated[
    list[str] | None,
    Option(metavar="TEST", help="Exit 1 unless it holds, as in 'time_in_tolerance>=0.95'. Repeatable."),
]


def fresh_folder() -> Path:
    """Where results go when no folder is named."""
    name = time.strftime("%Y-%m-%d_%H-%M-%S")
    folders = (Path("results", f"{name}_{number}" if number > 1 else name) for number in itertools.count(1))
    return next(folder for folder in folders if not folder.exists())
