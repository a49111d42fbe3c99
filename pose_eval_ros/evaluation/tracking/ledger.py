"""Numbers runs and segments, and keeps what is left of a segment once it is closed."""

import hashlib
from collections import Counter

from pose_eval_ros.errors import Finding
from pose_eval_ros.evaluation.depth.frames import depth_findings
from pose_eval_ros.evaluation.tracking.problems import OTHER_CLOCK, gap_finding, unconnected_finding
from pose_eval_ros.evaluation.tracking.route import side_frame_findings
from pose_eval_ros.evaluation.tracking.segment import Segment
from pose_eval_ros.evaluation.tracking.timebase import StampTimebase

DECADES_S = 1e9


class Ledger:
    def __init__(self) -> None:
        self.numbers = {"run": 0, "segment": 0}  # Of the segment that is open, or next.
        self.max_age_s: dict[tuple[str, str], float] = {}
        self._truth_hashes: dict[int, bytes] = {}
        self._findings: dict[object, Finding] = {}
        self._depth_notes: Counter[str] = Counter()
        self._edge_counts: dict[str, Counter[str]] = {}

    def close(self, segment: Segment, ends_run: bool) -> None:
        run = self.numbers["run"]
        self._truth_hashes = self._hashes_with(segment)
        self._findings, self._depth_notes, self._edge_counts = self._with(segment)
        self.note_ages(segment)
        self.numbers = (
            {"run": run + 1, "segment": 0} if ends_run else {"run": run, "segment": self.numbers["segment"] + 1}
        )

    def note_ages(self, segment: Segment) -> None:
        for key, track in segment.tracks.items():
            seconds = track.max_age.latest_ns / 1e9
            if segment.estimates or key not in self.max_age_s:
                self.max_age_s[key] = seconds if seconds < DECADES_S else float("inf")

    def run_ids(self, open_segment: Segment | None) -> dict[int, str]:
        return {run: digest.hex()[:16] for run, digest in self._hashes_with(open_segment).items()}

    def findings(self, open_segment: Segment | None) -> list[Finding]:
        findings, depth_notes, edge_counts = self._with(open_segment)
        gaps = [gap_finding(child, counts) for child, counts in edge_counts.items()]
        return [*findings.values(), *filter(None, gaps), *depth_findings(depth_notes)]

    def _hashes_with(self, segment: Segment | None) -> dict[int, bytes]:
        if segment is None:
            return self._truth_hashes
        run, hashes = self.numbers["run"], self._truth_hashes
        return hashes | {run: hashlib.sha256(hashes.get(run, b"") + segment.fingerprint()).digest()}

    def _with(self, segment: Segment | None) -> tuple[dict[object, Finding], Counter[str], dict[str, Counter[str]]]:
        if segment is None:
            return self._findings, self._depth_notes, self._edge_counts
        used, context = segment.used_edges(), segment.context
        findings = self._findings | {child: found for child, found in segment.truth.conflicts.items() if child in used}
        for (frame, instance), estimator in context.unconnected.items():
            if not ((chain := context.graph.chain(frame, instance)) and chain.links):
                findings[estimator, instance] = unconnected_finding(context.graph, estimator, frame, instance)
        for track in (track for track in segment.tracks.values() if track.first_frame is not None):
            route = track.route(track.first_frame or "")
            findings |= {found.message: found for found in side_frame_findings(context, route)}
        if isinstance(context.timebase, StampTimebase):
            findings["timebase"] = OTHER_CLOCK
        counts = {child: self._edge_counts.get(child, Counter()) + edge.counts for child, edge in used.items()}
        return findings, self._depth_notes + context.depth_notes, self._edge_counts | counts
