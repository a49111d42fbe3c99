"""Computes the errors that no verdict needs in a thread, for as many of the estimates as there is time for."""

import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from concurrent.futures import Future
from threading import Event
from typing import NamedTuple, TypeVar

import numpy as np

from pose_eval_ros.errors import Finding
from pose_eval_ros.evaluation.config import Config
from pose_eval_ros.evaluation.depth.frames import depth_findings
from pose_eval_ros.evaluation.depth.jobs import DECODING_NOTES
from pose_eval_ros.evaluation.records import Output, RunTables
from pose_eval_ros.evaluation.shedding import is_kept, sample_times_ns, shed_findings
from pose_eval_ros.evaluation.tracking.deferred import has_jobs, run_jobs, without_jobs
from pose_eval_ros.ros.timers import PeriodicTimer
from pose_eval_ros.ros.worker import Worker
from pose_eval_ros.tables import Table, concatenate, length, nulls_like, take

Result = TypeVar("Result")
MAX_BACKLOG_S = 1.0  # Of CPU time. Beyond it the share is halved. This also bounds the wait after Ctrl-C.
MAX_SLOWDOWN = 10  # A job that takes longer than this many times its CPU time, as if it sleeps, is charged for that.
MAX_DUTY = 0.7  # The rest of the core is left to the ticks and to the robot.
STEP_S = 0.05  # The backlog is checked after about this much work.
COSTS_REMEMBERED = 16
HANDOVER_NS = 400_000_000  # Jobs that run one after another find the mesh and the code in the processor's cache.


class FinishedRecords(NamedTuple):
    records: Table  # With all their columns.
    deferred: Table  # The columns that were deferred, with the track's names and `taken`.


class ErrorWorker:
    """Takes the evaluator's outputs in order, and gives them back with their jobs done or shed."""

    def __init__(self, config: Config) -> None:
        self.share = 1.0  # Of the estimates whose jobs are run. It never rises, for the reason in `shedding.py`.
        self._config, self._worker, self._hurry = config, Worker("errors"), Event()
        self._waiting: list[Output] = []
        self._waiting_rows, self._handover = 0, PeriodicTimer(HANDOVER_NS)
        self._finished: deque[FinishedRecords] = deque()
        self._added_rows = self._done_rows = 0  # Each is changed by one thread only, and the rest by the worker's.
        self._complete: dict[str, list[Table]] = defaultdict(list)
        self._costs: deque[tuple[float, int]] = deque(maxlen=COSTS_REMEMBERED)  # Each step's seconds and rows.
        self._rest_until_s = 0.0
        self._notes: dict[str, Counter[str]] = {name: Counter() for name in config.all_cameras()}

    def add(self, output: Output, at_once: bool = False) -> None:
        """Jobs are gathered for a while, unless someone wants their results `at_once`."""
        self._worker.raise_if_failed()
        self._waiting.append(output)
        self._waiting_rows += sum(length(table) for table in (*output.records, *output.missed) if has_jobs(table))
        if self._waiting_rows and (at_once or self._handover.due(time.monotonic_ns())):
            self._hand_over()

    def reload(self, config: Config) -> None:
        """The outputs that are added from now on are of this config."""
        self._hand_over()
        self._worker.submit(self._use, config)

    def take_finished(self) -> list[FinishedRecords]:
        """The records whose jobs have been done or shed since the last call."""
        return [self._finished.popleft() for _ in range(len(self._finished))]

    def pass_on(self, receiver: Callable[[Output], Result]) -> "Future[Result]":
        """Once all that was added since the last call is complete, calls `receiver` with it in the worker's thread."""
        self._hand_over()
        return self._worker.submit(lambda: receiver(self._take_complete()))

    def flush(self) -> None:
        """Waits until all that was added is complete."""
        self._hand_over()
        self._worker.flush()

    def hurry(self) -> None:
        """From now on the worker takes no rests."""
        self._hurry.set()

    def findings(self) -> list[Finding]:
        depth = [found for camera, notes in self._notes.items() for found in depth_findings(notes, camera)]
        return [*shed_findings(self.share), *depth]

    def _use(self, config: Config) -> None:
        self._config, self._notes = config, {name: Counter() for name in config.all_cameras()} | self._notes

    def _hand_over(self) -> None:
        self._added_rows += self._waiting_rows
        self._worker.submit(self._work, self._waiting)
        self._waiting, self._waiting_rows = [], 0

    def _take_complete(self) -> Output:
        output = Output()
        for part, tables in self._complete.items():
            getattr(output, part).append(concatenate(tables))
        self._complete.clear()
        return output

    def _work(self, outputs: list[Output]) -> None:
        for output in outputs:
            for part in RunTables._fields:
                for table in getattr(output, part):
                    self._complete[part] += self._in_steps(table, part == "records") if has_jobs(table) else [table]

    def _in_steps(self, table: Table, is_records: bool) -> list[Table]:
        steps, start = [], 0
        while start < length(table):
            count = self._plan_step()
            rows = table if count >= length(table) and not start else take(table, slice(start, start + count))
            ready = without_jobs(rows)
            deferred = self._run_kept_jobs(rows, ready)
            steps.append(ready | deferred)
            if is_records:
                self._note_records(steps[-1], deferred)
            start, self._done_rows = start + count, self._done_rows + length(rows)
        return steps

    def _plan_step(self) -> int:
        """Lowers the share until the backlog is short enough, and returns how many rows to take next."""
        usual = sorted(self._costs)[:-1]  # One step may have built a search tree, or been interrupted by SIGSTOP.
        if not usual:
            return 1
        row_s = max(sum(seconds for seconds, _ in usual) / sum(rows for _, rows in usual), 1e-6)
        while (self._added_rows - self._done_rows - 1) * self.share * row_s > MAX_BACKLOG_S:
            self.share /= 2
        return max(int(STEP_S / row_s), 1)

    def _run_kept_jobs(self, rows: Table, ready: Table) -> Table:
        if self.share == 1 or (kept := is_kept(sample_times_ns(rows), self.share)).all():
            return self._run_jobs(rows)
        columns = {}
        for name, values in self._run_jobs(take(rows, kept)).items() if kept.any() else ():
            columns[name] = ready[name].copy() if name in ready else nulls_like(values, len(kept))
            columns[name][kept] = values
        return columns

    def _run_jobs(self, rows: Table) -> Table:
        began_s, began_cpu_s = time.monotonic(), time.thread_time()
        columns = run_jobs(rows)
        now_s, cpu_s = time.monotonic(), time.thread_time() - began_cpu_s
        self._costs.append((max(cpu_s, (now_s - began_s) / MAX_SLOWDOWN), length(rows)))
        self._rest_until_s = max(self._rest_until_s, began_s - STEP_S) + cpu_s / MAX_DUTY
        if self._rest_until_s > now_s:
            self._hurry.wait(self._rest_until_s - now_s)
        return columns

    def _note_records(self, records: Table, deferred: Table) -> None:
        keys = {name: records[name] for name in ("estimator", "object", "taken")}
        self._finished.append(FinishedRecords(records, keys | deferred))
        if notes := [note for note in deferred.get("depth_note", np.empty(0)).tolist() if note in DECODING_NOTES]:
            self._notes[self._config.camera_of(self._config.estimators[records["estimator"][0]])].update(notes)
