"""Prints lines, tables, findings and checks in the terminal. Names from files are never interpreted as markup."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from pose_eval_ros.analysis.gate import Check
from pose_eval_ros.report.wording import printable

UNLIMITED_WIDTH = 1000


def terminal(stderr: bool = False) -> Console:
    """Returns a console. For a log file or a pipe its width is unlimited, so that tables do not wrap."""
    console = Console(stderr=stderr)
    return console if console.is_terminal else Console(stderr=stderr, width=UNLIMITED_WIDTH)


def say(console: Console, line: str, style: str = "") -> None:
    console.print(Text(printable(line), style), soft_wrap=True)


def grid(headings: Sequence[str], rows: Iterable[Sequence[str]], names: int = 1) -> Table:
    """A table whose first `names` columns are text, and whose others are numbers."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, heading in enumerate(headings):
        table.add_column(Text(printable(heading)), justify="left" if index < names else "right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    return table


def print_findings(findings: Sequence[dict[str, str]], console: Console) -> None:
    for finding in findings:
        console.print(
            Text.assemble((f"! {printable(finding['code'])}: ", "bold yellow"), printable(finding["message"])),
            soft_wrap=True,
        )
        say(console, f"  Fix: {finding['fix']}\n")


def print_checks(checks: Sequence[Check], stderr: bool) -> None:
    console = terminal(stderr)
    for check in checks:
        verdict = ("PASS", "bold blue") if check.passed else ("FAIL", "bold red")
        line = printable(f" {check.requirement} for {check.subject}: {check.detail}")
        console.print(Text.assemble(verdict, line), soft_wrap=True)
