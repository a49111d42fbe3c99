"""Turns a run's tables into its results: the last step for the monitor, a bag and a fleet."""

from typing import TYPE_CHECKING

from pose_eval_ros.allocator import release_freed_memory
from pose_eval_ros.analysis.checks import quick_checks
from pose_eval_ros.analysis.evidence import with_evidence
from pose_eval_ros.analysis.protocol import tracking_protocol
from pose_eval_ros.analysis.results import Results
from pose_eval_ros.analysis.summary import summarise_tracks
from pose_eval_ros.analysis.tracking.attempt_findings import attempt_findings
from pose_eval_ros.analysis.tracking.missed import counted_misses
from pose_eval_ros.analysis.tracking.samples import with_idle
from pose_eval_ros.analysis.tracking.set_up_errors import without_set_up_errors
from pose_eval_ros.analysis.tracking.track_results import split_tracks
from pose_eval_ros.errors import Finding
from pose_eval_ros.evaluation.config import Config
from pose_eval_ros.evaluation.records import RunFacts, RunTables, in_stored_order
from pose_eval_ros.evaluation.shedding import mark_shed
from pose_eval_ros.evaluation.sources import parse_source
from pose_eval_ros.evaluation.target import Target
from pose_eval_ros.evaluation.tracking.findings import record_findings
from pose_eval_ros.evaluation.user_metrics import failure_findings
from pose_eval_ros.tables import concatenate

if TYPE_CHECKING:
    from pose_eval_ros.io.journal import Checkpoint


def conclude_live(checkpoint: "Checkpoint", targets: dict[str, Target], tables: RunTables) -> Results:
    """The results of a monitor's run up to a checkpoint."""
    tables = tables._replace(timeline=concatenate([tables.timeline, *checkpoint.open_spans]))
    tables = mark_shed(checkpoint.config, targets, tables, checkpoint.kept_share)
    return conclude(checkpoint.config, targets, tables, checkpoint.facts)


def conclude(config: Config, targets: dict[str, Target], tables: RunTables, facts: RunFacts) -> Results:
    release_freed_memory()
    if config.outcomes and (source := parse_source(config.outcomes)).kind == "file":
        from pose_eval_ros.io.text.outcomes import read_outcomes

        tables = tables._replace(events=concatenate([tables.events, read_outcomes(source.name)]))
    tables = without_set_up_errors(in_stored_order(config.tracks(), tables))
    if config.active:
        tables = tables._replace(records=with_idle(tables.records, tables.events, config))
    if "count" not in tables.missed:  # A fleet's bags are already counted, each at its own rate.
        tables = tables._replace(missed=counted_misses(tables, facts.period_s, config))
    records, timeline, events, missed = tables
    tracks, episodes = summarise_tracks(split_tracks(config, targets, tables, facts.max_age_s))
    findings = [*quick_checks(records, config, targets), *record_findings(records, targets), *facts.findings]
    findings += [*failure_findings(records), *attempt_findings(config, events, tracks)]
    if outside := max(((track["outcomes"] or {}).get("outside_the_run", 0) for track in tracks), default=0):
        message = f"{outside} outcomes in {config.outcomes} lie outside the recording."
        findings.append(Finding("outcomes_outside", message, "Write their times on the clock of the message stamps."))
    protocol = tracking_protocol(config, targets, facts.runs)
    summary = {
        "scoring": protocol["rules"]["scoring"],
        "findings": list(dict.fromkeys(findings)),
        "tracks": tracks,
        "inputs": facts.inputs,
        "runs": facts.runs,
    }
    release_freed_memory()
    return with_evidence(Results(summary, records, timeline, episodes, events, protocol, config, missed))
