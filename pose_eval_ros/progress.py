"""A progress bar on standard error, for work that turns out to be long."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

PATIENCE_S = 0.5
_showing = False


@contextmanager
def progress(description: str, total: float | None) -> Iterator[Callable[..., None]]:
    """Gives `advance(amount=1)`. Short work, work within another bar's, and output to a file show nothing."""
    global _showing
    if _showing or not sys.stderr.isatty() or _in_worker():
        yield lambda amount=1: None
        return
    started, done = time.monotonic(), 0.0
    bar: Progress | None = None

    def advance(amount: float = 1) -> None:
        nonlocal bar, done
        done += amount
        if bar is None and time.monotonic() - started > PATIENCE_S:
            bar = stack.enter_context(_bar())
            bar.add_task(description, total=total)
        if bar is not None:
            bar.update(bar.task_ids[0], completed=done)

    _showing = True
    try:
        with ExitStack() as stack:
            yield advance
    finally:
        _showing = False


def _in_worker() -> bool:
    from multiprocessing import parent_process

    return parent_process() is not None


def _bar() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    return Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
