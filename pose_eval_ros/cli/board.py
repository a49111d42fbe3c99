"""`pose-eval board`."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pose_eval_ros.cli import options
from pose_eval_ros.errors import InputError


def command(
    out: Annotated[Path, Argument(metavar="FILE.pdf", help="The page to write.")],
    dictionary: Annotated[str, Option(help="An ArUco dictionary or an AprilTag family, as tag36h11.")] = "5X5_1000",
    squares: Annotated[str, Option(metavar="COLUMNSxROWS", help="A ChArUco board's squares.")] = "5x7",
    square_mm: Annotated[float, Option(help="The side of a board's square.")] = 35,
    marker: Annotated[bool, Option("--marker", help="Print one marker instead of a board.")] = False,
    marker_mm: Annotated[float | None, Option(help="A marker's side. Default: 100 alone, 3/4 of a square.")] = None,
    marker_id: Annotated[int, Option("--id", min=0, help="The marker's id, or a board's first.")] = 0,
    paper: Annotated[
        str, Option(metavar="a4|letter|a3|a2|fit", help="With fit, the page is as large as needed.")
    ] = "a4",
    overwrite: options.Overwrite = False,
) -> None:
    """Write a fiducial to print at true size, and show its config."""
    import yaml

    from pose_eval_ros.evaluation.config import Fiducial
    from pose_eval_ros.io.outputs import kinds
    from pose_eval_ros.io.outputs.guard import claim_file, write_text
    from pose_eval_ros.report.board_page import board_pdf

    if out.suffix.lower() != ".pdf":
        raise InputError(f"{out}: the page is a PDF, so its name must end in .pdf.")
    if marker_mm is None:
        marker_mm = 100 if marker else 0.75 * square_mm
    if not (marker_mm > 0 and square_mm > 0):
        raise InputError("--marker-mm and --square-mm must be above zero.")
    fiducial = Fiducial(dictionary=dictionary, size_m=round(marker_mm / 1000, 9), id=marker_id)
    if not marker:
        fiducial = fiducial.model_copy(update={"squares": _squares(squares), "square_m": round(square_mm / 1000, 9)})
    claim_file(out, kinds.board_page, overwrite)
    write_text(out, board_pdf(fiducial, paper))
    edge = {"child": out.stem, "fiducial": fiducial.model_dump(mode="json", exclude_defaults=True)}
    print("# Print the page at 100%, check its ruler, and add this to your config:")
    print(yaml.safe_dump({"frames": [edge]}, sort_keys=False, default_flow_style=None, width=200), end="")


def _squares(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"(\d{1,4})\s*[xX×,]\s*(\d{1,4})", text.strip())):
        raise InputError(f"--squares {text!r} is not columns by rows, as in 5x7.")
    return int(match[1]), int(match[2])
