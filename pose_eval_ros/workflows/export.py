"""Writes a recording's estimates and truth in the formats of other tools."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from pose_eval_ros.errors import InputError
from pose_eval_ros.evaluation.config import Config
from pose_eval_ros.geometry import poses
from pose_eval_ros.io.folders import claim_files, scratch_in
from pose_eval_ros.io.text.pose_files import write_tum
from pose_eval_ros.tables import Table, by_blocks, groups, length, take
from pose_eval_ros.workflows.export_tracks import ScoredTrack, distinct_names, scored_tracks
from pose_eval_ros.workflows.inputs import make_config
from pose_eval_ros.workflows.streams.recording import load_recording
from pose_eval_ros.workflows.targets import load_targets

MANIFEST = "export.json"


def export(
    bag: Path | str | None = None,
    config: Path | str | Config | dict[str, Any] | None = None,
    *,
    out: Path | str,
    format: str = "tum",
    start_s: float | None = None,
    end_s: float | None = None,
    overwrite: bool = False,
    **short_form: Any,
) -> dict[str, Any]:
    """What `pose-eval export` does. Takes the inputs of `score`, and gives the content of export.json."""
    if format not in ("tum", "bop"):
        raise InputError(f"{format!r} is not a format to export to. Choose tum or bop.")
    config, folder, path = make_config(config, **short_form), Path(out), Path(bag) if bag else None
    claim_files(folder, [MANIFEST], overwrite)
    targets = load_targets(config)
    recording = load_recording(config, path, start_s, end_s)
    tracks = scored_tracks(config, targets, recording)
    if not tracks:
        raise InputError("There are no estimates to export. Check the sources, and --start and --end.")
    with _replacing(folder, overwrite) as scratch:
        if format == "tum":
            details = _write_tum(scratch, tracks)
        else:
            from pose_eval_ros.workflows.export_bop import write_bop

            details = write_bop(scratch, config, targets, recording, tracks, path)
        manifest = {
            "format": 1,
            "exported_as": format,
            "files": sorted(entry.name for entry in scratch.iterdir()),
            **details,
            "findings": [vars(finding) for finding in recording.findings],
        }
        (scratch / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")
    return manifest


def _write_tum(folder: Path, tracks: list[ScoredTrack]) -> dict[str, Any]:
    """A pair of files for each true instance. A name says only what sets its pair apart from the others."""
    parts = [(track, *part) for track in tracks for part in _by_instance(track)]
    keys = [
        (track.estimator, track.target.name, instance, track.route.frame, f"segment{track.segment}")
        for track, instance, _ in parts
    ]
    varies = [len({key[place] for key in keys}) > 1 for place in range(5)]
    names = distinct_names(["_".join(dict.fromkeys(np.compress(varies, key))) for key in keys])
    trajectories = []
    for name, (track, instance, records) in zip(names, parts):
        estimate_file, truth_file = (f"{name}_{kind}.txt".lstrip("_") for kind in ("estimate", "truth"))
        write_tum(folder / estimate_file, records["stamp_ns"], records["estimate"])
        if has_truth := instance in track.target.instances:
            truth = _truth(track, track.target.instances.index(instance), records)
            write_tum(folder / truth_file, truth["stamp_ns"], truth["pose"])
        trajectories.append(
            {
                "estimator": track.estimator,
                "object": track.target.name,
                "instance": instance,
                "frame": track.route.frame,
                "segment": track.segment,
                "estimate": estimate_file,
                "truth": truth_file if has_truth else None,
                "estimates": length(records),
                "invalid": int((records["status"] == "invalid").sum()),
            }
        )
    return {"trajectories": trajectories}


def _by_instance(track: ScoredTrack) -> Iterator[tuple[str, Table]]:
    """Each instance's records, then those that belong to none."""
    instances = track.target.instances
    records = take(track.records, np.argsort(track.records["stamp_ns"], kind="stable"))
    if len(instances) < 2:
        yield instances[0] if instances else "", records
        return
    matched = {instance: rows for (instance,), rows in groups(records, "instance")}
    for instance in instances:
        yield instance, matched.get(instance, take(records, slice(0)))
    if "" in matched:
        yield "unmatched", matched[""]


def _truth(track: ScoredTrack, instance: int, records: Table) -> Table:
    """The truth at its own stamps, and at each estimate's so that pairing by nearest stamp adds no error."""
    chain = track.route.truths[instance]
    own = [edge.samples()[0] - edge.offset_ns for edge in (chain.moving if chain else ())]
    first_ns, last_ns = track.span_ns
    stamp_ns = np.concatenate([records["stamp_ns"], *(at[(at >= first_ns) & (at <= last_ns)] for at in own)])
    stamp_ns = np.unique(stamp_ns)
    pose = by_blocks(lambda rows: track.truth_at(instance, stamp_ns[rows]), len(stamp_ns))
    known = poses.is_valid(pose)
    return take({"stamp_ns": stamp_ns, "pose": pose}, slice(None) if known.all() else known)


@contextmanager
def _replacing(folder: Path, overwrite: bool) -> Iterator[Path]:
    """A scratch folder whose entries move into `folder` once all are written, in place of an earlier export's."""
    with scratch_in(folder) as scratch:
        yield scratch
        names, earlier = {entry.name for entry in scratch.iterdir()}, _earlier_files(folder)
        for entry in (entry for entry in folder.iterdir() if entry.name in names - earlier):
            if entry.is_dir() or not overwrite:
                advice = "" if entry.is_dir() else ", or add --overwrite to replace it"
                raise InputError(f"{entry} exists already. Choose another place{advice}.")
        for entry in [entry for entry in folder.iterdir() if entry.name in earlier]:
            shutil.rmtree(entry) if entry.is_dir() and not entry.is_symlink() else entry.unlink()
        for name in sorted(names, key=lambda name: name == MANIFEST):
            (scratch / name).replace(folder / name)


def _earlier_files(folder: Path) -> set[str]:
    try:
        return set(json.loads((folder / MANIFEST).read_bytes())["files"])
    except (OSError, ValueError, LookupError, TypeError):
        return set()
