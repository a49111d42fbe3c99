"""What every export starts from: the evaluator's own records, each with the way to its truth."""

import re
from dataclasses import dataclass, replace

import numpy as np

from pose_eval_ros.evaluation.config import Config
from pose_eval_ros.evaluation.target import Target
from pose_eval_ros.evaluation.tracking.camera_state import CameraState
from pose_eval_ros.evaluation.tracking.evaluator import Evaluator
from pose_eval_ros.evaluation.tracking.frames.chains import TransformChains
from pose_eval_ros.evaluation.tracking.segment import Segment
from pose_eval_ros.geometry.frame_graph import Chain
from pose_eval_ros.inputs.recording import Recording
from pose_eval_ros.tables import Table, concatenate, length, take
from pose_eval_ros.workflows.score import require_scorable


@dataclass(frozen=True)
class ScoredTrack:
    """One estimator's records of one object, in one segment and one frame."""

    segment: int
    estimator: str
    target: Target
    records: Table
    chains: TransformChains
    camera: CameraState  # At the segment's start.
    spoken_ns: np.ndarray  # The stamps of its messages, with those that did not list the object.
    span_ns: tuple[int, int]  # The segment's.
    lost: Table  # The spans of the timeline in which the robot had no pose of the object.

    def truth_at(self, instance: int, stamp_ns: np.ndarray) -> np.ndarray:
        """T_frame_instance, NaN where unknown."""
        return _at(self.chains.truths[instance], stamp_ns)

    def to_camera_at(self, stamp_ns: np.ndarray) -> np.ndarray:
        """T_camera_frame, NaN where unknown."""
        return _at(self.chains.to_camera, stamp_ns)


def scored_tracks(config: Config, targets: dict[str, Target], recording: Recording) -> list[ScoredTrack]:
    require_scorable(config, targets, recording)
    tracks = []
    for number, source in enumerate(recording.segments):
        outputs = list(Evaluator(config, targets).score_loaded([replace(source, depth=[])]))
        every_record = [table for output in outputs for table in output.records]
        lost_spans = [take(table, table["state"] == "lost") for output in outputs for table in output.timeline]
        segment = Segment.from_loaded(config, targets, source)
        for key, rows in source.estimates.items():
            records, lost = _of_track(every_record, key), _of_track(lost_spans, key)
            # An object that was never seen still has its truth, in the camera's frame.
            camera = segment.tracks[key].camera
            frames = set(rows["frame"][~rows["absent"]]) or {camera.frame}
            by_frame = {chains.frame: chains for chains in map(segment.tracks[key].chains.for_frame, sorted(frames))}
            for frame, chains in by_frame.items():
                own = take(records, records["frame"] == frame) if records else _no_records()
                span_ns = source.start_ns, source.end_ns
                tracks.append(
                    ScoredTrack(number, key[0], targets[key[1]], own, chains, camera, rows["stamp_ns"], span_ns, lost)
                )
    return tracks


def distinct_names(names: list[str]) -> list[str]:
    """Names that are safe as parts of file names, and differ even where letter case is ignored."""
    taken: dict[str, str] = {}
    for name in names:
        safe = candidate = re.sub(r"[^A-Za-z0-9_]+", "-", name).strip("-_")[:100]
        for number in range(2, len(names) + 2):
            if candidate.lower() not in taken:
                break
            candidate = f"{safe}{number}"
        taken[candidate.lower()] = candidate
    return list(taken.values())


def _of_track(tables: list[Table], key: tuple[str, str]) -> Table:
    own = [table for table in tables if length(table) and (table["estimator"][0], table["object"][0]) == key]
    return concatenate(own)


def _at(chain: Chain | None, stamp_ns: np.ndarray) -> np.ndarray:
    return np.broadcast_to(chain.at(stamp_ns) if chain is not None else np.nan, (len(stamp_ns), 7))


def _no_records() -> Table:
    nothing = np.zeros(0, object)
    return {"stamp_ns": np.zeros(0, np.int64), "estimate": np.zeros((0, 7)), "instance": nothing, "status": nothing}
