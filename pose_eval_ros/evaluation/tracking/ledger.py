"""Numbers runs and segments, and keeps what is left of a segment once it is closed."""

import hashlib
from collections import Counter

import numpy as np

from pose_eval_ros.errors import Finding
from pose_eval_ros.evaluation.depth.frames import depth_findings
from pose_eval_ros.evaluation.tracking.camera_state import wrong_camera_findings
from pose_eval_ros.evaluation.tracking.problems import OTHER_CLOCK, gap_finding, repeat_finding, unconnected_finding
from pose_eval_ros.evaluation.tracking.route import side_frame_findings
from pose_eval_ros.evaluation.tracking.segment import Place, Segment
from pose_eval_ros.evaluation.tracking.timebase import StampTimebase
from pose_eval_ros.evaluation.tracking.window import WHOLE, Window

DECADES_S = 1e9
Counts = dict[str, Counter[str]]  # By camera, or by edge.


class Ledger:
    def __init__(self, window: Window = WHOLE) -> None:
        self.place = Place(window=window)  # Of the segment that is open, or next.
        self._periods: dict[tuple[str, str], Counter[int]] = {}
        self._repeats: Counter[tuple[str, str]] = Counter()
        self.max_age_s: dict[tuple[str, str], float] = {}
        self._truth_hashes: dict[int, bytes] = {}
        self._findings: dict[object, Finding] = {}
        self._depth_notes: Counts = {}
        self._edge_counts: Counts = {}

    def close(self, segment: Segment, ends_run: bool) -> None:
        self._periods, self._repeats = self._periods_with(segment), self._repeats_with(segment)
        self._truth_hashes = self._hashes_with(segment)
        self._findings, self._depth_notes, self._edge_counts = self._with(segment)
        self.note_ages(segment)
        (run, number, elapsed_ns, _, window), (start_ns, end_ns) = self.place, segment.extent_ns
        self.place = Place(
            run + ends_run, 0 if ends_run else number + 1, elapsed_ns + end_ns - start_ns, end_ns, window
        )

    def period_s(self, open_segment: Segment | None) -> dict[tuple[str, str], float]:
        """The median time between two outputs, for each track that had two."""
        medians_s = {}
        for key, counts in self._periods_with(open_segment).items():
            if counts:
                periods_ns = sorted(counts)
                shorter = np.cumsum([counts[period_ns] for period_ns in periods_ns])
                medians_s[key] = periods_ns[shorter.searchsorted(shorter[-1] / 2)] / 1e9
        return medians_s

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
        repeats = [repeat_finding(*key, count) for key, count in self._repeats_with(open_segment).items() if count]
        depth = [found for camera, notes in depth_notes.items() for found in depth_findings(notes, camera)]
        return [*findings.values(), *filter(None, gaps), *repeats, *depth]

    def _periods_with(self, segment: Segment | None) -> dict[tuple[str, str], Counter[int]]:
        tracks = segment.tracks.items() if segment else ()
        return self._periods | {
            key: self._periods.get(key, Counter()) + track.periods.counts() for key, track in tracks
        }

    def _repeats_with(self, segment: Segment | None) -> Counter[tuple[str, str]]:
        tracks = segment.tracks.items() if segment else ()
        return self._repeats + Counter({key: track.repeats.count for key, track in tracks})

    def _hashes_with(self, segment: Segment | None) -> dict[int, bytes]:
        if segment is None:
            return self._truth_hashes
        run, hashes = self.place.run, self._truth_hashes
        return hashes | {run: hashlib.sha256(hashes.get(run, b"") + segment.fingerprint()).digest()}

    def _with(self, segment: Segment | None) -> tuple[dict[object, Finding], Counts, Counts]:
        if segment is None:
            return self._findings, self._depth_notes, self._edge_counts
        used, context = segment.used_edges(), segment.context
        findings = self._findings | {child: found for child, found in segment.truth.conflicts.items() if child in used}
        findings |= {(child,): found for child, found in segment.truth.static_changes.items() if child in used}
        for (frame, instance), estimator in context.unconnected.items():
            if not ((chain := context.graph.chain(frame, instance)) and chain.links):
                findings[estimator, instance] = unconnected_finding(context.graph, estimator, frame, instance)
        for track in (track for track in segment.tracks.values() if track.first_frame is not None):
            route = track.route(track.first_frame or "")
            findings |= {found.message: found for found in side_frame_findings(context, route, track.camera)}
            wrong = wrong_camera_findings(track.estimator, route.frame, track.camera, context.cameras)
            findings |= {found.message: found for found in wrong}
        if isinstance(context.timebase, StampTimebase):
            findings["timebase"] = OTHER_CLOCK
        counts = {child: self._edge_counts.get(child, Counter()) + edge.counts for child, edge in used.items()}
        notes = {name: self._depth_notes.get(name, Counter()) + it.depth_notes for name, it in context.cameras.items()}
        return findings, notes, self._edge_counts | counts
