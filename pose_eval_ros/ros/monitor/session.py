"""Records and scores each tick's messages. It does not publish or read a clock, so it needs no ROS."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from pose_eval_ros.errors import Finding, InputError
from pose_eval_ros.evaluation.config import Config
from pose_eval_ros.evaluation.metrics import user_metrics
from pose_eval_ros.evaluation.records import Output
from pose_eval_ros.evaluation.target import Target
from pose_eval_ros.inputs.input_decoder import absolute
from pose_eval_ros.inputs.marks import mark
from pose_eval_ros.io.messages.raw import Messages
from pose_eval_ros.io.record_store import RecordStore
from pose_eval_ros.ros.monitor.clips import CLIPS_FOLDER, ClipRecorder, TickMessages
from pose_eval_ros.ros.monitor.guarded_bag import GuardedBag
from pose_eval_ros.ros.monitor.live_checks import LiveChecks
from pose_eval_ros.ros.monitor.live_stats import LiveStats
from pose_eval_ros.ros.monitor.saver import RunSnapshot
from pose_eval_ros.ros.timers import PeriodicTimer
from pose_eval_ros.workflows.run import Run

HEARTBEAT_NS = 200_000_000  # Heartbeats record how long the monitor ran while its topics were silent.
PERSISTENT_MARKS = ("start", "clock_step", "shed_depth")


class Session:
    """The monitor's state for one process: its run, records, live statistics, bag and clips."""

    def __init__(
        self,
        config: Config,
        targets: dict[str, Target],
        out: Path | None = None,
        resolve: Callable[[str], str] = absolute,
    ) -> None:
        if config.clips and not out:
            raise InputError("The config asks for clips, which go into the results folder. Give one with --out.")
        self.config, self.targets = config, targets
        self.names: dict[str, str] = {}  # The full name of each topic, by its name in the config.
        self.run = Run(config, targets, lambda name: self.names.setdefault(name, resolve(name)))
        self.live_stats = LiveStats(config)
        self.bag: GuardedBag | None = None
        self.clip_recorder = (
            ClipRecorder(config, out / CLIPS_FOLDER, self.names.get(config.active or ""))
            if out and config.clips
            else None
        )
        self.unrecorded: set[str] = set()
        self.until_ns = 0  # On the arrival clock.
        self.now_ns = 0  # The same moment in ROS time.
        self._store = RecordStore(out, live=True)
        self._checks = LiveChecks(config, targets)
        self._marks: list[Messages] = []
        self._persistent_marks: dict[str, Any] = {}
        self._opening_marks: dict[str, Any] = {}
        self._heartbeat = PeriodicTimer(HEARTBEAT_NS)

    def record(self, path: Path, images: bool = True) -> None:
        """Starts recording; call it before `start`. Images with fiducials are ground truth, so are always recorded."""
        self.bag = GuardedBag(path)
        if not images:
            input_decoder = self.run.input_decoder
            self.unrecorded = {
                name for name, wanted in input_decoder.topics.items() if wanted.role in ("depth", "color")
            }
            self.unrecorded -= {input_decoder.color_topics[camera] for camera in input_decoder.fiducials}

    def uses(self, topic: str) -> bool:
        """Whether the topic's messages are scored or recorded."""
        recorded = self.bag and not self.bag.problem and topic not in self.unrecorded
        return bool(recorded or self.clip_recorder or topic in self.run.input_decoder.scored_topics())

    def start(self, start_ns: int, use_sim_time: bool = False) -> None:
        self.until_ns = start_ns
        own = [metric.name for metric in user_metrics()]
        self.mark("start", {"use_sim_time": use_sim_time, "topics": self.names} | ({"metrics": own} if own else {}))

    def mark(self, kind: str, value: Any = None, at_ns: int | None = None) -> None:
        """Queues a monitor event for the next window, at `at_ns` or else at the window's start."""
        self._marks.append(mark(kind, self.until_ns if at_ns is None else at_ns, value))
        if kind in PERSISTENT_MARKS:
            self._persistent_marks = {**self._persistent_marks, kind: value}

    def step(self, messages: list[Messages], until_ns: int) -> Output:
        """Records and scores the messages that arrived before `until_ns`."""
        if self._heartbeat.due(until_ns):
            self.mark("heartbeat", at_ns=until_ns - 1)
        marks, self._marks = sorted(self._marks, key=lambda each: each.arrival_ns[0]), []
        window = TickMessages(self.until_ns, until_ns, marks + messages, self._opening_marks)
        self.until_ns, self._opening_marks = until_ns, self._persistent_marks
        if self.bag:  # Record first, so that input that crashes the monitor is in the bag.
            self.bag.write([each for each in window.messages if each.topic.name not in self.unrecorded])
        output = self.run.feed(window.messages, until_ns)
        self.now_ns = output.now_ns
        self._store.add(output)
        self.live_stats.add(output)
        self._checks.add(output, until_ns)
        if self.clip_recorder:
            self.clip_recorder.add(window, output.timeline, self.run.open_spans())
        return output

    def reset(self) -> None:
        self.mark("reset")

    def stop(self) -> None:
        """Scores all pending estimates, and closes the bags."""
        self.mark("stop")
        self.step([], self.until_ns + 1)
        self._store.add(self.run.close())
        self.close_files()

    def close_files(self) -> None:
        self._checks.close()
        for part in (self.bag, self.clip_recorder):
            if part:
                part.close()

    def findings(self) -> list[Finding]:
        return [*self._checks.findings(), *self.run.findings()]

    def problems(self) -> list[str]:
        """Messages about the monitor's own failures to write the bag, the records or clips."""
        problems = [self.bag.problem] if self.bag and self.bag.problem else []
        if self._store.problem:
            problems.append(
                f"Records wait in memory, as they cannot be written: {self._store.problem}. Free some space."
            )
        return problems + (self.clip_recorder.problems if self.clip_recorder else [])

    def figures(self) -> dict[str, Any]:
        recording = {"bag": self.bag.path, "recorded_mb": self.bag.written_bytes / 1e6} if self.bag else {}
        return recording | ({"clips": self.clip_recorder.saved} if self.clip_recorder else {})

    def progress(self) -> RunSnapshot:
        """A snapshot of the run so far, from which its results can be computed."""
        facts = self.run.facts()
        own = [Finding("monitor", problem, "") for problem in self.problems()]
        facts = replace(facts, findings=[*facts.findings, *self._store.findings(), *own])
        return RunSnapshot(self.config, self.targets, self._store.snapshot(), self.run.open_spans(), facts)
