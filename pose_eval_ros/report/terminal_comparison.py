"""A comparison in the terminal."""

from typing import Any

from rich.console import Console

from pose_eval_ros.report import comparison_text as text
from pose_eval_ros.report.terminal import grid, print_findings, say

MOST_SLICES = 6


def print_comparison(summary: dict[str, Any], console: Console | None = None) -> None:
    console = console or Console()
    for pair in summary["pairs"]:
        differences = text.of_pair(summary["differences"], pair)
        say(console, text.verdict(pair, differences[0]), "bold")
        say(console, f"{text.basis(pair)} Differences of rates are in percentage points.\n")
        console.print(grid(text.HEADINGS, map(text.cells, differences)), "")
        if losing := text.losing_slices(text.of_pair(summary["slices"], pair))[:MOST_SLICES]:
            console.print(grid(("Where it scores lower", *text.HEADINGS[1:]), map(text.cells, losing)), "")
    methods = summary["methods"]
    if len(methods) > 2 or any(method["repeats"] for method in methods):
        console.print(grid(text.standing_headings(methods), map(text.standing_cells, methods)), "")
    print_findings(summary["findings"], console)
