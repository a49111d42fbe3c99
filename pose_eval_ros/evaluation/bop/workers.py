"""Runs independent tasks on all CPU cores. Threads suffice, since the kernels release the GIL."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

Task = TypeVar("Task")
Output = TypeVar("Output")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Workers:
    # Progress callback, given each finished task's fraction of a `map`.
    advance: Callable[[float], None] = lambda share: None

    def map(self, work: Callable[[Task], Output], tasks: Sequence[Task]) -> list[Output]:
        cores, outputs = usable_cores(), []
        pool = ThreadPoolExecutor(cores)
        try:
            for output in (pool.map if cores > 1 else map)(work, tasks):
                outputs.append(output)
                self.advance(1 / len(tasks))
        finally:
            pool.shutdown(cancel_futures=True)  # An error or Ctrl-C does not wait for the rest.
        return outputs
