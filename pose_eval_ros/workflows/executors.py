"""Maps a function over jobs, in this process, in worker processes or on a Dask cluster. Every job gets an outcome."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from multiprocessing import get_context
from typing import Any

from pose_eval_ros.errors import InputError
from pose_eval_ros.evaluation.bop.workers import usable_cores
from pose_eval_ros.workflows.interrupts import die_on_interrupt

CONNECT_S = 15
CLUSTER_WINDOW = 4096
DIED = "Its worker process died. If memory ran out, lower --jobs. A script needs: if __name__ == '__main__':"

Outcomes = Iterator[tuple[int, Any]]  # Each job's number with its result, or with the text of its failure.


def run_all(function: Callable[[Any], Any], work: Sequence[Any], jobs: int | None, scheduler: str | None) -> Outcomes:
    """Yields (job index, result or error message), in the order in which the jobs finish."""
    if not work:
        return iter(())
    if scheduler:
        return _on_cluster(function, work, scheduler)
    workers = min(jobs or usable_cores(), len(work))
    return enumerate(map(function, work)) if workers == 1 else _in_processes(function, work, workers)


def _run_on_executor(
    executor: Executor, function: Callable[[Any], Any], waiting: deque[tuple[int, Any]], max_running: int
) -> Outcomes:
    """Runs up to `max_running` jobs at once. If the pool breaks, yields None for the running jobs and stops."""
    running: dict[Future[Any], int] = {}
    broken = False
    while running or (waiting and not broken):
        try:
            while waiting and not broken and len(running) < max_running:
                running[executor.submit(function, waiting[0][1])] = waiting[0][0]
                waiting.popleft()
        except BrokenProcessPool:
            broken = True
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            error = "it was cancelled" if future.cancelled() else future.exception()
            if isinstance(error, BrokenProcessPool):
                broken = True
                yield running.pop(future), None
            else:
                yield (
                    running.pop(future),
                    future.result() if error is None else f"The workers could not finish it: {error}",
                )


def _process_pool(workers: int) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(workers, get_context("spawn"), die_on_interrupt)  # A fork would inherit locked threads.


def _in_processes(function: Callable[[Any], Any], work: Sequence[Any], workers: int) -> Outcomes:
    waiting = deque(enumerate(work))
    while waiting:
        suspects = []
        with _process_pool(workers) as pool:
            for number, outcome in _run_on_executor(pool, function, waiting, 2 * workers):
                if outcome is None:
                    suspects.append(number)
                else:
                    yield number, outcome
        # Retry each in its own process, so that only the job that kills its worker fails.
        for number in suspects:
            with _process_pool(1) as pool:
                [(_, outcome)] = _run_on_executor(pool, function, deque([(number, work[number])]), 1)
            yield number, DIED if outcome is None else outcome


def _on_cluster(function: Callable[[Any], Any], work: Sequence[Any], address: str) -> Outcomes:
    """Runs the jobs on a Dask cluster, which reschedules those of a lost worker by itself."""
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("--scheduler needs Dask. Install it with: pip install 'pose_eval_ros[cluster]'") from error
    try:
        client = Client(address, timeout=CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: {error}. Start one with: dask scheduler") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=CONNECT_S)
        except TimeoutError as error:
            raise InputError(
                f"The scheduler at {address} has no workers. Start one with: dask worker {address}"
            ) from error
        yield from _run_on_executor(client.get_executor(pure=False), function, deque(enumerate(work)), CLUSTER_WINDOW)
