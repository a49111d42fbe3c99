"""Writes a recording's estimates and truth in the formats of other tools."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pose_eval_ros.errors import Finding, InputError, listing
from pose_eval_ros.evaluation.config import Config
from pose_eval_ros.geometry import poses
from pose_eval_ros.inputs.recording import load_recording
from pose_eval_ros.io.bags.source import OtherBags, bag_source
from pose_eval_ros.io.outputs import kinds
from pose_eval_ros.io.outputs.guard import claim_folder, guard_files, staged
from pose_eval_ros.io.outputs.swap import files_below
from pose_eval_ros.io.text.pose_files import write_tum
from pose_eval_ros.tables import Table, by_blocks, groups, length, take
from pose_eval_ros.workflows.export_manifest import MANIFEST, checksums, earlier_export, is_manifest
from pose_eval_ros.workflows.export_tracks import ScoredTrack, distinct_names, scored_tracks
from pose_eval_ros.workflows.inputs import make_config
from pose_eval_ros.workflows.targets import load_targets


@guard_files()
def export(
    bag: Path | str | None = None,
    config: Path | str | Config | dict[str, Any] | None = None,
    *,
    out: Path | str,
    with_bags: OtherBags = None,
    format: str = "tum",
    start_s: float | None = None,
    end_s: float | None = None,
    overwrite: bool = False,
    **short_form: Any,
) -> dict[str, Any]:
    """What `pose-eval export` does. Takes the inputs of `score`, and gives the content of export.json."""
    if format not in ("tum", "bop"):
        raise InputError(f"{format!r} is not a format to export to. Choose tum or bop.")
    config, folder, path = make_config(config, **short_form), Path(out), bag_source(bag, with_bags)
    claim_folder(folder, {}, overwrite)  # First, so that the earlier export cannot change while it is looked at.
    earlier = earlier_export(folder, format)
    files = dict.fromkeys(_known_names(config, format), kinds.never) | earlier | {MANIFEST: is_manifest}
    claim_folder(folder, files, overwrite)
    targets = load_targets(config)
    recording = load_recording(config, path, start_s, end_s)
    tracks = scored_tracks(config, targets, recording)
    if not tracks:
        raise InputError("There are no estimates to export. Check the sources, and --start and --end.")
    with staged(folder, [*earlier, MANIFEST]) as scratch:
        if format == "tum":
            details = _write_tum(scratch, tracks)
        else:
            from pose_eval_ros.workflows.export_bop import write_bop

            details = write_bop(scratch, config, targets, recording, tracks, path)
        written = checksums(scratch)
        findings = [*recording.findings, *(_other_scene_files(folder, {*earlier, *written}) if format == "bop" else [])]
        manifest = {
            "format": 1,
            "exported_as": format,
            "files": sorted(entry.name for entry in scratch.iterdir()),
            **details,
            "findings": [vars(finding) for finding in findings],
            "sha256": written,
        }
        (scratch / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")
    return manifest


def _known_names(config: Config, format: str) -> list[str]:
    """The names that an export needs, as far as they are known before the recording is read."""
    if format == "bop":
        return ["camera.json", "test_targets_bop19.json", "models/models_info.json", "models_eval/models_info.json"]
    (_, name), *other_tracks = config.tracks()
    return [] if other_tracks or len(config.instances(name)) != 1 else ["estimate.txt", "truth.txt"]


def _other_scene_files(folder: Path, exported: set[str]) -> list[Finding]:
    """Tells of files that stay among the scenes, where BOP tools would read them with the new ones."""
    others = {f"test/{name}" for name in files_below(folder / "test")} - exported
    if not others:
        return []
    message = f"{folder} also holds {listing(others, 3)}, which this export did not write and has left in place."
    return [Finding("other_files", message, "If they describe an earlier export, remove them or make them again.")]


def _write_tum(folder: Path, tracks: list[ScoredTrack]) -> dict[str, Any]:
    """A pair of files for each true instance. A name says only what sets its pair apart from the others."""
    parts = [(track, *part) for track in tracks for part in _by_instance(track)]
    keys = [
        (track.estimator, track.target.name, instance, track.chains.frame, f"segment{track.segment}")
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
                "frame": track.chains.frame,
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
    chain = track.chains.truths[instance]
    own = [edge.samples()[0] - edge.offset_ns for edge in (chain.moving if chain else ())]
    first_ns, last_ns = track.span_ns
    stamp_ns = np.concatenate([records["stamp_ns"], *(at[(at >= first_ns) & (at <= last_ns)] for at in own)])
    stamp_ns = np.unique(stamp_ns)
    pose = by_blocks(lambda rows: track.truth_at(instance, stamp_ns[rows]), len(stamp_ns))
    known = poses.is_valid(pose)
    return take({"stamp_ns": stamp_ns, "pose": pose}, slice(None) if known.all() else known)
