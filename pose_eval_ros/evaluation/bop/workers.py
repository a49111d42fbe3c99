"""Spreads independent pieces of work over the cores. Threads suffice, since the kernels release the GIL."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

Piece = TypeVar("Piece")
Outcome = TypeVar("Outcome")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Workers:
    advance: Callable[[float], None] = lambda share: None  # Is told the share of a `map` that each piece finishes.

    def map(self, work: Callable[[Piece], Outcome], pieces: Sequence[Piece]) -> list[Outcome]:
        cores, outcomes = usable_cores(), []
        pool = ThreadPoolExecutor(cores)
        try:
            for outcome in (pool.map if cores > 1 else map)(work, pieces):
                outcomes.append(outcome)
                self.advance(1 / len(pieces))
        finally:
            pool.shutdown(cancel_futures=True)  # An error or Ctrl-C does not wait for the rest.
        return outcomes
