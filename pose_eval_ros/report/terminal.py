"""Results in the terminal: the numbers, and the findings beside them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from pose_eval_ros.analysis.gate import Check
from pose_eval_ros.analysis.results import Results
from pose_eval_ros.report import wording
from pose_eval_ros.report.wording import percent, printable

STATISTICS = ("median", "mean", "rmse", "p95", "max")
MOST_TRACKS_IN_FULL = 4


def say(console: Console, line: str, style: str = "") -> None:
    console.print(Text(printable(line), style), soft_wrap=True)


def grid(headings: Sequence[str], rows: Iterable[Sequence[str]], names: int = 1) -> Table:
    """A table whose first `names` columns are text, and whose others are numbers. No cell is markup."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, heading in enumerate(headings):
        table.add_column(Text(printable(heading)), justify="left" if index < names else "right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    return table


def print_results(results: Results, console: Console | None = None) -> None:
    console = console or Console()
    summary = results.summary
    if results.is_tracking:
        tracks = summary["tracks"]
        for track in tracks if len(tracks) <= MOST_TRACKS_IN_FULL else []:
            _print_track(console, track)
        if len(tracks) > 1:
            console.print(_overview(tracks), "")
    else:
        scores = [(key, value) for key, value in summary.items() if isinstance(value, float)]
        console.print(grid(["Score", ""], [(wording.label(key), f"{value:.4f}") for key, value in scores]), "")
    print_findings(summary["findings"], console)


def _print_track(console: Console, track: dict[str, Any]) -> None:
    say(console, f"{track['estimator']} / {track['object']}", "bold")
    counts = track["counts"]
    parts = ", ".join(
        f"{count:,} {status.replace('_', ' ')}" for status, count in counts.items() if status != "estimates"
    )
    causes = Counter(episode["cause"] or episode["kind"] for episode in track["episodes"])
    facts = Table.grid(padding=(0, 2))
    for name, value in [
        ("Time in tolerance", percent(track["time_in_tolerance"])),
        ("Success rate", percent(track["success_rate"])),
        ("Estimates", f"{counts['estimates']:,}: {parts}"),
        ("Episodes", ", ".join(f"{count} {cause}" for cause, count in causes.most_common()) or "none"),
    ]:
        facts.add_row(name, Text(printable(value)))
    console.print(Padding(facts, (0, 0, 1, 2), expand=False))
    columns = {**track["errors"], "latency_s": track["latency_s"]}
    rows = [
        [wording.titled(name), *(wording.scaled(values.get(key), name) for key in STATISTICS)]
        for name, values in columns.items()
        if values and values["median"] is not None
    ]
    if rows:
        console.print(Padding(grid(["", "Median", "Mean", "RMSE", "P95", "Max"], rows), (0, 0, 1, 2), expand=False))


def _overview(tracks: list[dict[str, Any]]) -> Table:
    def median(track: dict[str, Any], name: str) -> str:
        return wording.scaled((track["errors"].get(name) or {}).get("median"), name)

    rows = [
        [
            track["estimator"],
            track["object"],
            percent(track["time_in_tolerance"]),
            percent(track["success_rate"]),
            f"{track['counts']['scored']:,}/{track['counts']['estimates']:,}",
            median(track, "translation_m"),
            median(track, "rotation_deg"),
            str(len(track["episodes"])),
        ]
        for track in tracks
    ]
    headings = [
        "Estimator",
        "Object",
        "Time in\ntolerance",
        "Success\nrate",
        "Scored",
        "Median\nmm",
        "Median\n°",
        "Episodes",
    ]
    return grid(headings, rows, names=2)


def print_findings(findings: Sequence[dict[str, str]], console: Console | None = None) -> None:
    console = console or Console()
    for finding in findings:
        console.print(
            Text.assemble((f"! {printable(finding['code'])}: ", "bold yellow"), printable(finding["message"])),
            soft_wrap=True,
        )
        say(console, f"  Fix: {finding['fix']}\n")


def print_checks(checks: Sequence[Check], console: Console) -> None:
    for check in checks:
        verdict = ("PASS", "bold blue") if check.passed else ("FAIL", "bold red")
        line = printable(f" {check.requirement} for {check.subject}: {check.detail}")
        console.print(Text.assemble(verdict, line), soft_wrap=True)
