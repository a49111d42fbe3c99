"""The run that the node shares with the replay of its recordings: messages in, records out."""

from collections.abc import Callable
from dataclasses import asdict

from pose_eval_ros.analysis.checks import quick_checks
from pose_eval_ros.analysis.evidence import with_evidence
from pose_eval_ros.analysis.protocol import tracking_protocol
from pose_eval_ros.analysis.results import Results
from pose_eval_ros.analysis.summary import summarise
from pose_eval_ros.errors import Finding, InputError
from pose_eval_ros.evaluation.config import Config
from pose_eval_ros.evaluation.records import Output, RunFacts, in_stored_order
from pose_eval_ros.evaluation.sources import parse_source
from pose_eval_ros.evaluation.target import Target
from pose_eval_ros.evaluation.tracking.evaluator import Evaluator
from pose_eval_ros.evaluation.tracking.problems import record_findings
from pose_eval_ros.io.messages.raw import Messages
from pose_eval_ros.tables import Table, concatenate
from pose_eval_ros.workflows.streams.file_sources import read_files
from pose_eval_ros.workflows.streams.intake import InputCounts, Intake, absolute


class Run:
    """Nothing that a message holds makes it raise: problems are counted in `inputs` and told by `findings`."""

    def __init__(self, config: Config, targets: dict[str, Target], resolve: Callable[[str], str] = absolute) -> None:
        if config.align == "se3":
            raise InputError("align: se3 needs the whole recording. Record it and score the bag, or use align: origin.")
        self.intake = Intake(config, resolve)
        self.topics = self.intake.topics
        files = read_files(self.intake.router, None)
        if files.estimates:
            raise InputError(f"The estimates of {files.estimates[0].estimator} are a file. Use pose-eval score for it.")
        self.evaluator = Evaluator(config, targets, files.edges)

    def feed(self, messages: list[Messages], until_ns: int) -> Output:
        """Takes every message that arrived since the last call and before `until_ns`."""
        return self.evaluator.push(self.intake.batch(messages, until_ns))

    def close(self) -> Output:
        return self.evaluator.close()

    def open_spans(self) -> list[Table]:
        """The timeline's spans that no output has closed yet, up to where it is written."""
        return self.evaluator.open_spans()

    @property
    def inputs(self) -> dict[str, InputCounts]:
        return self.intake.counts()

    def findings(self) -> list[Finding]:
        return [*self.intake.findings(), *self.evaluator.findings()]

    def facts(self, name: str = "live") -> RunFacts:
        return run_facts(name, self.inputs, self.findings(), self.evaluator.max_age_s(), self.evaluator.run_ids())


def run_facts(
    name: str,
    inputs: dict[str, InputCounts],
    findings: list[Finding],
    max_age_s: dict[tuple[str, str], float],
    run_ids: dict[int, str],
) -> RunFacts:
    runs = [
        {"run": run, "name": f"{name} {run + 1}" if len(run_ids) > 1 else name, "id": id} for run, id in run_ids.items()
    ]
    heard = {topic: asdict(counts) for topic, counts in inputs.items() if counts.messages or counts.lost}
    return RunFacts(findings, heard, max_age_s, runs)


def conclude(
    config: Config, targets: dict[str, Target], records: Table, timeline: Table, events: Table, facts: RunFacts
) -> Results:
    """Everything that is said of a run, from its tables."""
    if config.outcomes and (source := parse_source(config.outcomes)).kind == "file":
        from pose_eval_ros.io.text.outcomes import read_outcomes

        events = concatenate([events, read_outcomes(source.name)])
    records, timeline, events = in_stored_order(config.tracks(), records, timeline, events)
    diameters_m = {name: target.model.diameter_m if target.model else None for name, target in targets.items()}
    symmetries = {name: target.symmetry for name, target in targets.items()}
    tracks, episodes = summarise(records, timeline, events, config, diameters_m, symmetries, facts.max_age_s)
    findings = [*quick_checks(records, config, targets), *record_findings(records, targets), *facts.findings]
    if outside := max(((track["outcomes"] or {}).get("outside_the_run", 0) for track in tracks), default=0):
        message = f"{outside} outcomes in {config.outcomes} lie outside the recording."
        findings.append(Finding("outcomes_outside", message, "Write their times on the clock of the message stamps."))
    summary = {"findings": list(dict.fromkeys(findings)), "tracks": tracks, "inputs": facts.inputs, "runs": facts.runs}
    protocol = tracking_protocol(config, targets, facts.runs)
    return with_evidence(Results(summary, records, timeline, episodes, events, protocol, config))
