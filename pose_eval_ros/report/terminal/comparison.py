"""A comparison in the terminal."""

from typing import Any

from pose_eval_ros.report import comparison_text as text
from pose_eval_ros.report import wording
from pose_eval_ros.report.terminal.printing import grid, print_findings, say, terminal

MAX_ROWS = 6


def print_comparison(summary: dict[str, Any]) -> None:
    console = terminal()
    for pair in summary["pairs"]:
        differences = text.of_pair(summary["differences"], pair)
        say(console, text.verdict(pair, differences[0]), "bold")
        say(console, f"{text.basis(pair, differences[0])}\n")
        console.print(grid(text.HEADINGS, map(text.cells, differences)), "")
        if units := text.unit_rows(pair)[:MAX_ROWS]:
            heading = f"{wording.metric_title(pair['units'][0]['metric'])}, worst first"
            console.print(grid((heading, *text.HEADINGS[1:4]), units), "")
        if losing := text.losing_slices(text.of_pair(summary["slices"], pair))[:MAX_ROWS]:
            console.print(grid(("Where it scores lower", *text.HEADINGS[1:]), map(text.cells, losing)), "")
    methods = summary["methods"]
    if text.has_standings(methods):
        console.print(grid(text.standing_headings(methods), map(text.standing_cells, methods)), "")
    say(console, f"{text.HOW_TO_READ}\n", "dim")
    print_findings(summary["findings"], console)
